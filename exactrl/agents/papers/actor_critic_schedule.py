"""The actor-critic's phases, step sizes and centring: the paper's rates, and our defaults."""

import math
from typing import Any, NamedTuple

from exactrl import checks
from exactrl.agents import PairFeatures, Problem, Step
from exactrl.agents.hyperparameters import filled, follows_paper, optional
from exactrl.agents.numerics import within
from exactrl.arrays import Floats

_DIVERGED = 1e9  # times the largest reward: far beyond any value that a sound critic estimates
_ACTOR_LR_WITH_COSTS = 3.0
_SAME_SUM = 1e-6  # relative, for the rounding of float32 features


class Hyperparameters(NamedTuple):
    """The actor-critic's settings, with none left open."""

    critic_steps: int
    critic_lr: float
    actor_lr: float
    gamma: float
    warm_start: bool
    scale_critic_lr: bool  # divide it by the largest squared norm of the features so far
    scale_actor_lr: bool  # fit it to the rewards so far
    baseline: bool  # centre the rewards, and begin each critic from the last one's mean over the actions
    phase_growth: float  # phase i has `critic_steps * i**phase_growth` steps


class Schedule:
    """The arguments that were given, and the way to fill in the rest once the budget is known."""

    def __init__(
        self,
        problem: Problem,
        critic_steps: Any,
        critic_lr: Any,
        actor_lr: Any,
        gamma: Any,
        warm_start: Any,
        baseline: Any,
        name: Any,
    ) -> None:
        self.critic_steps = optional(checks.integer, "critic_steps", critic_steps, 2)
        self.critic_lr = optional(checks.positive, "critic_lr", critic_lr)
        self.actor_lr = optional(checks.positive, "actor_lr", actor_lr)
        self.gamma = problem.gamma if gamma is None else checks.number("gamma", gamma, 0, 1)
        self.warm_start, self.problem = checks.flag("warm_start", warm_start), problem
        self.baseline = optional(checks.flag, "baseline", baseline)
        self.is_default = not follows_paper(name)

    def hyperparameters(self, budget: int) -> Hyperparameters:
        ours = [self.is_default and given is None for given in (self.critic_steps, self.critic_lr, self.actor_lr)]
        chosen = Hyperparameters(
            *(self._default(budget) if self.is_default else paper_schedule(budget)),
            gamma=self.gamma,
            warm_start=self.warm_start,
            scale_critic_lr=ours[1],
            scale_actor_lr=ours[2],
            baseline=any(ours),
            phase_growth=(0.5 if self.warm_start else 1.0) if ours[0] else 0.0,
        )
        return filled(chosen, vars(self))

    def _default(self, budget: int) -> tuple[int, float, float]:
        """The first N, eta and theta. TD's error grows with eta, so a budget that allows it takes smaller steps."""
        weights = self.problem.pair_features.dim
        plenty = max(budget / (3000 * weights), 1)
        if self.problem.horizon:  # news crosses the levels one at a time, and the actor must wait for it
            steps_a_weight, eta, theta = (2, 0.5, 2.0) if self.warm_start else (3, 0.5, 3.5)
        else:
            steps_a_weight, eta, theta = (1, 0.4, 2.0) if self.warm_start else (3, 0.4, 7.0)
        return max(math.ceil(steps_a_weight * weights * plenty**0.5), 2), eta / plenty ** (1 / 3), theta / plenty**0.125


def paper_schedule(budget: int) -> tuple[int, float, float]:
    """N, eta and theta at the rates of Theorem 1.4, with every constant 1, for the most phases t that fit."""

    def critic_steps(phases: int) -> int:
        return math.ceil(phases**2 * math.log(phases))

    if budget < 2 * critic_steps(2):
        raise ValueError(f'schedule="paper" needs two phases, and so a budget of {2 * critic_steps(2)} steps or more')
    phases = 2
    while (phases + 1) * critic_steps(phases + 1) <= budget:
        phases += 1
    steps = critic_steps(phases)
    return steps, (steps * math.log(steps)) ** -0.5, phases ** (-13 / 16) * math.log(phases) ** -0.25


class Scales:
    """The sizes of the features and of the rewards so far, which the defaults are fitted to.

    Attributes:
        same_sums: Whether every pair's features have had the same sum, and not 0. They can then represent a constant.
    """

    def __init__(self, problem: Problem) -> None:
        self.largest_squared_norm, self.largest_reward, self.total_reward = 1e-30, problem.reward_unit, 0.0
        self.feature_sum, self.same_sums = 0.0, True

    def critic_lr(self, hyper: Hyperparameters, features: PairFeatures, step: Step) -> float:
        """Take note of a step, and give its eta."""
        self.total_reward += step.reward
        if abs(step.reward) > self.largest_reward:
            self.largest_reward = abs(step.reward)
        if hyper.scale_critic_lr or hyper.baseline:
            total, squared_norm = features.moments(step.state, step.action)
            if squared_norm > self.largest_squared_norm:
                self.largest_squared_norm = squared_norm
            if self.same_sums and not abs(total - self.feature_sum) < _SAME_SUM * abs(total):
                self.same_sums, self.feature_sum = self.feature_sum == 0 and total != 0, total
        return hyper.critic_lr / self.largest_squared_norm if hyper.scale_critic_lr else hyper.critic_lr

    def actor_lr(self, hyper: Hyperparameters) -> float:
        """theta."""
        if not hyper.scale_actor_lr:
            return hyper.actor_lr
        # Where values are negative, a critic that starts from 0 flatters rare actions, and long steps oscillate.
        longest = _ACTOR_LR_WITH_COSTS if self.total_reward < 0 and not hyper.baseline else math.inf
        return min(hyper.actor_lr, longest) / self.largest_reward

    def has_diverged(self, hyper: Hyperparameters, critic: Floats) -> bool:
        """Whether the critic's weights are beyond any sound ones."""
        # Small features need large weights. Where their norm is not followed, a step size that suits them tells of it.
        enlarged = 1 / self.largest_squared_norm if hyper.scale_critic_lr else max(hyper.critic_lr, 1.0)
        return not within(critic, _DIVERGED * self.largest_reward * math.sqrt(enlarged))


class Centre:
    """The one value b that best fits the recent rewards, which the critic then need not climb to.

    The critic learns `Q - b`, from the rewards `r + gamma * b - b`, or `r - b` where the task ends. On a task that
    never ends, that is r less the mean reward. No action gains by it if the features can represent a constant.
    """

    def __init__(self) -> None:
        self.rewards = self.discounts = 0.0  # b is their ratio: TD's fixed point for a constant
        self.floor = -math.inf  # if b fell with the rewards, so would the values of the actions that are not tried

    def reward(self, gamma: float, step: Step) -> float:
        """The step's reward, centred by the steps before it."""
        discount = 1.0 if step.terminated else 1 - gamma
        value = self._value()
        self.rewards += step.reward
        self.discounts += discount
        return step.reward - discount * value

    def end_phase(self) -> None:
        """Keep b from falling below what it is, and halve the weight of the past, since the policy changes."""
        if self.discounts > 0:
            self.floor = self._value()
        self.rewards *= 0.5
        self.discounts *= 0.5

    def _value(self) -> float:
        return max(self.rewards / self.discounts, self.floor) if self.discounts > 0 else 0.0
