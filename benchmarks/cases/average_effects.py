"""Average effects beside marginaleffects. The fit itself is not timed."""

from functools import partial

from benchmarks.cases.reporting import ours, theirs
from benchmarks.frames import grouped
from benchmarks.harness import Case

F = "y ~ poly(x1, 3) * g + x1:x2 + x3"
JOBS = {
    "avg_slopes": ("avg_slopes(m, 'x1')", "avg_slopes(m, variables = 'x1')"),
    "avg_slopes by group, HC3": (
        "avg_slopes(m, 'x1', by='g', vcov='HC3')",
        "avg_slopes(m, variables = 'x1', by = 'g', vcov = 'HC3')",
    ),
    "avg_comparisons": ("avg_comparisons(m, 'g')", "avg_comparisons(m, variables = 'g')"),
    "avg_predictions": ("avg_predictions(m, 'g')", "avg_predictions(m, variables = 'g')"),
}
CASES = [
    Case(
        f"{name}, {n:,} rows",
        partial(grouped, n, 4, 3),
        ours(F, code, "out[['estimate', 'std_error']]"),
        {
            "marginaleffects": theirs(
                F, f"marginaleffects::{r}", "cbind(out$estimate, out$std.error)"
            )
        },
        goal=50 if n == 100_000 else 2,
        rtol=1e-3,  # marginaleffects differentiates by the coefficients numerically
    )
    for n in (200, 100_000)
    for name, (code, r) in JOBS.items()
]
