"""What one training run on the probe has left: a critic and a policy, as tables."""

import functools
from typing import Any, NamedTuple

import numpy as np

from exactrl import checks
from exactrl.arrays import Floats
from exactrl.debugging.probe import GAMMA, N_ACTIONS, NAMES, look
from exactrl.envs.env import MDPEnv
from exactrl.mdp import MDP
from exactrl.scoring import networks
from exactrl.scoring.critics import has_own_critic
from exactrl.scoring.functions import tabulated
from exactrl.scoring.transfer import own_views
from exactrl.scoring.views import View, view_of

_ALIKE = 0.15  # of the largest value


class Run(NamedTuple):
    """A critic and a policy after `steps` of training, with a row for each of the probe's observations.

    Attributes:
        critic: State values, or action values.
        scaled: Whether the rewards may have been multiplied by some positive number.
    """

    steps: int
    critic: Floats
    policy: Floats
    scaled: bool = False

    @property
    def is_finite(self) -> bool:
        """Whether it holds neither NaN nor an infinity."""
        return bool(np.isfinite(self.critic).all() and np.isfinite(self.policy).all())

    @property
    def has_action_values(self) -> bool:
        """Whether the critic is a Q."""
        return self.critic.ndim == 2

    def state_values(self) -> tuple[Floats, Floats]:
        """The critic as state values, and the policy whose values they are meant to be.

        Action values are those of the greedy policy, as in Q-learning, or of the agent's own, as in SARSA. The state
        before a choice shows which.
        """
        if not self.has_action_values:
            return self.critic, self.policy
        greedy = np.eye(N_ACTIONS)[self.critic.argmax(axis=1)]
        readings = [((self.critic * policy).sum(axis=1), policy) for policy in (greedy, self.policy)]
        # "win" pays what "before-right" does, on whatever scale.
        win, before, right = map(look, ("win", "before-right", "right"))
        gammas = np.array([GAMMA * GAMMA, GAMMA, 1])  # the discount may be wrong too
        values, policy = min(readings, key=lambda it: np.abs(it[0][win] + gammas * it[0][right] - it[0][before]).min())
        # Between actions that seem alike the policy has gone back and forth, and a replay buffer remembers that.
        alike = np.ptp(self.critic, axis=1, keepdims=True) < _ALIKE * np.abs(values).max()
        return values, np.where(alike, (policy + 1 / N_ACTIONS) / 2, policy)


def read_run(trained: Any, steps: int, scaled: bool) -> Run:
    """The tables of a model of Stable-Baselines3, of one of our agents with a critic, or of `(value, policy)`."""
    if isinstance(trained, tuple | list) and len(trained) == 2:
        critic = _table(trained[0], "values", [(), (1,), (N_ACTIONS,)])
        try:
            policy = _table(trained[1], "action probabilities", [(N_ACTIONS,)])
        except ValueError as error:
            if critic.shape[1:] != (N_ACTIONS,):
                raise
            raise ValueError(f"{error}. The pair must be (value, policy): are the two swapped?") from error
        if np.isfinite(policy).all() and ((policy < 0).any() or not np.allclose(policy.sum(axis=1), 1, atol=0.01)):
            raise ValueError(
                "the policy must give probabilities that sum to 1: if these are logits, take their softmax"
            )
        return Run(steps, critic[:, 0] if critic.shape[1:] == (1,) else critic, policy, scaled)

    if not (networks.has_critic(trained) or has_own_critic(trained)):
        reason = networks.obstacle(trained) or f"got {type(trained).__name__}"
        raise TypeError(
            "expected a model of Stable-Baselines3 with a critic, or a pair (value, policy) of functions from a batch "
            f"of observations to V or Q and to action probabilities: {reason}"
        )
    view = _own_view(trained)
    if has_own_critic(trained):
        critic, policy = view.over_states(trained.critic_values), view.over_states(trained.action_probabilities)
    else:
        critic = view.over_states(lambda batch: networks.critic_values(trained, batch))
        policy = np.full((len(NAMES), N_ACTIONS), np.nan)
        if all(weights.isfinite().all() for weights in trained.policy.parameters()) and np.isfinite(critic).all():
            policy = np.exp(view.over_states(lambda batch: networks.log_probabilities(trained, batch, False)))
    return Run(steps, critic, policy, scaled or view.changes_rewards)


def _table(given: Any, what: str, shapes: list[tuple[int, ...]]) -> Floats:
    """A function's answers, or a table whose row i is that of the observation with its 1 at i."""
    if callable(given):
        return tabulated(given, _bare_view(), what, shapes)
    table = checks.floats(f"the {what}, if not a function,", given)
    if table.shape not in (wanted := [(len(NAMES), *shape) for shape in shapes]):
        raise ValueError(f"expected a function, or {what} of shape {' or '.join(map(str, wanted))}, got {table.shape}")
    return table.copy()


@functools.cache
def _bare_view() -> View:
    """An env that shows what the probe does. Scoring reads an agent through it, and never steps it."""
    stay = np.eye(len(NAMES))[:, None].repeat(N_ACTIONS, axis=1)
    return view_of(MDPEnv(MDP(stay, np.zeros(stay.shape[:2]), gamma=GAMMA), "onehot"))


def _own_view(agent: Any) -> View:
    """The probe's observations, through the wrappers under which `agent` learnt."""
    bare = _bare_view()
    for view in own_views(agent, bare):
        if view.base.observation_space != bare.space:
            raise ValueError(f"the agent learnt on {view.base}, and not on the probe: make its env from env_id")
        return View(bare.base, view.space, view.layers, view.changes_rewards, view.names)
    # The envs are in other processes, or gone.
    normaliser = agent.get_vec_normalize_env() if networks.is_sb3_model(agent) else None
    return bare if normaliser is None else bare.inside(normaliser)
