"""Whether a curve or a product is missing from a model, and how a formula would write it.

A curve must pass the classical F test, and pass it again with the variance that the residuals
show where the curve has its leverage. So a fan or a cluster is not taken for a bend.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain

import numpy as np

from lmpy.diagnostics.diagnosis.evidence import (
    FIT,
    SIGNIFICANCE,
    Evidence,
    Finding,
    Predictor,
    Residuals,
    fitted_predictor,
)
from lmpy.protocol import LocallyLinear
from lmpy.support.arrays import Array, column_squares
from lmpy.support.distributions import f_p_value
from lmpy.support.tuning import LARGE_CELLS

MIN_SHARE = 0.01
_SPANNED = 1e-10
_FEWEST_DF = 2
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


@dataclass(eq=False)
class Trial:
    """A curve, an orthonormal `basis` for what it adds, and the residuals' share in that."""

    curve: CandidateCurve
    basis: Array
    share: float
    statistic: float
    p_value: float

    @property
    def in_fit(self) -> bool:
        """Whether it is a curve in the fitted values, which no formula can add."""
        return self.curve.subject.endswith("the fit")

    @property
    def rank(self) -> tuple[float, float]:
        """Lower for a better curve. P-values underflow on long data, and then the share decides."""
        return self.p_value, 1e-3 * len(self.basis) - self.share


def curvature(evidence: Evidence, groups: Array | None, uneven: bool) -> tuple[Finding, Residuals]:
    """The finding, and the residuals without any curve that it flags.

    Rows with the same code in `groups` may be correlated, and an `uneven` spread calls for a
    more cautious sandwich.
    """
    residuals = evidence.residuals
    own, overall = _best_trials(evidence, groups, uneven)
    if (best := own or overall) is None:
        return Finding.unchecked("the model leaves no curve to test"), residuals
    if own and overall and overall.p_value < own.p_value and overall.share > 1.5 * own.share:
        best = overall
    p = min(1.0, *(trial.p_value for trial in (own, overall) if trial))
    flagged = p < SIGNIFICANCE and best.share >= MIN_SHARE
    remedies = []
    if evidence.fit.is_linear and own and (own is best or own.p_value < SIGNIFICANCE):
        change = own.curve.changes[-(len(own.basis) < own.curve.width)]
        remedies.append(f"update({{m}}, {f'. ~ . {change}'!r})")
    if evidence.suits_boxcox and best is overall:
        remedies.insert(0, "boxcox({m})")
    detail = f"A {best.curve.subject} would explain {best.share:.1%} of the residual variance."
    effect, calls = f"{best.share:.1%} of residual variance", (*remedies, "plot({m}, which=1)")
    finding = Finding(flagged, effect, best.share, p, detail, calls)
    return finding, residuals.without(best.basis) if flagged and best.share < 1 else residuals


def _best_trials(
    evidence: Evidence, groups: Array | None, uneven: bool
) -> tuple[Trial | None, Trial | None]:
    """The best curve in the predictors, and the best in the fit."""
    residuals, best = evidence.residuals, dict[bool, Trial]()
    for trial in _classical_trials(evidence.fit, candidate_curves(evidence)):
        rival = best.get(trial.in_fit)
        if rival is None or trial.rank < rival.rank:  # the second test can only raise its p-value
            trial.p_value = max(trial.p_value, _robust_p_value(trial, residuals, groups, uneven))
            best[trial.in_fit] = trial if rival is None or trial.rank < rival.rank else rival
    return best.get(False), best.get(True)


def _classical_trials(fit: LocallyLinear, curves: list[CandidateCurve]) -> Iterator[Trial]:
    """The curves that add something, a batch at a time and the best of each batch first."""
    residuals = fit.weighted_residuals / math.sqrt(fit.rss)
    step = max(1, LARGE_CELLS // (3 * len(residuals)))
    for start in range(0, len(curves), step):
        batch, trials = curves[start : start + step], []
        for curve, basis in zip(batch, _added_bases(fit, batch)):
            if len(basis) and (df := fit.df_residual - len(basis)) >= _FEWEST_DF:
                share = float(np.square(basis @ residuals).sum())
                share = 1.0 if share > 1 - _SPANNED else share
                f = share / len(basis) / ((1 - share) / df) if share < 1 else math.inf
                p = curve.rivals * float(f_p_value(f, len(basis), df))
                trials.append(Trial(curve, basis, share, f, p))
        yield from sorted(trials, key=lambda trial: trial.rank)


def _added_bases(fit: LocallyLinear, curves: list[CandidateCurve]) -> Iterator[Array]:
    """For each curve, orthonormal rows that span its weighted columns less the design's span."""
    design, basis, frame = fit.centred_design, fit.factorization.to_orthonormal, fit.frame
    columns = np.vstack([curve.columns() for curve in curves]).T
    weighted = frame.weighted(columns)
    sizes = np.sqrt(np.einsum("ik,ik->k", columns, weighted))  # each column's weighted length
    columns -= design.dot(basis @ (basis.T @ design.cross(weighted)))
    columns /= np.where(sizes > 0, sizes, 1.0)
    ends = np.cumsum([curve.width for curve in curves])
    for rows in np.split(frame.rooted(columns).T, ends[:-1]):
        variances, directions = np.linalg.eigh(rows @ rows.T)
        new = variances > _SPANNED
        yield (directions[:, new] / np.sqrt(variances[new])).T @ rows


def _robust_p_value(
    trial: Trial, residuals: Residuals, groups: Array | None, uneven: bool
) -> float:
    """The p-value of F over its design effect (Rao and Scott), which a sandwich estimates."""
    if trial.share == 1:
        return 0.0
    basis, left = trial.basis, residuals.without(trial.basis)
    shares, df = column_squares(basis), float(left.df)
    if groups is None:
        slack = left.slack
        if (shares[slack == 0] > _SPANNED).any():  # it would fit a row exactly
            return math.inf
        own, squares = shares / len(basis), np.square(left.standardized)
        meat = shares @ (squares / np.where(slack > 0, slack, 1) if uneven else squares)  # HC3, HC2
    else:
        scores = np.array([np.bincount(groups, row * left.values) for row in basis])
        own = np.bincount(groups, shares) / len(basis)
        if own.max() > 1 - _SPANNED:
            return math.inf
        meat = np.square(scores / (1 - own)).sum() * left.df / (left.values @ left.values)
    if uneven or groups is not None:  # the sandwich rests on so many rows or groups, in effect
        df = min(df, max(1 / float(own @ own) - 1, 1.0))
    statistic = trial.statistic / max(meat / len(basis), _SPANNED)
    return trial.curve.rivals * float(f_p_value(statistic, len(basis), df))
