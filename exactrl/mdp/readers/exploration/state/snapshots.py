"""The values of an env's variables: taken, told apart by their content, and put back."""

import dataclasses
import enum
import hashlib
import marshal
import reprlib
import types
from collections.abc import Callable, Sequence
from operator import is_
from typing import Any, NamedTuple

import numpy as np

from exactrl.mdp.readers.exploration.draws.uniform import Unknown
from exactrl.mdp.readers.exploration.refusals import DrawRefused
from exactrl.mdp.readers.exploration.state.changes import ChangeTracker, Variable
from exactrl.mdp.readers.exploration.state.kinds import ABSENT, ATOMS, IRRELEVANT, NAMED, Content, Unreadable, kind_of
from exactrl.mdp.readers.exploration.state.reachable import unreadable
from exactrl.mdp.readers.exploration.state.watch import Watch

_CANONICAL = 2  # the last version of marshal whose bytes depend on the values alone
_LONG_TUPLE = 64
_FEW_PARTS = 32  # so small a graph is read again sooner than it is watched
_SHORT_TEXT = 100  # bytes
_NUMBERS = (np.number, np.bool_)
_OBJECT = ((),)  # stands in a key for a value that is not plain


@dataclasses.dataclass(slots=True)
class Graph:
    """The objects that the variables lead to. Graphs of the same shape and values have the same digest."""

    roots: list[Any]
    contents: list[tuple[Callable[[Any, Content], None], Any, Content]]
    digest: bytes
    parts: int
    size: int  # roughly, in bytes
    watch: Watch | None = None  # made once the env is run from it


class Snapshot(NamedTuple):
    """The variables at one moment. Equal keys mean equal states."""

    key: bytes
    tokens: list[Any]  # what stands for each value in the key
    values: list[Any]
    graph: Graph


class Variables:
    """Some of an env's variables. If they are `lenient`, the user has vouched that they play no part."""

    def __init__(
        self, tracker: ChangeTracker, variables: Sequence[Variable], notice: Callable[[Any], None], lenient: bool
    ) -> None:
        self._tracker, self._notice, self._lenient = tracker, notice, lenient
        self.attributes = [it for it in variables if it.name is not None]
        self.count = len(variables)
        self._wholes = [it for it in variables if it.name is None]
        self._places = [(it.node.target, it.name) for it in self.attributes]
        self._direct = not any(isinstance(it.node.owner, type) for it in self.attributes)
        self._empty = self._current = self._walk([], [])  # the second is what the objects are known to hold

    def capture(self) -> Snapshot:
        """The variables as they are."""
        values = [attributes.get(name, ABSENT) for attributes, name in self._places]
        tokens = [it if type(it) in ATOMS else _token(it) for it in values]
        graph = self._empty
        if self._wholes or _OBJECT in tokens:
            roots = [values[place] for place, token in enumerate(tokens) if token is _OBJECT]
            graph, self._current = self._current, graph  # in case the objects turn out to be unreadable
            if not _is_intact(graph, roots):
                graph = self._walk(roots, self._wholes)
        self._current = graph
        return tuple.__new__(Snapshot, (marshal.dumps(tokens, _CANONICAL) + graph.digest, tokens, values, graph))

    def restore(self, snapshot: Snapshot) -> None:
        """Put the variables back. Since the env last ran, `capture` or `forget` must have been called."""
        _, _, values, graph = snapshot
        if self._direct:
            for (attributes, name), value in zip(self._places, values):  # noqa: B905 (the keyword is slow)
                if value is ABSENT:
                    attributes.pop(name, None)
                else:
                    attributes[name] = value
        else:
            for variable, value in zip(self.attributes, values, strict=True):
                variable.assign(value)
        if graph is not self._current:
            self._current = self._empty
            for write, target, content in graph.contents:
                try:
                    write(target, content)
                except Unreadable:
                    if not self._lenient:
                        raise unreadable(target, self._path_to(target)) from None
            self._current = graph
        if graph.watch is None and graph.parts > _FEW_PARTS:
            self.settle()

    def settle(self) -> None:
        """Prepare to tell quickly whether the objects, which hold what was last captured or restored, change."""
        graph = self._current
        if graph.watch is None and graph.parts > _FEW_PARTS:
            graph.watch = Watch([it for _, it, _ in graph.contents])

    def forget(self) -> None:
        """Assume nothing about what the objects hold."""
        self._current = self._empty

    def substitute(self, old: Any, new: Any) -> None:
        """Put `new` wherever the variables lead to `old`."""
        self.forget()
        key, tokens, values, graph = self.capture()
        contents = [(*it[:2], tuple(new if part is old else part for part in it[2])) for it in graph.contents]
        values = [new if it is old else it for it in values]
        self.restore(Snapshot(key, tokens, values, dataclasses.replace(graph, contents=contents, watch=None)))
        self.forget()

    def values(self) -> list[Any]:
        """Those of the attributes, in a form that `digest_with` can read."""
        values = [attributes.get(name, ABSENT) for attributes, name in self._places]
        return [(Unknown,) if type(it) is Unknown else it for it in values]  # as `Starts` puts there, for a trial

    def digest_with(self, further: list[Any]) -> bytes:
        """A digest of the variables as they are and of `further` values, which may share objects with them."""
        return self._walk([*self.values(), *further], self._wholes).digest

    def describe(self) -> dict[str, tuple[bytes, Any]]:
        """The digest and the present value of each variable."""
        values = {it.path: it.node.target.get(it.name, ABSENT) for it in self.attributes}
        described = {path: (self._walk([it], []).digest, it) for path, it in values.items()}
        return described | {it.path: (self._walk([], [it]).digest, it.node.target) for it in self._wholes}

    def _walk(self, roots: list[Any], wholes: list[Variable]) -> Graph:
        met = self._tracker.met
        numbers: dict[int, int] = {}
        tokens: list[Any] = []
        contents, queue = [], list(roots)
        for whole in wholes:
            kind = kind_of(type(target := whole.node.target))
            contents.append((kind.write, target, content := kind.read(target)))
            tokens.append(len(content))
            queue += content
        for it in queue:
            cls = type(it)
            if cls in ATOMS:
                tokens.append(it)
            elif cls is tuple and len(it) < _LONG_TUPLE:
                tokens.append((len(it),))
                queue += it
            elif (key := id(it)) in numbers:
                tokens.append([numbers[key]])
            elif cls is np.ndarray and it.base is None and key not in met and (dtype := it.dtype).kind in "biuf":
                numbers[key] = len(numbers)  # the usual array, made quick
                contents.append((_refill, it, (it.copy(),)))
                tokens.append((it.shape, dtype.char, it.tobytes()))
            elif key in met and not issubclass(cls, np.generic) and kind_of(cls) is not IRRELEVANT:
                tokens.append([key, None])
            else:
                kind = kind_of(cls)
                content = self._read(it) if kind.write is None or not kind.traced else kind.read(it)
                if kind.write is not None:
                    contents.append((kind.write, it, content))
                if kind.write is not None or cls is types.FunctionType:
                    numbers[key] = len(numbers)
                tokens.append([key, None] if kind is NAMED else (id(cls), len(content)))
                queue += () if kind is NAMED else content
        text = marshal.dumps(tokens, _CANONICAL)
        digest = text if len(text) < _SHORT_TEXT else hashlib.blake2b(text, digest_size=16).digest()
        return Graph(roots, contents, digest, len(tokens), len(text) + 200 * len(contents))  # type: ignore[arg-type]

    def _read(self, it: Any) -> Content:
        """The content of an object that may need more than reading."""
        cls = type(it)
        kind = kind_of(cls)
        if kind is NAMED or cls is types.FunctionType:
            self._tracker.meet(it)
        elif kind is IRRELEVANT:
            self._notice(it)
        elif issubclass(cls, Unknown):
            if self._lenient:
                return ()
            path = self._path_to(it)
            raise DrawRefused(
                f"a uniform draw is kept in {path}, which gives that endless values. Only compare the draw, or pass "
                f"ignore=[{path!r}] if it plays no part"
            )
        try:
            return kind.read(it)
        except Unreadable:
            if self._lenient:
                return ()
            raise unreadable(it, self._path_to(it)) from None

    def _path_to(self, wanted: Any) -> str:
        """The variable that leads to an object."""
        for variable in [*self.attributes, *self._wholes]:
            queue = [variable.node.target.get(variable.name) if variable.name else variable.node.target]
            seen = {id(queue[0])}
            for it in queue:
                if it is wanted:
                    return variable.path
                if type(it) not in ATOMS and (kind_of(type(it)).traced or type(it) is np.ndarray):
                    parts = [part for part in kind_of(type(it)).read(it) if id(part) not in self._tracker.met]
                    queue += [part for part in parts if id(part) not in seen]
                    seen.update(map(id, parts))
        return "an attribute"


def _is_intact(graph: Graph, roots: list[Any]) -> bool:
    if graph.watch is None or len(roots) != len(graph.roots):
        return False
    return all(map(is_, roots, graph.roots)) and graph.watch.identical()


def _refill(array: Any, content: Content) -> None:
    if array.flags.writeable:
        array[...] = content[0]


def is_object(token: Any) -> bool:
    """Whether a token of a snapshot stands for a part of its graph."""
    return token is _OBJECT


def shown(value: Any) -> str:
    """A short text for a value in a message."""
    if issubclass(type(value), Unknown):
        return "a uniform draw"
    return reprlib.repr(value.tolist() if issubclass(type(value), np.ndarray | np.generic) else value)


def _token(value: Any) -> Any:
    """What stands in a key for a value that cannot change, or else `_OBJECT`."""
    cls = type(value)
    if cls is np.ndarray:
        return _OBJECT
    if cls is np.int64:
        return 0, int(value)
    if cls is tuple and len(value) < _LONG_TUPLE:
        tokens = [it if type(it) in ATOMS else _token(it) for it in value]
        return _OBJECT if _OBJECT in tokens else tokens
    if issubclass(cls, _NUMBERS):
        return id(cls), value.item() if value.itemsize <= 8 else value.tobytes()
    return (id(value),) if issubclass(cls, enum.Enum) else _OBJECT
