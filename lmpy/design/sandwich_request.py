"""What `vcov=`, `cluster=`, `lag=` and `order_by=` ask for, checked without computing it."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, get_args

import pandas as pd

from lmpy.data.source import Source
from lmpy.data.values import Factor
from lmpy.design.grouping import UNNAMED, Way, read_ways, row_values
from lmpy.support.checks import check_choice, check_count
from lmpy.support.errors import LmpyError

VcovType: TypeAlias = Literal["const", "HC0", "HC1", "HC2", "HC3", "HC4", "CR2", "HAC"]
Lag: TypeAlias = int | Literal["auto"] | None

_CLUSTERED = ("HC0", "HC1", "HC2", "HC3", "CR2")


@dataclass(frozen=True, eq=False)
class Sandwich:
    """A request for a sandwich covariance. With no type, the best for these ways is wanted."""

    type: str | None
    ways: tuple[Way, ...] = ()
    lag: Lag = None
    order_by: Any = None
    repair: bool = False
    """Whether the request has no counterpart in R, so that it gets lmpy's safeguards.

    Without them the covariance is a plain sandwich, which is quadratic in the residuals.
    """
    is_named: bool = True
    """Whether the user named the type, so that no other may stand in for it."""


class SingleClusterError(LmpyError):
    """All the rows are in one cluster."""


def read_sandwich(
    type: str | None,
    cluster: Any = None,
    lag: Lag = None,
    order_by: Any = None,
    *,
    columns: Collection[str] = (),
    argument: str = "type",
) -> Sandwich | None:
    """Check the arguments of `vcov`. None stands for the classical covariance."""
    if type is not None:
        check_choice(argument, type, get_args(VcovType))
    if lag is not None or order_by is not None:
        if cluster is not None or type not in (None, "HAC"):
            name = "order_by" if lag is None else "lag"
            raise LmpyError(f'{name}= is for the type "HAC" alone, without cluster=.')
        if lag is not None and not (isinstance(lag, str) and lag == "auto"):
            check_count("lag", lag, 0)
            lag = int(lag)
        return Sandwich("HAC", lag=lag, order_by=order_by, repair=lag is None)
    if cluster is None:
        return None if type in (None, "const") else Sandwich(type, repair=type == "HAC")
    if type is not None and type not in _CLUSTERED:
        raise LmpyError(f'With cluster=, the type must be "CR2" or "HC0" to "HC3", not "{type}".')
    ways = read_ways(cluster, columns)
    if type == "CR2" and len(ways) > 1:
        raise LmpyError('"CR2" is defined for one way of clustering. For several, leave it out.')
    return Sandwich(type, ways, repair=type is None, is_named=type is not None)


def check_cluster_count(way: Way, count: int) -> None:
    """Refuse a way of clustering that does not divide the rows."""
    if count < 2:
        raise SingleClusterError(f"There is a single cluster in {way.name}; two are needed.")


def owned_clusters(source: Source, cluster: Any, ways: tuple[Way, ...]) -> Any:
    """`cluster=` as a model keeps it: text, or a list of texts and of Series of its own."""
    if all(isinstance(way.parts[0], str) for way in ways):
        return cluster if isinstance(cluster, str) else list(cluster)
    if source.labels is None:
        raise LmpyError("In chunks, cluster must name columns of the source, not be an array.")
    return [way.name if isinstance(way.parts[0], str) else _series(source, way) for way in ways]


def _series(source: Source, way: Way) -> pd.Series:
    raw = row_values(source, way.parts[0], way.argument)
    if isinstance(raw, Factor):
        raw = pd.Categorical.from_codes(raw.codes, list(raw.levels))
    return pd.Series(raw, source.index, name=None if way.name == UNNAMED else way.name, copy=False)
