"""The probe: a few episodes of one to three steps, on which each classic bug gives a critic other values.

An episode may fix which one comes next. Right code never carries anything from one episode into another, so the order
is nothing to it. Wrong code does, and then learns values that have little noise and can be told apart.
"""

import operator
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.error import ResetNeeded
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from numpy.typing import NDArray

from exactrl import checks

PROBE_ID = "exactrl:ExactRL/Probe-v0"
"""The probe's id for `gym.make` and `gym.make_vec`. Its prefix makes any process import this package first."""

GAMMA = 0.7
"""The discount to train with. It lies well apart from its own square, from `1 - GAMMA` and from the usual defaults."""

N_ACTIONS = 2


class Move(NamedTuple):
    """A step of the probe.

    Attributes:
        state: Where it starts. A trailing + or - is hidden from the agent.
        reward: From -1 to 1, which clipping leaves alone.
        to: The state that it shows next, even if the episode is over.
        action: The one that makes this move, or None for either.
        then: The start of the next episode, or None for any of `STARTS`.
    """

    state: str
    reward: float
    to: str
    terminated: bool = False
    truncated: bool = False
    action: int | None = None
    then: str | None = None


def _bandit(state: str, best: int, then: str | None = None) -> list[Move]:
    return [
        Move(state, float(action == best), "zero", terminated=True, action=action, then=then)
        for action in range(N_ACTIONS)
    ]


# Every last observation is also that of a live state, so that a critic has learnt a value for it. No value is more than
# two backups from the end, since each backup takes the DQN of Stable-Baselines3 10,000 steps.
MOVES = (
    # This comes first so that an empty slot of a replay buffer, which reads as state 0 and action 0, spoils a value.
    *_bandit("left", 0, then="fork+"),
    *_bandit("right", 1, then="fork-"),
    # This makes action 1 the better one on the whole, which a Q-learner can learn even from shuffled observations.
    *_bandit("bandit", 1),
    # A target must take the best action of the next state: neither a fixed one, nor that of the state before.
    Move("before-left", 0, "left", action=0),
    Move("before-left", 1, "left", action=1),
    Move("three-steps", 1, "before-right"),
    Move("before-right", 1, "right"),
    Move("choice", 0, "lose", action=0),
    Move("choice", 0, "win", action=1),
    Move("win", 1, "zero", terminated=True),
    Move("lose", -1, "zero", terminated=True),
    Move("zero", 0, "zero", terminated=True, then="coin-"),
    Move("stop", 1, "win", terminated=True, then="coin+"),
    Move("stop-at-limit", 1, "win", terminated=True, truncated=True),
    # The rewards at a time limit are small, so that a value which bootstraps from itself settles soon.
    Move("before-cut", 1, "cut"),
    Move("cut", 0.3, "lose", truncated=True, then="stop"),
    Move("cut-at-once", 0.3, "win", truncated=True, then="coin-"),
    # Only what came before tells the side of the coin or the fork, so their errors show in any return that holds them.
    # They follow ends of each kind, of short and long episodes, and the coin has a successor for returns run forwards.
    Move("coin+", 1, "zero", terminated=True),
    Move("coin-", -1, "zero", terminated=True, then="choice"),
    Move("fork+", 1, "win"),
    Move("fork-", 1, "lose"),
    # These values show how far the learner's returns look ahead.
    Move("before-hint", 1, "hint"),
    Move("hint", 1, "coin+"),
)
STARTS = (
    *("zero", "stop-at-limit", "before-cut", "cut-at-once", "before-hint", "before-left", "three-steps"),
    *("bandit",) * 5,
)

DESCRIPTIONS = {
    "left": "action 0 pays 1, action 1 pays 0; terminates",
    "right": "action 0 pays 0, action 1 pays 1; terminates",
    "bandit": "action 0 pays 0, action 1 pays 1; terminates",
    "before-left": "action 0 pays 0, action 1 pays 1; leads to left",
    "three-steps": "pays 1; leads to before-right",
    "before-right": "pays 1; leads to right",
    "choice": "pays 0; action 0 leads to lose, action 1 to win",
    "win": "pays 1; terminates",
    "lose": "pays -1; terminates",
    "zero": "pays 0; terminates, and the next episode pays -1",
    "stop": "pays 1; terminates at win, and the next episode pays 1",
    "stop-at-limit": "pays 1; both terminates and is truncated, at win",
    "before-cut": "pays 1; leads to cut",
    "cut": "pays 0.3; is truncated at lose",
    "cut-at-once": "pays 0.3; is truncated at win",
    "coin": "pays 1 or -1; terminates",
    "fork": "pays 1; leads to win or to lose",
    "before-hint": "pays 1; leads to hint",
    "hint": "pays 1; leads to a coin that pays 1",
}

NAMES = tuple(dict.fromkeys(move.state.rstrip("+-") for move in MOVES))
OBSERVATIONS = np.eye(len(NAMES), dtype=np.float32)


def look(state: str) -> int:
    """The index of what the agent sees of `state`, in `NAMES` and in `OBSERVATIONS`."""
    return NAMES.index(state.rstrip("+-"))


MOVE_AFTER = {
    (move.state, action): move for move in MOVES for action in range(N_ACTIONS) if move.action in (None, action)
}
_SHOWN = {move.state: OBSERVATIONS[look(move.state)] for move in MOVES}


class ProbeEnv(gym.Env[NDArray[np.float32], Any]):
    """Plays `MOVES`, with one-hot observations. It truncates by itself, and so needs no `TimeLimit`."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 4}  # noqa: RUF012 (Gymnasium's declaration)
    steps_taken = 0  # by all copies in this process, which tells how long a training run really was

    def __init__(self, render_mode: str | None = None) -> None:
        self.metadata = dict(self.metadata)  # some releases of SyncVectorEnv write their autoreset mode into it
        self.render_mode = checks.choice("render_mode", render_mode, [None, "rgb_array"])
        self.observation_space = gym.spaces.Box(0, 1, (len(NAMES),), np.float32)
        self.action_space = gym.spaces.Discrete(N_ACTIONS)
        self._state, self._over = STARTS[0], True
        self._next_start: str | None = None

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[NDArray[np.float32], dict[str, Any]]:
        """Start the episode that is due, or after a seed any one."""
        super().reset(seed=seed)
        due = self._next_start if seed is None else None
        self._state = due or STARTS[int(self.np_random.random() * len(STARTS))]
        self._next_start, self._over = due, False
        return _SHOWN[self._state].copy(), {}

    def step(self, action: Any) -> tuple[NDArray[np.float32], float, bool, bool, dict[str, Any]]:
        """Take action 0 or 1."""
        if self._over:
            raise ResetNeeded("call reset() first: no episode is running")
        try:
            move = MOVE_AFTER[self._state, operator.index(action)]
        except (KeyError, TypeError):
            raise ValueError(f"an action must be the integer 0 or 1, got {action!r}") from None
        self._state, self._next_start, self._over = move.to, move.then, move.terminated or move.truncated
        ProbeEnv.steps_taken += 1
        return _SHOWN[move.to].copy(), float(move.reward), move.terminated, move.truncated, {}

    def render(self) -> Any:
        """The observation, as a strip of squares."""
        return np.kron(_SHOWN[self._state][None, :, None], np.full((16, 16, 3), 255)).astype(np.uint8)


def make_vector(
    num_envs: int, autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP, render_mode: str | None = None
) -> SyncVectorEnv:
    """Copies of the probe, which take `autoreset_mode` as those of our other ids do."""
    copies = [lambda: ProbeEnv(render_mode)] * checks.integer("num_envs", num_envs)
    return SyncVectorEnv(copies, autoreset_mode=autoreset_mode)
