"""How to read what any Python object holds, and how to put that back into the same object."""

import array
import collections
import datetime
import decimal
import enum
import functools
import gc
import logging
import pathlib
import pickle
import re
import threading
import types
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from gymnasium.envs.registration import EnvSpec

from exactrl.mdp.readers.exploration.draws.generator import GENERATORS
from exactrl.mdp.readers.exploration.draws.uniform import Unknown

Content = tuple[Any, ...]

ATOMS = frozenset({int, float, bool, str, bytes, complex, type(None), type(...)})


class Absent(enum.Enum):
    """The value of an attribute that is not set."""

    ABSENT = 0

    def __repr__(self) -> str:
        return "unset"


ABSENT = Absent.ABSENT


class Unreadable(Exception):
    """An object's content cannot be read, or cannot be put back. The argument is the object."""


class Kind(NamedTuple):
    """How the objects of one type are handled.

    Attributes:
        read: The objects and the plain values that one holds.
        write: Makes it hold them again. None if it never changes.
        traced: Whether every change shows in `gc.get_referents`, which reads many objects in one quick call.
    """

    read: Callable[[Any], Content]
    write: Callable[[Any, Content], None] | None = None
    traced: bool = True


def _write_dict(base: Any, target: Any, content: Content) -> None:
    base.clear(target)
    base.update(target, zip(content, content[len(content) // 2 :]))  # noqa: B905 (the keys, and then the values)


def _collection(base: Any, fill: Any, read: Callable[[Any], Content] | None = None) -> Kind:
    def write(target: Any, content: Content) -> None:
        base.clear(target)
        fill(target, content)

    return Kind(read or (lambda it: tuple(base.__iter__(it))), write, base is not bytearray)


def _read_set(items: Any) -> Content:
    return tuple(sorted(items, key=repr))  # equal sets may iterate in different orders


def _read_array(values: Any) -> Content:
    values, base = np.asarray(values), values.base
    view = None  # two arrays that share memory are another state than two that are merely equal
    if isinstance(base, np.ndarray):
        view = (base, values.ctypes.data - base.ctypes.data, values.strides)
    if values.dtype.kind == "O":
        return (values.shape, view, *values.flat)
    if values.dtype.hasobject:
        raise Unreadable(values)
    return values.shape, view, values.dtype.str, values.tobytes()


def _write_array(target: Any, content: Content) -> None:
    target = np.asarray(target)
    if target.shape != content[0]:
        raise Unreadable(target)
    if target.dtype.kind == "O":
        target[...] = np.fromiter(content[2:], object, target.size).reshape(target.shape)
    elif target.flags.writeable:
        target[...] = np.ndarray(target.shape, target.dtype, content[3])


def _read_cell(cell: Any) -> Content:
    return tuple(gc.get_referents(cell))


def _write_cell(cell: Any, content: Content) -> None:
    if content:
        cell.cell_contents = content[0]
    elif _read_cell(cell):
        del cell.cell_contents


def _read_opaque(opaque: Any) -> Content:
    try:
        return (pickle.dumps(opaque),)
    except Exception as error:
        raise Unreadable(opaque) from error


def _write_opaque(opaque: Any, content: Content) -> None:
    if _read_opaque(opaque) != content:
        raise Unreadable(opaque)


def _read_function(function: Any) -> Content:
    return id(function.__code__), function.__defaults__, function.__kwdefaults__, function.__closure__, vars(function)


def _write_numbers(target: Any, content: Content) -> None:
    target[:] = array.array(target.typecode, content)


OPAQUE = Kind(_read_opaque, _write_opaque, traced=False)  # written in C: a change can be noticed, but not undone
NAMED = Kind(lambda it: (id(it),))  # one of a kind, and for our purposes constant
IRRELEVANT = Kind(lambda it: ())  # no part of the problem
_MARKER = Kind(lambda it: (), lambda it, content: None)  # like any object that is written, it has an identity
_VALUE = Kind(lambda it: (repr(it),))
_REFERENTS = Kind(lambda it: tuple(gc.get_referents(it)))

_BUILT_IN: dict[type, Kind] = {
    object: IRRELEVANT,
    types.SimpleNamespace: IRRELEVANT,
    tuple: Kind(lambda it: tuple(tuple.__iter__(it))),
    frozenset: Kind(_read_set),
    list: _collection(list, list.extend),
    set: _collection(set, set.update, _read_set),
    bytearray: _collection(bytearray, bytearray.extend),
    collections.deque: _collection(collections.deque, collections.deque.extend),
    array.array: Kind(tuple, _write_numbers, traced=False),
    np.ndarray: Kind(_read_array, _write_array, traced=False),
    types.CellType: Kind(_read_cell, _write_cell),
    types.FunctionType: Kind(_read_function),
    types.MethodType: Kind(lambda it: (it.__func__, it.__self__)),
    types.BuiltinFunctionType: Kind(lambda it: (it.__qualname__, it.__self__)),
    types.MethodWrapperType: Kind(lambda it: (it.__qualname__, it.__self__)),
    functools.partial: Kind(lambda it: (it.func, it.args, it.keywords)),
    type(functools.cache(len)): Kind(lambda it: (it.__wrapped__,)),
    weakref.ref: Kind(lambda it: (it(),)),
    property: Kind(lambda it: (it.fget, it.fset)),
    **dict.fromkeys((staticmethod, classmethod), Kind(lambda it: (it.__func__,))),
    **dict.fromkeys((types.MappingProxyType, type({}.keys()), type({}.values()), type({}.items())), _REFERENTS),
    **{base: Kind(lambda it, base=base: (base.__repr__(it),)) for base in (int, float, str, bytes)},  # type: ignore[misc]
    **{
        base: Kind(lambda it, base=base: (*base.keys(it), *base.values(it)), functools.partial(_write_dict, base))  # type: ignore[misc]
        for base in (dict, collections.OrderedDict, collections.defaultdict)
    },
}
_VALUES = (range, slice, np.dtype, decimal.Decimal, pathlib.PurePath, re.Pattern, datetime.date, datetime.timedelta)
_NAMED = (type, types.ModuleType, types.CodeType, enum.Enum, np.ufunc)
_IRRELEVANT = (*GENERATORS, EnvSpec, logging.Logger, logging.Handler, types.GenericAlias, types.UnionType)
IRRELEVANT_PACKAGES = {"_abc", "_thread", "typing", "dataclasses", "matplotlib", "tkinter", "pyglet", "rich", "tqdm"}
_IRRELEVANT_TYPES = re.compile(r"pygame\..*(Surface|Clock|Font|Window)|.*(_descriptor|_tuplegetter|NotImplementedType)")
_NAMED_TYPES = re.compile(r".*(cython_function_or_method|_ArrayFunctionDispatcher)")
_HEAP_TYPE, _IMMUTABLE_TYPE = 1 << 9, 1 << 8


def _kind_of(cls: type) -> Kind:
    name = f"{cls.__module__}.{cls.__name__}"
    if issubclass(cls, _NAMED) or _NAMED_TYPES.fullmatch(name):
        return NAMED
    if cls is object:
        return _MARKER
    if issubclass(cls, threading.local):
        return OPAQUE
    if (
        issubclass(cls, _IRRELEVANT)
        or name.partition(".")[0] in IRRELEVANT_PACKAGES
        or _IRRELEVANT_TYPES.fullmatch(name)
    ):
        return IRRELEVANT
    if issubclass(cls, _VALUES):
        return _VALUE
    if issubclass(cls, Unknown):
        return Kind(lambda it: (id(it),))
    if issubclass(cls, np.generic) and cls is not np.void:
        return Kind(lambda it: (it.tobytes(),))
    if name.startswith("numba.") and hasattr(cls, "recompile"):
        return Kind(lambda it: (it.py_func,))
    base = next(base for base in cls.__mro__ if not is_python_class(base))
    if base not in _BUILT_IN:
        return OPAQUE
    if cls is base and cls is not types.SimpleNamespace:
        return _BUILT_IN[base]
    return _instances(cls, _BUILT_IN[base])


kind_of: Callable[[type], Kind] = functools.lru_cache(maxsize=1024)(_kind_of)  # how to handle the objects of a type


def is_python_class(cls: type) -> bool:
    """Whether the class adds no storage that only C code can reach."""
    made_in_c = isinstance(vars(cls).get("__new__"), types.BuiltinFunctionType)
    return cls.__flags__ & (_HEAP_TYPE | _IMMUTABLE_TYPE) == _HEAP_TYPE and not made_in_c


def _instances(cls: type, inherited: Kind) -> Kind:
    """The content is the class, the dict of attributes, each slot, and then that of the built-in base."""
    owners = filter(is_python_class, cls.__mro__)
    slots = [it for owner in owners for it in vars(owner).values() if isinstance(it, types.MemberDescriptorType)]
    has_dict, attribute = cls.__dictoffset__ != 0, object.__getattribute__

    def slot_of(instance: Any, slot: Any) -> Any:
        try:
            return slot.__get__(instance)
        except AttributeError:
            return ABSENT

    def read(instance: Any) -> Content:
        own = type(instance), attribute(instance, "__dict__") if has_dict else None
        if not slots and inherited is IRRELEVANT:
            return own
        return *own, *(slot_of(instance, slot) for slot in slots), *inherited.read(instance)

    def write(instance: Any, content: Content) -> None:
        if type(instance) is not content[0]:
            object.__setattr__(instance, "__class__", content[0])
        if has_dict and attribute(instance, "__dict__") is not content[1]:
            object.__setattr__(instance, "__dict__", content[1])
        for index, slot in enumerate(slots, 2):
            if content[index] is not ABSENT:
                slot.__set__(instance, content[index])
            elif slot_of(instance, slot) is not ABSENT:
                slot.__delete__(instance)
        if inherited.write is not None:
            inherited.write(instance, content[2 + len(slots) :])

    return Kind(read, write, inherited.traced)


def same(one: Any, other: Any) -> bool:
    """Whether two contents hold the very same objects, or equal plain values."""
    if one is other:
        return True
    if type(one) is not type(other):
        return False
    if type(one) is tuple:
        return len(one) == len(other) and all(map(same, one, other))
    return type(one) in ATOMS and bool(one == other)
