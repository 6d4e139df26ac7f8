"""Passing observations through a copy of a wrapper, while making sure that it is a function of them."""

import collections
import io
import pickle
import random
import sys
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle
import gymnasium as gym
import numpy as np

from exactrl.mdp import MDP
from exactrl.scoring.batches import as_rows, stacked, unstacked
from exactrl.scoring.errors import Unscorable

_NORMALISERS = (gym.wrappers.NormalizeObservation, gym.wrappers.vector.NormalizeObservation)
_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
_MAY_CHANGE = (*_GENERATORS, np.ndarray, collections.deque, dict, list, set, int, float)
_CONSTANTS_OF_AN_ENV = {"action_space", "observation_space", "single_observation_space", "num_envs", "mdp", "spec"}


def is_normaliser(wrapper: object) -> bool:
    """Whether it is Gymnasium's `NormalizeObservation`, of one env or of a vector."""
    return isinstance(wrapper, _NORMALISERS)


def transformed(wrapper: Any, batch: Any) -> Any:
    """What an observation wrapper makes of `batch`. The wrapper itself is left as it is.

    Its copy gets the batch twice, in opposite orders. The second pass must give the same and change nothing.
    """
    name = type(wrapper).__name__
    try:
        twin = _Copier(wrapper).copy()
        if is_normaliser(twin):
            twin.update_running_mean = False
        forwards = stacked(_passed(twin, unstacked(batch)))
        before = _state_of(twin, wrapper)
        backwards = stacked(_passed(twin, unstacked(batch)[::-1])[::-1])
        is_function = before == _state_of(twin, wrapper) and np.array_equal(as_rows(forwards), as_rows(backwards))
    except _LookedInside as error:
        raise Unscorable(f"the wrapper {name} reads the env's {error}, and not the observation alone") from None
    except Exception as error:
        raise Unscorable(f"the wrapper {name} cannot be tried out on a copy ({error!r})") from error
    if not is_function:
        raise Unscorable(f"the wrapper {name} has memory or noise, so a state has no one observation")
    return forwards


def _passed(wrapper: Any, observations: list[Any]) -> list[Any]:
    if isinstance(wrapper, gym.Wrapper):
        return [wrapper.observation(observation) for observation in observations]  # type: ignore[attr-defined]
    count, width, results = len(observations), wrapper.num_envs, []
    for first in range(0, count, width):  # a vector wrapper may count on a full batch
        chunk = [observations[place % count] for place in range(first, first + width)]
        results += unstacked(wrapper.observations(stacked(chunk)))
    return results[:count]


def _state_of(twin: Any, wrapper: Any) -> bytes:
    """All that a call might change: the copy, the variables that it shares with the wrapper, and global generators."""
    members = [value for kind in type(wrapper).__mro__ for value in vars(kind).values()]
    functions = [value for value in (*members, *vars(wrapper).values()) if isinstance(value, FunctionType)]
    named = [function.__globals__.get(name) for function in functions for name in function.__code__.co_names]
    cells = [cell.cell_contents for function in functions for cell in function.__closure__ or ()]
    shared = [value for value in (*members, *named, *cells) if isinstance(value, _MAY_CHANGE)]
    torch = sys.modules.get("torch")
    generators = random.getstate(), np.random.get_state(), torch and torch.get_rng_state().numpy()
    return _Copier(twin).pickled((twin, shared, generators))


class _LookedInside(BaseException):
    """No `Exception`, so that neither `hasattr` nor the wrapper's own handlers hide it."""


class _Sealed:
    """Stands in for an env, and shows only what is the same in all of its states."""

    def __init__(self, env: Any) -> None:
        self._env = env

    def __getattr__(self, name: str) -> Any:
        if name in ("env", "unwrapped"):
            return _Sealed(getattr(self._env, name))
        if name not in _CONSTANTS_OF_AN_ENV:
            raise _LookedInside(name)
        return getattr(self._env, name)


class _Copier(cloudpickle.Pickler):  # type: ignore[misc]
    """Copies a wrapper with its functions' closures, which `copy.deepcopy` would share, and without its env."""

    def __init__(self, wrapper: Any) -> None:
        self._wrapper, self._file, self._kept = wrapper, io.BytesIO(), dict[int, Any]()
        super().__init__(self._file)

    def persistent_id(self, value: Any) -> int | None:
        kind = type(value)
        if issubclass(kind, gym.Env | gym.vector.VectorEnv) and value is not self._wrapper:
            self._kept[id(value)] = _Sealed(value)
        elif issubclass(kind, type | ModuleType | gym.Space | MDP | _Sealed):
            self._kept[id(value)] = value
        return id(value) if id(value) in self._kept else None

    def pickled(self, value: Any) -> bytes:
        self.dump(value)
        return self._file.getvalue()

    def copy(self) -> Any:
        return _Reader(self.pickled(self._wrapper), self._kept).load()


class _Reader(pickle.Unpickler):
    def __init__(self, pickled: bytes, kept: dict[int, Any]) -> None:
        super().__init__(io.BytesIO(pickled))
        self._kept = kept

    def persistent_load(self, key: int) -> Any:
        return self._kept[key]
