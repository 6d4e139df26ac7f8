"""Algorithm 1 of Hu, Ji and Telgarsky, "Actor-critic is implicitly biased towards high entropy optimal policies".

W and U are held as `(k, d)`, the transpose of the paper's, so that the weights of one action lie together. With
features of the state and the action, all actions share one row, or one for each level.
"""

import numpy as np

from exactrl import checks
from exactrl.agents import Problem, Step, algorithm
from exactrl.agents.numerics import LARGEST_WEIGHT, copy_to, within
from exactrl.agents.papers.actor_critic_schedule import Centre, Hyperparameters, Scales, Schedule
from exactrl.agents.papers.schedules import phase_length
from exactrl.agents.softmax_policy import SoftmaxPolicy
from exactrl.arrays import Floats


def actor_step(weights: Floats, critic: Floats, actor_lr: float) -> Floats:
    """The mirror descent step `W + theta * U`."""
    stepped = np.empty(weights.shape)
    for index in np.ndindex(weights.shape):
        stepped[index] = weights[index] + actor_lr * critic[index]
    if not within(stepped, LARGEST_WEIGHT):
        raise ValueError("the actor's weights overflowed: lower actor_lr")
    return stepped


def share_mean(critic: Floats, tried: Floats) -> None:
    """Give each action the mean of all their weights: a baseline for each state, with no preference among actions.

    Unless `tried` is empty, the mean leaves out the weights at which it is 0.
    """
    for feature in range(critic.shape[1]):
        total, count = 0.0, 0
        for action in range(len(critic)):
            if len(tried) == 0 or tried[action, feature] != 0:
                total, count = total + critic[action, feature], count + 1
        for action in range(len(critic) if count else 0):
            critic[action, feature] = total / count


@algorithm(tabular=False, phased=True, next_action=True, check_bounds=False)
class LinearActorCritic(SoftmaxPolicy):
    """A linear softmax policy, improved by a linear TD critic along one trajectory.

    This is Algorithm 1 of Hu, Ji and Telgarsky. It has no projection and no entropy bonus, and explores only through
    its policy. It runs on any `Box` or `Discrete` observations.

    Args:
        critic_steps: The paper's N, the number of steps in a phase. By default, phases grow.
        critic_lr: The paper's eta. The default is divided by the largest squared norm of the features so far.
        actor_lr: The paper's theta. The default is divided by the largest reward so far.
        gamma: The discount. By default it is the model's, or 0.99 on an env without a model.
        warm_start: Start each phase from the last critic, where the paper starts from 0.
        schedule: What fills in those of the first three that you leave out: "default", or "paper" for the rates of
            Theorem 1.4.
        baseline: Let the critic learn Q minus an estimate of the state's value, which changes no action's advantage.
            It is on by default, unless the first three are all given or come from the paper.
    """

    hyperparameters: Hyperparameters = None  # type: ignore[assignment]

    def __init__(
        self,
        problem: Problem,
        critic_steps: int | None = None,
        critic_lr: float | None = None,
        actor_lr: float | None = None,
        gamma: float | None = None,
        warm_start: bool = False,
        schedule: str = "default",
        baseline: bool | None = None,
    ) -> None:
        super().__init__(problem)
        self.schedule = Schedule(problem, critic_steps, critic_lr, actor_lr, gamma, warm_start, baseline, schedule)
        self._gamma = self.schedule.gamma  # if `gamma` read the schedule, each kind of schedule would be compiled apart
        self.features, self.scales, self.centre = problem.pair_features, Scales(problem), Centre()
        self.phase, self.phase_steps, self.steps = 1, 0, 0  # the phase under way, its N, and its steps so far
        checks.size("the weights", self.features.dim)
        # W, U, and the mean of the phase's iterates of U if the rest were to equal the latest.
        self.actor, self.critic, self.mean_critic = np.zeros((3, self.features.n_blocks, self.features.block_dim))
        # Under masks some weights are never learnt. These sums of the features at each action's steps are 0 there.
        self.tried = np.zeros(self.critic.shape if self.masked else (0, 0))

    @property
    def weights(self) -> Floats:
        """A view of the actor's W, `(d, k)`. In a standard linear MDP it is `(d,)`, or has a column for each level."""
        return self.actor[0] if self.features.given and len(self.actor) == 1 else self.actor.T

    @property
    def gamma(self) -> float:
        """The discount that the critic uses."""
        return self.hyperparameters.gamma if self.hyperparameters else self._gamma

    def set_budget(self, budget: int) -> None:
        self.hyperparameters = self.schedule.hyperparameters(budget)
        self.phase_steps = self.hyperparameters.critic_steps

    def _write_logits(self, state: int, out: Floats) -> None:
        """The policy of Equation 1.1 is their softmax."""
        for action in range(len(out)):
            out[action] = self.features.dot_block(state, action, self.actor[self.features.block(state, action)])

    def observe(self, step: Step) -> bool:
        """One step of TD."""
        hyper, phi, U, N = self.hyperparameters, self.features, self.critic, self.phase_steps
        s, a, next_s, next_a = step.state, step.action, step.next_state, step.next_action
        block = phi.block(s, a)
        eta = self.scales.critic_lr(hyper, phi, step)
        reward = self.centre.reward(hyper.gamma, step) if hyper.baseline and self.scales.same_sums else step.reward
        next_q = 0.0 if step.terminated else phi.dot_block(next_s, next_a, U[phi.block(next_s, next_a)])
        error = phi.dot_block(s, a, U[block]) - hyper.gamma * next_q - reward
        phi.add_to_block(s, a, U[block], -eta * error)
        if self.masked:
            phi.add_to_block(s, a, self.tried[block], 1.0)
        self.steps += 1
        phi.add_to_block(s, a, self.mean_critic[block], -eta * ((N - self.steps) / N) * error)
        return self.steps >= N

    def update(self, rng: np.random.Generator) -> None:
        """Step the actor by the mean critic, and begin the next critic."""
        hyper, mean_critic = self.hyperparameters, self.mean_critic.copy()
        diverged = self.scales.has_diverged(hyper, self.critic)
        # Where actions share their weights, equal weights prefer none of them only if all features have the same sum.
        shared = self.features.given
        if diverged or not (hyper.warm_start or (hyper.baseline and (self.scales.same_sums or not shared))):
            self.critic.fill(0.0)
        elif not hyper.warm_start and shared:
            share_mean(self.critic.T, self.tried.T)
        elif not hyper.warm_start:
            share_mean(self.critic, self.tried)
        copy_to(self.mean_critic, self.critic)
        self.centre.end_phase()
        self.phase += 1
        self.phase_steps, self.steps = phase_length(hyper.critic_steps, hyper.phase_growth, self.phase), 0
        if diverged:
            raise ValueError("the critic diverged: lower critic_lr, or scale the observations to norms of at most 1")
        copy_to(self.actor, actor_step(self.actor, mean_critic, self.scales.actor_lr(hyper)))
