"""Average effects beside marginaleffects. The fit itself is not timed."""

from functools import partial

import lmpy
from benchmarks.frames import grouped
from benchmarks.harness import Case
from benchmarks.sides import after_lm, after_r_fit

F = "y ~ poly(x1, 3) * g + x1:x2 + x3"
JOBS = {
    "avg_slopes": (lambda m: lmpy.avg_slopes(m, "x1"), "avg_slopes(m, variables = 'x1')"),
    "avg_slopes by group, HC3": (
        lambda m: lmpy.avg_slopes(m, "x1", by="g", vcov="HC3"),
        "avg_slopes(m, variables = 'x1', by = 'g', vcov = 'HC3')",
    ),
    "avg_comparisons": (
        lambda m: lmpy.avg_comparisons(m, "g"),
        "avg_comparisons(m, variables = 'g')",
    ),
    "avg_predictions": (
        lambda m: lmpy.avg_predictions(m, "g"),
        "avg_predictions(m, variables = 'g')",
    ),
}
R_ANSWER = "cbind(out$estimate, out$std.error)"
CASES = [
    Case(
        f"{name}, {n:,} rows",
        partial(grouped, n, 4, 3),
        after_lm(F, run, lambda out: out[["estimate", "std_error"]]),
        {"marginaleffects": after_r_fit(F, f"marginaleffects::{r}", R_ANSWER)},
        goal=50 if n == 100_000 else 2,
        rtol=1e-3,  # marginaleffects differentiates by the coefficients numerically
    )
    for n in (200, 100_000)
    for name, (run, r) in JOBS.items()
]
