"""Lets compiled functions return views of their arguments without counting references."""

from collections.abc import Callable
from typing import Any

import numba
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic


def viewing(function: Callable[..., Any]) -> Any:
    """Like `inner`, for a function that returns an array. Its arrays must be `borrowed`."""
    return numba.njit(
        error_model="numpy", no_cfunc_wrapper=True, no_cpython_wrapper=True, _nrt=True
    )(function)


@intrinsic
def borrowed(_: Any, value: Any) -> Any:
    """The same arrays, also inside tuples, with no owner. The caller keeps them alive."""

    def disown(context: Any, builder: Any, kind: Any, item: Any) -> Any:
        if isinstance(kind, types.Array):
            array = context.make_array(kind)(context, builder, item)
            array.meminfo = cgutils.get_null_value(array.meminfo.type)
            return array._getvalue()
        for place, member in enumerate(kind if isinstance(kind, types.BaseTuple) else ()):
            inside = disown(context, builder, member, builder.extract_value(item, place))
            item = builder.insert_value(item, inside, place)
        return item

    return value(value), lambda context, builder, _, args: disown(context, builder, value, args[0])
