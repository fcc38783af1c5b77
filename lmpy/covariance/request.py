"""From `vcov=` and `cluster=` to a covariance, and vcov(), which gives its matrix."""

from functools import singledispatch
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd

from lmpy.covariance.combinations import Covariance, Freedom
from lmpy.covariance.sandwich import Sandwich, read_sandwich, sandwich_covariance
from lmpy.printing.annotated import AnnotatedTable
from lmpy.protocol import (
    HasCovariance,
    HasScores,
    Model,
    ResampledCovariance,
    needs,
    offers,
    require,
)
from lmpy.support.arrays import Array
from lmpy.support.checks import SeedLike
from lmpy.support.errors import LmpyError, listing
from lmpy.support.labels import float_frame

VcovType: TypeAlias = Literal["const", "HC0", "HC1", "HC2", "HC3", "HC4", "HAC"]
Vcov: TypeAlias = "VcovType | pd.DataFrame | Array | Covariance | None"

RESAMPLES = 1000


class CovarianceMatrix(AnnotatedTable):
    """A DataFrame that remembers how it was made. Anything derived from it is a plain one."""

    _metadata = [*AnnotatedTable._metadata, "_kind", "_middle", "_freedom"]
    _kind: str | None = None
    _middle: Array | None = None
    _freedom: Freedom | None = None


def covariance_frame(covariance: Covariance) -> CovarianceMatrix:
    """The labelled matrix, which `resolve_vcov` turns back into the same covariance."""
    names = covariance.model.coef_names
    table = float_frame(covariance.matrix, names, names, CovarianceMatrix)
    if not covariance.raw:
        table._kind, table._middle = covariance.kind, covariance.middle
        table._freedom = covariance.freedom
    return table


def resolve_vcov(model: HasCovariance, vcov: Vcov = None, cluster: Any = None) -> Covariance:
    """The covariance that the two arguments mean. With neither, it is the model's default."""
    if vcov is None and cluster is None:
        vcov, cluster = model.covariance_request
    if vcov is None or isinstance(vcov, str):
        return _computed(model, read_sandwich(vcov, cluster, argument="vcov"))
    if cluster is not None:
        raise LmpyError("cluster= goes with a type's name as vcov=; a matrix is complete.")
    if isinstance(vcov, Covariance) and vcov.model is model:
        return vcov
    if isinstance(vcov, CovarianceMatrix) and vcov._freedom and vcov.index.equals(model.coef_names):
        remembered = Covariance(model, vcov._freedom, vcov._middle, vcov._kind)
        fits = vcov._middle is None or len(vcov._middle) == model.rank
        # The matrix may have been edited in place, or belong to another model.
        if fits and _same(remembered.matrix, vcov.to_numpy()):
            return remembered
    return _of_matrix(model, vcov, "the matrix supplied")


def resampled(model: Model, b: int | None, seed: SeedLike) -> Covariance:
    """The covariance of a model that has no formula for it."""
    model, b = require(model, ResampledCovariance, "Resampling by se=, b= or seed="), b or RESAMPLES
    return _of_matrix(model, model.resampled_covariance(b, seed), f"from {b:,} resamples")


def _of_matrix(model: HasCovariance, given: Any, kind: str) -> Covariance:
    return Covariance(model, Freedom(model.df_residual), _read_matrix(model, given), kind, raw=True)


def _same(a: Array, b: Array) -> bool:
    return a.shape == b.shape and np.allclose(a, b, rtol=1e-13, atol=0, equal_nan=True)


def _computed(model: HasCovariance, sandwich: Sandwich | None) -> Covariance:
    if sandwich is not None:
        scored = require(model, HasScores, "A sandwich covariance")
        return Covariance(model, Freedom(model.df_residual), *sandwich_covariance(scored, sandwich))
    if offers(model, ResampledCovariance):
        return resampled(model, None, 0)  # a fixed seed, so that a model's tables agree
    return own_covariance(model)


@singledispatch
def own_covariance(model: HasCovariance) -> Covariance:
    """The covariance that a model's own assumptions give. An estimator may register another."""
    return Covariance(model, Freedom(model.df_residual))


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
    cluster: Any = None,
    lag: int | None = None,
    b: int | None = None,
    seed: SeedLike = None,
) -> pd.DataFrame:
    """The covariance matrix of the coefficients: classical, or a sandwich estimate.

    Parameters
    ----------
    model : fitted model
    type : {"const", "HC0", "HC1", "HC2", "HC3", "HC4", "HAC"}, optional
        "const", the classical matrix, by default; "HC1" with `cluster`; "HAC" with `lag`.
    cluster : str, array, DataFrame or list of these, optional
        Each row's cluster, as a column, an R expression or a value for each row of the data.
        Several give multi-way clustering.
    lag : int, optional
        The last lag in the Newey-West estimate. By default it is chosen from the data.
    b, seed : int, optional
        The number of resamples and their seed, for a covariance that has no formula: that of `lad`.

    Returns
    -------
    DataFrame
        An aliased coefficient has a row and a column of NaN. Pass it as ``vcov=`` to `summary`
        and the other functions, whose printouts then say what kind it is.

    Examples
    --------
    >>> from lmpy import datasets, lm, vcov
    >>> m = lm("mpg ~ wt", data=datasets.load("mtcars"))
    >>> [round(float(v.loc["wt", "wt"]), 3) for v in (vcov(m), vcov(m, "HC3"))]
    [0.313, 0.545]
    >>> vcov(m, cluster=["cyl", "gear"]).shape
    (2, 2)
    """
    if type is None and cluster is None and lag is None:
        drawn = b is not None or seed is not None
        return covariance_frame(resampled(model, b, seed) if drawn else resolve_vcov(model))
    if b is not None or seed is not None:
        raise LmpyError("b= and seed= are for resampling, so they go with no type, cluster or lag.")
    return covariance_frame(_computed(model, read_sandwich(type, cluster, lag)))
