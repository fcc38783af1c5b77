"""A design of the simulation, and the rates that it gives."""

import importlib
import math
import pkgutil
import warnings
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from benchmarks.coverage import designs
from lmpy import LmpyError, LmpyWarning


class Method(NamedTuple):
    """A name for the table, and whether the method is right on one data set."""

    name: str
    succeeds: Callable[[Any], bool]


@dataclass(frozen=True)
class Design:
    """`draw` makes one data set, on which lmpy's default and R's are both tried.

    R's default is run through the named method of lmpy that reproduces it. lmpy's rate must lie
    in `wanted`. The tests run a design `quick` times, and a costly one has a `share` below 1.
    """

    name: str
    draw: Callable[[np.random.Generator], Any]
    default: Method
    r: Method | None = None
    wanted: tuple[float, float] = (0.925, 0.985)
    quick: int = 0
    share: float = 1.0

    def rates(self, runs: int, seed: int = 0) -> list[float]:
        """How often each method succeeds on the same data sets, lmpy's default first."""
        rng = np.random.default_rng([seed, zlib.crc32(self.name.encode())])
        methods = [self.default] if self.r is None else [self.default, self.r]
        hits = np.zeros(len(methods))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", LmpyWarning)
            for _ in range(runs):
                data = self.draw(rng)
                hits += [_succeeds(method, data) for method in methods]
        return list(hits / runs)

    def holds(self, rate: float, runs: int) -> bool:
        """Whether a rate is within two Monte Carlo errors of those that are wanted."""
        nearest = min(max(rate, self.wanted[0]), self.wanted[1])
        return abs(rate - nearest) <= 2 * math.sqrt(nearest * (1 - nearest) / runs)


def _succeeds(method: Method, data: Any) -> bool:
    try:
        return bool(method.succeeds(data))
    except LmpyError:  # refusing ordinary data is a failure
        return False


def covers(limits: pd.DataFrame, name: str = "x", truth: float = 1.0) -> bool:
    """Whether the last two columns of a row hold the truth."""
    lower, upper = limits.loc[name].to_numpy()[-2:]
    return bool(lower <= truth <= upper)


def topics() -> dict[str, ModuleType]:
    """The modules of designs, by name."""
    names = [module.name for module in pkgutil.iter_modules(designs.__path__)]
    return {name: importlib.import_module(f"{designs.__name__}.{name}") for name in names}
