"""A function with all that it reaches through its globals, known by content: no file, name or line number counts."""

from __future__ import annotations

import contextlib
import dis
import enum
import functools
import hashlib
import numbers
import sysconfig
import uuid
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np

OPTIONS = "__jit_options__"  # the attribute of a function that holds options for numba
KERNEL = {"forceinline": False}  # a function whose options are this very object is compiled by itself

Binding = tuple[Callable[[str], Any], str, Any]  # a function that looks a name up, the name, and what it gave

_STANDARD_LIBRARY = (sysconfig.get_path("stdlib"), "<frozen")
_THIS_PROCESS = uuid.uuid4().hex
_LITERALS = (numbers.Number, np.generic, str, bytes, type(None), type(...), slice, enum.Enum, np.dtype, np.ufunc)


class Names(NamedTuple):
    """What a function's bytecode mentions."""

    globals: frozenset[str]
    attributes: frozenset[str]  # read or assigned
    assigned: frozenset[str]
    fingerprint: str


class Namespace(dict[str, Any]):
    """The attributes that a function may read from one of the user's modules, classes or global objects."""


class Code:
    """A function, as it stands now.

    Attributes:
        references: The value of each global and free variable: a `Code`, a `Namespace` or a constant.
        bindings: Where each of those was found.
    """

    def __init__(self, function: Any, known: dict[Any, Code]) -> None:
        known[function] = self
        self.options: dict[str, Any] = vars(function).get(OPTIONS, {})
        if hasattr(function, "py_func"):  # compiled again from its source, with our checks
            self.options = {"fastmath": function.targetoptions.get("fastmath", False)}
        self.function: FunctionType = _source_of(function)
        self.names = _names_in(self.function.__code__)
        self.bindings: list[Binding] = []
        if not is_ours(self.function):  # IPython's autoreload edits a function in place
            read = functools.partial(getattr, self.function)
            self.bindings += [(read, name, read(name)) for name in ("__code__", "__defaults__")]
        found = self.function.__globals__
        self.references = {
            name: self._resolved(found.get, name, known, ()) for name in sorted(self.names.globals & found.keys())
        }
        for name, cell in zip(self.function.__code__.co_freevars, self.function.__closure__ or (), strict=True):
            with contextlib.suppress(ValueError):  # a variable that has no value yet
                self.references[name] = self._resolved(lambda _, cell=cell: cell.cell_contents, name, known, ())  # type: ignore[misc]

    @functools.cached_property
    def reached(self) -> list[Code]:
        """This function, and those that it may call, directly or not."""
        reached = [self]
        for code in reached:
            reached += dict.fromkeys(callee for callee in _functions_in(code.references) if callee not in reached)
        return reached

    @functools.cached_property
    def attributes(self) -> frozenset[str]:
        """The attributes that any of those read or assign."""
        return frozenset[str]().union(*(code.names.attributes for code in self.reached))

    @functools.cached_property
    def assigned(self) -> frozenset[str]:
        """The attributes that any of those assign."""
        return frozenset[str]().union(*(code.names.assigned for code in self.reached))

    @functools.cached_property
    def digest(self) -> str:
        """A hash of all that settles the compiled code."""
        parts = [
            (code.names.fingerprint, code.options, code.function.__defaults__, code.references) for code in self.reached
        ]
        return digest(_content(parts, self.reached))

    def _resolved(
        self, look_up: Callable[[str], Any], name: str, known: dict[Any, Code], within: tuple[int, ...]
    ) -> Any:
        value = look_up(name)
        if not is_ours(self.function):
            self.bindings.append((look_up, name, value))
        if is_function(value) and value is not write_back:
            if hasattr(value, "py_func") or self._may_follow(value.__module__, _source_of(value).__code__.co_filename):
                return known.get(value) or Code(value, known)
        elif self._is_namespace(value) and id(value) not in within:
            present = (attribute for attribute in sorted(self.names.attributes) if hasattr(value, attribute))
            read = functools.partial(getattr, value)
            return Namespace({it: self._resolved(read, it, known, (*within, id(value))) for it in present})
        return value

    def _is_namespace(self, value: Any) -> bool:
        if isinstance(value, ModuleType):
            return self._may_follow(value.__name__, vars(value).get("__file__", "<frozen") or "")
        if isinstance(value, type):
            return value.__module__.partition(".")[0] not in ("builtins", "numba", "numpy") and not issubclass(
                value, tuple | BaseException | enum.Enum
            )
        return hasattr(value, "__dict__") and not (
            callable(value) or isinstance(value, (*_LITERALS, np.ndarray, tuple))
        )

    def _may_follow(self, module: str | None, file: str) -> bool:
        """A library's function is left to numba, which has its own version of it or none."""
        installed = file.startswith(_STANDARD_LIBRARY) or "site-packages" in file or "dist-packages" in file
        return not installed or _package(module) in ("exactrl", _package(self.function.__module__))


def write_back(value: object) -> None:
    """In compiled code, let Python see what has been assigned to an object's attributes so far."""


def code_of(function: Any) -> Code:
    """The code of a plain function, a `kernel` or one of numba's own."""
    return _our_code(function) if is_ours(function) else Code(function, {})


def is_function(value: Any) -> bool:
    """Whether `code_of` takes it."""
    return isinstance(value, FunctionType) or (callable(value) and hasattr(type(value), "get_call_template"))


def digest(description: Any) -> str:
    """A short hash of values whose `repr` says all."""
    return hashlib.sha256(repr(description).encode()).hexdigest()[:24]


@functools.cache
def _our_code(function: Any) -> Code:
    return Code(function, {})


def is_ours(function: Any) -> bool:
    """Whether a function or a class is part of this package."""
    return _package(function.__module__) == "exactrl"


def _package(module: str | None) -> str:
    return str(module).partition(".")[0]


def _source_of(function: Any) -> FunctionType:
    if OPTIONS in vars(function):
        return vars(function).get("__wrapped__", function)
    return getattr(function, "py_func", function)


@functools.lru_cache(4096)
def _names_in(code: CodeType) -> Names:
    inner = [_names_in(constant) for constant in code.co_consts if isinstance(constant, CodeType)]
    steps = [(step.opname, step.argval) for step in dis.get_instructions(code) if step.opcode in dis.hasname]

    def named(field: str, *operations: str) -> frozenset[str]:
        own = frozenset(name for operation, name in steps if operation in operations)
        return own.union(*(getattr(names, field) for names in inner))

    shape = code.co_argcount, code.co_kwonlyargcount, code.co_names, code.co_varnames, code.co_freevars
    return Names(
        named("globals", "LOAD_GLOBAL"),
        named("attributes", "LOAD_ATTR", "LOAD_METHOD", "STORE_ATTR"),
        named("assigned", "STORE_ATTR"),
        digest((code.co_code, code.co_exceptiontable, shape, _content(code.co_consts, []))),
    )


def _functions_in(references: dict[str, Any]) -> Iterator[Code]:
    for value in references.values():
        if isinstance(value, Code):
            yield value
        elif isinstance(value, Namespace):
            yield from _functions_in(value)


def _content(value: Any, functions: list[Code]) -> Any:
    if isinstance(value, _LITERALS):
        return value
    if isinstance(value, Code):
        return "function", functions.index(value)
    if isinstance(value, CodeType):
        return _names_in(value).fingerprint
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, hashlib.sha256(value.tobytes()).hexdigest()
    if isinstance(value, dict):
        return [(name, _content(item, functions)) for name, item in value.items()]
    if isinstance(value, tuple | list):
        return _content(type(value), functions), [_content(item, functions) for item in value]
    if isinstance(value, frozenset):
        return sorted(map(repr, value))
    if isinstance(value, ModuleType):
        return value.__name__
    if isinstance(value, enum.EnumType):
        return value.__module__, value.__qualname__, dict(value.__members__)
    if hasattr(value, "__qualname__") and _package(type(value).__module__) != "numba":
        return (
            value.__module__,
            value.__qualname__,
            getattr(value, "_fields", ()),
            getattr(value, "_field_defaults", ()),
        )
    return _THIS_PROCESS, id(value)  # its content is unknown, so no other process may take this code
