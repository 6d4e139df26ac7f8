"""The ridge regressions of `LSVIUCB` and `RLSVI`, in time and memory that do not grow with the number of episodes.

If the env gives features of the state and the action, a level has one regression, with a *row* of features for each
pair. Else a pair has the features of its state, in the block of its action. Lambda is then block diagonal, so each
action is a regression of its own, with a row for each cell. The sums over past episodes are grouped by the outcome.

`fit` regresses the targets less `anchor`, and writes a column of `fits` for each of a level's pairs: `w . phi`, the
*leverage* `phi . Lambda^-1 phi`, and the regression's loss for each step, which estimates the targets' variance.
"""

import numpy as np

from exactrl import checks
from exactrl.agents import Problem
from exactrl.agents.baselines.counts import Counts
from exactrl.agents.baselines.q_table import QTable
from exactrl.agents.numerics import add_scaled, dot
from exactrl.arrays import Floats, frozen


class Regression:
    """On the features that the env shows."""

    def __init__(self, problem: Problem, table: QTable, ridge: float) -> None:
        self.n_blocks = blocks = 1 if problem.pair_features.given else problem.n_actions
        self.features = frozen(_features(problem, table))  # of each model's rows
        self.columns = frozen(np.ascontiguousarray(self.features.T))
        self.first_rows = frozen(table.starts * (problem.n_actions // blocks))
        self.first_outcomes = frozen(np.cumsum([0, *map(table.n_outcomes, range(table.n_models))]))
        self.dim, outcomes = self.features.shape[1], int(self.first_outcomes[-1])
        checks.size("the sums of the regressions", (table.n_models * self.dim + outcomes) * blocks * self.dim)
        self.inverses = np.tile(np.eye(self.dim) / ridge, (table.n_models, blocks, 1, 1))  # Lambda^-1
        self.leverages = np.repeat((self.features**2).sum(axis=1, keepdims=True) / ridge, blocks, axis=1)
        self.reward_sums = np.zeros((table.n_models, blocks, self.dim))  # of phi times the reward
        self.outcome_sums = np.zeros((outcomes, blocks, self.dim))  # of phi
        self.moments = np.zeros((outcomes, blocks, 3))  # the sums of the reward to the powers 0, 1 and 2
        self.work, self.products = np.zeros((2, self.dim)), np.zeros(np.diff(self.first_rows).max())

    def add(self, table: QTable, model: int, pair: int, reward: float, outcome: int) -> None:
        """Take in a step. The inverse follows by the formula of Sherman and Morrison."""
        place, block = divmod(pair, self.n_blocks)
        phi, slot = self.features[self.first_rows[model] + place], self.first_outcomes[model] + outcome
        add_scaled(self.reward_sums[model, block], phi, reward)
        add_scaled(self.outcome_sums[slot, block], phi, 1.0)
        for power, term in enumerate((1.0, reward, reward * reward)):
            self.moments[slot, block, power] += term

        inverse, direction = self.inverses[model, block], self.work[0]
        for index in range(len(phi)):
            direction[index] = dot(inverse[index], phi)
        shrink = 1 / (1 + dot(direction, phi))
        for index in range(len(phi)):
            add_scaled(inverse[index], direction, -shrink * direction[index])
        self.lower_leverages(model, block, direction, shrink)

    def lower_leverages(self, model: int, block: int, direction: Floats, shrink: float) -> None:
        """Follow the step `-shrink * direction direction^T` of an inverse."""
        for place, overlap in enumerate(self.dot_rows(model, direction)):
            self.leverages[self.first_rows[model] + place, block] -= shrink * (overlap * overlap)

    def dot_rows(self, model: int, weights: Floats) -> Floats:
        """The inner product of each of a model's rows with `weights`. Going by columns lets the sums be vectorised."""
        first, count = np.uint32(self.first_rows[model]), np.uint32(self.first_rows[model + 1] - self.first_rows[model])
        products, columns = self.products[:count], self.columns
        products.fill(0.0)
        for index, weight in enumerate(weights):
            for place in range(count):
                products[place] += columns[index, first + place] * weight
        return products

    def fit(self, table: QTable, level: int, anchor: float, fits: Floats) -> None:
        """Regress on `table.ahead`."""
        model, sums, weights = table.model_of(level), self.work[0], self.work[1]
        moments, outcome_sums = self.moments, self.outcome_sums
        for block in range(self.n_blocks):
            n = squares = 0.0
            sums.fill(0.0)
            add_scaled(sums, self.reward_sums[model, block], 1.0)
            for outcome in range(table.n_outcomes(level)):
                slot, value = self.first_outcomes[model] + outcome, table.ahead[outcome] - anchor
                count = moments[slot, block, 0]
                if count:
                    for index in range(len(sums)):  # a view of so short a row would cost more than its sum
                        sums[index] += value * outcome_sums[slot, block, index]
                    n += count
                    squares = squares + count * (value * value) + 2 * moments[slot, block, 1] * value
                    squares += moments[slot, block, 2]
            for index in range(len(weights)):
                weights[index] = dot(self.inverses[model, block, index], sums)
            loss = max(squares - dot(weights, sums), 0.0) / max(n, 1.0)
            for place, fitted in enumerate(self.dot_rows(model, weights)):
                pair, leverage = place * self.n_blocks + block, self.leverages[self.first_rows[model] + place, block]
                fits[0, pair], fits[1, pair], fits[2, pair] = fitted, max(leverage, 0.0), loss


class OneHotRegression:
    """On one-hot features. Lambda is then diagonal, and holds lambda plus the visits."""

    def __init__(self, problem: Problem, table: QTable, ridge: float) -> None:
        self.counts, self.dim, self.n_blocks, self.ridge = Counts(table), table.width, problem.n_actions, ridge

    def add(self, table: QTable, model: int, pair: int, reward: float, outcome: int) -> None:
        """Take in a step."""
        self.counts.count(model, pair, reward, outcome)

    def fit(self, table: QTable, level: int, anchor: float, fits: Floats) -> None:
        """Regress on `table.ahead`."""
        counts, model = self.counts, table.model_of(level)
        pairs, visits = counts.part(counts.pairs, model), counts.part(counts.visits, model)
        sums = estimates = counts.target_sums(model, table.ahead)
        for rank, pair in enumerate(pairs):
            leverage = 1 / (self.ridge + visits[rank])
            fitted = leverage * (sums[rank] - visits[rank] * anchor)
            fits[0, pair], fits[1, pair], estimates[rank] = fitted, leverage, anchor + fitted
        scatters = counts.target_scatters(model, estimates)
        for rank, pair in enumerate(pairs):
            fits[2, pair] = (scatters[rank] + self.ridge * (fits[0, pair] * fits[0, pair])) / max(visits[rank], 1.0)


def _features(problem: Problem, table: QTable) -> Floats:
    """With norms of at most 1. Within a level, a one-hot code of the level after a state's features is a constant."""
    assert problem.levels is not None
    dense, hot = problem.features.parts()
    given, cells = problem.pair_features.given, int(table.starts[table.n_models])
    observed = problem.pair_features.table() if given else np.hstack([dense, np.ones(hot.shape)])[:, None]
    features = observed = observed / (np.linalg.norm(observed, axis=2).max() or 1.0)
    if table.by_step:
        checks.size("the features at each step", cells * observed[0].size)
        features = observed[problem.levels.positions[:cells]]
    elif table.pooled:
        features = np.zeros((cells, *observed.shape[1:]))
        features[problem.levels.positions] = observed
    return features.reshape(-1, observed.shape[2])


def other_features(saved: Problem, problem: Problem) -> str:
    """The `load_misfit` of an algorithm that keeps sums of features."""
    same = np.array_equal(problem.features.parts()[0], saved.features.parts()[0])
    return "" if same else "its regressions are on other features"
