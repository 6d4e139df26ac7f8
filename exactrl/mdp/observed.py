"""A model's own observations, as the env that it stands for gives them."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from exactrl import checks
from exactrl.arrays import Bools, Ints, frozen
from exactrl.mdp.spaces import ARRAY_SPACES, Listed, as_text, assembled, from_text, key_function, leaves, part_at


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Observed:
    """Each distinct observation is kept once, as a row.

    Attributes:
        space: The observation space.
        rows: The row of each state.
        columns: For each leaf of the space, an array with its part of every row. Text and the like are objects.
        held: The attributes of the env that were held, with the value of each.
    """

    space: spaces.Space[Any]
    rows: Ints
    columns: tuple[NDArray[Any], ...]
    held: dict[str, Any] = dataclasses.field(default_factory=dict)

    @classmethod
    def of(cls, space: spaces.Space[Any], observations: Iterable[Any]) -> Observed:
        """From an observation for each state."""
        if not isinstance(space, spaces.Space):
            raise TypeError(f"the observation space must be one of Gymnasium's, got {type(space).__name__}")
        key, numbers, distinct, rows = key_function(space), dict[Hashable, int](), list[Any](), []
        try:
            for observation in observations:
                rows.append(numbers.setdefault(key(observation), len(numbers)))
                distinct += [observation] * (rows[-1] == len(distinct))
            columns = [_column(leaf, [part_at(it, path) for it in distinct]) for path, leaf in leaves(space)]
        except (LookupError, TypeError, ValueError) as error:
            raise ValueError(f"the observations do not fit their space, {space}: {error}") from error
        return cls(copy.deepcopy(space), frozen(np.array(rows, np.int32)), tuple(columns))

    def __repr__(self) -> str:
        return f"Observed({self.n_rows} values of a {type(self.space).__name__} space, for {len(self.rows)} states)"

    @property
    def n_rows(self) -> int:
        return len(self.columns[0]) if self.columns else 1

    def at(self, states: Ints) -> Observed:
        """For a model whose state i is this one's `states[i]`."""
        return dataclasses.replace(self, rows=frozen(self.rows[states]))

    def hides_states(self, live: Bools) -> bool:
        """Whether two of the `live` states have one observation."""
        return bool(np.bincount(self.rows[live]).max(initial=0) > 1)

    def batch(self, rows: Ints) -> Any:
        """A fresh batch: an array, or a dict or a tuple of batches."""
        return assembled(self.space, iter(self.parts(rows)))

    def of_state(self, state: int) -> Any:
        """A fresh copy of one state's observation."""
        return assembled(
            self.space, (part.item(0) if part.ndim == 1 else part[0] for part in self.parts(self.rows[[state]]))
        )

    def parts(self, rows: Ints) -> list[NDArray[Any]]:
        """The same, as an array for each leaf of the space."""
        return [_taken(column, rows) for column in self.columns]

    def content(self) -> dict[str, Any]:
        """What `observed_from` needs, for storage. A space of the user's own class gives way to one like it."""
        parts = [_storable(leaf, column) for (_, leaf), column in zip(leaves(self.space), self.columns, strict=True)]
        columns = [as_text(it.tolist()) if it.dtype == object else it for it in self.columns]
        return {
            "space": as_text(_rebuilt(self.space, iter(parts))),
            "rows": self.rows,
            "columns": {str(number): column for number, column in enumerate(columns)},
            "held": as_text(self.held),
        }


def observed_from(content: dict[str, Any]) -> Observed:
    """The inverse of `content`, which may come from a file and is not trusted."""
    space, rows, columns = from_text(content["space"]), np.array(content["rows"]), []
    for number, (_, leaf) in enumerate(leaves(space)):
        column = content["columns"][str(number)]
        columns.append(_column(leaf, from_text(column) if isinstance(column, str) else column))
    observed = Observed(space, frozen(rows), tuple(columns), dict(from_text(content["held"])))
    is_whole = isinstance(space, spaces.Space) and all(len(column) == observed.n_rows for column in columns)
    if not (is_whole and rows.dtype == np.int32 and rows.ndim == 1 and ((rows >= 0) & (rows < observed.n_rows)).all()):
        raise ValueError("the observations are not those of the states")
    return observed


def read_observed(observations: Any, space: Any, n_states: int) -> Observed | None:
    """From the arguments of `MDP`."""
    if observations is None and space is None:
        return None
    if not isinstance(observations, Observed):
        if observations is None or space is None:
            raise ValueError("observations and observation_space go together: pass both")
        observations = Observed.of(space, observations)
    if len(observations.rows) != n_states:
        raise ValueError(f"observations must have one for each of the {n_states} states, got {len(observations.rows)}")
    return observations


def _column(leaf: spaces.Space[Any], parts: Sequence[Any]) -> NDArray[Any]:
    if not isinstance(leaf, (spaces.Discrete, *ARRAY_SPACES)):
        return frozen(np.fromiter((from_text(as_text(part)) for part in parts), object, len(parts)))
    assert leaf.shape is not None
    checks.size("the observations", len(parts) * int(np.prod(leaf.shape)))
    given = np.array(parts)
    if given.shape[1:] != leaf.shape or given.dtype.kind not in "biuf":
        raise ValueError(f"{leaf} holds numbers of shape {leaf.shape}, got {given.dtype} of shape {given.shape[1:]}")
    if isinstance(leaf, spaces.Discrete) and (outside := (given < leaf.start) | (given >= leaf.start + leaf.n)).any():
        raise ValueError(f"{given[outside][0]} is not in {leaf}")
    with np.errstate(invalid="ignore"):
        declared = given.astype(leaf.dtype)
    return frozen(declared if np.array_equal(declared, given, equal_nan=True) else given)  # rounding could merge rows


def _taken(column: NDArray[Any], rows: Ints) -> NDArray[Any]:
    taken = column.take(rows, axis=0)
    if column.dtype == object and not isinstance(column[0], str):
        return np.fromiter(map(copy.deepcopy, taken), object, len(taken))
    return taken


def _storable(leaf: spaces.Space[Any], column: NDArray[Any]) -> spaces.Space[Any]:
    try:
        as_text(leaf)
    except TypeError:
        values = column.tolist()
        if not all(isinstance(value, str) for value in values):
            return Listed(values)
        return spaces.Text(max(map(len, values)), min_length=0, charset="".join(sorted(set("".join(values)))))
    return leaf


def _rebuilt(space: spaces.Space[Any], parts: Any) -> spaces.Space[Any]:
    if isinstance(space, spaces.Dict):
        return spaces.Dict([(key, _rebuilt(part, parts)) for key, part in space.spaces.items()])
    if isinstance(space, spaces.Tuple):
        return spaces.Tuple([_rebuilt(part, parts) for part in space.spaces])
    return next(parts)
