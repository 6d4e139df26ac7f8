"""The names of states and actions: any hashable values, and the form in which a file holds them."""

import itertools
from collections.abc import Hashable, Iterable, Sequence, Set
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Names: TypeAlias = tuple[Hashable, ...]

END = "end"  # the name of a terminal state that the package appends


def read_names(argument: str, names: Any, count: int) -> Names | None:
    """One hashable value for each of `count` things."""
    if names is None:
        return None
    if isinstance(names, str | bytes | Set) or not isinstance(names, Iterable):
        raise TypeError(f"{argument} must be a list of names, got {type(names).__name__}")
    names = tuple(names.tolist() if isinstance(names, np.ndarray) else names)
    if len(names) != count:
        raise ValueError(f"{argument} must hold {count} names, got {len(names)}")
    try:
        hash(names)
    except TypeError as error:
        raise TypeError(f"{argument} must be hashable, such as strings or tuples: {error}") from None
    return names


def numbered(names: Names) -> dict[Hashable, int]:
    """The first number of each name."""
    return dict(zip(reversed(names), reversed(range(len(names))), strict=True))


def index_of(name: Any, numbers: dict[Hashable, int], kind: str = "state") -> int:
    """The number of `name`, also where a file has kept only its text."""
    if (number := find(name, numbers)) is None:
        raise ValueError(f"no {kind} is named {name!r}; the first is {min(numbers, key=numbers.__getitem__)!r}")
    return number


def find(name: Any, numbers: dict[Hashable, int]) -> int | None:
    """The same, or None."""
    try:
        return numbers[name] if name in numbers else numbers.get(from_json(to_json(name)))
    except TypeError:  # what cannot be hashed is no name
        return None


def shown(number: int, names: Names | None) -> str:
    """A state or an action, for a message."""
    return str(number) if names is None else f"{number} ({names[number]!r})"


def read_grid(grid: Any, state_names: Names | None, n_actions: int) -> tuple[str, ...] | None:
    """The lines of a map, on which each state but an appended end has a cell."""
    if grid is None:
        return None
    lines = tuple(grid) if isinstance(grid, list | tuple) else ()
    if not lines or not all(isinstance(line, str) and len(line) == len(lines[0]) for line in lines):
        raise ValueError("grid must be a list of strings of one length")
    cells = {END, *itertools.product(range(len(lines)), range(len(lines[0])))}
    if state_names is None or n_actions != 4 or not cells.issuperset(state_names):
        raise ValueError("with a grid, state_names are (row, column) on it, and the actions are up, right, down, left")
    return lines


def symbols_of(grid: Sequence[str]) -> NDArray[np.str_]:
    """The symbol at each row and column of a map."""
    return np.array(grid).view("U1").reshape(len(grid), -1)


def to_json(name: Any) -> Any:
    """Numbers, strings, and tuples and sets of them, come back equal. Anything else comes back as its `repr`."""
    if type(name) in (int, str, float, bool) or name is None:
        return name
    if isinstance(name, tuple):
        return [to_json(part) for part in name]
    if isinstance(name, frozenset):
        return {"set": sorted(map(to_json, name), key=repr)}
    return to_json(name.item()) if isinstance(name, np.generic) else repr(name)


def from_json(stored: Any) -> Any:
    """The inverse of `to_json`."""
    if isinstance(stored, list):
        return tuple([from_json(part) for part in stored])
    return frozenset(map(from_json, stored["set"])) if isinstance(stored, dict) else stored
