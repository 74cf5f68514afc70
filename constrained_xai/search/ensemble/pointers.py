"""Two things that Numba lacks, and without which the engine takes three times as long to compile.

Numba passes a tuple of arrays as hundreds of separate arguments, and compiles a kernel again inside each
kernel that calls it. ``by_reference`` avoids the first, and ``call_at`` the second.
"""

from __future__ import annotations

from typing import Any

import numba
from numba import types
from numba.core import cgutils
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
    return field if isinstance(reference.target[position], types.BaseNamedTuple) else builder.load(field)


@intrinsic
def by_reference(_: Any, value: types.BaseNamedTuple) -> Any:
    """Return a reference to a named tuple, for use while the calling lean kernel runs."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return cgutils.alloca_once_value(builder, arguments[0])

    return Reference(value)(value), generate


def address_of(kernel: Any, *arguments: Any) -> int:
    """Compile or load a kernel for arguments like these, and return where its code is in this process."""
    signature = tuple(numba.typeof(argument) for argument in arguments)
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
