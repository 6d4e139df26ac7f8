"""Policy regret for an agent that steps the env itself, with the checks that it plays the policies that it shows."""

import dataclasses
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np

from exactrl.agents import Agent
from exactrl.arrays import Floats
from exactrl.experiments.run.training.policy_regret import UNPRICED, UNSTEADY, PolicyRegret
from exactrl.experiments.run.training.stopwatch import Stopwatch
from exactrl.scoring import networks
from exactrl.scoring.errors import Unscorable
from exactrl.scoring.functions import tabulated
from exactrl.scoring.masks import under_masks
from exactrl.scoring.policies import choices, probabilities
from exactrl.scoring.scores import Scorer
from exactrl.scoring.views import View
from exactrl.wrappers.regret import Costs

_ROUNDING = 2e-6  # of a probability: a network's answer depends on the size of the batch in its last digits
_SURPRISE = 30.0  # an honest agent fails one test by a chance of about exp(-30)

_ABANDONS = "it abandons episodes, which the policy that they began with does not say"
_NOT_PLAYED = "its actions are not drawn from the action probabilities that it gives"


@dataclass(frozen=True)
class _AtOneState(View):
    """A view in which a function over the states is asked about one alone."""

    state: int = 0

    def over_states(self, function: Callable[[Any], Floats]) -> Floats:
        return function(self.shown(self.base.observer.observe(np.array([self.state]))))


class PolicyWatch:
    """Takes the whole table at an episode's first step, and at each later one compares the row that is in use.

    It also sums the gap of each action less its mean under the table. That is a martingale if the agent draws from the
    table, so Freedman's inequality bounds it. Each method raises `Unscorable` once the total would mean nothing.
    """

    def __init__(self, env: gym.Env[Any, Any], scorer: Scorer, costs: Costs, stopwatch: Stopwatch) -> None:
        self._log, self._costs = PolicyRegret(env, scorer, stopwatch), costs
        self._table, self._cost, self._sum = np.empty(0), 0.0, 0.0
        self._under_way = self._chosen_start = False
        self._excess = self._variance = 0.0
        self._largest_gap = float(costs.gaps.max())

    @property
    def total(self) -> float:
        """Over the episodes that have finished."""
        return self._sum + self._log.total_so_far()

    def begin(self, agent: Any, view: View, chosen_start: bool) -> None:
        """An episode's first step has been taken, and the agent has not yet seen what came of it."""
        if self._under_way and not self._chosen_start:
            raise Unscorable(_ABANDONS)
        if chosen_start and not self._costs.priced:
            raise Unscorable(UNPRICED)
        self._under_way, self._chosen_start, self._row_at = True, chosen_start, _row_reader(agent, view)
        if chosen_start:
            self._log.chosen_episodes += 1  # as for regret, it is charged whether or not it is played out
        elif not np.array_equal(table := probabilities(agent, view), self._table):
            self._table, self._cost = table, float(self._log.costs_of(table[None])[0])

    def compare(self, state: int) -> None:
        """A later step has been taken."""
        if not self._chosen_start and np.abs(self._row_at(state) - self._table[state]).max() > _ROUNDING:
            raise Unscorable(UNSTEADY)

    def weigh(self, state: int, action: int) -> None:
        """The agent has chosen this action."""
        if self._chosen_start:
            return
        row, gaps = self._table[state], self._costs.gaps[state]
        mean = row @ gaps
        self._excess += gaps[action] - mean
        self._variance += row @ (gaps - mean) ** 2
        allowed = math.sqrt(2 * _SURPRISE * self._variance) + 2 / 3 * _SURPRISE * self._largest_gap
        if row[action] == 0 or abs(self._excess) > allowed:
            raise Unscorable(_NOT_PLAYED)

    def finish(self) -> None:
        """The episode is over."""
        self._sum += 0.0 if self._chosen_start else self._cost
        self._under_way = False


def _row_reader(agent: Any, view: View) -> Callable[[int], Floats]:
    """The quickest way to the agent's present probabilities in one state."""
    if isinstance(agent, Agent) or view.masker is not None or view.base.mdp.action_mask is not None:
        return lambda state: probabilities(agent, view)[state]
    fields = {field.name: getattr(view, field.name) for field in dataclasses.fields(view)}
    function, shapes = getattr(agent, "action_probabilities", None), [(view.base.mdp.n_actions,)]
    if networks.is_readable(agent) or function is None or under_masks(function, agent, view) is not function:
        return lambda state: choices(agent, _AtOneState(**fields, state=state))[0]
    return lambda state: tabulated(function, _AtOneState(**fields, state=state), "action probabilities", shapes)[0]
