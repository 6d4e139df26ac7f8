"""From `Code` and `Call` to numba's dispatchers and types. This uses numba's private parts.

numba is given a clone of each function, whose globals are the dispatchers of its callees.
"""

from collections.abc import Callable
from types import CellType, FunctionType, ModuleType
from typing import Any

import numba
from numba.core.compiler_lock import global_compiler_lock

from exactrl.jit.boxing import declare_callback
from exactrl.jit.cache import Cache
from exactrl.jit.code import KERNEL, Code, Namespace, code_of, is_ours
from exactrl.jit.layouts import Call, Layout
from exactrl.jit.linking import stand_in
from exactrl.jit.objects import DESCRIPTIONS, Description, ObjectType
from exactrl.jit.pipeline import GUARD_COMPILER, CalleeCompiler, EntryPointCompiler, KernelCompiler

_OPTIONS = {"error_model": "numpy", "_nrt": True, "no_cfunc_wrapper": True}

_callees: dict[tuple[str, bool], Any] = {}
_kernels: dict[tuple[str, bool], Any] = {}
_roots: list[Any] = []  # code from the cache points to Python constants that only its dispatcher keeps alive


def kernel_dispatcher(code: Code, checked: bool = False) -> Any:
    """A kernel's dispatcher, which Python and compiled callers share."""
    with global_compiler_lock:
        if (key := (code.digest, checked)) not in _kernels:
            _kernels[key] = _root(code, KernelCompiler, release_gil=True, checked=checked)
    return _kernels[key]


def entry_point(call: Call, examples: tuple[Any, ...]) -> Callable[..., Any]:
    """The machine code for a call with further arguments like `examples`. It checks no types."""
    with global_compiler_lock:
        signature = (*map(_type_of, call.layouts, call.objects), *map(numba.typeof, examples))
        calls_python = any(layout.callbacks for outermost in call.layouts for layout in outermost.all)
        _roots.append(_root(call.code, EntryPointCompiler, release_gil=not calls_python))
        return _roots[-1].compile(signature)


def _root(code: Code, pipeline: type, *, release_gil: bool, checked: bool = False) -> Any:
    """A function that Python can call, which compiles for each new list of types, or loads that from the cache."""
    options = _OPTIONS | {"nogil": release_gil, "boundscheck": checked}
    clone = _clone(code, f"root{release_gil:d}{checked:d}")
    dispatcher = numba.njit(clone, pipeline_class=pipeline, **options)
    dispatcher._cache = Cache(clone.__qualname__)
    _link(clone, code, checked)
    return dispatcher


def _type_of(layout: Layout, target: Any) -> ObjectType:
    fields = {
        name: _type_of(it, getattr(target, name)) if isinstance(it, Layout) else numba.typeof(getattr(target, name))
        for name, it in sorted(layout.fields.items())
    }
    members = {name: (role, _callee(code, layout.checked)) for name, (role, code) in layout.members.items()}
    members |= {name: ("callback", numba.typeof(result)) for name, result in layout.callbacks.items()}
    for callback in layout.callbacks:
        declare_callback(callback)
    name = f"{layout.kind.__name__}_{layout.key}"
    DESCRIPTIONS[name] = Description(fields, layout.variables, members, layout.refused)
    return ObjectType(name)


def _callee(code: Code, checked: bool) -> Any:
    if (key := (code.digest, checked)) not in _callees:
        options = _OPTIONS | {"no_cpython_wrapper": True, "forceinline": True, "boundscheck": checked} | code.options
        _callees[key] = numba.njit(clone := _clone(code, f"{checked:d}"), pipeline_class=CalleeCompiler, **options)
        _link(clone, code, checked)
    return _callees[key]


def _guard(function: Callable[..., Any]) -> Any:
    return _callee(code_of(function), checked=False)


def _clone(code: Code, variant: str) -> FunctionType:
    """A copy of the function with no globals yet. Its name is unique, as code of many processes may meet in one."""
    source = code.function
    closure = tuple(CellType() for _ in source.__code__.co_freevars)
    names = {"__name__": __name__, GUARD_COMPILER: None if is_ours(source) else _guard}
    clone = FunctionType(source.__code__, names, None, source.__defaults__, closure)
    clone.__qualname__ = f"{source.__name__}_{code.digest}_{variant}"
    return clone


def _link(clone: FunctionType, code: Code, checked: bool) -> None:
    """Give a clone its globals. That comes after its dispatcher exists, since a callee may call it back."""

    def linked(value: Any) -> Any:
        if isinstance(value, Namespace):
            vars(module := ModuleType("namespace")).update({name: linked(item) for name, item in value.items()})
            return module
        if isinstance(value, Code) and value.options is KERNEL and not checked:
            return stand_in(value.digest, kernel_dispatcher(code_of(value.function)))
        return _callee(value, checked) if isinstance(value, Code) else value

    cells = dict(zip(clone.__code__.co_freevars, clone.__closure__ or (), strict=True))
    for name, value in code.references.items():
        if name in cells:
            cells[name].cell_contents = linked(value)
        else:
            clone.__globals__[name] = linked(value)
