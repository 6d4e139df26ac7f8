"""Showing a model's own observations."""

from __future__ import annotations

import copy
import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from exactrl import checks
from exactrl.arrays import Bools, Ints, frozen
from exactrl.envs.flattening import Coding
from exactrl.envs.observations import Observer
from exactrl.mdp import MDP
from exactrl.mdp.observed import Observed
from exactrl.mdp.readers.files import same_content
from exactrl.mdp.spaces import assembled, leaves

MODES = ("features", "onehot", "index", "original", "flat")


def observer_for(mdp: MDP, mode: str | None) -> Observer:
    """The observer of `mdp` in one of `MODES`, or by default."""
    if mode is None:
        mode = "features" if mdp.observed is None else "original"
    if checks.choice("observation", mode, MODES) not in ("original", "flat"):
        return Observer.of(mdp, mode)
    if (observed := mdp.observed) is None:
        if mdp.given_features is None and mdp.levels is None and mdp.state_names is None:  # as a table's states are
            return Observer.of(mdp, "index" if mode == "original" else "onehot")
        advice = 'Use "features", "onehot" or "index"'
        if mdp.base is not None:
            n_states = mdp.base.n_states
            advice = (
                "To show a state's number without the time, call "
                f"mdp.with_observations(range({n_states}), gym.spaces.Discrete({n_states})) before with_horizon"
            )
        raise ValueError(f'observation="{mode}" needs a model with observations of its own. {advice}')
    if mode == "flat":
        vectors = frozen(Coding.of(observed).vectors(observed.batch(np.arange(observed.n_rows)))[0])
        space = spaces.Box(np.nanmin(vectors, initial=0), np.nanmax(vectors, initial=1), vectors.shape[1:], np.float32)
        observed = Observed(space, observed.rows, (vectors,))
    entries = sum(math.prod(column.shape[1:]) for column in observed.columns)
    nothing = np.empty((mdp.n_states, 0), np.float32)
    return OwnObserver(nothing, observed.rows[:, None], max(entries, 1), observed=observed, terminal=mdp.terminal)


@dataclass(frozen=True, eq=False)
class OwnObserver(Observer):
    """State s looks like row `observed.rows[s]`, and `dim` is the number of entries in that."""

    observed: Observed = field(kw_only=True)
    terminal: Bools = field(kw_only=True)

    @functools.cached_property
    def coding(self) -> Coding:
        """How our agents turn the observations into vectors."""
        return Coding.of(self.observed)

    @functools.cached_property
    def hides_states(self) -> bool:
        """As `mdp.aliased`."""
        return self.observed.hides_states(~self.terminal)

    @functools.cached_property
    def looks(self) -> Observer:
        """Those vectors, with one for each distinct observation."""
        checks.size("the flattened observations", self.observed.n_rows * self.dim)
        dense, hot, _ = self.coding.parts(self.observed.batch(np.arange(self.observed.n_rows)))
        return Observer(dense, hot, self.coding.dim)

    @functools.cached_property
    def vectors(self) -> Observer:
        """The same, with one for each state."""
        looks, rows, live_first = self.looks, self.observed.rows, np.argsort(self.terminal, kind="stable")
        checks.size("the flattened observations", len(rows) * looks.dense.shape[1])
        known = None if self.hides_states else live_first[np.unique(rows[live_first], return_index=True)[1]]
        return Observer(looks.dense[rows], looks.hot[rows], looks.dim, known=known)

    def space(self) -> spaces.Space[Any]:
        return copy.deepcopy(self.observed.space)

    def single(self) -> Callable[[int], Any]:
        observed, rows = self.observed, self.observed.rows.data
        make = _maker(observed.space, iter(observed.columns))
        return lambda state: make(rows[state])

    def observe(self, states: Ints) -> Any:
        checks.size("a batch of observations", len(states) * self.dim)
        return self.observed.batch(self.observed.rows.take(states))

    def for_vector_env(self) -> Callable[[Ints], Any]:
        if all(column.dtype != object for column in self.observed.columns):
            return self.observe
        return self._with_tuples

    def apart(self, states: Ints) -> list[Any]:
        parts = [_values(part)[0] for part in self.observed.parts(self.observed.rows.take(states))]
        return [assembled(self.observed.space, iter(row)) for row in zip(*parts, strict=True)]

    def agrees_with(self, other: Observer) -> bool:
        if self is other or not isinstance(other, OwnObserver):
            return self is other
        ours, theirs = (it.observed.content() | {"held": 0} for it in (self, other))
        return same_content(ours, theirs)

    def _with_tuples(self, states: Ints) -> Any:
        """Gymnasium batches text and the like as a tuple."""
        parts = self.observed.parts(self.observed.rows.take(states))
        return assembled(self.observed.space, (tuple(it.tolist()) if it.dtype == object else it for it in parts))


def _maker(space: spaces.Space[Any], columns: Any) -> Callable[[int], Any]:
    """The quickest function from a row to a fresh observation."""
    if not isinstance(space, spaces.Dict | spaces.Tuple):
        values, is_constant = _values(next(columns))
        copied = _copier(values[0])
        return values.__getitem__ if is_constant else lambda row: copied(values[row])
    if any(len(path) > 1 for path, _ in leaves(space)) or isinstance(space, spaces.Tuple):
        makers = [_maker(part, columns) for part in (space.values() if isinstance(space, spaces.Dict) else space)]
        if isinstance(space, spaces.Tuple):
            return lambda row: tuple([make(row) for make in makers])
        return lambda row: {key: make(row) for key, make in zip(space.spaces, makers, strict=True)}

    parts = {key: _values(next(columns)) for key in space.spaces}
    templates = [dict(zip(parts, row, strict=True)) for row in zip(*(it for it, _ in parts.values()), strict=True)]
    copiers = [(key, _copier(values[0])) for key, (values, is_constant) in parts.items() if not is_constant]

    def make(row: int) -> dict[str, Any]:
        observation = templates[row].copy()
        for key, copied in copiers:
            observation[key] = copied(observation[key])
        return observation

    return make


def _values(column: NDArray[Any]) -> tuple[list[Any], bool]:
    """A leaf's value in each row, and whether those are safe to hand out as they are."""
    if column.dtype == object:
        return column.tolist(), all(isinstance(it, str) for it in column)
    if column.ndim == 1 and column.dtype.kind in "iu":
        return column.tolist(), True
    return [column[row, ...] for row in range(len(column))], False


def _copier(example: Any) -> Callable[[Any], Any]:
    return np.ndarray.copy if isinstance(example, np.ndarray) else copy.deepcopy
