"""From `vcov=` and `cluster=` to a covariance, and vcov(), which gives its matrix."""

import zlib
from collections.abc import Collection
from dataclasses import replace
from typing import Any, TypeAlias, TypeVar, cast
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from lmpy.covariance.combinations import Covariance
from lmpy.covariance.freedom import DegreesOfFreedom
from lmpy.covariance.sandwich import sandwich_covariance
from lmpy.covariance.stored import Fingerprint, KeptCovariance, StoredCovariance, without_rows
from lmpy.design.grouping import UNNAMED, check_typed_ways, names_in_source
from lmpy.design.sandwich_request import Lag, Sandwich, VcovType, read_sandwich
from lmpy.printing.table import ResultTable
from lmpy.protocol import (
    HasCovariance,
    HasScores,
    HasSquares,
    Model,
    ResampledCovariance,
    needs,
    offers,
    require,
)
from lmpy.support.argument_types import ClusterLike, OrderLike
from lmpy.support.arrays import Array
from lmpy.support.cautions import cautions_among
from lmpy.support.checks import SeedLike
from lmpy.support.errors import LmpyError, collected_warnings, listing
from lmpy.support.labels import float_frame

Vcov: TypeAlias = "VcovType | pd.DataFrame | Array | Covariance | None"
M = TypeVar("M", bound=Model)

RESAMPLES = 1000
_DEFAULTS: WeakKeyDictionary[Model, StoredCovariance] = WeakKeyDictionary()


class CovarianceMatrix(ResultTable):
    """A DataFrame that remembers how it was made. Anything but a copy of it is a plain one."""

    _metadata = [*ResultTable._metadata, "_made"]
    _made: tuple[Fingerprint, StoredCovariance, int] | None = None

    def copy(self, deep: bool = True) -> "CovarianceMatrix":
        table = CovarianceMatrix(super().copy(deep))
        table._made, table.notes = self._made, self._notes
        return table


def covariance_frame(covariance: Covariance) -> CovarianceMatrix:
    """The labelled matrix, which `resolve_vcov` turns back into the same covariance."""
    model, matrix = covariance.model, covariance.matrix
    table = float_frame(matrix, model.coef_names, model.coef_names, CovarianceMatrix)
    table._made = Fingerprint.of(model), StoredCovariance.of(covariance), _checksum(matrix)
    cautions = [*covariance.coefficient_cautions, *cautions_among(model.notes)]
    table.notes = [*covariance.method_lines, *cautions]
    return table


def _checksum(matrix: Array) -> int:
    return zlib.crc32(np.ascontiguousarray(matrix).tobytes())


def resolve_vcov(model: HasCovariance, vcov: Vcov = None, cluster: Any = None) -> Covariance:
    """The covariance that the two arguments mean. With neither, it is the model's default."""
    if vcov is None or isinstance(vcov, str):
        return _requested(model, vcov, cluster, argument="vcov")
    if cluster is not None:
        raise LmpyError("cluster= goes with a type's name as vcov=; a matrix is complete.")
    if isinstance(vcov, Covariance):
        if vcov.model is model:
            return vcov
        _check_same_fit(Fingerprint.of(vcov.model), model)
        return replace(vcov, model=model)
    if isinstance(vcov, CovarianceMatrix) and vcov._made is not None:
        fit, stored, checksum = vcov._made
        if _checksum(vcov.to_numpy()) == checksum:  # else it is the user's own, by an edit
            _check_same_fit(fit, model)
            if all(axis.equals(model.coef_names) for axis in vcov.axes):
                return own_covariance(model) if stored.kind is None else stored.on(model)
    return _of_matrix(model, vcov, "the matrix supplied")


def is_classical(vcov: Vcov, cluster: Any) -> bool:
    """Whether a request names no covariance but the model's classical one."""
    return cluster is None and (vcov is None or (isinstance(vcov, str) and vcov == "const"))


def _check_same_fit(fit: Fingerprint, model: HasCovariance) -> None:
    if not fit.matches(Fingerprint.of(model)):
        raise LmpyError(
            "vcov belongs to another model: lmpy made it for a different fit. To give each model "
            'its own, pass the request itself, such as vcov="HC3" or cluster="firm".'
        )


def _requested(model: HasCovariance, type: str | None, cluster: Any, argument: str) -> Covariance:
    own_type, own_cluster = model.covariance_request
    if cluster is not None and model.rows is not None:
        check_typed_ways(model.rows.source, cluster)
    if cluster is None and type in (None, "CR2"):
        type, cluster = type or own_type, own_cluster
    is_default = type == own_type and _same_clusters(cluster, own_cluster)
    if is_default and (known := _known_default(model)) is not None:
        return known.on(model)
    columns = () if cluster is None else _column_names(model)
    sandwich = read_sandwich(type, cluster, columns=columns, argument=argument)
    if sandwich is not None and cluster is own_cluster and model.call.ways:
        sandwich = replace(sandwich, ways=model.call.ways)
    found = _computed(model, sandwich)
    if is_default and (found.sandwich is not None or found.raw):
        _DEFAULTS[model] = StoredCovariance.of(found)
    return found


def _known_default(model: HasCovariance) -> StoredCovariance | None:
    kept: KeptCovariance | None = model.kept_covariance
    return _DEFAULTS.get(model) if kept is None else kept.for_fit(model)


def _same_clusters(a: Any, b: Any) -> bool:
    return a is b or (isinstance(a, str) and isinstance(b, str) and a == b)


def _column_names(model: Model) -> Collection[str]:
    return model.source.names if model.streams else names_in_source(model.frame.source)


def covariance_like(covariance: Covariance, model: HasCovariance) -> Covariance | None:
    """A covariance of this kind for another fit to the same rows; None for a matrix or a file's."""
    if covariance.sandwich is None and (covariance.raw or covariance.kind is not None):
        return None
    return _computed(model, covariance.sandwich)


def with_kept_covariance(model: M) -> M:
    """The model, ready to give its default covariance after it has lost its rows."""
    if not offers(model, HasScores) or model.kept_covariance is not None:
        return cast(M, model)
    type, cluster = model.covariance_request
    if is_classical(type, cluster):
        return cast(M, model)
    answer = None
    if model.rows is not None or model.streams:
        with collected_warnings():  # these come when the covariance is used
            answer = without_rows(resolve_vcov(model))
    if isinstance(cluster, list):
        cluster = " + ".join(way if isinstance(way, str) else UNNAMED for way in cluster)
    kept = KeptCovariance((type, cluster), Fingerprint.of(model), answer)
    is_unequal = offers(model, HasSquares) and model.has_unequal_spread
    counts = replace(model.counts, unequal_spread=is_unequal)
    return cast(M, replace(model, kept_covariance=kept, counts=counts))


def resampled(model: Model, b: int | None, seed: SeedLike) -> Covariance:
    """The covariance of a model that has no formula for it. With no b or seed, its default."""
    model = require(model, ResampledCovariance, "Resampling by se=, b= or seed=")
    if b is None and seed is None:
        return resolve_vcov(model)
    b = b or RESAMPLES
    return _of_matrix(model, model.resampled_covariance(b, seed), f"from {b:,} resamples")


def _of_matrix(model: HasCovariance, given: Any, kind: str) -> Covariance:
    return Covariance(
        model, DegreesOfFreedom(model.df_residual), _read_matrix(model, given), kind, raw=True
    )


def _computed(model: HasCovariance, sandwich: Sandwich | None) -> Covariance:
    if sandwich is not None:
        return sandwich_covariance(require(model, HasScores, "A sandwich covariance"), sandwich)
    if offers(model, ResampledCovariance):
        return resampled(model, None, 0)  # a fixed seed, so that a model's tables agree
    return own_covariance(model)


def own_covariance(model: HasCovariance) -> Covariance:
    """The covariance that a model's own assumptions give."""
    return model.special_covariance() or Covariance(model, DegreesOfFreedom(model.df_residual))


def _read_matrix(model: HasCovariance, given: Any) -> Array:
    """The kept coefficients' part of a user's matrix. Labels are matched when it has them."""
    kept, p = model.factorization.kept, len(model.coef_array)
    if isinstance(given, pd.DataFrame) and not isinstance(given.columns, pd.RangeIndex):
        given = _by_label(model, given)
    try:
        matrix = np.array(given, dtype=float)
    except (TypeError, ValueError):
        matrix = np.empty(0)
    if matrix.shape == (p, p):
        matrix = matrix[np.ix_(kept, kept)]
    if matrix.shape != (len(kept), len(kept)):
        found = " x ".join(map(str, matrix.shape)) if matrix.ndim == 2 else type(given).__name__
        raise LmpyError(f'vcov must be a name such as "HC3" or a {p} x {p} matrix, not {found}.')
    if np.isinf(matrix).any():
        raise LmpyError("vcov has infinite entries.")
    scale = np.sqrt(np.abs(matrix.diagonal()))
    if (np.abs(matrix - matrix.T) > 1e-5 * np.outer(scale, scale)).any():
        raise LmpyError("vcov is not symmetric, so it is not a covariance matrix.")
    return matrix


def _by_label(model: HasCovariance, table: pd.DataFrame) -> pd.DataFrame:
    names = model.coef_names
    wanted = names[model.factorization.kept]
    if isinstance(table.index, pd.RangeIndex) and len(table) == table.shape[1]:
        table = table.set_axis(table.columns)
    for labels in (table.index, table.columns):
        if absent := [name for name in wanted if name not in labels]:
            raise LmpyError(f"vcov has no row and column for {listing(absent)}.")
        if extra := [name for name in labels if name not in names]:
            raise LmpyError(f"vcov belongs to another model: this one has no {listing(extra)}.")
    return table.loc[wanted, wanted]


@needs(HasCovariance)
def vcov(
    model: HasCovariance,
    /,
    type: VcovType | None = None,
    *,
    cluster: ClusterLike | None = None,
    lag: Lag = None,
    order_by: OrderLike | None = None,
    b: int | None = None,
    seed: SeedLike = None,
) -> ResultTable:
    """The covariance matrix of the coefficients: classical, or a sandwich estimate.

    Parameters
    ----------
    model : fitted model
    type : {"const", "HC0", "HC1", "HC2", "HC3", "HC4", "CR2", "HAC"}, optional
        By default the model's own, which is classical ("const") unless the fit named another.
        With `cluster` it is "CR2", with Bell-McCaffrey degrees of freedom, or else the best that
        is defined and within reach; the other types test on the fewest clusters less one.
    cluster : str, array, DataFrame or list of these, optional
        A label for each row, or a formula: ``"a + b"`` is two ways of clustering, and ``"a:b"``
        is one, by their combinations.
    lag : int or "auto", optional
        The last lag of Newey and West's estimate. Without it, "HAC" uses equal-weighted cosines.
    order_by : str, array or False, optional
        Each row's time, for "HAC". By default it is that of the fit's panel, else a date in the
        index, else the row's place. Missing periods and rows stay as gaps; False takes the rows
        as they come, with none.
    b, seed : int, optional
        The number of resamples and their seed, for a covariance that has no formula: that of `lad`.

    Returns
    -------
    DataFrame
        An aliased coefficient has a row and a column of NaN, and by default so has one that
        rests on a single cluster or period. Pass the matrix as ``vcov=`` to `summary` and the
        other functions, with the same fit: it brings its degrees of freedom.

    Examples
    --------
    >>> from lmpy import datasets, lm, vcov
    >>> m = lm("mpg ~ wt", data=datasets.load("mtcars"))
    >>> [round(float(v.loc["wt", "wt"]), 3) for v in (vcov(m), vcov(m, "HC3"))]
    [0.313, 0.545]
    >>> vcov(m, cluster=["cyl", "gear"]).shape
    (2, 2)
    """
    is_serial = lag is not None or order_by is not None
    if b is not None or seed is not None:
        if type is not None or cluster is not None or is_serial:
            raise LmpyError(
                "b= and seed= are for resampling, so they go with no type, cluster or lag."
            )
        return covariance_frame(resampled(model, b, seed))
    return covariance_frame(named_covariance(model, type, cluster, lag, order_by))


def named_covariance(
    model: HasCovariance, type: str | None, cluster: Any, lag: Lag, order_by: Any
) -> Covariance:
    """The covariance that the arguments of `vcov` name."""
    if lag is None and order_by is None:
        return _requested(model, type, cluster, argument="type")
    return _computed(model, read_sandwich(type, cluster, lag, order_by))
