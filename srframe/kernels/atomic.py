"""A counter from which kernels on several threads take items, with no need of the GIL."""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic


def new_cursor() -> np.ndarray:
    return np.zeros(1, np.int64)


@intrinsic
def claim(_: Any, cursor: Any) -> Any:
    """The next item: 0, 1, 2 and so on, each for one caller only."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        count = context.make_array(cursor)(context, builder, args[0]).data
        return builder.atomic_rmw("add", count, context.get_constant(types.int64, 1), "monotonic")

    return types.int64(cursor), generate
