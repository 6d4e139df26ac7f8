"""Algorithms 1 to 4 of Azar, Osband and Munos, "Minimax Regret Bounds for Reinforcement Learning"."""

import math
from typing import NamedTuple

import numpy as np

from exactrl import checks
from exactrl.agents import Problem, Step, algorithm
from exactrl.agents.baselines.counts import COUNT, Counts
from exactrl.agents.baselines.optimistic import WithBonus, default_bonus, pools_levels
from exactrl.agents.baselines.q_table import END, QTable
from exactrl.arrays import Floats


class Hyperparameters(NamedTuple):
    """The settings of `UCBVI`, with none left open."""

    bernstein: bool
    bonus_scale: float
    log_term: float  # L


@algorithm(episodic=True, phased=True, check_bounds=False)
class UCBVI(WithBonus):
    """After each episode, solves the empirical model by backward induction, with a bonus for seldom tried pairs.

    It needs finitely many states, and a model with a horizon, a time limit or `horizon=`.

    Args:
        bonus: "bernstein", which shrinks with the variance of what follows a pair, or "hoeffding".
        bonus_scale: Multiplies the bonus, under either schedule.
        reward_range: The least and the greatest reward. By default it is the model's, or (0, 1) if that is unknown.
            A reward outside it raises a `ValueError`.
        schedule: "default" for our bonus, or "paper" for the printed one.
        delta: The probability of failure in the paper's bonus. The default bonus does not use it.
        pool: Whether all time steps share one set of statistics. By default they do where the dynamics are known
            not to depend on the time step. Pass True if you know this of your env or wrapper.
        horizon: The most steps in an episode, on an env without levels. By default it is the env's time limit.

    Attributes:
        q_values: A copy of the action values that the policy is greedy in, in the units of the env's rewards. The shape
            is `(n_states, A)` on an env with levels, and `(horizon, n_states, A)` on any other.
    """

    def __init__(
        self,
        problem: Problem,
        bonus: str = "bernstein",
        bonus_scale: float = 1.0,
        reward_range: tuple[float, float] | None = None,
        schedule: str = "default",
        delta: float = 0.05,
        pool: bool | None = None,
    ) -> None:
        self._bernstein = checks.choice("bonus", bonus, ("bernstein", "hoeffding")) == "bernstein"
        super().__init__(schedule, bonus_scale, delta)
        self.table = QTable(problem, reward_range, pooled=pools_levels(problem, pool))
        self.counts = Counts(self.table)
        self.rule = _Paper(self.table) if self._paper else _Default()

    def set_budget(self, budget: int) -> None:
        log_term = self._log_term(5 * int(self.table.starts[self.table.n_models]), budget)
        self.hyperparameters = Hyperparameters(self._bernstein, self._bonus_scale, log_term)

    def observe(self, step: Step) -> bool:
        level, pair, reward, outcome = self.table.read_step(step)
        self.counts.count(self.table.model_of(level), pair, reward, outcome)
        self.rule.arrive(self.table, level, outcome)
        return step.last

    def update(self, rng: np.random.Generator) -> None:
        """Algorithm 2. A pair that was never tried keeps its first value."""
        table, counts = self.table, self.counts
        for level in range(table.horizon - 1, -1, -1):
            peak = table.look_ahead(level)
            _, visits = counts.tried(table.model_of(level))
            means = counts.target_sums(table.model_of(level), table.ahead)[: len(visits)]  # R + P V
            for rank in range(len(means)):
                means[rank] /= visits[rank]
            self.rule.set_values(table, counts, self.hyperparameters, level, means, peak)


class _Paper:
    """The bonuses as printed, and values that begin at H and never rise."""

    def __init__(self, table: QTable) -> None:
        table.q.fill(table.horizon)
        self.arrivals = np.zeros(len(table.q))  # N', for each cell
        self.corrections, self.bonuses = np.zeros_like(table.ahead), np.zeros(table.width * table.q.shape[1])

    def arrive(self, table: QTable, level: int, outcome: int) -> None:
        if outcome != END:
            self.arrivals[table.starts[level + 1] + outcome - 1] += 1

    def set_values(
        self, table: QTable, counts: Counts, hyper: Hyperparameters, level: int, means: Floats, peak: float
    ) -> None:
        (pairs, visits), q, b = counts.tried(table.model_of(level)), table.of_level(level), self.bonuses[: len(means)]
        if hyper.bernstein:
            self.bernstein(table, counts, hyper.log_term, level, means, b)
        else:
            for rank, n in enumerate(visits):
                b[rank] = 7 * table.horizon * hyper.log_term / math.sqrt(n)  # Algorithm 3
        for rank, pair in enumerate(pairs):
            q[pair] = min(q[pair], means[rank] + hyper.bonus_scale * b[rank])

    def bernstein(self, table: QTable, counts: Counts, L: float, level: int, means: Floats, b: Floats) -> None:
        """Algorithm 4, into `b`."""
        model, H, S, A = table.model_of(level), float(table.horizon), table.starts[table.n_models], table.most_actions
        for y in range(table.n_outcomes(level)):
            N = 0.0 if y == END else self.arrivals[table.starts[level + 1] + y - 1]
            self.corrections[y] = min(100**2 * H**3 * S**2 * A * (L * L) / N, H**2) if N else H**2
        counts.outcome_sums(model, COUNT, self.corrections, b)
        scatters = counts.target_scatters(model, means)
        for rank, n in enumerate(counts.tried(model)[1]):
            variance, correction = scatters[rank] / n, b[rank] / n
            b[rank] = math.sqrt(8 * L * variance / n) + 14 * H * L / (3 * n) + math.sqrt(8 * correction / n)


class _Default:
    """The default bonus. It is small, so a value may rise again: else every unlucky estimate would be kept."""

    def arrive(self, table: QTable, level: int, outcome: int) -> None:
        pass

    def set_values(
        self, table: QTable, counts: Counts, hyper: Hyperparameters, level: int, means: Floats, peak: float
    ) -> None:
        (pairs, visits), q = counts.tried(table.model_of(level)), table.of_level(level)
        scatters = counts.target_scatters(table.model_of(level), means) if hyper.bernstein else means
        for rank in range(len(means)):
            variance = scatters[rank] / visits[rank] if hyper.bernstein else 1 / 4  # the most that a reward can vary
            bonus = default_bonus(hyper.log_term, variance, 1 / visits[rank], peak, means[rank])
            means[rank] += hyper.bonus_scale * bonus
        ceiling = table.steps_left(level)
        for rank, pair in enumerate(pairs):  # apart, so that the square roots above are vectorised
            q[pair] = min(ceiling, means[rank])
