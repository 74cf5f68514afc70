"""Two things that Numba lacks, and without which the engine takes three times as long to compile.

Numba passes a tuple of arrays as hundreds of separate arguments, and compiles a kernel again inside each
kernel that calls it. ``Reference`` avoids the first, and ``call_at`` the second.
"""

from __future__ import annotations

from typing import Any

import numba
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import intrinsic, lower_getattr_generic, models, register_model


class Reference(types.Type):
    """A pointer to a named tuple, whose fields read as the tuple's own do."""

    def __init__(self, target: types.BaseNamedTuple) -> None:
        self.target = target
        super().__init__(f"Reference({target})")


@register_model(Reference)
class _ReferenceModel(models.PrimitiveModel):
    def __init__(self, manager: Any, reference: Reference) -> None:
        super().__init__(manager, reference, manager.lookup(reference.target).get_value_type().as_pointer())


@infer_getattr
class _Fields(AttributeTemplate):
    key = Reference

    def generic_resolve(self, reference: Reference, name: str) -> types.Type:
        field = reference.target[reference.target.fields.index(name)]
        return Reference(field) if isinstance(field, types.BaseNamedTuple) else field


@lower_getattr_generic(Reference)
def _load_field(context: Any, builder: Any, reference: Reference, pointer: Any, name: str) -> Any:
    position = reference.target.fields.index(name)
    field = cgutils.gep_inbounds(builder, pointer, 0, position)
    if isinstance(reference.target[position], types.BaseNamedTuple):
        return field
    value = builder.load(field)
    value.set_metadata("invariant.load", builder.module.add_metadata([]))  # so that it moves out of loops
    return value


@intrinsic
def store_at(_: Any, address: types.Integer, value: types.BaseNamedTuple) -> Any:
    """Write a named tuple to memory, after which the address serves as a ``Reference`` to it."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[1], builder.inttoptr(arguments[0], arguments[1].type.as_pointer()))

    return types.void(address, value), generate


def room_for(value: Any) -> int:
    """Return how many bytes ``store_at`` writes."""
    context = cpu_target.target_context
    return context.get_abi_sizeof(context.get_value_type(numba.typeof(value)))


def address_of(kernel: Any, referent: Any, *arguments: Any) -> int:
    """Compile or load a kernel that takes a reference and such arguments, and return where its code is."""
    signature = (Reference(numba.typeof(referent)), *map(numba.typeof, arguments))
    kernel.compile(signature)
    compiled = kernel.overloads[signature]
    return compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)


@intrinsic
def call_at(_: Any, address: types.Integer, arguments: types.BaseTuple) -> Any:
    """Call the kernel at an address. It returns an int64, and takes exactly the types of these arguments."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        convention, kinds = context.call_conv, list(arguments)
        callee = builder.inttoptr(values[0], convention.get_function_type(types.int64, kinds).as_pointer())
        status, result = convention.call_function(
            builder, callee, types.int64, kinds, cgutils.unpack_tuple(builder, values[1])
        )
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return result

    return types.int64(address, arguments), generate


@intrinsic
def exactly(_: Any, array: types.Array, dtype: types.NumberClass) -> Any:
    """Return a vector as it is, but fail to compile unless it is contiguous and of this dtype."""
    if (array.dtype, array.ndim, array.layout) != (dtype.instance_type, 1, "C"):
        return None
    return array(array, dtype), lambda context, builder, signature, arguments: arguments[0]
