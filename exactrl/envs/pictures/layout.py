"""Where each state goes in a picture."""

import math
from typing import Any

import numpy as np

from exactrl.arrays import Floats, Ints
from exactrl.mdp import MDP
from exactrl.mdp.names import END
from exactrl.mdp.transitions import listed

_LONGEST_LINE = 12
_LARGEST_RING = 200
_SPACING = 1.5  # between neighbours, where a state is a disc of diameter 0.75

_LONGEST_LABEL = 12


def cells(mdp: MDP) -> tuple[Ints, Ints]:
    """A row and a column for each state: position and level, or its place in a grid world, or reading order."""
    if mdp.grid is not None and mdp.state_names is not None:
        below = len(mdp.grid), 0  # for an appended end
        rows, columns = np.array([below if name == END else name for name in mdp.state_names], np.int64).T
        return rows, columns
    if mdp.levels is not None and mdp.positions is not None:
        return mdp.positions, mdp.levels
    width = _grid_width(mdp)
    if width is None or width == mdp.n_states:
        width = max(20, math.isqrt(mdp.n_states))
    return np.divmod(np.arange(mdp.n_states), width)


def points(mdp: MDP) -> Floats:
    """The centre of each state: as in `cells`, or on a ring if the model has no shape of its own."""
    n_states = mdp.n_states
    if mdp.levels is None and n_states <= _LARGEST_RING:
        width = _grid_width(mdp)
        if width is None or width == n_states > _LONGEST_LINE:
            angles = np.pi - 2 * np.pi * np.arange(n_states) / n_states
            return max(2.6, n_states / 2 / np.pi) * np.column_stack([np.cos(angles), np.sin(angles)])
    rows, columns = cells(mdp)
    if mdp.levels is None:
        return (_SPACING if rows.any() else 2.0) * np.column_stack([columns, -rows])
    heights = -rows.astype(np.float64)
    for end, beside in ((0, 1), (-1, columns[-1] - 1)):
        if not mdp.homogeneous and np.count_nonzero(columns == columns[end]) == 1:
            heights[end] = heights[columns == beside].mean()  # a lone first or last state faces its neighbours
    shape = (rows.max() + 1) / (columns.max() + 1)  # a thin strip is stretched
    return np.column_stack([max(_SPACING, 2 * shape) * columns, max(1.05, 0.1 / shape) * heights])


def _grid_width(mdp: MDP) -> int | None:
    """The width of the grid world whose cells the states number row by row, if they do. A chain is one row."""
    if not mdp.transitions.is_sparse:
        return None
    *_, rows, successors, _ = listed(mdp.transitions).entries()
    jumps = np.abs(successors - rows // mdp.n_actions)
    long_jumps = jumps[(jumps > 1) & (mdp.initial[successors] < 1)]  # a fall back to the start spoils no grid
    if not long_jumps.size:
        return mdp.n_states
    width = int(long_jumps[0])
    return width if (long_jumps == width).all() and mdp.n_states % width == 0 else None


def label(name: object, longest: int) -> str:
    """The name of a state or an action, on one short line."""
    text = " ".join(str(name).split())
    return text if len(text) <= longest else f"{text[: longest - 1]}\N{HORIZONTAL ELLIPSIS}"


def state_labels(mdp: MDP) -> list[str]:
    """What to write on each state: its name without a horizon's time, its observation, or `s` and its number."""
    if mdp.state_names is None:
        return _observation_labels(mdp) or [f"s{state}" for state in range(mdp.n_states)]
    names: Any = mdp.state_names
    return [label(name if mdp.base is None else name[1], _LONGEST_LABEL) for name in names]


def _observation_labels(mdp: MDP) -> list[str] | None:
    """The values in each state's observation, without their keys. None unless all are short."""
    if (observed := mdp.observed) is None or sum(column[0:1].size for column in observed.columns) > _LONGEST_LABEL:
        return None
    values = [[it for column in observed.columns for it in column[row : row + 1].flat] for row in observed.rows]
    labels = [",".join(f"{it:g}" if isinstance(it, np.floating) else str(it) for it in row) for row in values]
    return [label(it, _LONGEST_LABEL) for it in labels] if max(map(len, labels)) <= _LONGEST_LABEL else None


def caption(mdp: MDP, state: int) -> str:
    """A line that says where `state` is."""
    level = "" if mdp.levels is None else f", level {mdp.levels[state]} of {mdp.horizon}"
    named = mdp.base or mdp  # a horizon's own names would repeat the level
    position = state if named is mdp or mdp.positions is None else mdp.positions[state]
    name = "" if named.state_names is None else f": {label(named.state_names[position], 60)}"
    return f"state {state}{name}{level}{', terminal' if mdp.terminal[state] else ''}"
