"""numba's type for a plain Python object. This uses numba's private parts.

An object is a pointer to a block that holds its fields, with the objects among them in place. `boxing.py` fills the
block when a call begins, and gives its variables back to the Python object when the call ends.
"""

import functools
import math
from typing import Any, NamedTuple

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils, errors, imputils
from numba.core.typing import templates

WORD, _WORD_BYTES = ir.IntType(64), 8


class Description(NamedTuple):
    """The numba types of an object's attributes, and why it has no others."""

    fields: dict[str, Any]
    variables: frozenset[str]
    members: dict[str, tuple[str, Any]]  # the role, and the dispatcher or the type that a callback returns
    refused: dict[str, str]


DESCRIPTIONS: dict[str, Description] = {}  # by the type's name, which is all that the cache stores of it


class ObjectType(types.Type):  # type: ignore[misc]
    """The objects that have one layout."""

    @property
    def description(self) -> Description:
        return DESCRIPTIONS[self.name]

    def words(self, context: Any) -> int:
        """The size of the block."""
        return _offsets(self, context)[None]

    def place(self, context: Any, builder: Any, block: Any, name: str) -> Any:
        """A pointer to a field. For an object, that is its block."""
        field, offset = self.description.fields[name], _offsets(self, context)[name]
        place = builder.gep(block, [cgutils.intp_t(offset * _WORD_BYTES)], inbounds=True)
        if isinstance(field, ObjectType):
            return place
        return builder.bitcast(place, context.get_value_type(field).as_pointer())


@functools.cache
def _offsets(kind: ObjectType, context: Any) -> dict[str | None, int]:
    """The word at which each field begins, and under None that at which the block ends."""
    offsets, end = dict[str | None, int](), 1  # the first word points to the Python object
    for name, field in kind.description.fields.items():
        offsets[name], end = end, end + _words(field, context)
    return offsets | {None: end}


@functools.cache
def _words(field: Any, context: Any) -> int:
    if isinstance(field, ObjectType):
        return field.words(context)
    return math.ceil(context.get_abi_sizeof(context.get_value_type(field)) / _WORD_BYTES)


class Method(types.BoundFunction):  # type: ignore[misc]
    """A method of an object. A callback's code is found under the key `Method`."""

    def __init__(self, this: ObjectType, attribute: str) -> None:
        super().__init__(type("Method", (templates.AbstractTemplate,), {"key": attribute}), this)

    def get_call_type(self, context: Any, args: Any, kws: Any) -> Any:
        role, target = self.this.description.members[self.typing_key]
        args = tuple(map(types.unliteral, args))  # else each constant argument would be compiled apart
        if role == "callback":
            return templates.signature(target, *args, recvr=self.this)
        return types.Dispatcher(target).get_call_type(context, (self.this, *args), kws).as_method()

    def get_impl_key(self, signature: Any) -> Any:
        role, target = self.this.description.members[self.typing_key]
        return (Method, self.typing_key) if role == "callback" else target.get_overload(signature.args)


extending.register_model(ObjectType)(extending.models.OpaqueModel)
extending.register_model(Method)(extending.models.OpaqueModel)


@extending.infer_getattr
class _Attributes(templates.AttributeTemplate):  # type: ignore[misc]
    key = ObjectType

    def generic_resolve(self, kind: ObjectType, name: str) -> Any:
        fields, _, members, refused = kind.description
        if name in fields:
            return fields[name]
        if name not in members:
            raise errors.TypingError(f"the attribute {name} {refused.get(name, 'does not exist: set it in __init__')}")
        role, target = members[name]
        if role == "property":
            return types.Dispatcher(target).get_call_type(self.context, (kind,), {}).return_type
        return types.Dispatcher(target) if role == "function" else Method(kind, name)


@imputils.lower_getattr_generic(ObjectType)  # type: ignore[untyped-decorator]
def _get(context: Any, builder: Any, kind: ObjectType, value: Any, name: str) -> Any:
    fields, variables, members, _ = kind.description
    if name in members:
        role, target = members[name]
        if role == "function":
            return context.get_dummy_value()
        signature = types.Dispatcher(target).get_call_type(context.typing_context, (kind,), {})
        return context.get_function(types.Dispatcher(target), signature)(builder, [value])
    field, place = fields[name], kind.place(context, builder, value, name)
    if isinstance(field, ObjectType):
        return place
    found = builder.load(place) if name in variables else _borrowed(builder, field, _constant(builder, place))
    return imputils.impl_ret_borrowed(context, builder, field, found)


def _borrowed(builder: Any, kind: Any, value: Any) -> Any:
    """Show LLVM that a constant's arrays have no owner, so that the counting of references is optimised away."""
    if isinstance(kind, types.Array):
        return builder.insert_value(value, value.type.elements[0](None), 0)
    if isinstance(kind, types.BaseTuple):
        for index, item in enumerate(kind):
            if isinstance(item, types.Array | types.BaseTuple):
                value = builder.insert_value(
                    value, _borrowed(builder, item, builder.extract_value(value, index)), index
                )
    return value


def _constant(builder: Any, place: Any) -> Any:
    """Load each part with the promise that no store changes it, so that a loop need not load it again."""
    kind = place.type.pointee
    if not isinstance(kind, ir.Aggregate):
        found = builder.load(place)
        found.set_metadata("invariant.load", builder.module.add_metadata([]))
        return found
    found = kind(ir.Undefined)
    for index in range(len(kind)):
        found = builder.insert_value(found, _constant(builder, cgutils.gep_inbounds(builder, place, 0, index)), index)
    return found


@imputils.lower_setattr_generic(ObjectType)  # type: ignore[untyped-decorator]
def _set(context: Any, builder: Any, signature: Any, arguments: Any, name: str) -> None:
    (kind, field), (value, new) = signature.args, arguments
    place = kind.place(context, builder, value, name)
    old = builder.load(place)
    builder.store(new, place)
    if context.enable_nrt:
        context.nrt.incref(builder, field, new)
        context.nrt.decref(builder, field, old)
