"""Compiled evaluation, derivatives and fits of batches of expressions."""

from srframe.kernels.batch import Batch, Symbols
from srframe.kernels.evaluation import jacobian, node_adjoints, predict
from srframe.kernels.fitting import CONVERGE, EVALUATE_ONLY, fit
from srframe.kernels.levenberg import Effort
from srframe.kernels.rows import Rows

__all__ = [
    "CONVERGE",
    "EVALUATE_ONLY",
    "Batch",
    "Effort",
    "Rows",
    "Symbols",
    "fit",
    "jacobian",
    "node_adjoints",
    "predict",
]
