"""`Lanes`: one block of rows as a single SIMD value in compiled code.

Loops over so few rows are unrolled before LLVM can prove that their arrays do not overlap, and
then stay scalar. Arithmetic on whole blocks is always vectorised, on any processor.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from srframe.kernels.jit import inlined

BLOCK = 32
VECTOR = ir.VectorType(ir.DoubleType(), BLOCK)
INSTRUCTIONS = {
    operator.add: "fadd",
    operator.sub: "fsub",
    operator.mul: "fmul",
    operator.truediv: "fdiv",
}


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__("Lanes")


LANES = _LanesType()


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, VECTOR)


def aligned(*shape: int) -> np.ndarray:
    """Zeros that start on a cache line, so that no vector load straddles two."""
    size = math.prod(shape)
    raw = np.zeros(size + 8)
    start = -raw.ctypes.data % 64 // 8
    return raw[start : start + size].reshape(shape)


def vector_pointer(context: Any, builder: Any, kind: Any, array: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(data, VECTOR.as_pointer())


def emit_each(context: Any, builder: Any, function: Any, vectors: list[Any]) -> Any:
    """Emit a loop that applies a compiled scalar function to each lane."""
    slots = [cgutils.alloca_once_value(builder, vector) for vector in vectors]
    result = cgutils.alloca_once(builder, VECTOR)
    signature = types.float64(*[types.float64] * len(vectors))
    compiled = function.get_compile_result(signature)
    context.add_linking_libs([compiled.library])
    with cgutils.for_range(builder, ir.IntType(64)(BLOCK)) as loop:
        *inputs, output = (
            builder.gep(builder.bitcast(slot, ir.DoubleType().as_pointer()), [loop.index])
            for slot in (*slots, result)
        )
        values = [builder.load(pointer, typ=ir.DoubleType()) for pointer in inputs]
        builder.store(context.call_internal(builder, compiled.fndesc, signature, values), output)
    return builder.load(result)


@intrinsic
def load(_: Any, row: Any) -> Any:
    """The first `BLOCK` values of a contiguous array."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(vector_pointer(context, builder, row, args[0]), align=8)

    return LANES(row), emit


@intrinsic
def store(_: Any, row: Any, value: Any) -> Any:
    """Write lanes, or one number into every lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer = vector_pointer(context, builder, row, args[0])
        builder.store(_spread(context, builder, value, args[1]), pointer, align=8)

    return types.void(row, value), emit


@intrinsic
def total(_: Any, lanes: Any) -> Any:
    """The sum over the lanes."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector, width = args[0], BLOCK
        while width > 1:
            width //= 2
            halves = [
                builder.shuffle_vector(
                    vector,
                    vector,
                    ir.VectorType(ir.IntType(32), width)(list(range(start, start + width))),
                )
                for start in (0, width)
            ]
            vector = builder.fadd(*halves)
        return builder.extract_element(vector, ir.IntType(32)(0))

    return types.float64(lanes), emit


@intrinsic
def each(typing: Any, function: Any, lanes: Any) -> Any:
    """Apply an `inlined` scalar function to each lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return emit_each(context, builder, function.dispatcher, [args[1]])

    return LANES(function, lanes), emit


@inlined
def _finite_or_zero(value: float) -> float:
    return value if abs(value) < math.inf else 0.0


@inlined
def finite_part(lanes: Any) -> Any:
    return each(_finite_or_zero, lanes)


@inlined
def dot(first: np.ndarray, second: np.ndarray, blocks: int) -> float:
    """The inner product of two arrays of blocks."""
    partial = load(first[0]) * load(second[0])
    for block in range(1, blocks):
        partial = partial + load(first[block]) * load(second[block])
    return total(partial)


def _spread(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    if kind == LANES:
        return value
    number = context.cast(builder, value, kind, types.float64)
    single = builder.insert_element(VECTOR(ir.Undefined), number, ir.IntType(32)(0))
    return builder.shuffle_vector(single, single, ir.VectorType(ir.IntType(32), BLOCK)(None))


def _define_arithmetic(function: Callable[..., Any], instruction: str) -> None:
    @type_callable(function)
    def type_operands(_: Any) -> Any:
        return lambda left, right: LANES if LANES in (left, right) else None

    @lower_builtin(function, LANES, LANES)
    @lower_builtin(function, LANES, types.Number)
    @lower_builtin(function, types.Number, LANES)
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        operands = (
            _spread(context, builder, *pair) for pair in zip(signature.args, args, strict=True)
        )
        return getattr(builder, instruction)(*operands, flags=("contract",))


for _function, _instruction in INSTRUCTIONS.items():
    _define_arithmetic(_function, _instruction)
