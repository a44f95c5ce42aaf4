"""Two LLVM instructions that Numba does not expose."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir  # type: ignore[import-untyped]
from numba import types
from numba.extending import intrinsic

_intrinsic: Callable[..., Callable[..., Any]] = intrinsic
_READ, _HIGH_LOCALITY, _DATA = (ir.IntType(32)(flag) for flag in (0, 3, 1))


@_intrinsic
def prefetch_element(_: Any, array: Any, index: Any) -> Any:
    """Starts to load array[index] into the cache. It reads nothing, so an index past the end is harmless."""

    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = builder.bitcast(_compute_address(context, builder, signature, arguments), ir.IntType(8).as_pointer())
        hint = ir.FunctionType(ir.VoidType(), [pointer.type, *[_READ.type] * 3])
        builder.call(
            builder.module.declare_intrinsic("llvm.prefetch", [pointer.type], hint),
            [pointer, _READ, _HIGH_LOCALITY, _DATA],
        )
        return context.get_dummy_value()

    return types.void(array, index), emit_code


@_intrinsic
def fetch_add(_: Any, array: Any, index: Any, amount: Any) -> Any:
    """Adds to array[index] atomically, in order with all other reads and writes. Returns what it was before."""

    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        added = context.cast(builder, arguments[2], amount, array.dtype)
        return builder.atomic_rmw("add", _compute_address(context, builder, signature, arguments), added, "seq_cst")

    return array.dtype(array, index, amount), emit_code


def _compute_address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.gep(data, [context.cast(builder, arguments[1], signature.args[1], types.intp)])
