"""Ways to read memory for which Numba has no syntax."""

from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic


def _address(context: Any, builder: Any, signature: Any, args: Any, kind: Any) -> Any:
    start = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.bitcast(builder.gep(start, [args[1]]), kind.as_pointer())


def _load(kind: Any, context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.load(_address(context, builder, signature, args, kind), align=1)


@intrinsic  # type: ignore[untyped-decorator]
def eight_bytes(_: Any, data: Any, at: Any) -> Any:
    """The eight bytes from `at`, as one number."""
    return types.uint64(data, at), partial(_load, ir.IntType(64))


@intrinsic(prefer_literal=True)  # type: ignore[untyped-decorator]
def bits_equal(_: Any, data: Any, at: Any, byte: Any) -> Any:
    """One bit for each of the 64 bytes from `at`, set where it equals the constant `byte`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = _load(ir.VectorType(ir.IntType(8), 64), context, builder, signature, args)
        wanted = ir.Constant(vector.type, [byte.literal_value] * 64)
        return builder.bitcast(builder.icmp_unsigned("==", vector, wanted), ir.IntType(64))

    return types.uint64(data, at, byte), generate


@intrinsic  # type: ignore[untyped-decorator]
def prefetch(_: Any, data: Any, at: Any) -> Any:
    """Start to bring `data[at]` into the cache."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address, number = _address(context, builder, signature, args, ir.IntType(8)), ir.IntType(32)
        shape = ir.FunctionType(ir.VoidType(), [address.type, number, number, number])
        function = builder.module.declare_intrinsic("llvm.prefetch", [address.type], shape)
        builder.call(function, [address, number(0), number(3), number(1)])  # Read, keep, data.
        return context.get_dummy_value()

    return types.void(data, at), generate
