"""Least-squares policy evaluation for average reward, from sums that do not grow with the number of steps.

An iteration is `w += STEP (sum of phi phi^T + RIDGE I)^-1 (sum of phi (r - gain + V(y) - phi . w))` over the steps
kept, where V(y) is a given policy's mean of `phi . w` at the next state. The gain is the mean reward if the policy took
those steps itself. Else it is the number that makes the errors sum to 0, as in relative value iteration.
"""

import numpy as np

from exactrl import checks
from exactrl.agents import Problem
from exactrl.agents.baselines import cholesky
from exactrl.agents.baselines.continuing import Transitions
from exactrl.agents.numerics import add_scaled, copy_to, dot
from exactrl.arrays import Floats, frozen

STEP = 0.9  # below 1, so that a periodic chain settles too
RIDGE = 0.01  # it slows the iteration where there are few steps, and does not move its limit
LARGEST_VALUE = 1e6  # on the steps of other policies, features that fit badly can make the iteration diverge


class OneHotLSPE:
    """On one-hot features, whose weights are the action values."""

    def __init__(self, problem: Problem) -> None:
        self.counts, self.n_actions = Transitions(problem), problem.n_actions
        self.weights, self.values = np.zeros(problem.n_states * problem.n_actions), np.zeros(problem.n_states)
        self.steps = self.total_reward = 0.0

    def add(self, state: int, action: int, reward: float, next_state: int) -> None:
        """Keep a step."""
        self.counts.count(0, state * self.n_actions + action, reward, next_state)
        self.steps, self.total_reward = self.steps + 1, self.total_reward + reward

    def clear(self) -> None:
        """Forget the steps and the weights."""
        self.counts.clear()
        self.weights.fill(0.0)
        self.steps = self.total_reward = 0.0

    def evaluate(self, policy: Floats, iterations: int, on_policy: bool, q: Floats) -> None:
        """Go on from the last weights, and write the action values into `q`."""
        (pairs, visits), w, A = self.counts.tried(0), self.weights, self.n_actions
        for _ in range(iterations):
            for state in range(len(policy)):
                self.values[state] = dot(policy[state], w[state * A : (state + 1) * A])
            errors, total = self.counts.target_sums(0, self.values), 0.0
            for rank, pair in enumerate(pairs):
                errors[rank] -= visits[rank] * w[pair]
                total += errors[rank]
            gain = (self.total_reward if on_policy else total) / self.steps
            for rank, pair in enumerate(pairs):
                w[pair] += STEP * (errors[rank] - visits[rank] * gain) / (visits[rank] + RIDGE)
        for state, action in np.ndindex(q.shape):
            q[state, action] = w[state * A + action]


class LinearLSPE:
    """On the features that the env shows, scaled so that the longest has norm 1. Each block has its own Gram matrix."""

    def __init__(self, problem: Problem) -> None:
        phi, (S, A) = problem.pair_features, problem.available.shape
        checks.size("the sums of the regression", (2 * S + 2 * phi.block_dim) * phi.dim + 2 * S * A * phi.block_dim)
        table = phi.table()
        self.features = frozen(np.ascontiguousarray(table / (np.linalg.norm(table, axis=2).max() or 1.0)))
        self.columns = frozen(np.ascontiguousarray(self.features.transpose(1, 2, 0)))  # for loops over the states
        self.blocks = frozen(np.arange(A) * (not phi.given))  # of each action
        shape = phi.n_blocks, phi.block_dim
        self.weights, self.errors, self.feature_sums, self.reward_sums = np.zeros((4, *shape))
        self.grams, self.roots = np.zeros((2, *shape, phi.block_dim))
        self.arrivals = np.zeros((S, *shape))  # the sum of phi over the steps that led to each state
        self.ahead = np.zeros((phi.dim, S))  # the policy's mean of phi at each state
        self.values, self.reached = np.zeros((2, S))
        self.visits = np.zeros((S, A))  # that are not yet in `grams`
        self.steps = self.total_reward = 0.0

    def add(self, state: int, action: int, reward: float, next_state: int) -> None:
        """Keep a step."""
        block = self.blocks[action]
        for index in range(self.features.shape[2]):
            self.arrivals[next_state, block, index] += self.features[state, action, index]
            self.reward_sums[block, index] += reward * self.features[state, action, index]
        self.visits[state, action] += 1
        self.reached[next_state] += 1
        self.steps, self.total_reward = self.steps + 1, self.total_reward + reward

    def clear(self) -> None:
        """Forget the steps and the weights."""
        for sums in (self.weights, self.feature_sums, self.reward_sums):
            sums.fill(0.0)
        self.grams.fill(0.0)
        self.arrivals.fill(0.0)
        self.reached.fill(0.0)
        self.steps = self.total_reward = 0.0

    def evaluate(self, policy: Floats, iterations: int, on_policy: bool, q: Floats) -> None:
        """Go on from the last weights, and write the action values into `q`."""
        self._prepare(policy)
        w, errors, values = self.weights.ravel(), self.errors.ravel(), self.values
        arrivals, feature_sums = self.arrivals.reshape(len(values), -1), self.feature_sums.ravel()
        for _ in range(iterations):
            values.fill(0.0)
            for index in range(len(w)):
                add_scaled(values, self.ahead[index], w[index])
            drift = 0.0 if on_policy else dot(self.reached, values) - dot(feature_sums, w)
            for block, row in np.ndindex(self.errors.shape):
                fitted = dot(self.grams[block, row], self.weights[block])
                self.errors[block, row] = self.reward_sums[block, row] - fitted
            add_scaled(errors, feature_sums, -(self.total_reward + drift) / self.steps)
            for state in range(len(values)):
                add_scaled(errors, arrivals[state], values[state])
            for block, root in enumerate(self.roots):
                cholesky.solve(root, self.errors[block])
            for index in range(len(w)):
                w[index] = min(max(w[index] + STEP * errors[index], -LARGEST_VALUE), LARGEST_VALUE)
        for action, block in enumerate(self.blocks):
            values.fill(0.0)
            for index, weight in enumerate(self.weights[block]):
                add_scaled(values, self.columns[action, index], weight)
            copy_to(q[:, action], values)

    def _prepare(self, policy: Floats) -> None:
        """Bring the Gram matrices, their factors and `ahead` up to date."""
        dim, shares, ahead, columns = self.features.shape[2], self.values, self.ahead, self.columns
        ahead.fill(0.0)
        for action in range(len(columns)):
            copy_to(shares, policy[:, action])
            for index in range(dim):
                row = self.blocks[action] * dim + index
                for state in range(len(shares)):
                    ahead[row, state] += shares[state] * columns[action, index, state]
        for state, action in np.ndindex(policy.shape):
            n = float(self.visits[state, action])
            if n:
                phi, block = self.features[state, action], int(self.blocks[action])
                add_scaled(self.feature_sums[block], phi, n)
                for index in range(dim):
                    add_scaled(self.grams[block, index], phi, n * phi[index])
        self.visits.fill(0.0)
        for block, root in enumerate(self.roots):
            cholesky.factorise(self.grams[block], RIDGE, root)
