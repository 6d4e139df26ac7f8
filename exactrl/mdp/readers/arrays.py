"""Turn the smaller parts of a model, as users give them, into checked arrays that the model owns."""

from collections.abc import Hashable, Iterable, Mapping, Set
from enum import Enum
from numbers import Real
from typing import Any

import numpy as np

from exactrl import checks
from exactrl.arrays import Bools, Floats, Ints, frozen
from exactrl.mdp import names
from exactrl.mdp.distributions import normalised


def read_terminal(terminal: Any, n_states: int, state_names: names.Names | None = None) -> Bools:
    """From a mask, or from a list of states. A state is a number, or a name that is not a number."""
    terminal = list(terminal) if isinstance(terminal, Set) else [] if terminal is None else terminal
    if isinstance(terminal, str) or (state_names and isinstance(terminal, tuple) and terminal in state_names):
        terminal = [terminal]
    named = isinstance(terminal, list | tuple) and not all(map(_is_number, terminal))
    if named and _may_be_names(terminal, state_names):
        return np.bincount(_numbers_of("terminal", terminal, n_states, state_names), minlength=n_states) > 0
    checks.floats("terminal", terminal)
    given = np.asarray(terminal)
    zeros_and_ones = np.isin(given, (0, 1)).all()
    if given.shape == (n_states,) and zeros_and_ones:
        return given.astype(bool)
    if given.ndim > 1 or given.dtype == bool or (zeros_and_ones and given.size > len(set(given.flat))):
        raise ValueError(f"terminal must be a mask of shape ({n_states},) or a list of states, got {given.shape}")
    mask = np.zeros(n_states, bool)
    mask[[checks.integer("a terminal state", state, 0, n_states - 1) for state in given.ravel().tolist()]] = True
    return mask


def read_initial(initial: Any, terminal: Bools, state_names: names.Names | None = None) -> Floats:
    """From a state, a distribution or a dict of chances, over states that are not `terminal`."""
    distribution = read_distribution(initial, len(terminal), state_names)
    if (over := np.flatnonzero(terminal & (distribution > 0))).size:
        raise ValueError(f"state {over[0]} is both initial and terminal, so an episode would end before it starts")
    return distribution


def read_distribution(initial: Any, n_states: int, state_names: names.Names | None = None) -> Floats:
    """The same, before it is known which states are terminal."""
    if _is_name(initial, n_states, state_names):
        initial = {initial: 1}
    if isinstance(initial, Mapping):
        states = _numbers_of("initial", initial, n_states, state_names)
        initial = np.bincount(states, checks.floats("the chances in initial", list(initial.values())), n_states)
    distribution = checks.floats("initial", initial)
    if distribution.ndim == 0:
        distribution = (np.arange(n_states) == checks.integer("initial", initial, 0, n_states - 1)).astype(np.float64)
    if distribution.shape != (n_states,):
        raise ValueError(f"initial must be a state or a distribution of shape ({n_states},), got {distribution.shape}")
    return frozen(normalised(distribution, lambda _: "the initial probabilities"))


def read_features(features: Any, n_states: int, n_actions: int) -> Floats:
    """One row for each state, or for each state and action, within the range of the float32 observations."""
    checks.size("the features", getattr(features, "size", 0))
    table = checks.floats("features", features)
    if table.shape[:-1] not in ((n_states,), (n_states, n_actions)) or not table.size:
        shapes = f"({n_states}, dim) or ({n_states}, {n_actions}, dim)"
        raise ValueError(f"features must have shape {shapes}, got {table.shape}")
    largest = float(np.finfo(np.float32).max) / 2
    if not -largest <= table.min() <= table.max() <= largest:
        state = np.argmin((np.abs(table) <= largest).reshape(n_states, -1).all(axis=1))
        raise ValueError(f"the features of state {state} are not finite in float32")
    return frozen(np.array(table, order="C"))


def read_mask(name: str, mask: Any, shape: tuple[int, int]) -> Bools:
    """True or False for each state and action. None is all true."""
    if mask is None:
        return np.ones(shape, bool)
    table = checks.floats(name, mask)
    if table.shape != shape or not ((table == 0) | (table == 1)).all():
        raise ValueError(f"{name} must hold True or False for each state and action, in shape {shape}")
    return table > 0


def _is_number(value: Any) -> bool:
    """Whether it is a number, or an array of any library."""
    return (isinstance(value, Real) or hasattr(value, "shape")) and not isinstance(value, Enum | str)


def _may_be_names(values: Any, state_names: names.Names | None) -> bool:
    return state_names is not None or any(isinstance(value, str) for value in values)


def _is_name(value: Any, n_states: int, state_names: names.Names | None) -> bool:
    """A tuple of `n_states` entries is a distribution, unless a state has it as its name."""
    if isinstance(value, tuple) and len(value) == n_states:
        return value in (state_names or ())
    return isinstance(value, Hashable) and not _is_number(value) and _may_be_names([value], state_names)


def _numbers_of(argument: str, states: Iterable[Any], n_states: int, state_names: names.Names | None) -> Ints:
    """From their names, or from their numbers if the model has no names."""
    numbers = names.numbered(state_names or ())
    try:
        found = [
            names.index_of(it, numbers) if numbers else checks.integer("a state", it, 0, n_states - 1) for it in states
        ]
    except (TypeError, ValueError) as error:
        advice = "" if numbers else ". To use names, pass state_names"
        raise ValueError(f"in {argument}, {error}{advice}") from None
    return np.array(found, np.int64)
