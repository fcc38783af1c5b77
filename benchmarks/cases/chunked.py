"""Fits in chunks that are already in memory. benchmarks/out_of_core.py reads them from disk."""

from functools import partial

import pandas as pd

import lmpy
from benchmarks.frames import grouped
from benchmarks.harness import Case, RSide, Side
from benchmarks.sides import after_lm, estimates_and_errors

FORMULA = "y ~ x1 + x2 + g"
R_CHUNKS = "chunks <- lapply(0:3, function(i) d[i * nrow(d) / 4 + seq_len(nrow(d) / 4), ])"


def quarters(d: pd.DataFrame) -> list[pd.DataFrame]:
    """The rows in four chunks."""
    return [d[i : i + len(d) // 4] for i in range(0, len(d), len(d) // 4)]


def chunked_table(chunks: list[pd.DataFrame]) -> pd.DataFrame:
    """The coefficient table of a fit to the chunks."""
    return lmpy.lm_chunked(FORMULA, lambda: chunks).summary().coefficients


def fit(n: int, levels: int, goal: float) -> Case:
    """From four chunks to the table of coefficients."""
    biglm = (
        f"m <- biglm::biglm({FORMULA}, chunks[[1]]); for (k in chunks[-1]) m <- update(m, k);"
        "summary(m)$mat"
    )
    return Case(
        f"lm_chunked, {n:,} rows, {levels} levels",
        partial(grouped, n, levels),
        Side(chunked_table, estimates_and_errors, quarters),
        {"biglm": RSide(biglm, "out[, c(1, 4)]", R_CHUNKS)},
        goal=goal,
    )


def influential(n: int, levels: int) -> Case:
    """The ten largest Cook's distances. R has them only for a fit in memory."""
    largest = "sort(cooks.distance(m), decreasing = TRUE)[1:10]"
    return Case(
        f"most_influential, {n:,} rows, {levels} levels",
        partial(grouped, n, levels),
        after_lm(FORMULA, lmpy.most_influential, lambda out: out.cooks_distance),
        {"R": RSide(largest, setup=f"m <- lm({FORMULA}, d)")},
    )


CASES = [fit(1000, 5, 2), fit(10**6, 50, 5), influential(1000, 5), influential(200_000, 50)]
