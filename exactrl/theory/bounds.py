"""The bounds of the four theorems, each beside the one that holds without any learning."""

import math
from collections.abc import Callable
from typing import NamedTuple

from exactrl import checks
from exactrl.agents.papers.schedules import Sizes
from exactrl.exact import mismatch_coefficient
from exactrl.exact.policies import require_model
from exactrl.mdp import MDP

_MOST = 10**100  # episodes or phases: some bounds say nothing until far beyond any run


class Bound(NamedTuple):
    """A theorem's bound, beside the bound that holds without any learning.

    Attributes:
        value: The theorem's bound.
        trivial: What the same quantity cannot exceed in any case.
        useful_from: The number of episodes or phases from which `value` is the smaller of the two.
    """

    value: float
    trivial: float
    useful_from: float

    @property
    def vacuous(self) -> bool:
        """Whether the theorem says no more than the trivial bound."""
        return self.value >= self.trivial

    def __repr__(self) -> str:
        numbers = ", ".join(f"{name}={number:.4g}" for name, number in self._asdict().items())
        return f"Bound({numbers}, vacuous={self.vacuous})"


def actor_critic_bound(mdp: MDP, phases: int, actor_lr: float) -> Bound:
    """The bound of Theorem 1.4 of Hu, Ji and Telgarsky, which is `ln k + 1 / (1 - gamma)^2` for k actions.

    It bounds the KL divergence from the maximum-entropy optimal policy, plus `theta (1 - gamma)` times the summed
    suboptimality. The trivial bound, `ln k + t theta (1 + 1 / (1 - gamma))`, holds for any critic whose values lie
    between 0 and `1 / (1 - gamma)`. The theorem is proved only for its own schedule.

    Args:
        mdp: A discounted model without a horizon.
        phases: The paper's t.
        actor_lr: The paper's theta.

    Raises:
        ValueError: The model has a horizon, unavailable actions, or rewards outside [0, 1].
    """
    _require_setting(mdp)
    lookahead = 1 / (1 - checks.discount("gamma", mdp.gamma))
    if mdp.horizon is not None:
        raise ValueError("the theorem is for a task that never ends, and this model has a horizon")
    phases, growth = checks.integer("phases", phases, 1, _MOST), checks.positive("actor_lr", actor_lr) * (lookahead + 1)
    at_first = math.log(mdp.n_actions)
    return Bound(at_first + lookahead**2, at_first + phases * growth, lookahead**2 / growth)


def direct_pg_bound(
    mdp: MDP, episodes: int, min_probability: float, *, delta: float = 0.05, corrected: bool = False
) -> Bound:
    """The bound of Theorem 3.4 of Dim and Mansour, on the policy regret of `DirectPG(schedule="paper")`.

    The trivial bound is K H.

    Args:
        mdp: An undiscounted model with a horizon.
        episodes: The paper's K.
        min_probability: That agent's rho, on which the mismatch coefficient `D_rho` depends.
        delta: The probability of failure.
        corrected: Include the factor H that the proof gains when Lemma 3.5 is corrected.

    Raises:
        ValueError: The model has no horizon, or has a discount, unavailable actions, or rewards outside [0, 1].
    """
    S, A, H, _ = sizes = sizes_of(mdp, episodes)
    factor = mismatch_coefficient(mdp, min_probability) * (H if checks.flag("corrected", corrected) else 1)
    scale = 9 * factor * H ** (7 / 6) * S ** (2 / 3) * A ** (4 / 3)
    return _regret_bound(sizes, delta, 5 / 6, lambda log_term: scale * log_term ** (1 / 6))


def random_start_bound(mdp: MDP, episodes: int, probability: float, *, delta: float = 0.05) -> Bound:
    """The bound of Theorem 4.5 of Dim and Mansour, on the policy regret of `RandomStartNPG(schedule="paper")`.

    It refuses the same models as `direct_pg_bound`.

    Args:
        mdp: An undiscounted model with a horizon.
        episodes: The paper's K.
        probability: The paper's lambda, the share of episodes with a random start.
        delta: The probability of failure.
    """
    S, A, H, _ = sizes = sizes_of(mdp, episodes)
    starts = 4 * S * A / checks.positive("probability", probability, 1)
    return _regret_bound(sizes, delta, 2 / 3, lambda log_term: 6 * H**2 * (starts * log_term) ** (1 / 3))


def reset_bound(mdp: MDP, episodes: int, *, delta: float = 0.05) -> Bound:
    """The bound of Theorem 4.7 of Dim and Mansour, on the policy regret of `ResetNPG(schedule="paper")`.

    It refuses the same models as `direct_pg_bound`.

    Args:
        mdp: An undiscounted model with a horizon.
        episodes: The paper's K.
        delta: The probability of failure.
    """
    S, A, H, _ = sizes = sizes_of(mdp, episodes)
    return _regret_bound(sizes, delta, 3 / 4, lambda log_term: 13 * H ** (9 / 4) * (S * A) ** 0.5 * log_term ** (1 / 4))


def has_unit_rewards(mdp: MDP) -> bool:
    """Whether every reward lies in [0, 1], as both papers assume."""
    return 0 <= mdp.reward_range[0] <= mdp.reward_range[1] <= 1


def require_every_action(mdp: MDP) -> MDP:
    """Refuse a model with unavailable actions, which neither paper has."""
    if require_model(mdp).masked:
        raise ValueError("the papers are about models in which every action is available, and this one has masks")
    return mdp


def _require_setting(mdp: MDP) -> None:
    if not has_unit_rewards(require_every_action(mdp)):
        raise ValueError(
            "the theorem is for rewards from 0 to 1, and these are from {:g} to {:g}".format(*mdp.reward_range)
        )


def sizes_of(mdp: MDP, episodes: int = 1) -> Sizes:
    """The letters of Dim and Mansour, for a model that their theorems are about."""
    _require_setting(mdp)
    if mdp.horizon is None:
        raise ValueError("the theorem is for levelled models: use mdp.with_horizon(H)")
    if mdp.gamma != 1:
        raise ValueError(f"the theorem is for undiscounted episodes, and gamma is {mdp.gamma:g}: use with_horizon(H)")
    return Sizes(int((~mdp.terminal).sum()), mdp.n_actions, mdp.horizon, checks.integer("episodes", episodes, 1, _MOST))


def _regret_bound(sizes: Sizes, delta: float, exponent: float, coefficient: Callable[[float], float]) -> Bound:
    """The bound `coefficient(log term) * K ** exponent`."""
    delta, crossing = checks.positive("delta", delta, 1), 1.0
    for _ in range(30):  # the log term barely moves, so this settles quickly
        root = coefficient(sizes._replace(K=math.ceil(crossing)).log_term(delta)) / sizes.H
        if math.log10(root) > 280 * (1 - exponent):
            crossing = math.inf
            break
        crossing = root ** (1 / (1 - exponent))
    return Bound(coefficient(sizes.log_term(delta)) * sizes.K**exponent, float(sizes.K * sizes.H), crossing)
