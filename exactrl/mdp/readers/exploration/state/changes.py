"""Which of the objects that an env can reach have been seen to change. Those are its variables.

Nothing is copied. The env runs in place, and each object is given its content back, so closures, shared objects and
identities all stay as the env made them.
"""

import collections
import contextlib
import pickle
import re
import types
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from exactrl.mdp.readers.exploration.state import kinds
from exactrl.mdp.readers.exploration.state.kinds import ABSENT, kind_of, same
from exactrl.mdp.readers.exploration.state.reachable import Node, Reachable, unreadable
from exactrl.mdp.readers.exploration.state.watch import Watch

_LARGE_ARRAY = 2**14  # bytes: such an array is made read-only, and so need not be compared after each step
_MANY_ROWS = 256
_INDEX = re.compile(r"\[[^]]*\]")


class Variable(NamedTuple):
    """A part of the state: one attribute in a node, or if `name` is None, all that the node holds."""

    node: Node
    name: str | None

    @property
    def path(self) -> str:
        return self.node.path if self.name is None else f"{self.node.path}.{self.name}".lstrip(".")

    def assign(self, value: Any) -> None:
        """Set or remove the attribute."""
        owner, attributes = self.node.owner, self.node.target
        if not isinstance(owner, type):
            attributes.pop(self.name, None) if value is ABSENT else attributes.update({self.name: value})
        elif value is not ABSENT:
            type.__setattr__(owner, str(self.name), value)
        elif self.name in attributes:
            type.__delattr__(owner, str(self.name))


class ChangeTracker(Reachable):
    """Starts out taking everything as constant, and checks that after every step."""

    def __init__(self, layers: Sequence[Any], is_ignored: Callable[[str], bool], notice: Callable[[Any], None]) -> None:
        super().__init__(layers, is_ignored, notice)
        self.variables: dict[tuple[int, str | None], Variable] = {}
        self._locked: list[Any] = []
        self._locks = True
        self._unwatched: set[int] = set()

    def meet(self, code: Any) -> None:
        count = len(self.nodes)
        super().meet(code)
        if len(self.nodes) > count:
            self.watch()

    def trust(self, path: str) -> None:
        """Check what lies within `path` only in `learn`."""
        self._unwatched |= {key for key, node in self.nodes.items() if f"{node.path}[".startswith(f"{path}[")}

    def lock_arrays(self) -> None:
        """Make the large constant arrays read-only."""
        for key, (it, *_) in self.nodes.items():
            if (
                type(it) is np.ndarray
                and it.nbytes >= _LARGE_ARRAY
                and self._locks
                and (key, None) not in self.variables
            ):
                self._unwatched.add(key)
                if it.flags.writeable:
                    self._locked.append(it)
                    it.flags.writeable = False

    def unlock_arrays(self, *, watch: bool) -> bool:
        """Undo that, and say whether there were any."""
        locked, self._locked = self._locked, []
        for it in sorted(locked, key=lambda it: it.base is not None):
            it.flags.writeable = True
        if watch and locked:
            self._locks = False
            self._unwatched -= set(map(id, locked))
        return bool(locked)

    def watch(self) -> None:
        """Prepare `unchanged`. The constants must have their first values."""
        blanks: dict[int, dict[Any, None]] = collections.defaultdict(dict)
        for key, name in self.variables:
            blanks[key][name] = None
        nodes = self.nodes
        watched = [it for key, it in nodes.items() if key not in blanks and key not in self._unwatched]
        patterns = [_INDEX.sub("[]", it.path) for it in watched]
        counts, groups = collections.Counter(patterns), collections.defaultdict(list)
        for node, pattern in zip(watched, patterns, strict=True):
            is_row = counts[pattern] > _MANY_ROWS or (node.owner is None and len(node.content) > _MANY_ROWS)
            groups["rows" if is_row else "scopes" if _is_scope(node) else "others"].append(node.target)
        self._watch, self._tables = (
            Watch(groups["others"], groups["scopes"]),
            Watch(groups["rows"]) if groups["rows"] else None,
        )
        self._mixed = [(nodes[key].target, it, nodes[key].first() | it) for key, it in blanks.items() if None not in it]

    def unchanged(self, *, exactly: bool = False, tables: bool = True) -> bool:
        """Whether each constant is equal to what it was, or if `exactly`, is the same object.

        The rows of large `tables` take the longest.
        """
        try:
            for attributes, blanks, expected in self._mixed:
                if attributes | blanks != expected or (exactly and _differences(expected, attributes | blanks)):
                    return False
        except Exception:  # a constant was replaced by something that cannot be compared with it
            return False
        test = Watch.identical if exactly else Watch.equal
        return test(self._watch) and (self._tables is None or not tables or test(self._tables))

    def learn(self) -> bool:
        """Make a variable of each constant that has changed, and say whether there was one."""
        count = len(self.variables)
        changes = [change for node in list(self.nodes.values()) for change in self._changes(node)]
        # Where one row or one cell has changed, others will, and each discovery costs a new start.
        patterns = {(_INDEX.sub("[]", it.node.path), it.name) for it in changes if "[" in it.node.path}
        for node in self.nodes.values() if patterns else ():
            pattern = _INDEX.sub("[]", node.path)
            names = [name for path, name in patterns if path == pattern and (name is None) == (node.owner is None)]
            changes += [Variable(node, name) for name in names if node.owner is not None or _is_data(node.target)]
        self.variables |= {(id(it.node.target), it.name): it for it in changes}
        self.watch()
        return len(self.variables) > count

    def rewind(self) -> None:
        """Give every object what it held at first, as far as that can be done."""
        for node in self.nodes.values():
            kind = kind_of(type(node.target))
            if kind is kinds.OPAQUE or same(kind.read(node.target), node.content):
                continue
            if isinstance(node.owner, type | types.ModuleType):
                first = node.first()
                for name in _differences(first, node.target):
                    Variable(node, name).assign(first.get(name, ABSENT))
            elif kind.write is not None:
                kind.write(node.target, node.content)

    def put_back(self) -> None:
        """Rewind for the last time. An opaque object that has changed gives way to a copy of what it was."""
        for it, _, content, _ in list(self.nodes.values()):
            with contextlib.suppress(Exception):  # it may no longer be pickled, or its pickle may not load
                if kind_of(type(it)) is kinds.OPAQUE and not same(kinds.OPAQUE.read(it), content):
                    self.substitute(it, pickle.loads(content[0]))
        self.rewind()

    def substitute(self, old: Any, new: Any) -> None:
        """Put `new` wherever `old` was at first."""
        for key, node in self.nodes.items():
            if any(it is old for it in node.content):
                self.nodes[key] = node._replace(content=tuple(new if it is old else it for it in node.content))
        self.rewind()

    def _changes(self, node: Node) -> list[Variable]:
        key, kind = id(node.target), kind_of(type(node.target))
        if (key, None) in self.variables or same(kind.read(node.target), node.content):
            return []
        if kind is kinds.OPAQUE and not self._is_ignored(node.path):
            raise unreadable(node.target, node.path)
        if node.owner is None:
            return [Variable(node, None)]
        first = node.first()
        if added := {name: it for name, it in node.target.items() if name not in first and _is_automatic(name, it)}:
            first |= added
            self.nodes[key] = node._replace(content=(*first, *first.values()))
        return [Variable(node, name) for name in _differences(first, node.target)]


def _is_scope(node: Node) -> bool:
    return isinstance(node.owner, type | types.ModuleType | types.FunctionType)


def _is_data(it: Any) -> bool:
    return isinstance(it, list | dict | set | np.ndarray)


def _differences(first: dict[str, Any], now: dict[str, Any]) -> list[str]:
    names = [name for name in first | now if not same(first.get(name, ABSENT), now.get(name, ABSENT))]
    return [name for name in names if name in first or not _is_automatic(name, now[name])]


def _is_automatic(name: str, value: Any) -> bool:
    """Whether Python itself adds such an attribute, as it does a module that has just been imported."""
    return str(name).endswith("__") or type(value) is types.ModuleType
