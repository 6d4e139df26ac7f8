"""How a model shows itself in a notebook, and the small tables in which solutions do too."""

import html
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from exactrl.arrays import Floats, Ints
from exactrl.mdp.transitions import SparseTransitions

_LONGEST_LABEL = 40
_MOST_PAIRS, _MOST_OUTCOMES = 12, 4


class Table(NamedTuple):
    """Columns of text by their headers, under a `title` and over a `note` on what is left out."""

    title: str
    columns: dict[str, list[str]]
    note: str

    def rows(self) -> list[tuple[str, ...]]:
        return list(zip(*self.columns.values(), strict=True))

    def as_text(self) -> str:
        widths = [max(map(len, [header, *column])) for header, column in self.columns.items()]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in [self.columns, *self.rows()]]
        return "\n".join(filter(None, [self.title, *lines, self.note]))

    def as_html(self) -> str:
        """It sets no colours, so it suits any theme. A notebook would take text between dollar signs for LaTeX."""

        def row(tag: str, cells: Iterable[str]) -> str:
            marked = (f'<{tag} style="text-align: left">{html.escape(cell)}</{tag}>' for cell in cells)
            return f"<tr>{''.join(marked)}</tr>"

        body = "".join(row("td", cells) for cells in self.rows())
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><p>{html.escape(self.title)}</p>'
            f"<table><thead>{row('th', self.columns)}</thead><tbody>{body}</tbody></table>"
            f"{self.note and f'<p>{html.escape(self.note)}</p>'}</div>"
        )


def model_table(mdp: Any) -> Table:
    """What the first actions of the first states do. A horizon shows the steps that its levels share."""
    title = f"MDP with {size_of(mdp)}, {task_of(mdp)}."
    model = mdp.base or mdp
    title += f" Start: {_outcomes(model, model.initial)}."
    if (ends := np.flatnonzero(model.terminal)).size:
        title += f" Terminal: {listing([state_label(model, it) for it in ends[:_MOST_OUTCOMES]], len(ends))}."
    live = np.flatnonzero(~model.terminal)
    rows, actions = np.argwhere(model.available[live[:_MOST_PAIRS]])[:_MOST_PAIRS].T
    states, count = live[rows], int(model.available.sum(where=~model.terminal[:, None]))
    columns = state_columns(model, states) | {
        "Action": [action_label(model, action) for action in actions],
        "Mean reward": [f"{reward:.6g}" for reward in model.rewards[states, actions]],
        "Next state": [_outcomes(model, _next_states(model, *pair)) for pair in zip(states, actions, strict=True)],
    }
    notes = [f"The first {len(states)} of {count:,} pairs of a state and an action."] * (count > len(states))
    notes += ["The states are those of the model without its horizon."] * (model is not mdp)
    return Table(title, columns, " ".join(notes))


def size_of(mdp: Any) -> str:
    """The numbers of states and actions."""
    return f"{mdp.n_states:,} state{'s' * (mdp.n_states > 1)}, {mdp.n_actions:,} action{'s' * (mdp.n_actions > 1)}"


def task_of(mdp: Any) -> str:
    """The horizon and the discount."""
    if mdp.horizon is None:
        return f"gamma {mdp.gamma}"
    return f"horizon {mdp.horizon}" + (f", gamma {mdp.gamma}" if mdp.gamma < 1 else "")


def state_columns(mdp: Any, states: Ints) -> dict[str, list[str]]:
    """The columns that say which `states` these are. Observations are shown where they are short, and add something."""
    columns = {"State": [state_label(mdp, state) for state in states]}
    if mdp.levels is not None:
        columns["Level"] = list(map(str, mdp.levels[states]))
    if mdp.base is not None and mdp.base.state_names is None:
        columns["Position"] = list(map(str, mdp.positions[states]))
    if mdp.observed is not None:
        seen = [" ".join(str(mdp.observed.of_state(state)).split()) for state in states]
        if seen != columns["State"] and all(len(text) <= _LONGEST_LABEL for text in seen):
            columns["Observation"] = list(map(_label, seen))
    return columns


def state_label(mdp: Any, state: Any) -> str:
    """A state's name, or else its number. It spares a long horizon the making of all its names."""
    if (names := (mdp.base or mdp).state_names) is None:
        return str(state)
    return _label(names[state] if mdp.base is None else (int(mdp.levels[state]), names[mdp.positions[state]]))


def action_label(mdp: Any, action: Any) -> str:
    """An action's name, or else its number."""
    return str(action) if mdp.action_names is None else _label(mdp.action_names[action])


def _label(name: object) -> str:
    text = str(name)
    text = text if text.isprintable() else repr(text)  # a terminal would obey control characters
    return text if len(text) <= _LONGEST_LABEL else f"{text[: _LONGEST_LABEL - 3]}..."


def _next_states(mdp: Any, state: int, action: int) -> Floats:
    if isinstance(transitions := mdp.transitions, SparseTransitions):
        entries = slice(*transitions.starts[state * mdp.n_actions + action :][:2])
        return np.bincount(transitions.successors[entries], transitions.probabilities[entries]).astype(np.float64)
    flow = np.zeros(mdp.rewards.shape)
    flow[state, action] = 1
    return np.asarray(transitions.push(flow))


def _outcomes(mdp: Any, chances: Floats) -> str:
    """The likeliest states of a distribution."""
    states = np.flatnonzero(chances)
    if len(states) == 1:
        return state_label(mdp, states[0])
    likeliest = states[np.argsort(-chances[states], kind="stable")[:_MOST_OUTCOMES]]
    return listing([f"{state_label(mdp, state)} ({100 * chances[state]:.3g}%)" for state in likeliest], len(states))


def listing(labels: list[str], count: int) -> str:
    """The `labels` of the first of `count` things."""
    return ", ".join(labels) + (f" and {count - len(labels):,} more" if count > len(labels) else "")
