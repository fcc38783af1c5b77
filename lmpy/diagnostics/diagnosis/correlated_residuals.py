"""Whether each residual follows the one before it, by more than the design makes it.

Residuals that share a coefficient are correlated by construction: by -1/2 in a group of three. So
the Durbin-Watson statistic is judged by its own mean and variance on this design.
"""

import math

import numpy as np
from scipy import special

from lmpy.design.grouping import one_way, read_grouping
from lmpy.diagnostics.diagnosis.evidence import DOUBT, SIGNIFICANCE, Evidence, Finding, Residuals
from lmpy.diagnostics.serial import durbin_watson, durbin_watson_moments
from lmpy.formula.nodes import quote_name
from lmpy.protocol import LocallyLinear
from lmpy.support.arrays import Array
from lmpy.support.distributions import f_p_value
from lmpy.support.errors import LmpyError

MIN_CORRELATION = 0.1
# Beyond this rank the exact moments cost more than so many simulated fits.
_MAX_EXACT_RANK, _SIMULATIONS = 300, 200
_SORTED_STEPS = 12
_FEWEST_CLUSTERS, _SEARCHED_COLUMNS = 5, 50
_SHORT_SERIES = 50


def correlated_residuals(evidence: Evidence, residuals: Residuals, uneven: bool) -> Finding:
    """The lag-1 correlation, where `residuals` lack any curve and may be `uneven` in spread."""
    fit = evidence.fit
    if not evidence.dated and _sorted_by_response(evidence):
        return Finding.unchecked("the rows are sorted by the response")
    mean, deviation = _null_moments(fit)
    if not deviation > 1e-8:
        return Finding.unchecked("the design fixes their correlation")
    # A missing curve makes neighbours alike too, so it must show with the curve and without.
    r = min(
        ((mean - durbin_watson(e)) / 2 for e in (fit.weighted_residuals, residuals.values)), key=abs
    )
    if uneven:
        squares = np.square(residuals.values)
        deviation *= math.sqrt(max(1.0, (squares[1:] * squares[:-1]).mean() / squares.mean() ** 2))
    p = float(2 * special.ndtr(-2 * abs(r) / deviation))
    flagged = p < SIGNIFICANCE and abs(r) >= MIN_CORRELATION
    clusters = evidence.clusters
    inside = clusters is not None and np.mean(clusters[1:] == clusters[:-1]) > MIN_CORRELATION
    covered = bool(inside or evidence.allows_serial)
    advice = _advice(evidence, residuals.values, r) if flagged and not covered else ("", ())
    return Finding(flagged, f"lag-1 correlation {r:.2f}", r, p, *advice).allowed_if(covered)


def _null_moments(fit: LocallyLinear) -> tuple[float, float]:
    if fit.rank <= _MAX_EXACT_RANK:
        return durbin_watson_moments(fit, fit.frame.counted)
    design, basis, rooted = fit.centred_design, fit.factorization.to_orthonormal, fit.frame.rooted
    errors = np.random.default_rng(0).standard_normal((design.n, _SIMULATIONS))
    errors -= rooted(design.dot(basis @ (basis.T @ design.cross(rooted(errors)))))
    statistics = [durbin_watson(column) for column in errors.T]
    return float(np.mean(statistics)), float(np.std(statistics, ddof=1))


def _sorted_by_response(evidence: Evidence) -> bool:
    """Whether the response never turns among rows that are alike, as a time series would."""
    steps = np.sign(np.diff(evidence.fit.frame.y))
    changes = [(np.sign(np.diff(x.values)), x.levels) for x in evidence.predictors]
    anywhere = np.ones(len(steps), dtype=bool)
    in_group = np.all([anywhere, *(change == 0 for change, levels in changes if levels)], axis=0)
    tied = np.all([anywhere, *(change == 0 for change, _ in changes)], axis=0)

    def one_way_only(signs: Array) -> bool:
        return bool(abs(signs.sum()) == np.count_nonzero(signs) >= _SORTED_STEPS)

    def trends(rows: Array) -> bool:
        return any(one_way_only(change[rows]) for change, levels in changes if not levels)

    return any(
        one_way_only(steps[rows]) and not trends(rows) for rows in (anywhere, in_group, tied)
    )


def _advice(evidence: Evidence, residuals: Array, r: float) -> tuple[str, tuple[str, ...]]:
    lead = f"Each residual has correlation {r:.2f} with the one before"
    runs = [x.name for x in evidence.predictors if x.levels and _in_runs(x.values)]
    if r > 0 and not runs and (name := _dividing_column(evidence.fit, residuals)):
        detail = f"{lead}, within each value of {name}. The standard errors are likely too small."
        return detail, (f"summary({{m}}, cluster={quote_name(name)!r})",)
    detail = (
        f"{lead}. If the rows are in order of time or place, the standard errors are likely too "
        f"{'small' if r > 0 else 'large'}."
    )
    modelled = 'gls({m}, correlation="ar1")'
    if not evidence.fit.is_linear:
        return detail, ('summary({m}, vcov="HAC")',)
    # A level's residuals sum to zero, so over a run of rows a sandwich sees no variance in it.
    if runs or len(residuals) < _SHORT_SERIES:
        return detail, (modelled,)
    return detail, ('summary({m}, vcov="HAC")', modelled)


def _in_runs(codes: Array) -> bool:
    """Whether neighbours share a group about as much more often than by chance as pairs do."""
    chance = np.square(np.bincount(codes) / len(codes)).sum()
    return bool(np.mean(np.diff(codes) == 0) - chance > 0.4 * (1 - chance))


def _dividing_column(fit: LocallyLinear, residuals: Array) -> str | None:
    """A column of the data whose values lie in runs that each have a level of their own."""
    source, steps = fit.frame.source, np.square(np.diff(residuals))
    found = {}
    for name in list(source.positions)[:_SEARCHED_COLUMNS]:
        try:
            groups = read_grouping(fit.frame, one_way(source, name))
        except LmpyError:
            continue
        count = groups.count
        if _FEWEST_CLUSTERS <= count <= len(residuals) / 2 and _in_runs(groups.codes):
            across = np.diff(groups.codes) != 0
            jump = steps[across].mean() / max(steps[~across].mean(), 1e-300)
            found[name] = float(f_p_value(jump, across.sum(), (~across).sum()))
    best = min(found, key=found.__getitem__, default=None)
    return best if best is not None and found[best] < DOUBT else None
