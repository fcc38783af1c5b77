"""The criteria that trade a fit's error against its size, and compare(), which tabulates them."""

import math
from collections.abc import Sequence
from dataclasses import replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from lmpy.design.layout import make_unique
from lmpy.inference.extractors import nobs
from lmpy.inference.nested import check_same_data
from lmpy.inference.update import refit_with
from lmpy.printing.table import ResultTable, result_table
from lmpy.protocol import (
    HasCovariance,
    HasLikelihood,
    LeastSquares,
    Likelihood,
    Model,
    OneResponse,
    is_ordinary_fit,
    needs,
    offers,
    require,
)
from lmpy.support.argument_types import ColumnLike
from lmpy.support.calls import one_call
from lmpy.support.checks import SeedLike
from lmpy.support.errors import LmpyError, warn
from lmpy.support.labels import label_index
from lmpy.validation.cv import cross_validate
from lmpy.validation.folds import assign_folds


class ExtractedAic(NamedTuple):
    """The number of coefficients estimated, and the criterion."""

    edf: int
    aic: float


def penalized(rss: Any, rank: Any, n: int, scale: float = 0.0, k: float = 2.0) -> Any:
    """AIC up to a constant or, when the error variance `scale` is known, Mallows' Cp."""
    if scale:
        return rss / scale - n + k * rank
    with np.errstate(divide="ignore"):
        return n * np.log(rss / n) + k * rank


def check_penalty(scale: Any, k: Any) -> None:
    """Refuse a variance or a penalty that cannot be one."""
    for name, value in (("scale", scale), ("k", k)):
        if not (isinstance(value, Real) and 0 <= float(value) < math.inf):
            raise LmpyError(f"{name} must be a number of at least 0, not {value!r}.")


@needs(LeastSquares)
def extract_aic(model: LeastSquares, /, scale: float = 0.0, k: float = 2.0) -> ExtractedAic:
    """The criterion that `step` minimizes: ``n log(RSS / n) + k edf``.

    It differs from `aic` by a constant that is the same for all models of the same rows.

    Parameters
    ----------
    model : LmResult
    scale : float
        A known error variance. If positive, the criterion is ``RSS / scale - n + k edf``.
    k : float
        The penalty for each coefficient; ``log(n)`` gives BIC.

    Returns
    -------
    tuple
        ``edf`` and ``aic``.

    Examples
    --------
    >>> from lmpy import datasets, extract_aic, lm
    >>> edf, value = extract_aic(lm("mpg ~ wt + hp", data=datasets.load("mtcars")))
    >>> edf, round(value, 2)
    (3, 63.84)
    """
    check_penalty(scale, k)
    value = penalized(model.factorization.rss, model.rank, model.counts.n_obs, scale, k)
    return ExtractedAic(model.rank, float(value))


@needs(LeastSquares)
def mallows_cp(
    model: LeastSquares, /, full: LeastSquares | None = None, *, scale: float | None = None
) -> float:
    """Mallows' Cp, ``RSS / s2 - n + 2 p``, which is near p for a model without bias.

    Parameters
    ----------
    model : LmResult
    full : LmResult, optional
        The largest model under study, fitted to the same rows. Its variance estimate is s2.
    scale : float, optional
        s2 itself, in place of `full`.

    Returns
    -------
    float

    Examples
    --------
    >>> from lmpy import datasets, lm, mallows_cp
    >>> mtcars = datasets.load("mtcars")
    >>> round(mallows_cp(lm("mpg ~ wt + hp", data=mtcars), lm("mpg ~ .", data=mtcars)), 3)
    1.771
    """
    if (full is None) == (scale is None):
        raise LmpyError(
            "Cp needs an error variance: give either the largest model as full=, or scale=."
        )
    if full is not None:
        require(full, LeastSquares, "full=")
        check_same_data([model, full])
        scale = reference_variance(full.factorization.rss, full.df_residual)
    if not scale:
        raise LmpyError("scale must be positive.")
    return extract_aic(model, scale).aic


def reference_variance(rss: float, df: int) -> float:
    """The largest model's estimate of the error variance, on which Cp rests."""
    if df <= 0 or rss == 0:
        raise LmpyError(
            "The largest model fits the data exactly, so it gives no error variance for Cp. "
            "Pass scale=."
        )
    return rss / df


@one_call
def compare(
    *models: Model,
    names: Sequence[str] | None = None,
    folds: Any = None,
    repeats: int = 1,
    groups: ColumnLike | None = None,
    seed: SeedLike = None,
) -> ResultTable:
    """Tabulate the criteria of models that were fitted to the same rows.

    Parameters
    ----------
    *models : fitted models
        From `lm` or other estimators. They need not be nested.
    names : list of str, optional
        The rows' labels; by default the formulas.
    folds, repeats, groups, seed
        As in `cv`. All models share the folds, and are scored on the rows that all can predict.

    Returns
    -------
    DataFrame
        Columns df (the coefficients estimated), adj_r_squared, cp, aic, bic, cv_mse and cv_se,
        with NaN where a model has no such measure. Cp takes its variance from the
        least-squares model with the most coefficients.

    Examples
    --------
    >>> from lmpy import compare, datasets, lm
    >>> cats = datasets.load("cats")
    >>> compare(lm("Hwt ~ Bwt", data=cats), lm("Hwt ~ Sex * Bwt", data=cats), folds="loo").round(2)
                     df  adj_r_squared    cp     aic     bic  cv_mse  cv_se
    Hwt ~ Bwt         2           0.64  4.08  520.12  529.03    2.16   0.28
    Hwt ~ Sex * Bwt   4           0.65  4.00  519.98  534.83    2.14   0.27
    """
    if not models:
        raise LmpyError("compare() needs at least one model.")
    for model in models:
        require(model, OneResponse, "compare()")
    if names is not None and (isinstance(names, str) or len(names) != len(models)):
        raise LmpyError(f"names must be a list with a label for each of the {len(models)} models.")
    check_same_data(models, given_weights=True)
    columns = {
        "df": [_df(model) for model in models],
        "adj_r_squared": [np.nan if m.learns_weights else m.goodness.adj_r_squared for m in models],
        "cp": _cp(models),
    }
    likelihoods, notes = _comparable_likelihoods(models)
    columns["aic"] = [one.criterion(2) if one else np.nan for one in likelihoods]
    columns["bic"] = [one.criterion(np.log(one.n)) if one else np.nan for one in likelihoods]
    columns["cv_mse"], columns["cv_se"] = _errors(models, folds, repeats, groups, seed)
    labels = make_unique([_label(model) for model in models]) if names is None else list(names)
    return result_table(columns, label_index(labels), notes=notes)


def _label(model: Model) -> str:
    return model.formula if is_ordinary_fit(model) else f"{model.call.name}: {model.formula}"


def _df(model: Model) -> float:
    """The degrees of freedom that a model uses, if it counts them."""
    return nobs(model) - model.df_residual if offers(model, HasCovariance) else np.nan


def _comparable_likelihoods(models: Sequence[Model]) -> tuple[list[Likelihood | None], list[str]]:
    """Each model's likelihood, or None where it cannot be set beside the others; and why."""
    found = [
        m.likelihood() if offers(m, HasLikelihood) and not m.learns_weights else None
        for m in models
    ]
    notes = []
    if any(model.learns_weights for model in models):
        notes.append(
            "A fit that estimated its weights has no AIC or BIC: they would count as free."
        )
    if len({one.key for one in found if one}) > 1:
        notes.append(
            "These restricted likelihoods do not compare, so AIC and BIC are those of fits by ML."
        )
        for i, (model, one) in enumerate(zip(models, found)):
            if one and one.key != "ML":
                again: Any = None if model.rows is None else refit_with(model, method="ML")
                found[i] = again and again.likelihood()
    return found, notes


def _cp(models: Sequence[Model]) -> list[float]:
    """Sums of squares under weights that an estimator chose are on a scale of their own."""
    fits = [m for m in models if is_ordinary_fit(m)]
    scale = max(fits, key=lambda m: (m.rank, -m.factorization.rss)).variance if fits else np.nan
    return [
        penalized(m.factorization.rss, m.rank, m.counts.n_obs, scale)
        if is_ordinary_fit(m) and scale > 0
        else np.nan
        for m in models
    ]


def _errors(
    models: Sequence[Model], folds: Any, repeats: int, groups: Any, seed: Any
) -> tuple[list[float], list[float]]:
    """Each model's cross-validated error and its standard error."""
    with_rows = [model for model in models if model.rows is not None]
    if len(with_rows) < len(models):
        warn("A model loaded from a file or fitted in chunks has no rows to cross-validate.")
    results = {}
    if with_rows:
        frame = with_rows[0].frame
        shared = assign_folds(
            frame, folds, groups=groups, repeats=repeats, seed=seed, any_splits=True
        )
        for model in with_rows:
            same_source = model.frame.source.index.equals(frame.source.index)
            results[model] = cross_validate(
                model, shared if same_source else replace(shared, members=None)
            )
            results[model].report()
        gaps = np.logical_or.reduce([result.unpredicted for result in results.values()])
        results = {model: result.without(gaps) for model, result in results.items()}
    return (
        [results[m].mse if m in results else np.nan for m in models],
        [results[m].se if m in results else np.nan for m in models],
    )
