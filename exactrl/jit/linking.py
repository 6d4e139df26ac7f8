"""Calling a kernel by its address, so that it is not compiled into each caller. This uses numba's private parts."""

from typing import Any

from numba import extending, types
from numba.core import cgutils
from numba.core.typing import templates

from exactrl.jit.code import digest

_dispatchers: dict[str, Any] = {}
_stand_ins: dict[str, Any] = {}


def stand_in(name: str, dispatcher: Any) -> Any:
    """What compiled code calls in place of `dispatcher`. Another process must give that the same `name`."""
    if name not in _stand_ins:
        _dispatchers[name], _stand_ins[name] = dispatcher, _declare(name)
    return _stand_ins[name]


def global_pointer(builder: Any, name: str) -> Any:
    """A variable of the module that is being built. It is null in each new process."""
    if (holder := builder.module.globals.get(name)) is None:
        holder = cgutils.add_global_variable(builder.module, cgutils.voidptr_t, name)
        holder.linkage, holder.initializer = "internal", cgutils.voidptr_t(None)
    return holder


def _declare(name: str) -> Any:
    def kernel() -> None: ...

    class _Typing(templates.AbstractTemplate):  # type: ignore[misc]
        key = kernel

        def generic(self, arguments: Any, keywords: Any) -> Any:
            given = tuple(map(types.unliteral, arguments))
            return None if keywords else _compiled(name, given).signature.return_type(*given)

    templates.infer_global(kernel, types.Function(_Typing))

    @extending.lower_builtin(kernel, types.VarArg(types.Any))  # type: ignore[untyped-decorator]
    def _call(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        convention, returned = context.call_conv, signature.return_type
        pointer = convention.get_function_type(returned, signature.args).as_pointer()
        function = builder.bitcast(_address(context, builder, name, signature.args), pointer)
        status, result = convention.call_function(builder, function, returned, signature.args, arguments)
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return result

    return kernel


def _address(context: Any, builder: Any, name: str, given: tuple[Any, ...]) -> Any:
    """Cached code cannot hold an address, so its first call asks Python."""
    api, holder = context.get_python_api(builder), global_pointer(builder, f"exactrl.kernel.{digest((name, given))}")
    with cgutils.if_unlikely(builder, cgutils.is_null(builder, builder.load(holder))):
        lock = api.gil_ensure()
        found = api.unserialize(api.serialize_object(_Address(name, given)))
        with builder.if_then(cgutils.is_not_null(builder, found)):
            builder.store(api.long_as_voidptr(found), holder)
            api.decref(found)
        api.gil_release(lock)
        with builder.if_then(cgutils.is_null(builder, found)):  # Ctrl-C, say
            context.call_conv.return_exc(builder)
    return builder.load(holder)


class _Address:
    """Unpickles as the address of a kernel's machine code."""

    def __init__(self, name: str, given: tuple[Any, ...]) -> None:
        self._arguments = name, given

    def __reduce__(self) -> tuple[Any, ...]:
        return _find_address, self._arguments


def _find_address(name: str, given: tuple[Any, ...]) -> int:
    result = _compiled(name, given)
    return result.library.get_pointer_to_function(result.fndesc.llvm_func_name)


def _compiled(name: str, given: tuple[Any, ...]) -> Any:
    _dispatchers[name].compile(given)
    return _dispatchers[name].overloads[given]
