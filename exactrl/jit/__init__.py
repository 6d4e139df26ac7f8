"""Plain Python that numba compiles on demand, so that only those who need it pay for loading it.

Compiled code may call any plain function, and the methods of the plain objects that it is given. Nothing is registered
with numba under a name, so nothing here changes what other code in the process compiles. All our use of numba's
private parts is in this folder.

On the way to machine code, `code` gathers a function with all that it reaches, and `layouts` describes the objects that
it is given. Neither loads numba. `compiler` turns both into numba's dispatchers and types (`objects`, `boxing`,
`linking`), which `pipeline` compiles, after a look for `surprises`. `cache` keeps the result on disk.
"""

import functools
import os
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np

from exactrl.jit.code import KERNEL, OPTIONS, code_of, is_ours, write_back
from exactrl.jit.layouts import RETURNS, Call, kind_of
from exactrl.jit.messages import NO_FIELD

__all__ = [
    "CompileError",
    "Compiled",
    "apart",
    "callback",
    "compiled",
    "compiled_as",
    "helper",
    "is_disabled",
    "kernel",
    "seldom",
    "write_back",
]

_Function = TypeVar("_Function", bound=Callable[..., Any])

_entry_points: dict[Any, Callable[..., Any]] = {}


class CompileError(TypeError):
    """numba cannot compile a line, which the message shows."""


def helper(function: _Function) -> _Function:
    """Mark a function of an inner loop. It checks no bounds, and may neither allocate an array nor return one."""
    # Without numba's runtime there is no reference counting, which would otherwise dominate a 10 ns step.
    vars(function)[OPTIONS] = {"_nrt": False, "boundscheck": False}
    return function


def seldom(function: _Function) -> _Function:
    """Mark a `helper` that seldom runs. It is called, where a helper is copied into each of its callers."""
    vars(helper(function))[OPTIONS]["forceinline"] = False
    return function


def kernel(function: _Function) -> _Function:
    """Compile a function of arrays, numbers and tuples once, when it is first called, or load it from the cache.

    Python runs it compiled too. Compiled code that checks no bounds calls it, by position, without compiling it again.
    """
    # A user's globals may change between calls, and their indices have yet to earn trust.
    current = compiled if is_ours(function) else functools.partial(_dispatcher, checked=True)

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        return current(function)(*args, **kwargs)

    vars(call)[OPTIONS] = KERNEL
    return cast(_Function, call)


def apart(function: _Function) -> _Function:
    """Mark a function that is compiled and cached by itself, not into each caller. Python runs it as it is."""
    vars(function)[OPTIONS] = KERNEL
    return function


def compiled_as(twin: Callable[..., Any]) -> Callable[[_Function], _Function]:
    """Mark a function that numba cannot compile. Compiled code calls `twin` in its place."""

    def mark(function: _Function) -> _Function:
        vars(function).update({OPTIONS: {"forceinline": False}, "__wrapped__": twin})
        return function

    return mark


def callback(returns: Any) -> Callable[[_Function], _Function]:
    """Mark a method that stays Python when compiled code calls it. It takes numbers, and gives some like `returns`."""

    def mark(method: _Function) -> _Function:
        vars(method)[RETURNS] = returns
        return method

    return mark


def is_disabled() -> bool:
    """Whether the user has turned numba off, so that everything runs as plain Python."""
    return os.environ.get("NUMBA_DISABLE_JIT", "0") not in ("", "0")


@functools.cache
def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """The compiled form of a function of arrays, numbers and tuples."""
    return _dispatcher(function, checked=False)


def _dispatcher(function: Callable[..., Any], *, checked: bool) -> Callable[..., Any]:
    if is_disabled():
        return _as_python(function)
    from exactrl.jit import compiler

    return compiler.kernel_dispatcher(code_of(function), checked)


class Compiled:
    """`function`, compiled for `objects` and for further arguments of the same types as `examples`.

    What it assigns to the objects' attributes is there when it returns, even by an exception. It is compiled anew if an
    attribute changes its type, or a global that it reads is replaced. The further arguments are not checked.

    Args:
        checked: One of the objects, whose code raises on an index that is out of range.
        plain: Run it as Python instead.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        objects: tuple[Any, ...],
        examples: tuple[Any, ...] = (),
        *,
        checked: object = None,
        plain: bool = False,
    ) -> None:
        self._function, self._objects, self._examples, self._checked = function, objects, examples, checked
        self._entry_point = function if plain else _as_python(function) if is_disabled() else None
        self._plain = self._entry_point is not None
        self._call: Call | None = None

    def __call__(self, *arguments: Any) -> Any:
        try:
            return self.entry_point()(*self._objects, *arguments)
        except CompileError as error:
            if NO_FIELD in str(error):
                raise
            raise CompileError(f"{error} (with compiled=False an agent runs any Python code, but slowly)") from None
        except IndexError as error:
            if self._checked is None or self._plain or error.args != ("index is out of bounds",):
                raise
            name = type(self._checked).__name__
            raise IndexError(f"an index is out of range in {name}: make it with compiled=False to see where") from None

    def entry_point(self) -> Callable[..., Any]:
        """The bare function, which takes the objects too, and is good for as long as they keep their types."""
        if not self._plain and not (self._call and self._call.is_current()):
            call = Call(self._function, self._objects, self._checked)
            key = call.code.digest, *(layout.key for layout in call.layouts), *map(kind_of, self._examples)
            if key not in _entry_points:
                from exactrl.jit import compiler

                _entry_points[key] = compiler.entry_point(call, self._examples)
            self._entry_point, self._call = _entry_points[key], call
        assert self._entry_point is not None
        return self._entry_point


def _as_python(function: Callable[..., Any]) -> Callable[..., Any]:
    return np.errstate(all="ignore")(function)  # compiled code overflows and divides by zero in silence
