"""Figures 1 and 2 of Jaksch, Ortner and Auer, "Near-optimal Regret Bounds for Reinforcement Learning"."""

import math
from typing import Any

import numpy as np

from exactrl import checks
from exactrl.agents import Problem, Step, algorithm
from exactrl.agents.baselines.continuing import Transitions, UnitRewards
from exactrl.agents.baselines.optimistic import default_bonus, default_log_term
from exactrl.agents.hyperparameters import follows_paper
from exactrl.agents.numerics import largest, largest_available
from exactrl.arrays import Floats

_MOST_SWEEPS = 10_000  # radii near 0 can leave the optimistic model periodic, or in several parts


@algorithm(phased=True, check_bounds=False)
class UCRL2:
    """Follows the policy with the greatest average reward among all plausible MDPs, until a pair's count doubles.

    It needs finitely many states, and a task that never ends. As in the paper, every state must be reachable from every
    other. Otherwise its regret can be linear.

    Args:
        bonus_scale: Multiplies the radii of both confidence sets.
        reward_range: The least and the greatest reward. By default it is the model's, or (0, 1) if that is unknown.
            A reward outside it raises a `ValueError`.
        schedule: "default" for our radii, or "paper" for the printed ones.
        delta: The probability of failure in the paper's radii. The default radii do not use it.
    """

    def __init__(
        self,
        problem: Problem,
        rng: np.random.Generator,
        bonus_scale: float = 1.0,
        reward_range: tuple[float, float] | None = None,
        schedule: str = "default",
        delta: float = 0.05,
    ) -> None:
        S, A, delta = problem.n_states, problem.n_actions, checks.positive("delta", delta, 1)
        self.rule: Any = _Paper(S, problem.most_actions, delta) if follows_paper(schedule) else _Default()
        self.bonus_scale = checks.positive("bonus_scale", bonus_scale, 1e12)
        self.rewards, self.counts = UnitRewards(problem, reward_range), Transitions(problem)
        self.available, self.t = problem.available, 1
        self.earlier, self.recent = np.zeros((2, S, A))  # N_k and v_k
        self.u, self.q, self.lots = np.zeros(S), np.ones((S, A)), rng.random((S, A))
        (self.best_rewards, self.radii, self.moved), self.sizes = np.zeros((3, S * A)), np.zeros(S * A, np.int64)

    def policy(self, state: int, out: Floats) -> None:
        out[self.action(state)] = 1.0

    def action(self, state: int) -> int:
        """The best. A tie goes to the one that was tried least, and then by lot, so that their numbers play no part."""
        choice, best, fewest = 0, -math.inf, math.inf
        for action in range(self.q.shape[1]):
            value, tried = self.q[state, action], self.earlier[state, action] + self.lots[state, action]
            if self.available[state, action] and (value > best or (value == best and tried < fewest)):
                choice, best, fewest = action, value, tried
        return choice

    def observe(self, step: Step) -> bool:
        """Step 6. A reset, or a forced action, can take a pair past its limit without warning."""
        taken, due = (step.state, step.action), (step.next_state, self.action(step.next_state))
        self.counts.count(0, step.state * self.q.shape[1] + step.action, self.rewards.of(step), step.next_state)
        self.recent[taken] += 1
        self.t += 1
        return self.recent[due] >= max(1.0, self.earlier[due]) or self.recent[taken] > max(1.0, self.earlier[taken])

    def update(self, rng: np.random.Generator) -> None:
        """Steps 1 to 5. The estimates and the radii are kept by the pairs' ranks in `counts`."""
        counts, (pairs, visits) = self.counts, self.counts.tried(0)
        earlier, recent = self.earlier.ravel(), self.recent.ravel()
        means = counts.target_sums(0, np.zeros(len(self.u)))
        for rank, pair in enumerate(pairs):
            earlier[pair], recent[pair], means[rank] = visits[rank], 0.0, means[rank] / visits[rank]
        scatters, logs = counts.target_scatters(0, means), self.rule.log_terms(self.t)
        counts.count_successors(self.sizes)
        for rank, n in enumerate(visits):
            of_reward, of_transitions = self.rule.radii(logs, n, means[rank], scatters[rank] / n, self.sizes[rank])
            self.best_rewards[rank] = min(1.0, means[rank] + self.bonus_scale * of_reward)
            self.radii[rank] = self.bonus_scale * of_transitions
        self.rule.begin(self.u)
        for _ in range(_MOST_SWEEPS):
            if self.sweep() < 1 / math.sqrt(self.t):
                break

    def sweep(self) -> float:
        """One step of extended value iteration. Gives the span of the change in u."""
        (pairs, visits), u, q, best = self.counts.tried(0), self.u, self.q.ravel(), largest(self.u)
        q.fill(1 + best)  # of a pair that was never tried
        for rank, n in enumerate(visits):
            self.moved[rank] = n * self.radii[rank] / 2  # the steps that Figure 2 moves to the best state
        shortfalls = self.counts.shortfalls(u, best, self.moved)
        for rank, n in enumerate(visits):
            q[pairs[rank]] = self.best_rewards[rank] + (best - shortfalls[rank] / n)
        least, most = math.inf, -math.inf
        for state in range(len(u)):
            change = largest_available(self.q[state], self.available[state]) - u[state]
            least, most = min(least, change), max(most, change)
            u[state] += change - best  # a shift changes no policy, and keeps u near 0
        return most - least


class _Paper:
    """Inequalities 3 and 4, and an iteration that begins at 0."""

    def __init__(self, S: int, A: int, delta: float) -> None:
        self.S, self.A, self.delta = S, A, delta

    def log_terms(self, t: int) -> tuple[float, float]:
        return math.log(2 * self.S * self.A * (t / self.delta)), math.log(2 * self.A * (t / self.delta))

    def radii(self, L: tuple[float, float], n: float, mean: float, variance: float, size: int) -> tuple[float, float]:
        return math.sqrt(7 * L[0] / (2 * n)), math.sqrt(14 * self.S * L[1] / n)

    def begin(self, u: Floats) -> None:
        u.fill(0.0)


class _Default:
    """Radii that follow the noise seen, and an iteration that goes on from the last."""

    def log_terms(self, t: int) -> float:
        return default_log_term(t)

    def radii(self, L: float, n: float, mean: float, variance: float, size: int) -> tuple[float, float]:
        return default_bonus(L, variance, 1 / n, 1.0, mean), (math.sqrt(L / n) / 4 if size > 1 else 0.0) + L / n

    def begin(self, u: Floats) -> None:
        pass
