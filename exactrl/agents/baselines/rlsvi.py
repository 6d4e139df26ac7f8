"""The algorithm of Osband, Van Roy and Wen, "Generalization and Exploration via Randomized Value Functions"."""

import math
from typing import Any, NamedTuple

import numpy as np

from exactrl import checks
from exactrl.agents import Problem, Step, algorithm
from exactrl.agents.baselines import cholesky
from exactrl.agents.baselines.optimistic import Optimistic, pools_levels
from exactrl.agents.baselines.q_table import QTable
from exactrl.agents.baselines.regression import OneHotRegression, Regression, other_features
from exactrl.agents.hyperparameters import follows_paper
from exactrl.arrays import Floats

_LARGEST_VALUE = 1e100  # features that fit badly can drive values on until they overflow


class Hyperparameters(NamedTuple):
    """The settings of `RLSVI`, with none left open."""

    noise_std: float  # sigma
    ridge: float  # lambda sigma^2


@algorithm(episodic=True, phased=True, check_bounds=False, by_features=True)
class RLSVI(Optimistic):
    """Least-squares value iteration in which each level's weights are drawn from the posterior of their regression.

    It runs on the same envs and features as `LSVIUCB`.

    Args:
        noise_std: The paper's sigma, as a share of the reward range. It is 0.1 by default. The default schedule adds
            the noise that it sees in the targets.
        ridge: The paper's `lambda sigma^2`, for features that are scaled so that the longest has norm 1. The default is
            0.1, and the paper's is `sigma^2`.
        reward_range: The least and the greatest reward. By default it is the model's, or (0, 1) if that is unknown.
            A reward outside it raises a `ValueError`.
        schedule: "default", or "paper" for the printed algorithm, with the sigma and lambda of its chain experiment.
        pool: Whether all time steps share one set of statistics. By default they do where the dynamics are known
            not to depend on the time step, unless `schedule="paper"`. Pass True if you know this of your env or
            wrapper.
        horizon: The most steps in an episode, on an env without levels. By default it is the env's time limit.

    Attributes:
        q_values: As for `UCBVI`. They are the values of the latest sample.
    """

    def __init__(
        self,
        problem: Problem,
        noise_std: float | None = None,
        ridge: float | None = None,
        reward_range: tuple[float, float] | None = None,
        schedule: str = "default",
        pool: bool | None = None,
    ) -> None:
        paper = follows_paper(schedule)
        self.table = QTable(problem, reward_range, pooled=pools_levels(problem, pool, by_default=not paper))
        self.rule = _Paper() if paper else _Default()
        sigma = self.rule.NOISE_STD if noise_std is None else checks.number("noise_std", noise_std, 1e-3, 1e6)
        ridge = self.rule.ridge(sigma) if ridge is None else checks.number("ridge", ridge, 1e-6, 1e12)
        self.hyperparameters = Hyperparameters(sigma, ridge)
        kind = _Posterior if problem.features.parts()[0].size else _OneHotPosterior
        self.regression = kind(problem, self.table, ridge)
        self.fits, self.noise = np.zeros((3, n_pairs := self.table.width * problem.n_actions)), np.zeros(n_pairs)

    def observe(self, step: Step) -> bool:
        """A row of A, and the reward in b."""
        level, pair, reward, outcome = self.table.read_step(step)
        self.regression.add(self.table, self.table.model_of(level), pair, reward, outcome)
        return step.last

    def update(self, rng: np.random.Generator) -> None:
        """The posterior's mean is the ridge fit, and its covariance is `sigma^2 Lambda^-1`."""
        table, fits, sigma = self.table, self.fits, self.hyperparameters.noise_std
        for level in range(table.horizon - 1, -1, -1):
            table.look_ahead(level)
            q, prior_mean = table.of_level(level), self.rule.prior_mean(table, level)
            self.regression.fit(table, level, prior_mean, fits)
            self.regression.draw(table, level, fits, rng, self.noise[: len(q)])
            for pair in range(len(q)):
                value = self.rule.value(prior_mean, fits[0, pair], sigma, fits[2, pair], self.noise[pair])
                q[pair] = min(max(value, -_LARGEST_VALUE), _LARGEST_VALUE)

    def load_misfit(self, saved: Problem, problem: Problem) -> str:
        return other_features(saved, problem)


class _Paper:
    """A prior around 0 with lambda = 1, and a fixed sigma."""

    NOISE_STD = 0.1

    def ridge(self, sigma: float) -> float:
        return sigma * sigma

    def prior_mean(self, table: QTable, level: int) -> float:
        return 0.0

    def value(self, prior_mean: float, fit: float, sigma: float, loss: float, noise: float) -> float:
        return fit + sigma * noise


class _Default:
    """A prior around the steps left, which also bound the values, and a sigma that grows with the regression's loss."""

    NOISE_STD = 0.1

    def ridge(self, sigma: float) -> float:
        return 0.1

    def prior_mean(self, table: QTable, level: int) -> float:
        return table.steps_left(level)

    def value(self, prior_mean: float, fit: float, sigma: float, loss: float, noise: float) -> float:
        return prior_mean + min(fit + math.sqrt(sigma * sigma + loss) * noise, 0.0)


class _Posterior(Regression):
    """`draw` writes `phi . w` for each of a level's pairs, with one w from `N(0, Lambda^-1)`."""

    def __init__(self, problem: Problem, table: QTable, ridge: float) -> None:
        super().__init__(problem, table, ridge)
        self.roots = np.zeros((self.n_blocks, self.dim, self.dim))

    def draw(self, table: QTable, level: int, fits: Floats, rng: Any, noise: Floats) -> None:
        model, weights = table.model_of(level), self.work[0]
        for block, root in enumerate(self.roots):
            if level == table.horizon - 1 or not table.pooled:
                cholesky.factorise(self.inverses[model, block], 0.0, root)
            weights.fill(0.0)
            for column in range(self.dim):
                normal = rng.standard_normal()
                for row in range(column, self.dim):
                    weights[row] += root[row, column] * normal
            for place, product in enumerate(self.dot_rows(model, weights)):
                noise[place * self.n_blocks + block] = product

    def lower_leverages(self, model: int, block: int, direction: Floats, shrink: float) -> None:
        """A draw needs none."""


class _OneHotPosterior(OneHotRegression):
    """The same, where Lambda is diagonal."""

    def draw(self, table: QTable, level: int, fits: Floats, rng: Any, noise: Floats) -> None:
        for pair in range(len(noise)):
            noise[pair] = math.sqrt(fits[1, pair]) * rng.standard_normal()
