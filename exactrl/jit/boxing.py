"""Between a Python object and its block, by Python's C interface. This uses numba's private parts.

None of it runs Python code, in which Ctrl-C could arrive with the block half read or half written.
"""

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import extending, typeof, types
from numba.core import cgutils

from exactrl.jit.code import digest, write_back
from exactrl.jit.linking import global_pointer
from exactrl.jit.objects import WORD, Method, ObjectType

_GENERATOR = typeof(np.random.default_rng(0))
_POINTER = cgutils.voidptr_t


def _subroutine(builder: Any, name: str, returns: Any, arguments: list[Any], emit: Callable[..., Any]) -> Any:
    """A call of code that `emit` writes once for the module. Repeating it in place would be slow to compile."""
    if (function := builder.module.globals.get(name)) is None:
        function = ir.Function(builder.module, ir.FunctionType(returns, [it.type for it in arguments]), name)
        function.linkage = "internal"
        function.attributes.add("noinline")
        inner = ir.IRBuilder(function.append_basic_block())
        result = emit(inner, *function.args)
        inner.ret_void() if result is None else inner.ret(result)
    return builder.call(function, arguments)


def _c_call(builder: Any, name: str, returns: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(returns, [it.type for it in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _string(context: Any, builder: Any, text: str) -> tuple[Any, Any]:
    """What `_intern` takes: a global that will hold the Python string, and its letters."""
    holder = global_pointer(builder, f"exactrl.string.{text}")
    return holder, context.insert_const_string(builder.module, text)


def _intern(builder: Any, holder: Any, letters: Any) -> Any:
    """A Python string, which is made once."""
    with cgutils.if_unlikely(builder, cgutils.is_null(builder, builder.load(holder))):
        builder.store(_c_call(builder, "PyUnicode_InternFromString", _POINTER, letters), holder)
    return builder.load(holder)


def _attribute(context: Any, builder: Any, source: Any, name: str) -> Any:
    """An attribute that `Call` has just seen, and keeps alive."""

    def emit(builder: Any, source: Any, holder: Any, letters: Any) -> Any:
        found = _c_call(builder, "PyObject_GetAttr", _POINTER, source, _intern(builder, holder, letters))
        _c_call(builder, "Py_DecRef", ir.VoidType(), found)
        return found

    return _subroutine(builder, "exactrl.attribute", _POINTER, [source, *_string(context, builder, name)], emit)


class _Field(NamedTuple):
    """An attribute of an object, or of an object within it, with pointers to its place and to its owner's block."""

    name: str
    kind: Any
    is_variable: bool
    place: Any
    block: Any

    def owner(self, builder: Any) -> Any:
        return _python_object(builder, self.block)


def _fields(context: Any, builder: Any, kind: ObjectType, block: Any) -> Iterator[_Field]:
    """An object's own fields come after the object."""
    for name, field in kind.description.fields.items():
        place = kind.place(context, builder, block, name)
        yield _Field(name, field, name in kind.description.variables, place, block)
        if isinstance(field, ObjectType):
            yield from _fields(context, builder, field, place)


def _python_object(builder: Any, block: Any) -> Any:
    return builder.load(builder.bitcast(block, _POINTER.as_pointer()))


def _generator(context: Any, builder: Any, source: Any) -> Any:
    capsule = _attribute(context, builder, _attribute(context, builder, source, "bit_generator"), "capsule")
    name = context.insert_const_string(builder.module, "BitGenerator")
    address = _c_call(builder, "PyCapsule_GetPointer", _POINTER, capsule, name)
    words = builder.load(builder.bitcast(address, ir.ArrayType(cgutils.intp_t, 4).as_pointer()))
    bits = context.make_helper(builder, typeof(np.random.PCG64(0)))
    # These are the first four words of NumPy's `bitgen_t`.
    for index, field in enumerate(("state", "fnptr_next_uint64", "fnptr_next_uint32", "fnptr_next_double")):
        setattr(bits, field, builder.extract_value(words, index))
    generator = context.make_helper(builder, _GENERATOR)
    generator.bit_generator, generator.parent = bits._getvalue(), source
    return generator._getvalue()


def _read(context: Any, builder: Any, kind: Any, source: Any, place: Any, *, borrow: bool) -> None:
    """Put a Python value in its place. A borrowed array counts no reference, and its `meminfo` is null."""

    def emit(builder: Any, source: Any, place: Any) -> None:
        if kind == _GENERATOR:
            builder.store(_generator(context, builder, source), place)
        else:
            builder.store(context.get_python_api(builder).to_native_value(kind, source).value, place)

    if isinstance(kind, ObjectType):
        builder.store(source, builder.bitcast(place, _POINTER.as_pointer()))
    elif isinstance(kind, types.BaseTuple):
        for index, item in enumerate(kind):
            found = _c_call(builder, "PyTuple_GetItem", _POINTER, source, cgutils.intp_t(index))
            _read(context, builder, item, found, cgutils.gep_inbounds(builder, place, 0, index), borrow=borrow)
    elif borrow and isinstance(kind, types.Array):
        _c_call(builder, "numba_adapt_ndarray", cgutils.int32_t, source, builder.bitcast(place, _POINTER))
    else:
        _subroutine(builder, f"exactrl.read.{digest(kind)}", ir.VoidType(), [source, place], emit)


@extending.unbox(ObjectType)  # type: ignore[untyped-decorator]
def _unbox(kind: ObjectType, source: Any, c: Any) -> Any:
    context, builder = c.context, c.builder
    block = builder.bitcast(cgutils.alloca_once(builder, ir.ArrayType(WORD, kind.words(context))), _POINTER)
    _read(context, builder, kind, source, block, borrow=True)
    for field in _fields(context, builder, kind, block):
        found = _attribute(context, builder, field.owner(builder), field.name)
        _read(context, builder, field.kind, found, field.place, borrow=not field.is_variable)

    def finish(builder: Any, block: Any) -> None:
        with context.get_python_api(builder).err_push():  # a callback may have raised
            _write_back(context, builder, kind, block)
        for field in _fields(context, builder, kind, block):
            if _counts_references(field.kind, borrow=not field.is_variable):
                context.nrt.decref(builder, field.kind, builder.load(field.place))

    cleanup = functools.partial(_subroutine, builder, f"exactrl.finish.{kind.name}", ir.VoidType(), [block], finish)
    return extending.NativeValue(block, cgutils.is_not_null(builder, c.pyapi.err_occurred()), cleanup)


def _counts_references(kind: Any, *, borrow: bool) -> bool:
    if isinstance(kind, types.BaseTuple):
        return any(_counts_references(item, borrow=borrow) for item in kind)
    return kind == types.unicode_type or (isinstance(kind, types.Array) and not borrow)


def _write_back(context: Any, builder: Any, kind: ObjectType, block: Any) -> None:
    def emit(builder: Any, block: Any) -> None:
        for field in _fields(context, builder, kind, block):
            if field.is_variable:
                _write(context, builder, field)

    _subroutine(builder, f"exactrl.write_back.{kind.name}", ir.VoidType(), [block], emit)


def _write(context: Any, builder: Any, field: _Field) -> None:
    """Give a variable's value to the Python object."""

    def emit(builder: Any, owner: Any, place: Any, holder: Any, letters: Any) -> None:
        api, held, name = context.get_python_api(builder), builder.load(place), _intern(builder, holder, letters)
        context.nrt.incref(builder, field.kind, held)
        if isinstance(field.kind, types.Array):
            old = _c_call(builder, "PyObject_GetAttr", _POINTER, owner, name)
            boxed = _array(context, builder, field.kind, held, old)
            api.decref(old)
        else:
            boxed = api.from_native_value(field.kind, held)
        api.object_setattr(owner, name, boxed)
        api.decref(boxed)

    arguments = [field.owner(builder), field.place, *_string(context, builder, field.name)]
    _subroutine(builder, f"exactrl.write.{digest(field.kind)}", ir.VoidType(), arguments, emit)


def _array(context: Any, builder: Any, field: Any, held: Any, old: Any) -> Any:
    """The Python array that takes the place of `old`, with its class and dtype."""
    api, array = context.get_python_api(builder), context.make_helper(builder, field, held)
    with builder.if_then(cgutils.is_null(builder, array.meminfo)):  # a view of a constant must keep that alive
        owner = api.nrt_meminfo_new_from_pyobject(builder.bitcast(array.data, _POINTER), array.parent)
        array.meminfo = builder.bitcast(owner, array.meminfo.type)
    kind, dtype = (_attribute(context, builder, old, part) for part in ("__class__", "dtype"))
    shape = cgutils.int32_t(field.ndim), cgutils.int32_t(int(field.mutable))
    struct = builder.bitcast(array._getpointer(), _POINTER)
    boxed = _c_call(builder, "NRT_adapt_ndarray_to_python_acqref", _POINTER, struct, kind, *shape, dtype)
    context.nrt.decref(builder, field, array._getvalue())
    return boxed


@extending.type_callable(write_back)  # type: ignore[untyped-decorator]
def _type_write_back(_: Any) -> Any:
    return lambda value: types.none


@extending.lower_builtin(write_back, ObjectType)  # type: ignore[untyped-decorator]
def _lower_write_back(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    _write_back(context, builder, signature.args[0], arguments[0])
    return context.get_dummy_value()


@functools.cache
def declare_callback(name: str) -> None:
    """Let compiled code call the Python methods of this name. Their exceptions pass through it."""

    @extending.lower_builtin((Method, name), ObjectType, types.VarArg(types.Any))  # type: ignore[untyped-decorator]
    def call(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        api, given = context.get_python_api(builder), signature.args[1:]
        source, text = _python_object(builder, arguments[0]), _intern(builder, *_string(context, builder, name))
        boxed = [api.from_native_value(*pair) for pair in zip(given, arguments[1:], strict=True)]
        variadic = ir.FunctionType(_POINTER, [_POINTER] * 2, var_arg=True)
        method = cgutils.get_or_insert_function(builder.module, variadic, "PyObject_CallMethodObjArgs")
        result = builder.call(method, [source, text, *boxed, _POINTER(None)])
        for argument in boxed:
            api.decref(argument)
        with cgutils.if_unlikely(builder, cgutils.is_null(builder, result)):
            context.call_conv.return_exc(builder)
        native = api.to_native_value(signature.return_type, result)
        api.decref(result)
        with cgutils.if_unlikely(builder, native.is_error):
            context.call_conv.return_exc(builder)
        return native.value
