"""What `evaluate` and `solve` return, and how that shows at the prompt and in a notebook."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from exactrl.arrays import Bools, Floats, Ints
from exactrl.mdp import MDP, display

_MOST_STATES, _MOST_ACTIONS = 20, 8  # that a table shows


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """The exact values of a policy. Printed, or shown in a notebook, it is a table of the first states.

    Attributes:
        value: The expected return from the model's start. For average reward, the expected gain.
        V: The value of each state, with shape `(S,)`. For average reward, the bias: the total by which the policy's
            rewards exceed its gain. The long-run mean of the bias is 0.
        Q: The value of each state and action, with shape `(S, A)`. It is `-inf` for an unavailable action. For average
            reward it is `r - gain + P V`.
        gain: For average reward, the long-run reward per step from each state. Otherwise None.
        mdp: The model.
    """

    value: float
    V: Floats
    Q: Floats
    gain: Floats | None = field(default=None, kw_only=True)
    mdp: MDP | None = field(default=None, kw_only=True)

    def __repr__(self) -> str:
        n_states, n_actions = self.Q.shape
        criterion = "" if self.gain is None else ", criterion='average'"
        return f"{type(self).__name__}(value={self.value:.9g}, {n_states=}, {n_actions=}{criterion})"

    def __str__(self) -> str:
        return repr(self) if self.mdp is None else table_of(self, _MOST_STATES).as_text()

    def _repr_html_(self) -> str | None:
        return None if self.mdp is None else table_of(self, _MOST_STATES).as_html()


@dataclass(frozen=True, eq=False, repr=False)
class Solution(Evaluation):
    """An optimal policy, with its `value`, `V`, `Q` and `gain` as in `Evaluation`.

    For average reward, `Q` is also `-inf` for an action that gives up gain for good.

    Attributes:
        policy: Action probabilities with shape `(S, A)`, uniform over the best actions of each state.
        method: The algorithms that ran, such as "backward induction".
    """

    policy: Floats
    method: str
    _actions: Ints | None = field(default=None, kw_only=True)

    @cached_property
    def actions(self) -> Ints:
        """A deterministic optimal policy: the number of one best action for each state.

        Prefer it to `policy.argmax(axis=1)`. At gamma 1 and for average reward, an action that only waits can tie
        with the best, and always taking it would lose the value.
        """
        if self._actions is None or self.mdp is None:
            return self.policy.argmax(axis=1)
        return self.mdp.executed[np.arange(len(self.V)), self._actions].astype(np.int64)


def table_of(result: Evaluation, most_states: int) -> display.Table:
    """The values of the first states that are not terminal, and a solution's actions there."""
    mdp, optimal = result.mdp, isinstance(result, Solution)
    assert mdp is not None
    live = np.flatnonzero(~mdp.terminal)
    shown, header = live[:most_states], "Optimal value" if optimal else "Value"
    values = {header: result.V} if result.gain is None else {"Gain": result.gain, "Bias": result.V}
    columns = display.state_columns(mdp, shown)
    columns |= {name: [f"{value + 0:.6g}" for value in column[shown]] for name, column in values.items()}
    if isinstance(result, Solution):
        columns["Optimal actions"] = [_listed_actions(mdp, row > 0) for row in result.policy[shown]]
    task = display.task_of(mdp) if result.gain is None else "average reward"
    note = f"The first {len(shown)} of {len(live):,} non-terminal states." if len(live) > len(shown) else ""
    return display.Table(f"{header} {result.value:.9g} ({display.size_of(mdp)}, {task})", columns, note)


def _listed_actions(mdp: MDP, taken: Bools) -> str:
    if taken.all():
        return "any"
    actions = np.flatnonzero(taken)
    return display.listing([display.action_label(mdp, action) for action in actions[:_MOST_ACTIONS]], len(actions))
