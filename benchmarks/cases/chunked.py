"""Fits in chunks that are already in memory. benchmarks/out_of_core.py reads them from disk."""

from functools import partial

from benchmarks.frames import grouped
from benchmarks.harness import Case, Side

FORMULA = "y ~ x1 + x2 + g"
CHUNKS = "chunks = [d[i : i + len(d) // 4] for i in range(0, len(d), len(d) // 4)]"
R_CHUNKS = "chunks <- lapply(0:3, function(i) d[i * nrow(d) / 4 + seq_len(nrow(d) / 4), ])"
FIT = f"lm_chunked({FORMULA!r}, lambda: chunks)"


def fit(n: int, levels: int, goal: float) -> Case:
    """From four chunks to the table of coefficients."""
    biglm = (
        f"m <- biglm::biglm({FORMULA}, chunks[[1]]); for (k in chunks[-1]) m <- update(m, k);"
        "summary(m)$mat"
    )
    return Case(
        f"lm_chunked, {n:,} rows, {levels} levels",
        partial(grouped, n, levels),
        Side(f"{FIT}.summary().coefficients", "out.iloc[:, :2]", CHUNKS),
        {"biglm": Side(biglm, "out[, c(1, 4)]", R_CHUNKS)},
        goal=goal,
    )


def influential(n: int, levels: int) -> Case:
    """The ten largest Cook's distances. R has them only for a fit in memory."""
    largest = "sort(cooks.distance(m), decreasing = TRUE)[1:10]"
    return Case(
        f"most_influential, {n:,} rows, {levels} levels",
        partial(grouped, n, levels),
        Side("most_influential(m)", "out.cooks_distance", f"m = lm({FORMULA!r}, d)"),
        {"R": Side(largest, setup=f"m <- lm({FORMULA}, d)")},
    )


CASES = [fit(1000, 5, 2), fit(10**6, 50, 5), influential(1000, 5), influential(200_000, 50)]
