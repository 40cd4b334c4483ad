"""Ways to read memory and to use vector registers, for which Numba has no syntax."""

from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic

from ssokse.native.arrays import Array
from ssokse.native.compiler import compiled

VECTOR = 64  # Bytes that are compared or copied at once.
LANES = VECTOR // 4  # 32-bit floats in as many bytes.
_BYTES = ir.VectorType(ir.IntType(8), VECTOR)


def padded_bytes(data: bytes | memoryview) -> Array:
    """A copy with zeros after it, so that a vector may be loaded from any of its bytes."""
    return np.concatenate([np.frombuffer(data, np.uint8), np.zeros(VECTOR, np.uint8)])


@compiled
def first_bit(bits: Any) -> int:
    """The place of the lowest bit that is set, or 64 if none is."""
    return int(np.int64(trailing_zeros(bits)))


@intrinsic  # type: ignore[untyped-decorator]
def bit_count(_: Any, bits: Any) -> Any:
    """How many bits are set."""
    return bits(bits), lambda context, builder, signature, args: builder.ctpop(args[0])


def _address(context: Any, builder: Any, signature: Any, args: Any, kind: Any) -> Any:
    start = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.bitcast(builder.gep(start, [args[1]]), kind.as_pointer())


def _load(kind: Any, context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.load(_address(context, builder, signature, args, kind), align=1)


@intrinsic  # type: ignore[untyped-decorator]
def eight_bytes(_: Any, data: Any, at: Any) -> Any:
    """The eight bytes from `at`, as one number."""
    return types.uint64(data, at), partial(_load, ir.IntType(64))


def _repeated(builder: Any, value: Any, kind: Any) -> Any:
    one = builder.insert_element(kind(None), value, ir.IntType(32)(0))
    return builder.shuffle_vector(one, one, ir.VectorType(ir.IntType(32), kind.count)(None))


def _compare(operator: str, context: Any, builder: Any, signature: Any, args: Any) -> Any:
    byte = context.cast(builder, args[2], signature.args[2], types.uint8)
    vector = _load(_BYTES, context, builder, signature, args)
    repeated = _repeated(builder, byte, _BYTES)
    return builder.bitcast(builder.icmp_unsigned(operator, vector, repeated), ir.IntType(VECTOR))


@intrinsic  # type: ignore[untyped-decorator]
def bits_equal(_: Any, data: Any, at: Any, byte: Any) -> Any:
    """One bit for each of the 64 bytes from `at`, set where it equals `byte`."""
    return types.uint64(data, at, byte), partial(_compare, "==")


@intrinsic  # type: ignore[untyped-decorator]
def bits_below(_: Any, data: Any, at: Any, byte: Any) -> Any:
    """Likewise, set where it is less than `byte`."""
    return types.uint64(data, at, byte), partial(_compare, "<")


@intrinsic  # type: ignore[untyped-decorator]
def copy_vector(_: Any, target: Any, to: Any, data: Any, at: Any) -> Any:
    """Copy the 64 bytes from `data[at]` to `target[to]`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = _load(_BYTES, context, builder, types.void(data, at), args[2:])
        builder.store(vector, _address(context, builder, signature, args, _BYTES), align=1)
        return context.get_dummy_value()

    return types.void(target, to, data, at), generate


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


@intrinsic(prefer_literal=True)  # type: ignore[untyped-decorator]
def sum_strips(
    _: Any, out: Any, to: Any, cells: Any, places: Any, weights: Any, count: Any, width: Any
) -> Any:
    """`out[to:][:width]` = the sum of `weights[n] * cells[places[n]:][:width]` for n < `count`.

    `width` is a constant multiple of `LANES`, so that the sum stays in registers.
    """
    if not isinstance(width, types.IntegerLiteral):
        return None
    floats = ir.VectorType(ir.FloatType(), LANES)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def address(number: int, at: Any, kind: Any, past: int = 0) -> Any:
            array = types.void(signature.args[number])
            at = builder.add(at, at.type(past))
            return _address(context, builder, array, [args[number], at], kind)

        part = ir.VectorType(context.get_value_type(cells.dtype), LANES)
        starts = range(0, width.literal_value, LANES)
        totals = {start: cgutils.alloca_once_value(builder, floats(None)) for start in starts}
        with cgutils.for_range(builder, args[5]) as loop:
            place = builder.load(address(3, loop.index, ir.IntType(64)))
            weight = builder.load(address(4, loop.index, floats.element))
            for start, total in totals.items():
                row = builder.load(address(2, place, part, start), align=1)
                row = row if part == floats else builder.sitofp(row, floats)
                term = builder.fmul(row, _repeated(builder, weight, floats), flags=["contract"])
                builder.store(builder.fadd(builder.load(total), term, flags=["contract"]), total)
        for start, total in totals.items():
            builder.store(builder.load(total), address(0, args[1], floats, start), align=1)
        return context.get_dummy_value()

    return types.void(out, to, cells, places, weights, count, width), generate
