"""Algorithm 1 of Jin, Yang, Wang and Jordan, "Provably Efficient Reinforcement Learning with Linear Function
Approximation".
"""

import math
from typing import NamedTuple

import numpy as np

from exactrl import checks
from exactrl.agents import Problem, Step, algorithm
from exactrl.agents.baselines.optimistic import WithBonus, default_bonus, pools_levels
from exactrl.agents.baselines.q_table import QTable
from exactrl.agents.baselines.regression import OneHotRegression, Regression, other_features
from exactrl.arrays import Floats


class Hyperparameters(NamedTuple):
    """The settings of `LSVIUCB`, with none left open."""

    bonus_scale: float  # c
    ridge: float  # lambda
    dim: int  # d
    log_term: float  # iota


@algorithm(episodic=True, phased=True, check_bounds=False, by_features=True)
class LSVIUCB(WithBonus):
    """Least-squares value iteration on the observed features, with a bonus for directions that were seldom tried.

    It needs finitely many states, and a model with a horizon, a time limit or `horizon=`. `Discrete` observations count
    as one-hot features. Each level has its own weights.

    Args:
        bonus_scale: Multiplies the bonus. With `schedule="paper"` it is the constant c, which the paper leaves open.
        ridge: The paper's lambda, for features that are scaled so that the longest has norm 1. The default is 0.01, and
            the paper's is 1.
        reward_range: The least and the greatest reward. By default it is the model's, or (0, 1) if that is unknown.
            A reward outside it raises a `ValueError`.
        schedule: "default" for our bonus, or "paper" for lambda and beta as in Theorem 3.1.
        delta: The probability of failure in the paper's bonus. The default bonus does not use it.
        pool: Whether all time steps share one set of statistics. By default they do where the dynamics are known
            not to depend on the time step, unless `schedule="paper"`. Pass True if you know this of your env or
            wrapper.
        horizon: The most steps in an episode, on an env without levels. By default it is the env's time limit.

    Attributes:
        q_values: As for `UCBVI`.
    """

    def __init__(
        self,
        problem: Problem,
        bonus_scale: float = 1.0,
        ridge: float | None = None,
        reward_range: tuple[float, float] | None = None,
        schedule: str = "default",
        delta: float = 0.05,
        pool: bool | None = None,
    ) -> None:
        super().__init__(schedule, bonus_scale, delta)
        self.table = QTable(problem, reward_range, pooled=pools_levels(problem, pool, by_default=not self._paper))
        self.rule = _Paper(self.table) if self._paper else _Default()
        self._ridge = self.rule.RIDGE if ridge is None else checks.number("ridge", ridge, 1e-6, 1e12)
        self._pair_features = problem.pair_features.given
        kind = Regression if problem.features.parts()[0].size else OneHotRegression
        self.regression = kind(problem, self.table, self._ridge)
        self.fits = np.zeros((3, self.table.width * problem.n_actions))

    def set_budget(self, budget: int) -> None:
        dim, d = self.regression.dim, self.regression.dim * self.regression.n_blocks
        log_term = self._log_term(2 * dim, budget, each_action=not self._pair_features)
        self.hyperparameters = Hyperparameters(self._bonus_scale, self._ridge, d, log_term)

    def observe(self, step: Step) -> bool:
        """Line 4, and the sums for line 5."""
        level, pair, reward, outcome = self.table.read_step(step)
        self.regression.add(self.table, self.table.model_of(level), pair, reward, outcome)
        return step.last

    def update(self, rng: np.random.Generator) -> None:
        """Lines 3 to 6."""
        table = self.table
        for level in range(table.horizon - 1, -1, -1):
            peak, q = table.look_ahead(level), table.of_level(level)
            anchor = self.rule.anchor(table, level)
            self.regression.fit(table, level, anchor, self.fits)
            for pair in range(len(q)):
                value = self.rule.value(table, self.hyperparameters, anchor, self.fits[:, pair], peak)
                # No true value is below 0, but features that fit badly can drive these down until they overflow.
                q[pair] = max(value, -float(table.horizon))

    def load_misfit(self, saved: Problem, problem: Problem) -> str:
        return other_features(saved, problem)


class _Paper:
    """lambda and beta as in Theorem 3.1."""

    RIDGE = 1.0

    def __init__(self, table: QTable) -> None:
        table.q.fill(table.horizon)

    def anchor(self, table: QTable, level: int) -> float:
        return 0.0

    def value(self, table: QTable, hyper: Hyperparameters, anchor: float, fit: Floats, peak: float) -> float:
        """Line 6."""
        (c, _, d, iota), H, w_phi, leverage = hyper, float(table.horizon), fit[0], fit[1]
        return min(w_phi + c * (d * H * math.sqrt(iota * leverage)), H)


class _Default:
    """The default bonus. It is too small to lift a value from 0, so the ridge pulls towards the steps left."""

    RIDGE = 0.01

    def anchor(self, table: QTable, level: int) -> float:
        return table.steps_left(level)

    def value(self, table: QTable, hyper: Hyperparameters, anchor: float, fit: Floats, peak: float) -> float:
        estimate, leverage, variance = anchor + fit[0], fit[1], fit[2]
        bonus = default_bonus(hyper.log_term, variance, leverage, peak, estimate)
        return min(estimate + hyper.bonus_scale * bonus, anchor)
