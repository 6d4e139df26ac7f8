"""Grid worlds from text maps."""

import contextlib
import os
import reprlib
import statistics
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from exactrl import checks
from exactrl.envs.families.random_parts import instance_generator
from exactrl.mdp import MDP
from exactrl.mdp.entries import Entries, require_few_enough
from exactrl.mdp.names import symbols_of

WALL, FLOOR, START, CLIFF = "#", ".F", "S", "C"
MOVES = {"up": (-1, 0), "right": (0, 1), "down": (1, 0), "left": (0, -1)}

_FOUR_ROOMS = """
    #############
    #S....#.....#
    #.....#.....#
    #...........#
    #.....#.....#
    #.....#.....#
    ##.####.....#
    #.....###.###
    #.....#.....#
    #.....#.....#
    #...........#
    #.....#....G#
    #############
"""
_DEFAULTS: dict[str, Any] = {"slip": 0.0, "step_cost": 0.0, "gamma": 0.99, "rewards": {"G": 1, "H": -1, CLIFF: -100}}
LAYOUTS: dict[str, tuple[str | list[str], dict[str, Any]]] = {
    "four-rooms": (_FOUR_ROOMS, {}),
    "cliff": ([*["." * 12] * 3, "SCCCCCCCCCCG"], {"step_cost": 1.0, "gamma": 1.0, "rewards": {"G": 0, CLIFF: -100}}),
    "4x3": (["...G", ".#.H", "S..."], {"slip": 0.2, "step_cost": 0.04, "gamma": 1.0}),
}


def grid_world(
    layout: str | Sequence[str] | os.PathLike[str] = "four-rooms",
    slip: float | None = None,
    step_cost: float | None = None,
    gamma: float | None = None,
    rewards: Mapping[str, float] | None = None,
    instance_seed: int = 0,
) -> MDP:
    """Can the agent find its way to the goal, and keep clear of what ends badly?

    On a map, `#` is a wall, `.` or `F` is floor, and `S` is a start. `G` and `H` are exits that pay 1 and -1. `C` is a
    cliff: a step onto it pays -100 in all, and leads back to the start. The actions are up, right, down and left.
    A move into a wall or off the map stays where it is. Blanks are never cells. A state is named `(row, column)`.
    An argument that is None takes the named layout's own value, or else no slip, no cost and a gamma of 0.99.

    Args:
        layout: A map, as text, as a list of rows or in a `.txt` file. Or "four-rooms" (Sutton, Precup and Singh),
            "cliff" (Sutton and Barto) or "4x3" (Russell and Norvig).
        slip: The chance of moving sideways instead, half of it to each side.
        step_cost: What each step costs.
        gamma: The discount.
        rewards: Other rewards for `G`, `H` and `C`. Any further symbol in it is an exit too.
        instance_seed: Changes nothing.
    """
    instance_generator(instance_seed)
    text, own = LAYOUTS.get(layout, (layout, {})) if isinstance(layout, str) else (layout, {})
    given = {"slip": slip, "step_cost": step_cost, "gamma": gamma}
    settings: dict[str, Any] = _DEFAULTS | own | {name: value for name, value in given.items() if value is not None}
    slip, step_cost = checks.number("slip", settings["slip"], 0, 1), checks.number("step_cost", settings["step_cost"])
    prizes = settings["rewards"] | _read_rewards({} if rewards is None else rewards)
    lines = _read_map(text, WALL + FLOOR + START + "".join(prizes))

    symbols = symbols_of(lines)
    rows, columns = np.nonzero(symbols != WALL)
    symbol, n_states = symbols[rows, columns], len(rows)
    starts, states = np.flatnonzero(symbol == START), np.arange(n_states)
    state_at = np.full(np.add(symbols.shape, 2), -1)  # with a wall around it
    state_at[rows + 1, columns + 1] = states
    neighbours = np.column_stack([state_at[rows + 1 + down, columns + 1 + right] for down, right in MOVES.values()])
    neighbours = np.where(neighbours < 0, states[:, None], neighbours)
    on_entering = np.full(n_states, 0.0 - step_cost)
    for prized, prize in prizes.items():
        on_entering[symbol == prized] = prize if prized == CLIFF else prize - step_cost

    # The branches are: ahead, to the left, to the right.
    steps = Entries.from_branches(
        neighbours[:, np.add.outer(np.arange(4), [0, 3, 1]) % 4], [1 - slip, slip / 2, slip / 2]
    )
    falls = symbol[steps.successors] == CLIFF
    copies = np.where(falls, len(starts), 1)  # a fall has an entry for each start
    require_few_enough("the grid world", int(copies.sum()))
    pairs, entered = np.repeat(steps.rows, copies), np.repeat(steps.successors, copies)
    chances = np.repeat(steps.probabilities / copies, copies)
    successors = entered.copy()
    successors[np.repeat(falls, copies)] = np.tile(starts, falls.sum())
    return MDP(
        Entries(n_states, 4, pairs, successors, chances),
        on_entering[entered],
        gamma=settings["gamma"],
        initial=(symbol == START) / len(starts),
        terminal=np.isin(symbol, [prized for prized in prizes if prized != CLIFF]),
        terminal_rewards="ignore",
        state_names=zip(rows.tolist(), columns.tolist(), strict=True),
        action_names=MOVES,
        grid=lines,
    )


def _read_rewards(rewards: Any) -> dict[str, float]:
    if not isinstance(rewards, Mapping):
        raise TypeError(f"rewards must be a dict from symbols to numbers, such as {{'G': 10}}, got {rewards!r}")
    for symbol in rewards:
        if not isinstance(symbol, str) or len(symbol.strip()) != 1 or symbol in WALL + FLOOR + START:
            raise ValueError(
                f"rewards takes single symbols other than those of walls, floor and starts, got {symbol!r}"
            )
    return {symbol.strip(): checks.number(f"rewards[{symbol!r}]", reward) for symbol, reward in rewards.items()}


def _read_map(layout: Any, known: str) -> list[str]:
    """The rows of a map. Blank lines, and blanks around a row, are no part of it."""
    if isinstance(layout, os.PathLike) or (isinstance(layout, str) and layout.endswith(".txt")):
        try:
            layout = Path(layout).read_text(encoding="utf-8-sig")
        except UnicodeDecodeError as error:
            raise ValueError(f"the layout {layout} is not UTF-8 text: save it in that encoding") from error
    elif isinstance(layout, str) and START not in layout and "\n" not in layout:
        raise ValueError(
            f"layout {layout!r} is no map with a start S, and no name: {checks.suggestion(layout, LAYOUTS)}"
        )
    text = layout if isinstance(layout, str) else _joined(layout)
    require_few_enough("the grid world", 12 * len(text))
    typed = [line for line in text.removeprefix("\ufeff").splitlines() if line.strip()]
    lines = list(map(str.strip, typed))
    if len(set(map(len, typed))) == 1:  # a rectangle, whose blanks are cells unless every row has them
        margin = min(len(line) - len(line.lstrip()) for line in typed)
        edge = max(len(line.rstrip()) for line in typed)
        lines = [line[margin:edge] for line in typed]
    for number, line in enumerate(lines, 1):
        if unknown := next((symbol for symbol in dict.fromkeys(line) if symbol not in known), None):
            remedy = "leave out blanks, and write floor as '.'" if unknown.isspace() else "name an exit in rewards"
            raise ValueError(
                f"row {number} of the layout has {unknown!r} in column {line.index(unknown) + 1}. "
                f"The symbols are {' '.join(known)}: {remedy}"
            )
    width = statistics.mode(map(len, lines or [""]))
    for number, line in enumerate(lines, 1):
        if len(line) != width:
            raise ValueError(f"row {number} of the layout has {len(line)} cells, and others have {width}: {line[:80]}")
    if START not in text:
        raise ValueError("the layout has no start: mark one with S")
    return lines


def _joined(rows: Any) -> str:
    """The text of rows that are strings or lists of symbols. FrozenLake's `desc` is an array of bytes."""
    rows = rows.astype(str).tolist() if isinstance(rows, np.ndarray) else rows
    if isinstance(rows, list | tuple):
        with contextlib.suppress(TypeError):
            return "\n".join(map("".join, rows))
    raise TypeError(f"layout must be a name, a map as text, or a list of its rows of symbols, got {reprlib.repr(rows)}")
