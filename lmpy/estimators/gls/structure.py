"""What a correlation structure does, and the parameters that it may have."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np
from scipy import special

from lmpy.support.arrays import Array

Columns: TypeAlias = Callable[[Array], Array]
"""Some columns, at the given rows of the fit."""

Whitener: TypeAlias = Callable[[Array], tuple[Array, float]]
"""From parameter values: rows with the cross-products U' V^-1 U of the columns, and log |V|."""


@dataclass(frozen=True)
class Search:
    """Where to look for a parameter, on its unbounded scale: start from `grid`, stay in limits.

    `floor` is the least value of a parameter that lies between that and 1.
    """

    grid: Array
    low: float
    high: float
    floor: float = 0.0


def _scale(name: str, floor: float) -> tuple[Callable[..., Array], Callable[..., Array]]:
    """A parameter's map from its unbounded scale, on which intervals are symmetric, and back."""
    if name in ("Phi", "range"):
        return (np.tanh, np.arctanh) if name == "Phi" else (np.exp, np.log)
    return (
        lambda x: floor + (1 - floor) * special.expit(x),
        lambda value: special.logit((value - floor) / (1 - floor)),
    )


def _floors(parameters: Mapping[str, Search | float]) -> list[tuple[str, float]]:
    return [(k, v.floor if isinstance(v, Search) else v) for k, v in parameters.items()]


def natural(parameters: Mapping[str, Search | float], point: Array) -> Array:
    """Parameters, along the first axis, as the user knows them. Each has a search or a floor."""
    return np.array([_scale(*one)[0](x) for one, x in zip(_floors(parameters), point)])


def unbounded(parameters: Mapping[str, Search | float], values: Array) -> Array:
    """Parameters, along the first axis, on their unbounded scales."""
    with np.errstate(divide="ignore"):
        return np.array([_scale(*one)[1](x) for one, x in zip(_floors(parameters), values)])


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


def rho_search(largest: int) -> Search:
    """Rho can be negative until the mean of the `largest` group has no variance left."""
    zero = -float(np.log(largest - 1))
    return Search(np.arange(zero - 3, 9, 1.5), zero - 14, 24.0, -1 / (largest - 1))


class CorrelationRoot(NamedTuple):
    """A matrix L with V = L L', and log |V|. Each function takes columns with a row for each row
    of the fit, and multiplies them by L, by its inverse, or by the transpose of that inverse."""

    times: Callable[[Array], Array]
    solve: Callable[[Array], Array]
    solve_transposed: Callable[[Array], Array]
    log_det: float


INDEPENDENT = CorrelationRoot(np.asarray, np.asarray, np.asarray, 0.0)


class Structure(Protocol):
    """The correlation V of the rows of positive weight. Other rows of a result are zero."""

    @property
    def searches(self) -> dict[str, Search]:
        """The parameters by name."""

    def whitener(self, columns: Columns, width: int) -> Whitener:
        """Prepare to whiten the same columns under many parameter values."""

    def root(self, values: Array) -> CorrelationRoot:
        """A square root of V at these values of the parameters."""
