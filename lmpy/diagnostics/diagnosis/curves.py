"""The curves that `diagnose` tries adding to a model, and how a formula writes each."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import chain

import numpy as np

from lmpy.diagnostics.diagnosis.evidence import Evidence, fitted_predictor
from lmpy.diagnostics.diagnosis.predictors import FIT, Predictor
from lmpy.support.arrays import Array

SPLINE_DF = 5
# A factor of more levels would spend too many degrees of freedom on a product.
MAX_LEVELS = 8
MAX_PRODUCTS = 12
# Curves of a predictor, products and curves of the fit share the chance of a false alarm.
_KINDS = 3
_DF_FOR_CUBIC, _DF_FOR_SPLINE = 8, 20
_MAX_SCREENED_CELLS = 10_000_000


@dataclass(eq=False)
class CandidateCurve:
    """Columns to try, as the rows that `columns` makes, and the `changes` that add them.

    The first change of a formula suits a model that spans none of the columns, and the last one
    any other. Its p-value is multiplied by `rivals`, for the others that are tried too.
    """

    subject: str
    columns: Callable[[], Array]
    width: int
    changes: tuple[str, ...]
    rivals: int


def candidate_curves(evidence: Evidence) -> list[CandidateCurve]:
    """Powers and a spline of each numeric predictor, products of two, and powers of the fit."""
    fit = evidence.fit
    centred = fit.spec.terms.intercept or any(x.levels for x in evidence.predictors)
    numeric = [x for x in evidence.predictors if not x.levels]
    if len(evidence.predictors) < 2 and fit.is_linear:
        return [curve for x in numeric for curve in _bends(evidence, x, centred, 1)]
    own = [_bends(evidence, x, centred, _KINDS * len(numeric)) for x in numeric]
    overall = [_bends(evidence, x, centred, _KINDS) for x in fitted_predictor(fit)]
    return [*chain(*own), *_products(evidence, centred), *chain(*overall)]


def _scaled(values: Array, centred: bool) -> Array:
    """So that powers neither overflow nor lose digits to a large mean."""
    values = values - values.mean() if centred else values
    return np.asarray(values / np.abs(values).max())


def _bends(evidence: Evidence, x: Predictor, centred: bool, count: int) -> list[CandidateCurve]:
    name, df, values = x.name, evidence.fit.df_residual, _scaled(x.values, centred)
    subject, square, cube = f"curve in {name}", f"+ I({name}^2)", f"+ I({name}^3)"
    # A square is by far the commonest, so it is held to a lower bar.
    curves = [CandidateCurve(subject, lambda: np.square(values)[None], 1, (square,), 2 * count)]
    if df >= _DF_FOR_CUBIC:
        changes = (f"{square} {cube}", cube)
        curves.append(
            CandidateCurve(subject, partial(_square_and_cube, values), 2, changes, 4 * count)
        )
    if df >= _DF_FOR_SPLINE and name != FIT:
        knots = np.sort(values)[np.linspace(0, len(values) - 1, SPLINE_DF + 1).astype(np.intp)]
        if (np.diff(knots) > 0).all():
            spline, labels = f"ns({name}, {SPLINE_DF})", evidence.fit.spec.terms.labels
            alone = [label for label in labels if name in label.split(":")] == [name]
            changes = (f"+ {spline}", f"- {name} + {spline}" if alone else f"+ {spline}[, -1]")
            columns = partial(_natural_spline, values, knots)
            curves.append(CandidateCurve(subject, columns, SPLINE_DF, changes, 4 * count))
    return curves


def _square_and_cube(values: Array) -> Array:
    squares = np.square(values)
    return np.array([squares, squares * values])


def _natural_spline(values: Array, knots: Array) -> Array:
    """The span of `ns`, by truncated powers, which cost far less than B-splines."""
    past = np.maximum(values - knots[:-1, None], 0.0)
    past *= past * past
    past /= (knots[-1] - knots[:-1])[:, None]
    past[:-1] -= past[-1]
    past[-1] = values
    return np.asarray(past)


def _product_columns(x: Predictor, centred: bool) -> Array:
    if not x.levels:
        return _scaled(x.values, centred)[None]
    indicators = x.values == np.arange(1, x.levels)[:, None]
    return np.asarray(indicators - indicators.mean(axis=1, keepdims=True))


def _products(evidence: Evidence, centred: bool) -> list[CandidateCurve]:
    """The products that the model lacks. Of many, those that the residuals most resemble."""
    usable = [x for x in evidence.predictors if x.levels <= MAX_LEVELS]
    if len(usable) < 2:
        return []
    places = {x.name: i for i, x in enumerate(usable)}
    lacking = ~np.tri(len(usable), dtype=bool)
    terms = evidence.fit.spec.terms
    for term in terms.terms:
        members = [places[text] for v in term if (text := terms.variables[v].text) in places]
        lacking[np.ix_(members, members)] = False
    pairs = np.argwhere(lacking)
    count = len(pairs)
    if count > MAX_PRODUCTS:
        scores = _resemblances(evidence, usable, centred)[lacking]
        pairs = pairs[np.argsort(-scores, kind="stable")[:MAX_PRODUCTS]]
    return [_product(usable[i], usable[j], centred, _KINDS * count) for i, j in pairs.tolist()]


def _product(a: Predictor, b: Predictor, centred: bool, rivals: int) -> CandidateCurve:
    def columns() -> Array:
        products = _product_columns(a, centred)[:, None] * _product_columns(b, centred)
        return np.asarray(products.reshape(-1, len(a.values)))

    width = max(a.levels - 1, 1) * max(b.levels - 1, 1)
    subject = f"product of {a.name} and {b.name}"
    return CandidateCurve(subject, columns, width, (f"+ {a.name}:{b.name}",), rivals)


def _resemblances(evidence: Evidence, predictors: list[Predictor], centred: bool) -> Array:
    """For every pair at once, a z-score of its product against the residuals."""
    fit, widths = evidence.fit, np.array([max(x.levels - 1, 1) for x in predictors])
    rows = slice(None, None, 1 + len(fit.frame.y) * int(widths.sum()) // _MAX_SCREENED_CELLS)
    columns = np.vstack([_product_columns(x, centred)[:, rows] for x in predictors])
    sums = (columns * fit.score_values[rows]) @ columns.T
    columns *= columns
    sizes = (columns * fit.frame.every_weight[rows]) @ columns.T
    chi_squares = np.square(sums) / np.where(sizes > 0, sizes * fit.variance, np.inf)
    starts, df = np.cumsum(widths) - widths, np.outer(widths, widths)
    totals = np.add.reduceat(np.add.reduceat(chi_squares, starts), starts, axis=1)
    return np.asarray((totals - df) / np.sqrt(df))
