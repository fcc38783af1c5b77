"""lm_chunked on Parquet that is far larger than its memory, beside R's biglm.

    python -m benchmarks.out_of_core [--rows 1e7 1e8] [--biglm-rows 2e6]

The files go to a temporary folder (see TMPDIR), which is removed; 1e8 rows take about 4 GB.
Each fit runs in a fresh process. lmpy's time includes reading the files. biglm gets its chunks
from memory, with the factor's levels already set.
"""

import argparse
import multiprocessing
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.harness import RSide, agree, time_r
from lmpy import lm_chunked

FORMULA = "y ~ x1 + x2 + x3 + x4 + g"
LEVELS = [f"s{i:02}" for i in range(50)]
FILE_ROWS = 1_000_000
MEMORY_GOAL_MB, SPEED_GOAL = 1000, 5

BIGLM = RSide(
    setup="chunks <- lapply(seq(1, nrow(d), 1e5), function(i) d[i:min(i + 1e5 - 1, nrow(d)), ])",
    code=f"m <- biglm::biglm({FORMULA}, chunks[[1]]); for (k in chunks[-1]) m <- update(m, k); m",
    answer="c(coef(out), sqrt(diag(vcov(out))))",
)


def write(folder: Path, rows: int) -> None:
    """Seeded files of four numeric predictors and a text column with 50 values."""
    folder.mkdir()
    for number, start in enumerate(range(0, rows, FILE_ROWS)):
        rng, n = np.random.default_rng(number), min(FILE_ROWS, rows - start)
        x, codes = rng.normal(size=(4, n)), rng.integers(len(LEVELS), size=n)
        frame = pd.DataFrame({f"x{j}": column for j, column in enumerate(x, 1)})
        frame["g"] = pd.Series(LEVELS, dtype="string[pyarrow]").array.take(codes)
        frame["y"] = x.sum(axis=0) + np.sin(codes) + rng.normal(size=n)
        frame.to_parquet(folder / f"part{number:04}.parquet", index=False)


def fit(folder: Path) -> tuple[float, float, np.ndarray]:
    """The seconds, this process's peak memory in MB, and the estimates and standard errors."""
    start = time.perf_counter()
    table = lm_chunked(FORMULA, folder).summary().coefficients
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    megabytes = peak / 1e6 if sys.platform == "darwin" else peak * 1024 / 1e6
    return seconds, megabytes, table.iloc[:, :2].to_numpy().ravel(order="F")


def in_fresh_process(function: Any, *arguments: Any) -> Any:
    """A child starts with its parent's peak memory, so the parent does no large work itself."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def biglm(folder: Path) -> tuple[float, np.ndarray]:
    """biglm's seconds, and its estimates and standard errors."""
    timing = time_r({"biglm": BIGLM}, pd.read_parquet(folder).astype({"g": "category"}))["biglm"]
    return timing.seconds, timing.answer


def measure(rows: int, *functions: Any) -> list[Any]:
    """Each function's result on freshly written files."""
    with tempfile.TemporaryDirectory() as name:
        in_fresh_process(write, folder := Path(name, "data"), rows)
        return [in_fresh_process(function, folder) for function in functions]


def main() -> int:
    """Print a Markdown table, and fail if a goal is missed or the answers differ."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=float, nargs="+", default=[1e7, 1e8])
    parser.add_argument("--biglm-rows", type=float, default=2e6)
    arguments = parser.parse_args()
    few = int(arguments.biglm_rows)
    (seconds, theirs), (*_, ours) = measure(few, biglm, fit)
    pace, met = few / seconds, agree(ours, theirs, 1e-8)
    print(f"`{FORMULA}`; on {few:,} rows, the two {'agree' if met else 'DIFFER'}.\n")
    print("| fit | rows | seconds | rows a second | peak memory | speed over biglm |")
    print("|---|---|---|---|---|---|")
    print(f"| biglm | {few:,} | {seconds:.2f} | {pace:,.0f} | | 1 |")
    for rows in map(int, arguments.rows):
        [(seconds, megabytes, _)] = measure(rows, fit)
        ratio = rows / seconds / pace
        met &= megabytes < MEMORY_GOAL_MB and ratio >= SPEED_GOAL
        cells = f"{seconds:.2f} | {rows / seconds:,.0f} | {megabytes:.0f} MB | {ratio:.1f}"
        print(f"| lm_chunked | {rows:,} | {cells} |", flush=True)
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
