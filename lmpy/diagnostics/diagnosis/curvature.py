"""Whether a curve or a product is missing from a model.

A curve must pass the classical F test, and pass it again with the variance that the residuals
show where the curve has its leverage. So a fan or a cluster is not taken for a bend.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from lmpy.diagnostics.diagnosis.curves import CandidateCurve, candidate_curves
from lmpy.diagnostics.diagnosis.evidence import Evidence, Residuals
from lmpy.diagnostics.diagnosis.findings import SIGNIFICANCE, Finding
from lmpy.protocol import LocallyLinear
from lmpy.support.arrays import Array, column_squares
from lmpy.support.distributions import f_p_value
from lmpy.support.tuning import LARGE_CELLS

MIN_SHARE = 0.01
_SPANNED = 1e-10
_FEWEST_DF = 2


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
