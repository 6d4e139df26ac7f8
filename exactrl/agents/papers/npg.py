"""Algorithms 2 and 3 of Dim and Mansour, "Regret minimization of Tabular Policy Gradient".

They share the update, and differ in who chooses the starts that its estimates come from.
"""

import math
from abc import abstractmethod
from typing import NamedTuple

import numpy as np

from exactrl import checks
from exactrl.agents import Problem, Step, algorithm
from exactrl.agents.hyperparameters import filled, follows_paper, optional
from exactrl.agents.numerics import LARGEST_WEIGHT, copy_to, rows_of, set_rows, softmax, within
from exactrl.agents.papers.returns import Baselines, Returns
from exactrl.agents.papers.schedules import NEVER, Sizes, as_printed
from exactrl.agents.softmax_policy import SoftmaxPolicy
from exactrl.arrays import Floats, Ints, frozen

# The starts do the exploring, so the policy loses nothing by being all but greedy in the sum of its advantages.
_DEFAULT_LR = 10.0


class Hyperparameters(NamedTuple):
    """The settings of the two NPG agents, with none left open."""

    phase_episodes: int
    reset_episodes: int
    lr: float
    every_visit: bool
    scale_lr: bool  # divide it by the size of the rewards so far
    baseline: bool  # measure a return against its state's mean return in the earlier phases
    phase_growth: float  # phase i has `phase_episodes * i**phase_growth` episodes


def estimate_advantage(return_sums: Floats, counts: Floats, logits: Floats) -> Floats:
    """Equation 9, with Q the mean return of a pair. A pair without one gets 0, and has no part in the baseline."""
    advantage, weights = np.zeros(logits.shape), np.empty(logits.shape[1])
    for state in range(len(logits)):
        for action in range(len(weights)):
            weights[action] = logits[state, action] if counts[state, action] else -math.inf
        softmax(weights, weights)
        baseline = 0.0
        for action in range(len(weights)):
            if counts[state, action]:
                baseline += weights[action] * return_sums[state, action] / counts[state, action]
        for action in range(len(weights)):
            if counts[state, action]:
                advantage[state, action] = return_sums[state, action] / counts[state, action] - baseline
    return advantage


def natural_step(logits: Floats, advantage: Floats, lr: float, horizon: int) -> Floats:
    """Equation 8: `theta + H * eta * A`."""
    stepped = np.empty(logits.shape)
    for pair in np.ndindex(logits.shape):
        stepped[pair] = logits[pair] + horizon * lr * advantage[pair]
    return stepped


class _NPG(SoftmaxPolicy):
    hyperparameters: Hyperparameters = None  # type: ignore[assignment]
    _theorem: str
    _wrapper: str  # that gives it its starts

    def __init__(
        self,
        problem: Problem,
        phase_episodes: int | None,
        lr: float | None,
        every_visit: bool,
        schedule: str,
        delta: float,
        baseline: bool | None,
    ) -> None:
        super().__init__(problem)
        self.given = {
            "phase_episodes": optional(checks.integer, "phase_episodes", phase_episodes),
            "lr": optional(checks.positive, "lr", lr),
            "baseline": optional(checks.flag, "baseline", baseline),
        }
        self.every_visit, self.delta = checks.flag("every_visit", every_visit), checks.positive("delta", delta, 1)
        self._paper, self.problem = follows_paper(schedule), problem
        assert problem.levels is not None and problem.horizon is not None
        if problem.levels.by_step:
            raise ValueError(
                f"{type(self).__name__} needs a model with a horizon, and observations that show its states: use "
                f'exactrl.{self._wrapper}(gym.make("ExactRL/MDP-v0", mdp=mdp.with_horizon(H), observation="index")). '
                "For a task that never ends, use LinearActorCritic"
            )
        self.horizon = problem.horizon
        self.logits, self.returns = np.zeros((problem.n_states, problem.n_actions)), Returns(problem)
        self.baselines = Baselines(problem)

    def _write_logits(self, state: int, out: Floats) -> None:
        copy_to(out, self.logits[state])

    def observe(self, step: Step) -> bool:
        self.returns.record(step, True, self.hyperparameters.every_visit)
        return self.returns.episodes >= self.returns.phase_episodes

    def update(self, rng: np.random.Generator) -> None:
        hyper, returns, states = self.hyperparameters, self.returns, self.returns.visited_states()
        logits = rows_of(self.logits, states)
        advantage = estimate_advantage(rows_of(returns.sums, states), rows_of(returns.counts, states), logits)
        if hyper.baseline:
            self._use_baselines(advantage, states)
        returns.next_phase(states, hyper.phase_episodes, hyper.phase_growth)
        lr = hyper.lr / returns.largest_reward if hyper.scale_lr else hyper.lr
        logits = natural_step(logits, advantage, lr, self.horizon)
        if not within(logits, LARGEST_WEIGHT):
            raise ValueError("the policy's logits overflowed: lower lr, or scale the rewards down")
        set_rows(self.logits, states, logits)

    def _use_baselines(self, advantage: Floats, states: Ints) -> None:
        """Where a state has a baseline, that takes the place of the policy's mean of this phase's Q."""
        returns = self.returns
        for row, state in enumerate(states):
            for action in range(advantage.shape[1]):
                if returns.counts[state, action] and self.baselines.weights[state]:
                    q = returns.sums[state, action] / returns.counts[state, action]
                    advantage[row, action] = q - self.baselines.means[state]
        self.baselines.subtract(returns, states)

    def set_budget(self, budget: int) -> None:
        sizes = Sizes.of(self.problem, budget)
        if self._paper:
            self.hyperparameters = as_printed(self._theorem, sizes, self._paper_schedule, _flaw)
        else:
            self.hyperparameters = self._default_schedule(sizes)
        self.returns.phase_episodes = self.hyperparameters.phase_episodes

    def _default_schedule(self, sizes: Sizes) -> Hyperparameters:
        (episodes, resets, growth), own_phases = self._default_phase(sizes), self.given["phase_episodes"] is None
        defaults = Hyperparameters(
            phase_episodes=episodes,
            reset_episodes=resets,
            lr=_DEFAULT_LR,
            every_visit=self.every_visit,
            scale_lr=self.given["lr"] is None,
            baseline=own_phases and not self.every_visit,
            phase_growth=growth if own_phases else 0.0,
        )
        return filled(defaults, self.given)

    def _paper_schedule(self, sizes: Sizes) -> Hyperparameters:
        phase, lr = self._printed_phase(sizes, sizes.log_term(self.delta)), math.log(sizes.A)
        printed = Hyperparameters(*phase, lr, self.every_visit, scale_lr=False, baseline=False, phase_growth=0.0)
        return filled(printed, self.given)

    @abstractmethod
    def _default_phase(self, sizes: Sizes) -> tuple[int, int, float]:
        """The first m, m1, and the exponent by which m grows."""

    @abstractmethod
    def _printed_phase(self, sizes: Sizes, log_term: float) -> tuple[int, int]: ...


@algorithm(episodic=True, phased=True, check_bounds=False)
class RandomStartNPG(_NPG):
    """Natural policy gradient on a table of logits, which learns from episodes that start at a random state and action.

    This is Algorithm 2 of Dim and Mansour. It needs a model with a horizon, inside `exactrl.RandomStart`.

    Args:
        phase_episodes: The paper's m, the number of episodes between updates. By default, phases grow.
        lr: The paper's eta, so the step is H times this. The default is divided by the largest reward so far.
        every_visit: Average the returns after every visit to a pair, where the paper uses only the forced starts.
        schedule: What fills in those of the first two that you leave out: "default", or "paper" for Theorem 4.5.
        delta: The probability of failure in that theorem.
        baseline: Compare a return with the mean return of its state in earlier phases, so that a phase need not try two
            actions there. It is on by default, unless m is given or comes from the paper, or `every_visit` is on.

    Attributes:
        logits: The paper's theta, with shape `(S, A)`.
    """

    _theorem, _wrapper = "Theorem 4.5", "RandomStart"

    def __init__(
        self,
        problem: Problem,
        phase_episodes: int | None = None,
        lr: float | None = None,
        every_visit: bool = False,
        schedule: str = "default",
        delta: float = 0.05,
        baseline: bool | None = None,
    ) -> None:
        super().__init__(problem, phase_episodes, lr, every_visit, schedule, delta, baseline)
        if problem.random_start == 0:
            raise ValueError(
                "RandomStartNPG learns from forced starts: wrap the env in exactrl.RandomStart, with a probability "
                "above 0 and force_action=True, or use an id such as ExactRL/RandomStartLock-v0"
            )

    def _default_phase(self, sizes: Sizes) -> tuple[int, int, float]:
        S, A, _, _ = sizes
        sweep = min(S * A / self.problem.random_start, NEVER)  # one forced start a pair, on average
        if self.every_visit:
            return min(math.ceil(sweep), 3 * S * A), 0, 0.0
        return math.ceil(sweep / 8), 0, 0.5

    def _printed_phase(self, sizes: Sizes, log_term: float) -> tuple[int, int]:
        S, A, _, K = sizes
        return math.ceil(min(K ** (2 / 3) * (4 * S * A * log_term / self.problem.random_start) ** (1 / 3), NEVER)), 0


@algorithm(episodic=True, phased=True, check_bounds=False)
class ResetNPG(_NPG):
    """Natural policy gradient on a table of logits, which starts some episodes at each state and action in turn.

    This is Algorithm 3 of Dim and Mansour. It needs a model with a horizon, inside `exactrl.ResetAnywhere`.

    Args:
        phase_episodes: The paper's m, the number of episodes between updates. By default, phases grow.
        reset_episodes: The paper's m1, the number of episodes in a phase whose start the agent chooses.
        lr: The paper's eta, so the step is H times this. The default is divided by the largest reward so far.
        every_visit: Average the returns after every visit to a pair, where the paper uses only the chosen starts.
        schedule: What fills in those of the first three that you leave out: "default", or "paper" for Theorem 4.7.
        delta: The probability of failure in that theorem.

    Attributes:
        logits: The paper's theta, with shape `(S, A)`.
    """

    _theorem, _wrapper = "Theorem 4.7", "ResetAnywhere"

    def __init__(
        self,
        problem: Problem,
        phase_episodes: int | None = None,
        reset_episodes: int | None = None,
        lr: float | None = None,
        every_visit: bool = False,
        schedule: str = "default",
        delta: float = 0.05,
    ) -> None:
        super().__init__(problem, phase_episodes, lr, every_visit, schedule, delta, False)
        if not problem.resets:
            raise ValueError(
                "ResetNPG chooses where episodes start: wrap the env in exactrl.ResetAnywhere, "
                "or use an id such as ExactRL/ResetLock-v0"
            )
        most = self.given["phase_episodes"] or NEVER
        self.given["reset_episodes"] = optional(checks.integer, "reset_episodes", reset_episodes, 1, most)
        self.resets = 0  # the finished episodes whose start it chose
        assert problem.levels is not None
        self.pairs = frozen(np.flatnonzero(problem.available & ~problem.levels.terminal[:, None]))

    def choose_start(self) -> tuple[int, int]:
        """The first m1 episodes of a phase take the available pairs in turn."""
        if self.returns.episodes >= self.hyperparameters.reset_episodes:
            return -1, -1
        pair, n_actions = self.pairs[self.resets % len(self.pairs)], self.logits.shape[1]
        return pair // n_actions, pair % n_actions

    def observe(self, step: Step) -> bool:
        if step.last and self.returns.episodes < self.hyperparameters.reset_episodes:
            self.resets += 1
        return _NPG.observe(self, step)

    def _default_phase(self, sizes: Sizes) -> tuple[int, int, float]:
        (_, _, H, K), pairs = sizes, len(self.pairs)
        resets = int(self.given["reset_episodes"] or min(pairs, self.given["phase_episodes"] or pairs))
        # Resets earn nothing, so phases grow fast. But there must be about 2 H, since news may take one a level.
        growth = math.log(K / (2 * resets)) / math.log(1.5 * H) - 1
        return 2 * resets, resets, min(max(growth, 0.0), 1.75)

    def _printed_phase(self, sizes: Sizes, log_term: float) -> tuple[int, int]:
        S, A, H, K = sizes
        episodes = K ** (3 / 4) * (4 / 3 * H * S**2 * A**2) ** (1 / 4) * log_term ** (1 / 8)
        rounds = math.ceil((3 * K / H) ** 0.5 * log_term ** (1 / 4) / len(self.pairs))  # so that each gets as many
        return math.ceil(episodes), rounds * len(self.pairs)


def _flaw(hyper: Hyperparameters, sizes: Sizes) -> str:
    if hyper.phase_episodes > sizes.K:
        return f"a phase would have {hyper.phase_episodes:,}"
    return "a phase would have more resets than episodes" if hyper.reset_episodes > hyper.phase_episodes else ""
