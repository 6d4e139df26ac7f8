"""Algorithm 1 of Jin, Allen-Zhu, Bubeck and Jordan, "Is Q-learning Provably Efficient?"."""

import math
from typing import NamedTuple

import numpy as np

from exactrl.agents import Problem, Step, algorithm
from exactrl.agents.baselines.optimistic import WithBonus, default_bonus
from exactrl.agents.baselines.q_table import QTable


class Hyperparameters(NamedTuple):
    """The settings of `OptimisticQ`, with none left open."""

    bonus_scale: float  # c
    log_term: float  # iota


@algorithm(episodic=True, phased=True, check_bounds=False)
class OptimisticQ(WithBonus):
    """Q-learning with a bonus, and the step size `(H + 1) / (H + n)` at the n-th visit. It keeps no model.

    It needs finitely many states, and a model with a horizon, a time limit or `horizon=`.

    Args:
        bonus_scale: Multiplies the bonus. With `schedule="paper"` it is the constant c, which the paper leaves open.
        reward_range: The least and the greatest reward. By default it is the model's, or (0, 1) if that is unknown.
            A reward outside it raises a `ValueError`.
        schedule: "default" for our bonus, or "paper" for that of Theorem 1.
        delta: The probability of failure in the paper's bonus. The default bonus does not use it.
        horizon: The most steps in an episode, on an env without levels. By default it is the env's time limit.

    Attributes:
        q_values: As for `UCBVI`.
    """

    def __init__(
        self,
        problem: Problem,
        bonus_scale: float = 1.0,
        reward_range: tuple[float, float] | None = None,
        schedule: str = "default",
        delta: float = 0.05,
    ) -> None:
        super().__init__(schedule, bonus_scale, delta)
        self.table = QTable(problem, reward_range, pooled=False)
        self.visits = np.zeros_like(self.table.q)
        self.rule = _Paper(self.table) if self._paper else _Default(self.table)

    def set_budget(self, budget: int) -> None:
        self.hyperparameters = Hyperparameters(self._bonus_scale, self._log_term(self.table.width, budget))

    def observe(self, step: Step) -> bool:
        """Lines 6 to 8. They change only the state just left, which this episode cannot meet again."""
        table, (c, iota), H, pair = self.table, self.hyperparameters, self.table.horizon, (step.state, step.action)
        level, _, reward, outcome = table.read_step(step)
        t = self.visits[pair] = self.visits[pair] + 1
        alpha = (H + 1) / (H + t)
        target = reward + table.gamma * min(self.rule.ceiling(table, level + 1), table.outcome_value(level, outcome))
        b = c * self.rule.bonus(table, iota, level, pair, t, alpha, target)
        table.q[pair] = (1 - alpha) * table.q[pair] + alpha * (target + b)
        return step.last

    def update(self, rng: np.random.Generator) -> None:
        self.rule.end_episode(self.table)


class _Paper:
    """The bonus of Theorem 1, and values that begin at H."""

    def __init__(self, table: QTable) -> None:
        table.q.fill(table.horizon)

    def ceiling(self, table: QTable, level: int) -> float:
        return float(table.horizon)

    def bonus(
        self, table: QTable, iota: float, level: int, pair: tuple[int, int], t: float, alpha: float, target: float
    ) -> float:
        return math.sqrt(float(table.horizon) ** 3 * iota / t)

    def end_episode(self, table: QTable) -> None:
        pass


class _Default:
    """The default bonus, from the mean and the variance of a pair's targets, which are weighted as Q weighs them."""

    def __init__(self, table: QTable) -> None:
        self.means, self.variances = np.zeros((2, *table.q.shape))
        self.peaks, self.episodes = table.spans[:-1].copy(), 0

    def ceiling(self, table: QTable, level: int) -> float:
        return table.steps_left(level)

    def bonus(
        self, table: QTable, L: float, level: int, pair: tuple[int, int], t: float, alpha: float, target: float
    ) -> float:
        surprise = target - self.means[pair]
        self.means[pair] += alpha * surprise
        self.variances[pair] = (1 - alpha) * (self.variances[pair] + alpha * (surprise * surprise))
        # The squares of the weights sum to about alpha / 2, where those of a plain mean sum to 1 / t.
        return default_bonus(L, self.variances[pair] * alpha * t / 2, 1 / t, self.peaks[level], self.means[pair])

    def end_episode(self, table: QTable) -> None:
        """The peaks are renewed seldom, so that wide levels cost no more."""
        self.episodes += 1
        if self.episodes % (table.width + 1) == 0:
            for level in range(table.horizon):
                self.peaks[level] = table.look_ahead(level)
