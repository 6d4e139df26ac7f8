"""The algorithm of Osband, Russo and Van Roy, "(More) Efficient Reinforcement Learning via Posterior Sampling"."""

from typing import NamedTuple

import numpy as np

from exactrl import checks
from exactrl.agents import Problem, Step, algorithm
from exactrl.agents.baselines.counts import Counts
from exactrl.agents.baselines.optimistic import Optimistic, pools_levels
from exactrl.agents.baselines.posterior import Dirichlet, NormalGamma
from exactrl.agents.baselines.q_table import QTable
from exactrl.agents.hyperparameters import filled, follows_paper, optional
from exactrl.agents.numerics import copy_to


class Hyperparameters(NamedTuple):
    """The prior of `PSRL`, with nothing left open."""

    transition_prior: float
    reward_prior: float
    reward_std: float


_PAPER = Hyperparameters(transition_prior=1.0, reward_prior=1.0, reward_std=1.0)
_DEFAULT = Hyperparameters(transition_prior=0.5, reward_prior=0.3, reward_std=0.15)


@algorithm(episodic=True, phased=True, check_bounds=False)
class PSRL(Optimistic):
    """Before each episode, draws one MDP from the posterior, and then follows the optimal policy of that MDP.

    It needs finitely many states, and a model with a horizon, a time limit or `horizon=`.

    Args:
        transition_prior: The number of steps that a pair's Dirichlet prior is worth, spread evenly over the next
            states. The default is 0.5, and the paper's is 1.
        reward_prior: The number of steps that the mean of the normal-gamma prior is worth. That mean is the greatest
            reward. The default is 0.3, and the paper's is 1.
        reward_std: The prior's guess at the noise in a reward, as a share of the reward range. The guess is worth one
            step. The default is 0.15, and the paper's is 1.
        reward_range: The least and the greatest reward. By default it is the model's, or (0, 1) if that is unknown.
            A reward outside it raises a `ValueError`.
        schedule: "default" or "paper", which fills in those of the first three that you leave out.
        pool: Whether all time steps share one set of statistics. By default they do where the dynamics are known
            not to depend on the time step. Pass True if you know this of your env or wrapper.
        horizon: The most steps in an episode, on an env without levels. By default it is the env's time limit.

    Attributes:
        q_values: As for `UCBVI`. They are the values of the latest sample.
    """

    def __init__(
        self,
        problem: Problem,
        transition_prior: float | None = None,
        reward_prior: float | None = None,
        reward_std: float | None = None,
        reward_range: tuple[float, float] | None = None,
        schedule: str = "default",
        pool: bool | None = None,
    ) -> None:
        given = {"transition_prior": transition_prior, "reward_prior": reward_prior, "reward_std": reward_std}
        prior = {name: optional(checks.number, name, value, 1e-6, 100) for name, value in given.items()}
        self._prior = filled(_PAPER if follows_paper(schedule) else _DEFAULT, prior)
        self.table = QTable(problem, reward_range, pooled=pools_levels(problem, pool))
        self.counts = Counts(self.table)
        self.rewards = NormalGamma(len(self.counts.pairs), self._prior.reward_prior, self._prior.reward_std)
        self.transitions = Dirichlet(self.table, self._prior.transition_prior)

    def set_budget(self, budget: int) -> None:
        self.hyperparameters = self._prior

    def observe(self, step: Step) -> bool:
        level, pair, reward, outcome = self.table.read_step(step)
        self.counts.count(self.table.model_of(level), pair, reward, outcome)
        self.rewards.add(self.counts.first_pairs[self.table.model_of(level)] + pair, reward)
        return step.last

    def update(self, rng: np.random.Generator) -> None:
        """Sample an MDP from the posterior, and solve it. The last level needs no transitions."""
        table, counts, last = self.table, self.counts, self.table.horizon - 1
        self.rewards.sample(rng)
        for level in range(last, -1, -1):
            q, model = table.of_level(level), table.model_of(level)
            copy_to(q, counts.part(self.rewards.drawn, model))
            if level < last:
                if level == last - 1 or not table.pooled:
                    self.transitions.sample(table, counts, model, rng)
                table.look_ahead(level)
                self.transitions.add_expectations(counts, model, table.ahead, q)
