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
    """Each episode follows the optimal policy of one MDP that is drawn from the posterior.

    It works on our levelled envs, and on any env with `Discrete` observations and a time limit or a `horizon`.
    Levels share their counts where the dynamics are known not to depend on the level.

    Args:
        transition_prior: The steps that a pair's Dirichlet prior is worth, spread evenly over the next states.
        reward_prior: The steps that the prior of a mean reward is worth. Its mean is the greatest reward.
        reward_std: The prior's guess at the noise in a reward, as a share of the reward range. It is worth one step.
        horizon: The most steps in an episode, on an env without levels. By default, its time limit.
        reward_range: The least and the greatest reward. By default the model's, else (0, 1). One outside is an error.
        schedule: What fills in the first three: "default", or "paper" for the prior of its experiments.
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
