"""Compiled evaluation, derivatives and fits of batches of expressions."""

from srframe.kernels.batch import Batch
from srframe.kernels.effort import CONVERGE, EVALUATE_ONLY, Effort
from srframe.kernels.encoding import Symbols
from srframe.kernels.evaluation import jacobian, node_adjoints, predict
from srframe.kernels.fitting import fit
from srframe.kernels.interpreter import Machine, forward, machine_for, operator_table, prepare
from srframe.kernels.jit import inner, kernel
from srframe.kernels.rows import Rows
from srframe.kernels.simd import BLOCK, aligned
from srframe.threads import spread

__all__ = [
    "BLOCK",
    "CONVERGE",
    "EVALUATE_ONLY",
    "Batch",
    "Effort",
    "Machine",
    "Rows",
    "Symbols",
    "aligned",
    "fit",
    "forward",
    "inner",
    "jacobian",
    "kernel",
    "machine_for",
    "node_adjoints",
    "operator_table",
    "predict",
    "prepare",
    "spread",
]
