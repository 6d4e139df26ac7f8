"""The rows of a run's curves, and the reason for each measure that they lack."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, TypedDict

import numpy as np

from exactrl.agents import Agent
from exactrl.arrays import Floats
from exactrl.scoring.errors import Unscorable
from exactrl.scoring.policies import probabilities
from exactrl.scoring.scores import ALIASED, SCORES, OwnMeasure, Scorer, unavailable
from exactrl.scoring.views import View

_AVERAGE = (
    "Average reward: regret is against the optimal gain, and return and suboptimality are in gain, the reward per step."
)
_COUNTS_STEPS = (
    "its policy depends on the step of the episode, which is no part of this model's state. To score it, give a "
    "foreign env the argument horizon={0}, or pass mdp.with_horizon({0})"
)
_ENDLESS = "Where its policy may never end, suboptimality is infinite if that costs for ever, and else undefined."
_TRAPPED = (
    "it took an action after which no policy is sure to end, and that has no finite cost. A horizon or a gamma below 1 "
    "would give it one"
)
_UNPRICED_RESET = "it chose a start, or reset the env where that changes the gain, and average reward prices neither"


class Outcome(TypedDict):
    """The fields of a `Run` that its training gives."""

    curves: dict[str, Floats]
    left_out: dict[str, str]
    notes: list[str]
    steps_on_copies: int


@dataclass
class Measurements:
    """A measure that is left out at any checkpoint is left out of the whole run."""

    scorer: Scorer
    measures: list[str]
    own: dict[str, OwnMeasure] = field(default_factory=dict)
    rows: list[dict[str, float]] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)

    def wants(self, name: str) -> bool:
        """Whether a measure was asked for, and has not been left out."""
        return name in self.measures and name not in self.left_out

    def wanted_scores(self) -> list[str]:
        """The wanted measures of the current policy."""
        return list(filter(self.wants, (*SCORES, "return", *self.own)))

    def leave_out(self, names: Iterable[str], reason: str) -> None:
        """Drop measures. The first reason stands."""
        self.left_out |= {name: reason for name in names if self.wants(name)}

    def scores(self, agent: Any, find_view: Callable[[], View]) -> dict[str, float]:
        """Those of the current policy that are still wanted."""
        if not (self.wanted_scores() or (self.wants("policy_regret") and not self.rows)):
            return {}
        try:
            view = find_view()
            if not self.rows:
                self.examine(agent, view)
            return self.scorer.score(agent, self.wanted_scores(), view, self.own)
        except Unscorable as error:
            self.leave_out(self.wanted_scores(), str(error))
            return {}

    def examine(self, agent: Any, view: View) -> None:
        """Leave out what an agent of this kind cannot have."""
        for name, reason in unavailable(agent, view, self.scorer.criterion).items():
            # Suboptimality needs the table and nothing else, as these do.
            self.leave_out([name, "return", "policy_regret", *self.own] if name == "suboptimality" else [name], reason)
        if isinstance(agent, Agent):
            try:
                probabilities(agent, view)
            except ValueError as error:  # as for a policy that counts steps, which is no function of the state
                reason = _COUNTS_STEPS.format(agent.problem.horizon) if agent.counts_steps else str(error)
                self.leave_out([*self.wanted_scores(), "policy_regret"], reason)

    def outcome(self, regret_name: str, notes: list[str], steps_on_copies: int = 0) -> Outcome:
        """The whole curve of regret takes the name that it has at the end."""
        names = [name for name in self.rows[0] if name not in self.left_out]
        curves = {name: np.array([row[name] for row in self.rows], np.float64) for name in names}
        curves = {regret_name if name == "regret" else name: curve for name, curve in curves.items()}
        left_out, is_average = self.left_out, self.scorer.criterion is not None
        if not np.isfinite(curves[regret_name]).all():
            del curves[regret_name]
            left_out = left_out | {regret_name: _UNPRICED_RESET if is_average else _TRAPPED}
        is_endless = not (is_average or np.isfinite(curves.get("suboptimality", 0.0)).all())
        applies = {_AVERAGE: is_average, ALIASED: self.scorer.view.hides_states, _ENDLESS: is_endless}
        notes = [*(note for note in applies if applies[note]), *notes]
        return Outcome(curves=curves, left_out=left_out, notes=notes, steps_on_copies=steps_on_copies)
