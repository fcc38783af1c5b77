"""Timing one job in lmpy and in its peers, on the same data, and checking that they agree."""

import json
import os
import statistics
import subprocess
import tempfile
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

BUDGET_SECONDS = 0.3
DEADLINE_SECONDS = 3.0
MAX_CALLS = 2000
USUAL_GOAL = 2.0


def unchanged(value: Any) -> Any:
    """Return the value as it is."""
    return value


@dataclass
class Side:
    """A Python function to time.

    `prepare` turns the data into the argument of `run`. It runs untimed before every call, so
    that no call gains from an earlier one's caches. `answer` turns what `run` returns into the
    numbers that all sides must agree on.
    """

    run: Callable[[Any], Any]
    answer: Callable[[Any], Any] = unchanged
    prepare: Callable[[Any], Any] = unchanged


@dataclass
class RSide:
    """R code to time, with the data as `d`.

    `setup` runs untimed before every call. `answer` turns the result, `out`, into numbers.
    """

    code: str
    answer: str = "out"
    setup: str = ""


@dataclass
class Case:
    """One job. The ratio is the fastest peer's time over lmpy's; `rtol=None` skips the check.

    A headline's goal holds however quick the peer is.
    """

    name: str
    data: Callable[[], pd.DataFrame]
    lmpy: Side
    r: dict[str, RSide] = field(default_factory=dict)
    python: dict[str, Side] = field(default_factory=dict)
    goal: float = USUAL_GOAL
    rtol: float | None = 1e-6
    is_headline: bool = False


@dataclass
class Timing:
    """The median time of a call, and the answer."""

    seconds: float
    answer: np.ndarray


def time_python(side: Side, data: Any) -> Timing:
    """Time a side in this process, after one call that loads whatever it imports."""
    times: list[float] = []
    deadline = time.perf_counter() + DEADLINE_SECONDS
    with warnings.catch_warnings(action="ignore"):
        while len(times) < 2 or _wants_more(times[1:], deadline):
            result = None  # so that the last result is freed outside the timing
            argument = side.prepare(data)
            start = time.perf_counter()
            result = side.run(argument)
            times.append(time.perf_counter() - start)
        answer = np.asarray(side.answer(result), dtype=float).ravel(order="F")
    return Timing(statistics.median(times[1:]), answer)


def _wants_more(times: list[float], deadline: float) -> bool:
    in_time = time.perf_counter() < deadline and len(times) < MAX_CALLS
    return in_time and (len(times) < 3 or sum(times) < BUDGET_SECONDS)


def time_r(sides: dict[str, RSide], data: pd.DataFrame) -> dict[str, Timing]:
    """Time R's sides in one Rscript, with the data already in its memory."""
    if not sides:
        return {}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        job = {
            "rows": len(data),
            "columns": [_write_column(data[c], folder / f"{i}.bin") for i, c in enumerate(data)],
            "sides": [vars(side) for side in sides.values()],
            "budget": BUDGET_SECONDS,
            "deadline": DEADLINE_SECONDS,
            "calls": MAX_CALLS,
        }
        (folder / "job.json").write_text(json.dumps(job))
        script = Path(__file__).with_name("peer.R")
        command = [os.environ.get("RSCRIPT", "Rscript"), str(script), name]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        results = [np.fromfile(folder / f"result{i + 1}.bin") for i in range(len(sides))]
    return {peer: Timing(result[0], result[1:]) for peer, result in zip(sides, results)}


def _write_column(column: pd.Series, path: Path) -> dict[str, Any]:
    kind = "integer" if pd.api.types.is_integer_dtype(column) else "numeric"
    described = {"name": column.name, "path": str(path), "kind": kind}
    if not pd.api.types.is_numeric_dtype(column):
        kind = "factor" if isinstance(column.dtype, pd.CategoricalDtype) else "text"
        coded = column.astype("category").cat
        described |= {"kind": kind, "levels": [str(level) for level in coded.categories]}
        column = (coded.codes + 1.0).where(coded.codes >= 0)
    column.to_numpy(dtype=float).tofile(path)
    return described


def agree(ours: np.ndarray, theirs: np.ndarray, rtol: float) -> bool:
    """Whether two answers are the same, up to noise on the scale of their largest entry."""
    if ours.shape != theirs.shape:
        return False
    scale = np.abs(theirs[np.isfinite(theirs)]).max(initial=0)
    return bool(np.allclose(ours, theirs, rtol, rtol * 1e-2 * scale, equal_nan=True))
