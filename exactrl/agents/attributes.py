"""An algorithm's attributes as arrays and JSON values, and back. Their names are part of an agent's file format."""

import dataclasses
import enum
import functools
import sys
from types import SimpleNamespace
from typing import Any

import numpy as np

from exactrl.rollouts import Features, Levels, PairFeatures, Problem

_FROM_THE_ENV = (Problem, Levels, Features, PairFeatures)
_CONTAINERS = {"$list": list, "$tuple": tuple, "$dict": dict}


def stored_settings(settings: dict[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
    """An algorithm's arguments. A default that cannot be stored is left out, since the class has it."""
    content = {}
    for name, value in settings.items():
        try:
            content[name] = stored(value, name, whole=True)
        except TypeError:
            if value is not defaults.get(name):
                raise
    return content


def stored(value: Any, name: str, within: tuple[Any, ...] = (), *, whole: bool = False) -> Any:
    """`value` as arrays and JSON values. An object becomes a dict of the attributes that learning may change.

    What is `whole` can be restored with no help from `__init__`.
    """
    if value is None or isinstance(value, bool | int | float | str | np.bool_ | np.integer | np.floating):
        return value
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        return value
    if isinstance(value, np.random.Generator):
        return {"$generator": value.bit_generator.state}
    if type(value) in _CONTAINERS.values():
        items = value.items() if isinstance(value, dict) else value
        return {f"${type(value).__name__}": [stored(item, name, within, whole=whole) for item in items]}
    record = f"{type(value).__module__}:{type(value).__qualname__}"
    is_record = _record_class(record) is not None
    if (attributes := _attributes(value)) is None or (whole and not is_record):
        raise TypeError(
            f"cannot save {name}, which is a {type(value).__name__}: use numbers, arrays, lists, dicts and dataclasses"
        )
    within = (*within, value)
    kept = {
        key: stored(it, f"{name}.{key}", within, whole=whole)
        for key, it in attributes.items()
        if (whole or _is_learnt(it)) and not any(it is outer for outer in within)
    }
    return kept | ({"$class": record} if is_record else {})


def restored(content: Any, fresh: Any = None) -> Any:
    """The inverse of `stored`. It fills `fresh` in place where it can, so that views of its arrays stay views."""
    if isinstance(content, np.ndarray):
        if isinstance(fresh, np.ndarray) and not fresh.flags.writeable:  # it was saved by a copy, which is writable
            return fresh
        if not (isinstance(fresh, np.ndarray) and (fresh.shape, fresh.dtype) == (content.shape, content.dtype)):
            # A file does not say that its records had attributes.
            same_fields = isinstance(fresh, np.ndarray) and fresh.dtype.names and fresh.dtype == content.dtype
            return content.view(fresh.dtype) if same_fields else content
        np.copyto(fresh, content)
        return fresh
    if not isinstance(content, dict):
        return content
    if "$generator" in content:
        generator = fresh or np.random.Generator(getattr(np.random, content["$generator"]["bit_generator"])())
        generator.bit_generator.state = content["$generator"]
        return generator
    for key, kind in _CONTAINERS.items():
        if key in content:
            olds: list[Any] = (
                list(fresh.items() if isinstance(fresh, dict) else fresh) if isinstance(fresh, kind) else []
            )
            return kind(restored(item, olds[at] if at < len(olds) else None) for at, item in enumerate(content[key]))
    if fresh is None:
        fresh = _blank(content.get("$class", ""))
    values = {name: restored(item, getattr(fresh, name, None)) for name, item in content.items() if name != "$class"}
    for name, item in content.items():  # arrays that began as one may have parted since
        if isinstance(item, np.ndarray) and values[name].flags.writeable and values[name].tobytes() != item.tobytes():
            values[name] = item
    if isinstance(fresh, tuple):
        return fresh._replace(**values)  # type: ignore[attr-defined]
    for name, value in values.items():
        object.__setattr__(fresh, name, value)
    return fresh


def _record_class(record: str) -> Any:
    """The dataclass or named tuple of this name. A file can name no other class, and can have nothing imported."""
    module, _, name = record.partition(":")
    kind: Any = functools.reduce(
        lambda owner, part: getattr(owner, "__dict__", {}).get(part), name.split("."), sys.modules.get(module)
    )
    if not isinstance(kind, type):
        return None
    is_named_tuple = issubclass(kind, tuple) and hasattr(kind, "_fields")
    return kind if is_named_tuple or dataclasses.is_dataclass(kind) or kind is SimpleNamespace else None


def _blank(record: str) -> Any:
    if (kind := _record_class(record)) is None:
        if record:
            raise ValueError(f"the file holds a {record.replace(':', '.')}: define or import that before you load")
        raise ValueError(
            "the file holds an object that __init__ does not make, and that is no dataclass or named tuple"
        )
    return kind._make([None] * len(kind._fields)) if issubclass(kind, tuple) else kind.__new__(kind)


def _attributes(value: Any) -> dict[str, Any] | None:
    if isinstance(value, tuple):
        return value._asdict() if hasattr(value, "_asdict") else None
    if callable(value) or isinstance(value, dict | list | enum.Enum):
        return None
    slots = {name: getattr(value, name) for name in getattr(value, "__slots__", ()) if hasattr(value, name)}
    return slots | vars(value) if hasattr(value, "__dict__") else slots or None


def _is_learnt(value: Any) -> bool:
    """Functions, read-only arrays and the problem come from `__init__` again."""
    if isinstance(value, np.ndarray):
        return value.flags.writeable
    return not (callable(value) or isinstance(value, _FROM_THE_ENV))
