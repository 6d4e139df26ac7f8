"""What `exactrl solve` shows of a solution, as text and as JSON."""

import math
from typing import Any

import numpy as np

from exactrl import exact
from exactrl.exact.criterion import criterion_of
from exactrl.exact.results import table_of
from exactrl.mdp import MDP, display

_MOST_STATES = 50  # that the table of a policy shows


def summary(mdp: MDP, best: exact.Solution, criterion: str | None) -> dict[str, Any]:
    """The task, and the values of the optimal and of the uniform policy."""
    try:
        uniform = exact.evaluate(mdp, exact.uniform_policy(mdp), criterion=criterion).value
    except ValueError:  # it may never end, or take too long about it
        uniform = math.nan
    shape = {name: getattr(mdp, name) for name in ("n_states", "n_actions", "gamma", "horizon")}
    values = {"optimal_value": best.value, "uniform_value": _for_json(uniform), "method": best.method}
    return shape | {"criterion": criterion_of(mdp, criterion).value} | values


def by_state(mdp: MDP, best: exact.Solution) -> dict[str, Any]:
    """The arrays and names that there are, as lists."""
    arrays = {"gain": best.gain, "V": best.V, "Q": best.Q, "policy": best.policy}
    names = {"state_names": mdp.state_names, "action_names": mdp.action_names}
    listed = {key: _for_json(array) for key, array in arrays.items() if array is not None}
    return listed | {key: list(map(str, given)) for key, given in names.items() if given is not None}


def heading(mdp: MDP, found: dict[str, Any]) -> str:
    """A `summary` as lines of text."""
    task = "average reward" if found["criterion"] == "average" else display.task_of(mdp)
    uniform = "undefined" if found["uniform_value"] is None else f"{float(found['uniform_value']):.9g}"
    return (
        f"{display.size_of(mdp)}, {task}\n"
        f"optimal value  {found['optimal_value']:.9g}\nuniform value  {uniform}\nmethod         {found['method']}"
    )


def table(best: exact.Solution) -> tuple[tuple[str, ...], list[tuple[str, ...]], str]:
    """The headers and rows that show the first states, and a note on the others."""
    shown = table_of(best, _MOST_STATES)
    return tuple(shown.columns), shown.rows(), shown.note and f"{shown.note} --json gives them all.\n"


def _for_json(numbers: Any) -> Any:
    """JSON has only finite numbers, so NaN becomes null and minus infinity "-inf"."""
    listed = np.array(numbers, object)
    listed[np.isnan(numbers)], listed[np.isneginf(numbers)] = None, "-inf"
    return listed.tolist()
