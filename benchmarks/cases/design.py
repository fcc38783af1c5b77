"""From a formula to its design matrix, with no fit."""

from functools import partial

from benchmarks.cases.shapes import mixed
from benchmarks.harness import Case, Side

FORMULA = "~ x1 * g + x2 + h"
# The libraries order their columns differently.
SUMS = "np.sort(np.asarray(out).sum(axis=0))"

CASES = [
    Case(
        f"model_matrix of a formula, {n:,} rows",
        partial(mixed, n),
        Side(f"model_matrix({FORMULA!r}, d)", SUMS),
        {"R": Side(f"model.matrix({FORMULA}, d)", "sort(colSums(out))")},
        {"formulaic": Side(f"formulaic.model_matrix({FORMULA!r}, d)", SUMS, "import formulaic")},
    )
    for n in (1_000, 500_000)
]
