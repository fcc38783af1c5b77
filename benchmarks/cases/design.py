"""From a formula to its design matrix, with no fit."""

from functools import partial

import formulaic
import numpy as np

import lmpy
from benchmarks.cases.shapes import mixed
from benchmarks.harness import Case, RSide, Side

FORMULA = "~ x1 * g + x2 + h"


def sums(matrix) -> np.ndarray:
    """The sorted sums of the columns, which the libraries order differently."""
    return np.sort(np.asarray(matrix).sum(axis=0))


CASES = [
    Case(
        f"model_matrix of a formula, {n:,} rows",
        partial(mixed, n),
        Side(partial(lmpy.model_matrix, FORMULA), sums),
        {"R": RSide(f"model.matrix({FORMULA}, d)", "sort(colSums(out))")},
        {"formulaic": Side(partial(formulaic.model_matrix, FORMULA), sums)},
    )
    for n in (1_000, 500_000)
]
