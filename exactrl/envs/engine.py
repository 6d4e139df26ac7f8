"""Many copies of one env, stepped by one compiled loop. Gymnasium's vector env and SB3's are both views of it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias, get_type_hints

import numpy as np
from gymnasium.error import ResetNeeded
from numpy.typing import NDArray

from exactrl import checks
from exactrl.arrays import Bools, Floats, Ints
from exactrl.envs.dynamics import NO_LIMIT, Dynamics, Episode
from exactrl.envs.env import MDPEnv
from exactrl.envs.pcg64 import STREAM, fill, fresh_streams, stream_of
from exactrl.envs.starts import START_UNIFORMS, RandomStarts, starts_generator
from exactrl.envs.uniforms import read_seed
from exactrl.jit import Compiled, helper

_Results: TypeAlias = tuple[Ints, Floats, Bools, Bools]

# A lane is one copy of the env: its streams of noise, and the fields of an `Episode`.
_STREAMS = [("noise", STREAM), ("start_noise", STREAM)]
_LANE = np.dtype((np.record, np.dtype([*_STREAMS, *get_type_hints(Episode).items()], align=True)))


class _Copies(NamedTuple):
    """What `Engine` compiles."""

    lanes: NDArray[Any]
    dynamics: Dynamics
    starts: RandomStarts
    noisy: bool  # if not, every uniform leads to the same result, so none is drawn

    @helper
    def reset(self, mask: Bools, noise: Floats, states: Ints) -> None:
        for i in range(len(states)):
            if mask[i]:
                self._restart(self.lanes[i], states[i], noise)
            states[i] = self.lanes[i].state

    @helper
    def step(self, actions: Ints, noise: Floats, results: _Results) -> None:
        states, rewards, terminated, truncated = results
        for i in range(len(actions)):
            lane = self.lanes[i]
            if lane.over:
                self._restart(lane, -1, noise)
            else:
                if self.noisy:
                    fill(lane.noise, noise, self.dynamics.sampler.uniforms)
                rewards[i], terminated[i], truncated[i] = self.dynamics.advance(lane, actions[i], noise, 0)
            states[i] = lane.state

    @helper
    def any_bad(self, actions: Ints) -> bool:
        """Whether an action that would be executed is out of range."""
        n_actions, largest = self.starts.n_actions, np.uint64(0)
        for i in range(len(actions)):  # a first pass without branches, in which a negative action counts as huge
            largest = max(largest, np.uint64(actions[i]))
        for i in range(len(actions) if largest >= n_actions else 0):
            if not (0 <= actions[i] < n_actions or self.lanes[i].over or self.lanes[i].forced_action >= 0):
                return True
        return False

    @helper
    def _restart(self, lane: Any, state: int, noise: Floats) -> None:
        action = -1
        if state < 0 and self.starts.probability > 0:
            fill(lane.start_noise, noise, START_UNIFORMS)
            state, action = self.starts.choose(noise, 0)
        if self.noisy:
            fill(lane.noise, noise, 1)
        self.dynamics.restart(lane, state, action, noise[0])


class Engine:
    """Copy i gives what `env` gives, inside `RandomStart` and `TimeLimit`, for the same seed and actions.

    Args:
        env: The env to copy. It is never stepped.
        num_envs: The number of copies.
        max_episode_steps: The time limit. None and -1 mean none.
        starts: The random starts, if any.

    Attributes:
        reports_actions: Whether a step may execute another action than it is given, so that `info` says which.
    """

    def __init__(
        self, env: MDPEnv, num_envs: int, max_episode_steps: int | None = None, starts: RandomStarts | None = None
    ) -> None:
        self.env, self.starts, self.reports_actions = env, starts, starts is not None or env.mdp.masked
        self.num_envs = checks.integer("num_envs", num_envs)
        width = 0 if env.observer.indexed else env.observer.size
        checks.size(f"{self.num_envs:,} envs", self.num_envs * (_LANE.itemsize // 8 + width))
        unlimited = max_episode_steps is None or max_episode_steps == -1
        self.time_limit = NO_LIMIT if unlimited else checks.integer("max_episode_steps", max_episode_steps)
        self.lanes = np.zeros(self.num_envs, _LANE)
        self.lanes["state"], self.lanes["over"] = -1, True
        self.lanes["noise"], self.lanes["start_noise"] = fresh_streams(self.num_envs), fresh_streams(self.num_envs)
        self._started = False
        self._prepare_copies()

    def reset(self, mask: Bools, seeds: Sequence[int | None] = (), chosen: Ints | int = -1) -> Ints:
        """Start episodes where `mask` says, at the checked states `chosen` where those are not -1. Gives all states."""
        if not (self._started or mask.all()):
            raise ResetNeeded("the first reset must reset every env")
        seeded = [(i, read_seed(seed)) for i, seed in enumerate(seeds) if seed is not None and mask[i]]
        for i, seed in seeded:
            self.lanes["noise"][i] = stream_of(np.random.default_rng(seed))
            if self.starts is not None:
                self.lanes["start_noise"][i] = stream_of(starts_generator(seed))
        self._started = True
        states = np.empty(self.num_envs, np.int64)
        states[:] = chosen
        self._reset(self._copies, mask.astype(np.bool_), states)
        return states

    def step(self, actions: Any) -> _Results:
        """Fresh states, rewards, terminations and truncations. A copy whose episode had ended restarts instead."""
        if not self._started:
            raise ResetNeeded("call reset() first: no episode has begun")
        try:
            given = np.asarray(actions)
            if given.shape == (self.num_envs,) and given.dtype.kind in "iu":
                return self._step(self._copies, np.ascontiguousarray(given, np.int64))
        except ValueError:
            pass
        wanted = f"{self.num_envs} integers from 0 to {self.env.mdp.n_actions - 1}, one for each env"
        raise ValueError(f"actions must be {wanted}, got {actions!r}")

    def action_masks(self) -> Bools:
        """What `action_masks` gives in each copy."""
        return self.env.masks_at(self.lanes["state"])

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("_copies", "_reset", "_step")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, lanes=state["lanes"].copy())  # joblib may hand over a read-only array
        self._prepare_copies()

    def _prepare_copies(self) -> None:
        mdp = self.env.mdp
        starts = RandomStarts.of(mdp, 0) if self.starts is None else self.starts
        fixed_rewards = self.env.reward_noise is None and (mdp.base or mdp).outcomes is None
        certain = fixed_rewards and mdp.transitions.certain and np.count_nonzero(mdp.initial) == 1
        self._copies = _Copies(self.lanes, self.env.dynamics._replace(time_limit=self.time_limit), starts, not certain)
        # Looking at the arguments' types would double the time of a small step, so callers convert what they pass.
        self._reset = Compiled(_reset, (self._copies,), (np.empty(1, np.bool_), np.empty(1, np.int64))).entry_point()
        self._step = Compiled(_step, (self._copies,), (np.empty(1, np.int64),)).entry_point()


# These two only allocate. The loops are helpers, in which numba counts no references.


def _reset(copies: _Copies, mask: Bools, states: Ints) -> None:
    copies.reset(mask, np.zeros(START_UNIFORMS), states)


def _step(copies: _Copies, actions: Ints) -> _Results:
    if copies.any_bad(actions):
        raise ValueError  # before any lane has moved
    count = len(actions)
    results = np.empty(count, np.int64), np.zeros(count), np.zeros(count, np.bool_), np.zeros(count, np.bool_)
    copies.step(actions, np.zeros(max(copies.dynamics.sampler.uniforms, START_UNIFORMS)), results)
    return results
