"""Watkins and Dayan, "Q-learning"."""

import math

import numpy as np

from exactrl import checks
from exactrl.agents import Problem, Step, algorithm
from exactrl.agents.numerics import LARGEST_WEIGHT, epsilon_greedy, keep_available, largest, largest_available
from exactrl.arrays import Floats

_LONGEST_LOOKAHEAD = 100
_EXPLORING_VISITS = 10.0  # of each action, before a state's epsilon starts to fall


@algorithm(check_bounds=False)
class QLearning:
    """Tabular Q-learning. Its policy is epsilon-greedy, and uniform over tied actions.

    It runs on our envs, and on any env with `Discrete` observations.

    Args:
        lr: A constant step size. By default the step size is `(L + 1) / (L + n)` at the n-th visit to a pair, where L
            is the least of `1 / (1 - gamma)`, the horizon and 100.
        epsilon: A constant probability of a uniformly random action. By default it is `min(1, sqrt(10 A / n))` after n
            visits to a state with A available actions.
        initial_value: The value that every action starts with.
        gamma: The discount. By default it is the model's, or 0.99 on an env without a model.

    Attributes:
        q_values: The action values, with shape `(S, A)`. They are `-inf` where the model has an action as unavailable.
    """

    def __init__(
        self,
        problem: Problem,
        lr: float | None = None,
        epsilon: float | None = None,
        initial_value: float = 0.0,
        gamma: float | None = None,
    ) -> None:
        self.lr = math.nan if lr is None else checks.positive("lr", lr, 1)
        self.epsilon = math.nan if epsilon is None else checks.number("epsilon", epsilon, 0, 1)
        self.gamma = problem.gamma if gamma is None else checks.number("gamma", gamma, 0, 1)
        self.lookahead = float(min(1 / max(1 - self.gamma, 1 / _LONGEST_LOOKAHEAD), problem.horizon or math.inf))
        initial_value = checks.number("initial_value", initial_value, -LARGEST_WEIGHT, LARGEST_WEIGHT)
        self.q_values = np.where(problem.available, initial_value, -math.inf)
        self.available, self.masked = problem.available, problem.masked
        self.visits, self.state_visits = np.zeros(self.q_values.shape), np.zeros(problem.n_states)

    def policy(self, state: int, out: Floats) -> None:
        values, choices, epsilon = self.q_values[state], len(out), self.epsilon
        if self.masked:
            values, choices = out, keep_available(values, self.available[state], -math.inf, out)
        if math.isnan(epsilon):
            exploring = _EXPLORING_VISITS * choices
            epsilon = math.sqrt(exploring / max(self.state_visits[state], exploring))
        epsilon_greedy(values, choices, epsilon, out)

    def observe(self, step: Step) -> None:
        pair, lr = (step.state, step.action), self.lr
        self.visits[pair] += 1
        self.state_visits[step.state] += 1
        if math.isnan(lr):
            lr = (self.lookahead + 1) / (self.lookahead + self.visits[pair])
        future = 0.0 if step.terminated else self.gamma * self._value(step.next_state)
        self.q_values[pair] += lr * (step.reward + future - self.q_values[pair])

    def _value(self, state: int) -> float:
        values = self.q_values[state]
        return largest_available(values, self.available[state]) if self.masked else largest(values)
