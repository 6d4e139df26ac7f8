"""Definition 2.1 of Dim and Mansour, "Regret minimization of Tabular Policy Gradient", and its forms in section 4."""

from typing import Any

import gymnasium as gym
import numpy as np

from exactrl.arrays import Floats, Ints
from exactrl.exact.solvers.finite_horizon import evaluate_many
from exactrl.experiments.run.training.stopwatch import Stopwatch
from exactrl.experiments.spec.tasks import random_start_of
from exactrl.rollouts.policy_log import PolicyLog
from exactrl.scoring.scores import Scorer

UNSTEADY = "its policy may change within an episode"
UNPRICED = "it chose starts, which have no price under discounting or where values are below 0"
CUT_SHORT = "a time limit ends episodes before the horizon. To score shorter episodes, give the env a shorter horizon"
SEVERAL_COPIES = "it steps other copies of the env than the one that it is given"


class PolicyRegret(PolicyLog):
    """The sum over finished episodes of `V* - V^pi`, on a levelled model, for an agent that logs its policies here.

    An episode whose start the agent chose costs `V*(s0)`, which is its price only where `Costs.priced`.
    """

    def __init__(self, env: gym.Env[Any, Any], scorer: Scorer, stopwatch: Stopwatch) -> None:
        super().__init__(scorer.mdp.n_states, scorer.mdp.n_actions)
        self._mdp, self._best, self._random_start, self._sum = scorer.mdp, scorer.best, random_start_of(env), 0.0
        self._stopwatch = stopwatch

    def total_so_far(self) -> float:
        self.flush()
        return self._sum + self.chosen_episodes * max(self._best.value, 0.0)

    def take_in(self, tables: Floats, episodes: Ints) -> None:
        with self._stopwatch.paused():
            self._sum += float(episodes @ self.costs_of(tables))

    def costs_of(self, tables: Floats) -> Floats:
        """What an episode with each table costs, in expectation."""
        mdp, best, start = self._mdp, self._best, self._random_start
        values, action_values = evaluate_many(mdp, tables)
        costs = np.maximum((best.V - values) @ mdp.initial, 0.0)
        if start is not None:
            gaps = best.V - values
            if start.force_action:
                losses = np.subtract(best.Q, action_values, out=np.zeros(tables.shape), where=mdp.available)
                gaps = losses.sum(axis=2) / mdp.available.sum(axis=1)
            elsewhere = np.maximum(gaps[:, ~mdp.terminal].mean(axis=1), 0.0)
            costs = (1 - start.probability) * costs + start.probability * elsewhere
        return costs
