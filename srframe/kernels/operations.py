"""Machine code for each operator and its derivatives, generated from the operator table.

The interpreter calls it by address. Registering an operator therefore compiles that operator
alone, and no kernel that is cached on disk goes stale.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from srframe.expr.definitions import RESULT, definition, slope
from srframe.expr.expression import Expression, call, variable
from srframe.expr.operators import ARGUMENTS, BUILT_IN, OPERATORS, Operator
from srframe.kernels.jit import cached_beside, inlined
from srframe.kernels.nodes import FIRST_CUSTOM, FIRST_OPERATOR
from srframe.kernels.simd import BLOCK, INSTRUCTIONS, VECTOR, emit_each, vector_pointer
from srframe.kernels.vecmath import COMPILED

VALUE, SLOPE_A, SLOPE_B = range(3)
_ADJOINT = "g"
_OPERANDS = (*ARGUMENTS, RESULT, _ADJOINT)
_SIGNATURE = types.void(types.int64, *[types.voidptr] * (len(_OPERANDS) + 1))


def addresses() -> np.ndarray:
    """For each code, the address to pass to `operate`."""
    table = np.full(FIRST_OPERATOR + len(OPERATORS), _built_in_routine().address)
    for code, entry in list(enumerate(OPERATORS.values(), FIRST_OPERATOR))[len(BUILT_IN) :]:
        table[code] = _custom_routine(entry, code).address
    return table


@intrinsic
def operate(_: Any, address: Any, task: Any, a: Any, b: Any, y: Any, g: Any, out: Any) -> Any:
    """Run one operator on one block of rows. `task` is 3 * code + VALUE, SLOPE_A or SLOPE_B.

    A slope task writes the argument's adjoint, given the result `y` and its adjoint `g`.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        rows = zip(signature.args[2:], args[2:], strict=True)
        values = [args[1], *(vector_pointer(context, builder, *row) for row in rows)]
        kind = ir.FunctionType(ir.VoidType(), [value.type for value in values])
        builder.call(builder.inttoptr(args[0], kind.as_pointer()), values)

    return types.void(types.int64, types.int64, a, b, y, g, out), emit


def _switch(entries: Sequence[Operator], first_code: int) -> Any:
    """An intrinsic that branches on the task and computes its formula."""

    @intrinsic
    def switch(_: Any, task: Any, pointers: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
            *inputs, out = (
                builder.bitcast(builder.extract_value(args[1], place), VECTOR.as_pointer())
                for place in range(len(pointers))
            )
            end = builder.append_basic_block()
            branches = builder.switch(args[0], end)
            for code, entry in enumerate(entries, first_code):
                slopes = [slope(entry, k) * variable(_ADJOINT) for k in range(entry.arity)]
                for kind, formula in enumerate([definition(entry), *slopes]):
                    case = builder.append_basic_block()
                    branches.add_case(3 * code + kind, case)
                    builder.position_at_end(case)
                    operands = dict(zip(_OPERANDS, inputs, strict=True))
                    builder.store(_emit(context, builder, formula, operands), out, align=8)
                    builder.branch(end)
            builder.position_at_end(end)

        return types.void(task, pointers), emit

    return switch


def _emit(context: Any, builder: Any, node: Expression, operands: dict[str, Any]) -> Any:
    if node.op == "number":
        return VECTOR([node.value] * BLOCK)
    if node.op == "variable":
        return builder.load(operands[node.name], align=8)
    if node.op == "pow" and node.args[1].op == "number" and node.args[1].value in range(1, 9):
        base, exponent = node.args[0], int(node.args[1].value)
        node = base if exponent == 1 else call("pow", base, exponent - 1) * base
        return _emit(context, builder, node, operands)
    arguments = [_emit(context, builder, arg, operands) for arg in node.args]
    function: Any = COMPILED.get(node.op) or OPERATORS[node.op].function
    if function in INSTRUCTIONS:
        return getattr(builder, INSTRUCTIONS[function])(*arguments)
    compiled = function if node.op in COMPILED else _compile_scalar(function, len(arguments))
    return emit_each(context, builder, compiled, arguments)


@cache
def _compile_scalar(function: Callable[..., Any], arity: int) -> Any:
    callee = inlined(function) if hasattr(function, "__code__") else function
    return inlined((lambda a: callee(a)) if arity == 1 else (lambda a, b: callee(a, b)))


_built_in_switch = _switch(BUILT_IN, FIRST_OPERATOR)


def _built_in(task: int, a: Any, b: Any, y: Any, g: Any, out: Any) -> None:
    _built_in_switch(task, (a, b, y, g, out))


@cache
def _built_in_routine() -> Any:
    with cached_beside(_built_in):
        return numba.cfunc(_SIGNATURE, cache=True, error_model="numpy")(_built_in)


@cache
def _custom_routine(entry: Operator, code: int) -> Any:
    assert code >= FIRST_CUSTOM
    switch = _switch([entry], code)
    return numba.cfunc(_SIGNATURE, error_model="numpy")(
        lambda task, a, b, y, g, out: switch(task, (a, b, y, g, out))
    )
