"""Every object that an env can reach before it is explored, each with its path and its first content."""

import collections
import gc
import sys
import types
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from exactrl.mdp.readers.exploration.refusals import ExplorationError
from exactrl.mdp.readers.exploration.state.kinds import ATOMS, Content, Unreadable, kind_of
from exactrl.mdp.readers.exploration.state.own_code import OwnCode, imported_by


class Node(NamedTuple):
    """An object that can change, the way to it from the env, and what it held at first."""

    target: Any
    path: str
    content: Content
    owner: Any = None  # if it is a dict of attributes, whose they are

    def first(self) -> dict[str, Any]:
        """The attributes as they were."""
        half = len(self.content) // 2
        return dict(zip(self.content[:half], self.content[half:], strict=True))


class Reachable:
    """Walks from the env to all that it can reach, through its attributes and through its own code.

    Args:
        layers: The wrappers and the env.
        is_ignored: Whether the user has vouched for what lies at a path.
        notice: Is shown each object that is met.

    Attributes:
        met: Every object, by its id.
        nodes: Those that can change, by their id.
    """

    def __init__(self, layers: Sequence[Any], is_ignored: Callable[[str], bool], notice: Callable[[Any], None]) -> None:
        self.code, self._is_ignored, self._notice = OwnCode(layers), is_ignored, notice
        self.nodes: dict[int, Node] = {}
        self.met: dict[int, Any] = {}
        self._modules: list[types.ModuleType] = []
        self._gather([(layer, "", None) for layer in layers])

    def meet(self, code: Any) -> None:
        """Take in a class, a module or a function's globals, which first turned up while the env ran."""
        self._gather(self._used_by(code) if isinstance(code, types.FunctionType) else [(code, "", None)])

    def _gather(self, found: list[tuple[Any, str, Any]]) -> None:
        pending, later = collections.deque(found), collections.deque[tuple[Any, str, Any]]()
        while pending or later:  # code comes last, so that an object is named after an attribute where it can be
            it, path, owner = (pending or later).popleft()
            if type(it) not in ATOMS and id(it) not in self.met:
                self.met[id(it)] = it
                self._notice(it)
                if issubclass(type(it), type | types.ModuleType | types.FunctionType):
                    later += self._used_by(it)
                pending += self._held_by(it, path, owner)
            if not (pending or later):
                pending += self._module_attributes()

    def _held_by(self, it: Any, path: str, owner: Any) -> list[tuple[Any, str, Any]]:
        kind = kind_of(type(it))
        try:
            content = kind.read(it)
        except Unreadable:
            if self._is_ignored(path):
                return []
            raise unreadable(it, path) from None
        if kind.write is not None:
            self.nodes[id(it)] = Node(it, path, content, owner)
        if isinstance(owner, types.ModuleType):
            return []  # only what the code names is followed
        if isinstance(it, dict) and type(it) is dict:
            form = "{}[{!r}]" if owner is None else "{}.{}"
            values = [(value, form.format(path, key).lstrip("."), None) for key, value in it.items()]
            return [*values, *((key, path, None) for key in it)]
        if isinstance(it, types.FunctionType):
            cells = zip(it.__closure__ or (), it.__code__.co_freevars, strict=True)
            named = [(cell, name, None) for cell, name in cells]
            return [*named, *((part, path, None) for part in content[1:3]), (vars(it), it.__name__, it)]
        attributes = content[1] if len(content) > 1 and content[0] is type(it) else None
        listed = isinstance(it, list | tuple)
        return [
            (part, path, it) if part is attributes else (part, f"{path}[{index}]" if listed else path, None)
            for index, part in enumerate(content)
        ]

    def _used_by(self, code: Any) -> list[tuple[Any, str, Any]]:
        """The attributes of a class or a module, or the globals that a function names."""
        if not self.code.includes(code):
            return []
        if isinstance(code, type):
            return [(gc.get_referents(vars(code))[0], code.__name__, code), *((it, "", None) for it in code.__mro__)]
        if isinstance(code, types.ModuleType):
            self._modules.append(code)
            return [(vars(code), "", code)]
        names, scope = sorted(self.code.read(code.__code__)), code.__globals__
        imported = [(sys.modules[name], "", None) for name in imported_by(code.__code__) if name in sys.modules]
        return [(scope, "", types.ModuleType("")), *((scope[it], it, None) for it in names if it in scope), *imported]

    def _module_attributes(self) -> list[tuple[Any, str, Any]]:
        named = [(vars(it)[name], name) for it in self._modules for name in sorted(self.code.names & vars(it).keys())]
        return [(it, name, None) for it, name in named if type(it) not in ATOMS and id(it) not in self.met]


def unreadable(it: Any, path: str) -> ExplorationError:
    """The refusal of an object that may hold state."""
    return ExplorationError(
        f"{path} holds a {type(it).__name__}, whose state cannot be seen or put back. Keep the state in numbers, "
        f"arrays, lists, dicts and plain objects, or pass ignore=[{path!r}] if it plays no part"
    )
