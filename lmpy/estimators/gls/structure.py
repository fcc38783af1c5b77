"""What a correlation structure does, and the parameters that it may have."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, TypeAlias

import numpy as np
from scipy import special

from lmpy.support.arrays import Array

Columns: TypeAlias = Callable[[Array], Array]
"""Some columns, at the given rows of the fit."""

Whitener: TypeAlias = Callable[[Array], tuple[Array, float]]
"""From parameter values: rows with the cross-products U' V^-1 U of the columns, and log |V|."""

# Each parameter's map from an unbounded scale, and back. Intervals are symmetric on that scale.
_SCALES: dict[str, tuple[Callable[..., Array], Callable[..., Array]]] = {
    "Phi": (np.tanh, np.arctanh),
    "range": (np.exp, np.log),
    "nugget": (special.expit, special.logit),
}


def natural(names: tuple[str, ...], unbounded: Array) -> Array:
    """Parameters, along the first axis, as the user knows them."""
    return np.array([_SCALES[name][0](value) for name, value in zip(names, unbounded)])


def unbounded(names: tuple[str, ...], values: Array) -> Array:
    """The inverse of `natural`."""
    with np.errstate(divide="ignore"):
        return np.array([_SCALES[name][1](value) for name, value in zip(names, values)])


@dataclass(frozen=True)
class Search:
    """Where to look for a parameter, on its unbounded scale: start from `grid`, stay in limits."""

    grid: Array
    low: float
    high: float


NUGGET_SEARCH = Search(np.array([-2.0, 0.5]), -18.0, 9.0)


def phi_search(gaps: Array) -> Search:
    """Even gaps say nothing of Phi's sign, and long ones need a Phi near 1 to be correlated."""
    finite = gaps[np.isfinite(gaps)]
    reach = float(np.log(finite.min())) / 2
    above = np.arange(0.5, 5.5 + reach, 0.75)
    if (finite % 2).any():
        return Search(np.concatenate([-above[::-1], [0.0], above]), -9 - reach, 9 + reach)
    return Search(above, 0.0, 9 + reach)


def range_search(nearest: float, farthest: float) -> Search:
    """From a range at which no two rows are correlated to one at which all are, perfectly."""
    low, high = np.log(nearest), np.log(farthest)
    count = int(np.clip((high - low) / 1.3, 3, 8))
    return Search(np.linspace(low - 0.5, high, count), low - 3.5, high + 9)


class Structure(Protocol):
    """The correlation V of the rows of positive weight. Other rows of a result are zero."""

    @property
    def searches(self) -> dict[str, Search]:
        """The parameters by name."""

    def whitener(self, columns: Columns, width: int) -> Whitener:
        """Prepare to whiten the same columns under many parameter values."""

    def decorrelate(self, values: Array, errors: Array) -> Array:
        """L^-1 times columns with a row for each row of the fit, where V = L L'."""

    def correlate(self, values: Array, errors: Array) -> Array:
        """L times such columns."""
