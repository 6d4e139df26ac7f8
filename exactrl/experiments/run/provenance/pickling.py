"""Envs and agents as bytes for a worker, and a hash of what those bytes hold."""

import functools
import hashlib
import io
import marshal
import os
import pickle
import random
import sys
import uuid
from collections.abc import Callable
from types import CodeType, FunctionType, ModuleType
from typing import Any, TypeVar

import cloudpickle
import numpy as np

from exactrl.experiments.run import global_state
from exactrl.experiments.run.provenance import origins
from exactrl.jit.pickling import reduced

_CachedFunction = type(functools.cache(print))
_IMPORT_MACHINERY = {"__builtins__", "__cached__", "__loader__", "__path__", "__spec__", "__warningregistry__"}
_BOOKKEEPING = {"__doc__", "__file__", "__firstlineno__", "__slotnames__", "_cloudpickle_submodules"}
_BEHAVIOUR = ("argcount", "posonlyargcount", "kwonlyargcount", "flags", "code", "exceptiontable", "consts", "names")


def pack(value: Any) -> bytes:
    """`value` with the code that it uses from the user's modules.

    So a worker needs no copy of their files, and runs the code that was hashed even if they are edited meanwhile.
    """
    Packer(packed := io.BytesIO()).dump(value)
    # pickle ignores this tail. It keeps what a process remembers about one study's agent from the next study's.
    return packed.getvalue() + uuid.uuid4().bytes


def fingerprint(value: Any) -> str:
    """A hash of what `pack` sends, less what differs between two processes that define the same thing."""
    return _fingerprint(value, frozenset())


def _fingerprint(value: Any, sorting: frozenset[int]) -> str:
    _Hasher(content := io.BytesIO(), sorting).dump(value)
    return hashlib.sha256(content.getvalue()).hexdigest()[:24]


class Packer(cloudpickle.Pickler):  # type: ignore[misc]
    """Packs the user's code so that a run gets a copy of it, which draws the numbers of that run's seed."""

    def dump(self, value: Any) -> None:
        before = cloudpickle.list_registry_pickle_by_value()
        try:
            super().dump(value)
        except (TypeError, pickle.PicklingError) as error:
            raise ValueError(
                f"it cannot be sent to a worker ({error}): make that object inside the agent, not at the top of a "
                "module"
            ) from error
        finally:
            for name in cloudpickle.list_registry_pickle_by_value() - before:
                cloudpickle.unregister_pickle_by_value(ModuleType(name))

    def reducer_override(self, value: Any) -> Any:
        if name := global_state.name_of_generator(value):
            return global_state.generator_named, (name,)
        if isinstance(value, np.random.Generator | np.random.RandomState | random.Random):
            raise ValueError(
                "it uses a random generator that was made beforehand, so every run would draw the same numbers: "
                "make the generator inside the agent, or inside a wrapper that the env's entry lists, from its seed"
            )
        if value is os.environ:
            return getattr, (os, "environ")
        if isinstance(value, CodeType):  # with the name of its file, for tracebacks and debuggers
            return marshal.loads, (marshal.dumps(value),)
        if isinstance(value, ModuleType) and _travels(value):
            return _module, (value.__name__,), _without(vars(value), _IMPORT_MACHINERY), None, None, _fill
        if isinstance(value, type | FunctionType | TypeVar | _CachedFunction):
            return self._definition(value)
        return reduced(value, self.new_id)

    def new_id(self) -> str:
        return uuid.uuid4().hex

    def _definition(self, value: Any) -> Any:
        module = sys.modules.get(value.__module__)
        if own := _travels(module):
            cloudpickle.register_pickle_by_value(module)
        if isinstance(value, _CachedFunction) and (own or module is None or value.__module__ == "__main__"):
            # Python pickles one as a name, which a worker may be unable to import.
            attributes = _without(vars(value), {"cache_parameters"})
            return _cached, (value.__wrapped__, value.cache_parameters()), attributes
        recipe = super().reducer_override(value)
        if isinstance(value, type) and recipe is not NotImplemented and len(recipe) > 2:
            # Under cloudpickle's id, unpacking here would overwrite the user's class, and leave it with stale globals.
            make, (*arguments, _tracking_id, extra), *rest = recipe
            return make, (*arguments, self.new_id(), extra), *rest
        return recipe


class _Hasher(Packer):
    """Writes a pickle that is never loaded, with no paths, line numbers, addresses or traces of the hash seed."""

    def __init__(self, file: io.BytesIO, sorting: frozenset[int]) -> None:
        super().__init__(file, protocol=5)
        self._sorting = sorting  # the sets whose order is being found, which their own items may refer to
        self._sorted: dict[int, tuple[Any, list[Any]]] = {}

    def new_id(self) -> str:
        return ""

    def persistent_id(self, value: Any) -> Any:
        """A stand-in for an immutable value: pickle notes which of these are one object, and that is chance."""
        kind = type(value)
        if kind in (str, bytes):
            content = b"s" + value.encode(errors="surrogatepass") if kind is str else b"b" + value
            return int.from_bytes(hashlib.sha256(content).digest())
        if kind is tuple:
            return ["tuple", *value]
        if kind is CodeType:
            variables = value.co_varnames, value.co_cellvars, value.co_freevars
            return ["code", *variables, *(getattr(value, f"co_{part}") for part in _BEHAVIOUR)]
        if kind in (set, frozenset):
            return self._in_order(value)
        return None

    def reducer_override(self, value: Any) -> Any:
        if type(value) is np.ndarray and not value.dtype.hasobject:  # however it lies in memory
            return np.ndarray, (str(value.dtype), value.shape, value.tobytes())
        if (torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor):  # its pickle holds an address
            content = value.detach().to_dense().flatten().contiguous().view(torch.uint8).numpy(force=True)
            return type(value), (str(value.dtype), tuple(value.shape), value.requires_grad, content)
        if (numba := sys.modules.get("numba")) and isinstance(value, numba.types.Type):  # and this a serial number
            return str, (str(value),)
        if isinstance(value, TypeVar):
            return TypeVar, (value.__name__,)
        recipe = super().reducer_override(value)
        if recipe is NotImplemented or not isinstance(value, type | FunctionType | ModuleType) or len(recipe) < 3:
            return recipe
        make, arguments, state, *rest = recipe
        if isinstance(value, FunctionType):
            arguments[1].clear()  # its module's name and place. The globals that it uses are in `state`
        parts = state if isinstance(state, tuple) else [state]
        return make, arguments, [_without(part, _BOOKKEEPING) for part in parts], *rest

    def _in_order(self, items: set[Any] | frozenset[Any]) -> list[Any]:
        if id(items) in self._sorting:
            return []
        if id(items) in self._sorted:
            return self._sorted[id(items)][1]
        key = functools.partial(_fingerprint, sorting=self._sorting | {id(items)})
        listed = [type(items).__name__, *sorted(items, key=key)]
        if type(items) is set:
            self._sorted[id(items)] = items, listed  # held, so that its id is not reused
        return listed


def _travels(module: Any) -> bool:
    return origins.is_own_module(module) or origins.is_improvised(module)


def _without(content: dict[str, Any], names: set[str]) -> dict[str, Any]:
    return {name: value for name, value in content.items() if name not in names}


def _module(name: str) -> ModuleType:
    return ModuleType(name)


def _fill(module: ModuleType, content: dict[str, Any]) -> None:
    vars(module).update(content)


def _cached(function: Callable[..., Any], parameters: dict[str, Any]) -> Callable[..., Any]:
    return functools.lru_cache(**parameters)(function)
