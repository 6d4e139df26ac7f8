"""What the episodic baselines have in common, and the bonus that most of them add by default."""

import math
from typing import Any

from exactrl import checks
from exactrl.agents import Problem
from exactrl.agents.baselines.q_table import QTable
from exactrl.agents.hyperparameters import follows_paper
from exactrl.arrays import Floats

_DEFAULT_LOG_SHARE = 0.2
_LEAST_BUDGET = 10_000  # so that a short first `learn` does not leave an agent greedy for good


class Optimistic:
    """An algorithm that is greedy in a `QTable`."""

    table: QTable
    hyperparameters: Any = None

    def policy(self, state: int, out: Floats) -> None:
        self.table.greedy(state, out)

    @property
    def q_values(self) -> Floats:
        """A copy of the action values that the policy is greedy in, in the units of the env's rewards.

        The shape is `(n_states, A)` on an env with levels, and `(horizon, n_states, A)` on any other.
        An unavailable action has -inf.
        """
        values = self.table.in_reward_units()
        return values.reshape(-1, self.table.width, values.shape[1])[:-1] if self.table.by_step else values


class WithBonus(Optimistic):
    """One that adds a bonus: its paper's, or `default_bonus`."""

    def __init__(self, schedule: str, bonus_scale: float, delta: float) -> None:
        self._paper, self._delta = follows_paper(schedule), checks.positive("delta", delta, 1)
        self._bonus_scale = checks.number("bonus_scale", bonus_scale, 0, 1e12)

    def _log_term(self, factor: int, budget: int, *, each_action: bool = True) -> float:
        """The papers' `ln(factor * A * T / delta)`, or the default's share of `ln T`. T is the budget."""
        if self._paper:
            actions = self.table.most_actions if each_action else 1
            return math.log(factor * actions * max(budget, self.table.horizon)) - math.log(self._delta)
        return default_log_term(budget)


def default_log_term(steps: int) -> float:
    """The L of `default_bonus`."""
    return _DEFAULT_LOG_SHARE * math.log(max(steps, _LEAST_BUDGET))


def default_bonus(L: float, variance: float, one_over_n: float, peak: float, estimate: float) -> float:
    """Bernstein's two terms: for the noise that n samples have shown, and for a better outcome that they missed."""
    return math.sqrt(2 * L * variance * one_over_n) + L * max(peak - estimate, 0.0) * one_over_n


def pools_levels(problem: Problem, pool: bool | None, *, by_default: bool = True) -> bool:
    """Check the argument `pool`. Left open, levels pool their steps only if they are known to have one model."""
    assert problem.levels is not None
    if pool is None:
        return by_default and problem.levels.homogeneous
    is_known = not (problem.levels.by_step or problem.hidden_ends)
    if checks.flag("pool", pool) and is_known and not problem.levels.homogeneous:
        raise ValueError("each level of this model has its own transitions, so they cannot be pooled: leave out pool")
    return pool
