"""Algorithm 1 of Dim and Mansour, "Regret minimization of Tabular Policy Gradient"."""

import math
from typing import NamedTuple

import numpy as np

from exactrl import checks
from exactrl.agents import Problem, Step, algorithm
from exactrl.agents.hyperparameters import filled, follows_paper, optional
from exactrl.agents.numerics import LARGEST_WEIGHT, copy_to, keep_available, largest, rows_of, set_rows, within
from exactrl.agents.papers.returns import Baselines, Returns
from exactrl.agents.papers.schedules import Sizes, as_printed
from exactrl.arrays import Bools, Floats, frozen


class Hyperparameters(NamedTuple):
    """The settings of `DirectPG`, with none left open."""

    phase_episodes: int
    lr: float
    min_probability: float
    scale_lr: bool  # divide it by the size of the returns so far
    baseline: bool  # subtract from each return its state's mean return in the earlier phases
    phase_growth: float  # phase i has `phase_episodes * i**phase_growth` episodes


def estimate_gradient(return_sums: Floats, policy: Floats, episodes: int) -> Floats:
    """Equations 2 and 3: the sum of the returns that followed each pair, over `m * pi(a | s)`."""
    gradient = np.zeros(policy.shape)
    for pair in np.ndindex(policy.shape):
        if return_sums[pair] != 0:
            gradient[pair] = return_sums[pair] / (episodes * policy[pair])
    return gradient


def projected_step(policy: Floats, gradient: Floats, lr: float, min_probability: float) -> Floats:
    """`prox(theta + eta * gradient)`: each row is projected onto the distributions with no entry below rho.

    An action whose gradient is -inf is unavailable, and gets 0.
    """
    stepped = np.empty(policy.shape)
    for state in range(len(policy)):
        moved = False
        for action in range(policy.shape[1]):
            stepped[state, action] = policy[state, action] + lr * gradient[state, action]
            moved |= gradient[state, action] != 0 or policy[state, action] < min_probability
        if moved:
            _project(stepped[state], min_probability)
    return stepped


def _project(row: Floats, floor: float) -> None:
    """Section C.1: lower every entry by the one amount that makes them sum to 1, letting none fall below `floor`."""
    choices = 0
    for value in row:
        choices += int(value > -math.inf)
    spare, top = max(1 - choices * floor, 0.0), largest(row)
    # Measured from the largest entry, so that a huge step costs no precision. Each pass floors more entries.
    cut, previous = -spare, -math.inf
    while cut > previous:
        total, kept = 0.0, 0
        for value in row:
            if value - top >= cut:
                total, kept = total + (value - top), kept + 1
        cut, previous = (total - spare) / kept, cut
    for action in range(len(row)):
        row[action] = floor + max(row[action] - top - cut, 0.0) if row[action] > -math.inf else 0.0


def _condition(row: Floats, available: Bools) -> None:
    """Make it a distribution over the available actions: a uniform one, if they have no probability."""
    choices, total = keep_available(row, available, 0.0, row), 0.0
    for value in row:
        total += value
    for action in range(len(row)):
        row[action] = row[action] / total if total else int(available[action]) / choices


def _require_same(met: Bools, available: Bools) -> None:
    """Keep a state's mask in `met`, which is all False before the first."""
    is_known = changed = False
    for action in range(len(met)):
        is_known, changed = is_known or met[action], changed or met[action] != available[action]
        met[action] = available[action]
    if is_known and changed:
        raise ValueError(
            "DirectPG keeps one distribution for each observation, but the env has shown two action masks with one: "
            "make the mask a part of the observation"
        )


@algorithm(episodic=True, phased=True, check_bounds=False)
class DirectPG:
    """Projected gradient ascent on a table of action probabilities, from the returns of whole episodes.

    This is Algorithm 1 of Dim and Mansour. It needs finitely many states, and a model with a horizon, a time limit
    or `horizon=`.

    Args:
        phase_episodes: The paper's m, the number of episodes between updates. By default, phases grow.
        lr: The paper's eta. The default is divided by the largest return so far.
        min_probability: The paper's rho, the least probability of an available action. It is at most 1 / A.
        schedule: What fills in those of the first three that you leave out: "default", or "paper" for Theorem 3.4.
        delta: The probability of failure in that theorem.
        baseline: Subtract from each return the mean return of its state in earlier phases, which lowers the variance.
            It is on by default, unless the first three are all given or come from the paper.
        horizon: The most steps in an episode, on an env without levels. By default it is the env's time limit.

    Attributes:
        theta: The table of action probabilities, with shape `(S, A)`.
    """

    hyperparameters: Hyperparameters = None  # type: ignore[assignment]

    def __init__(
        self,
        problem: Problem,
        phase_episodes: int | None = None,
        lr: float | None = None,
        min_probability: float | None = None,
        schedule: str = "default",
        delta: float = 0.05,
        baseline: bool | None = None,
    ) -> None:
        self.given = {
            "phase_episodes": optional(checks.integer, "phase_episodes", phase_episodes),
            "lr": optional(checks.positive, "lr", lr),
            "min_probability": optional(checks.number, "min_probability", min_probability, 0),
            "baseline": optional(checks.flag, "baseline", baseline),
        }
        self._paper, self.delta = follows_paper(schedule), checks.positive("delta", delta, 1)
        self.problem, n_actions = problem, problem.most_actions
        if (min_probability or 0) > 1 / n_actions:
            raise ValueError(f"min_probability must be at most 1/{n_actions}, as there are {n_actions} actions")
        assert problem.levels is not None
        self.available, self.masked = problem.available, problem.masked
        self.masks_met = np.zeros(self.available.shape if self.masked else (0, 0), bool)
        self.discounts = frozen(problem.levels.gamma**problem.levels.of_state)  # of each state's part in the value
        self.theta = self.available / self.available.sum(axis=1, keepdims=True)
        self.returns, self.baselines = Returns(problem), Baselines(problem)

    def policy(self, state: int, out: Floats) -> None:
        copy_to(out, self.theta[state])
        if self.masked:  # a mask may have come to be known only since the last update
            _condition(out, self.available[state])

    def observe(self, step: Step) -> bool:
        if self.masked:
            _require_same(self.masks_met[step.state], self.available[step.state])
        self.returns.record(step, False, True)  # a forced action was not drawn with the probability that we divide by
        return self.returns.episodes >= self.returns.phase_episodes

    def update(self, rng: np.random.Generator) -> None:
        hyper, returns = self.hyperparameters, self.returns
        lr = hyper.lr / max(returns.largest, returns.largest_reward) if hyper.scale_lr else hyper.lr
        states = returns.visited_states()  # the gradient is 0 in the others, of which there may be very many
        if hyper.baseline:
            self.baselines.subtract(returns, states)
        theta, sums = rows_of(self.theta, states), rows_of(returns.sums, states)
        for row, state in enumerate(states):
            self.policy(state, theta[row])
            for action in range(sums.shape[1]):
                sums[row, action] *= self.discounts[state] if self.available[state, action] else 0.0
        gradient = estimate_gradient(sums, theta, returns.episodes)
        returns.next_phase(states, hyper.phase_episodes, hyper.phase_growth)
        if not within(gradient, LARGEST_WEIGHT / max(lr, 1e-100)):
            raise ValueError("the gradient step overflowed: lower lr, or scale the rewards down")
        for row in range(len(states) if self.masked else 0):
            keep_available(gradient[row], self.available[states[row]], -math.inf, gradient[row])
        set_rows(self.theta, states, projected_step(theta, gradient, lr, hyper.min_probability))

    def set_budget(self, budget: int) -> None:
        sizes = Sizes.of(self.problem, budget)
        if self._paper:
            self.hyperparameters = as_printed("Theorem 3.4", sizes, self._paper_schedule, _flaw)
        else:
            self.hyperparameters = self._default_schedule(sizes)
        self.returns.phase_episodes = self.hyperparameters.phase_episodes

    def _default_schedule(self, sizes: Sizes) -> Hyperparameters:
        (S, A, _, K), given = sizes, self.given
        defaults = Hyperparameters(
            phase_episodes=max(32, int(K**0.5 / 14)),
            lr=4.0,
            min_probability=min(0.1, 0.3 * (S * A / K) ** 0.5) / A,
            scale_lr=given["lr"] is None,
            baseline=None in (given["phase_episodes"], given["lr"], given["min_probability"]),
            phase_growth=0.5 if given["phase_episodes"] is None else 0.0,
        )
        return filled(defaults, given)

    def _paper_schedule(self, sizes: Sizes) -> Hyperparameters:
        (S, A, H, K), log_term = sizes, sizes.log_term(self.delta)
        printed = Hyperparameters(
            phase_episodes=math.ceil(K ** (2 / 3) * (H * A**5 * S * log_term) ** (1 / 3)),
            lr=1 / (2 / 3 * A * H**3 + 1),
            min_probability=(S / A) ** (2 / 3) * H**0.5 * (log_term / K) ** (1 / 6),
            scale_lr=False,
            baseline=False,
            phase_growth=0.0,
        )
        return filled(printed, self.given)


def _flaw(hyper: Hyperparameters, sizes: Sizes) -> str:
    if hyper.min_probability > 1 / sizes.A:
        return f"rho would be {hyper.min_probability:.3g}, above 1/A"
    return f"a phase would have {hyper.phase_episodes:,}" if hyper.phase_episodes > sizes.K else ""
