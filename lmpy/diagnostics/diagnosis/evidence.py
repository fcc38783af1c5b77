"""The rows and the residuals on which `diagnose` judges a model."""

from dataclasses import dataclass, replace

import numpy as np

from lmpy.data.values import length, take
from lmpy.design.frame import Counts, ModelFrame
from lmpy.design.grouping import read_grouping, ways_in
from lmpy.design.least_squares import solve_frame
from lmpy.diagnostics.auxiliary import mean_values
from lmpy.diagnostics.diagnosis.predictors import FIT, Predictor, predictors_of, varies
from lmpy.protocol import LeastSquares, LocallyLinear
from lmpy.support.arrays import Array, column_squares
from lmpy.support.tuning import ROUGH_LEVERAGE_NOISE

# So many rows show any effect that is large enough to flag. They are taken in runs, evenly
# spaced, so that neighbours stay together.
MAX_ROWS = 50_000
_ROWS_PER_COLUMN = 10
_RUN = 250


@dataclass(eq=False)
class Residuals:
    """Weighted residuals, with the leverages and degrees of freedom of the fit that left them."""

    values: Array
    leverage: Array
    df: int

    @property
    def slack(self) -> Array:
        """One less the leverage: the share of a row's error that its residual shows."""
        return np.where(self.leverage < 1 - ROUGH_LEVERAGE_NOISE, 1 - self.leverage, 0.0)

    @property
    def standardized(self) -> Array:
        """The residuals over their standard errors, and 0 where there is none."""
        variances = self.slack * (self.values @ self.values / self.df)
        return np.asarray(self.values / np.sqrt(np.where(variances > 0, variances, np.inf)))

    def without(self, basis: Array) -> "Residuals":
        """The residuals of the fit that also has these orthonormal rows as columns."""
        values = self.values - (basis @ self.values) @ basis
        leverage = self.leverage + column_squares(basis)
        return Residuals(values, leverage, self.df - len(basis))

    def innovations(self) -> "Residuals":
        """The part of each residual that the one before it does not predict."""
        values = self.values
        r = values[1:] @ values[:-1] / (values @ values)
        fresh = np.append(values[0] * np.sqrt(1 - r * r), values[1:] - r * values[:-1])
        return replace(self, values=fresh)


@dataclass(eq=False)
class Evidence:
    """A `fit` to rows of positive weight in their order in time, and what its covariance allows.

    It is the model itself, unless that has other rows, another order or very many.
    """

    fit: LocallyLinear
    predictors: list[Predictor]
    clusters: Array | None
    allows_spread: bool
    allows_serial: bool
    dated: bool

    @classmethod
    def of(cls, model: LocallyLinear) -> "Evidence":
        """What there is to judge a model by."""
        vcov, cluster = model.covariance_request
        order = _time_order(model)
        every = np.arange(model.frame.n_obs) if order is None else order
        places = every[_spaced_runs(len(every), max(MAX_ROWS, _ROWS_PER_COLUMN * model.rank))]
        fit = _on_rows(model, model.frame.counted[places])
        if fit.is_perfect or not fit.rss:  # the few rows that have residuals were missed
            places, fit = every, _on_rows(model, model.frame.counted[every])
        clusters = None if cluster is None else _coarsest(model, cluster)[places]
        named = vcov if isinstance(vcov, str) else "const"
        robust = cluster is not None or named != "const"
        return cls(fit, predictors_of(fit), clusters, robust, "HAC" in named, order is not None)

    @property
    def residuals(self) -> Residuals:
        """The residuals of the fit."""
        return Residuals(self.fit.weighted_residuals, self.fit.leverage, self.fit.df_residual)

    @property
    def suits_boxcox(self) -> bool:
        """Whether `boxcox` can look for a power of the response."""
        return self.fit.is_linear and bool(self.fit.frame.y.min() > 0)


def fitted_predictor(fit: LocallyLinear) -> list[Predictor]:
    """The fitted values as a predictor, unless they are constant."""
    values = mean_values(fit)
    return [Predictor(FIT, values)] if varies(values) else []


def _time_order(model: LocallyLinear) -> Array | None:
    """The order of the rows by the dates of the index, if it has a distinct date for each."""
    index = model.frame.of_counted(model.frame.index)
    dated = index.dtype.kind in "mM" or index.inferred_type in ("period", "date", "datetime")
    return index.argsort() if dated and index.is_unique and not index.hasnans else None


def _spaced_runs(n: int, most: int) -> Array:
    if n <= most:
        return np.arange(n)
    starts = np.linspace(0, n - _RUN, most // _RUN).astype(np.intp)
    return np.asarray(starts[:, None] + np.arange(_RUN)).ravel()


def _on_rows(model: LocallyLinear, rows: Array) -> LocallyLinear:
    frame = model.frame
    if len(rows) == len(frame.y) and (np.diff(rows) > 0).all():
        return model
    weights, offset = (v if v is None else v[rows] for v in (frame.weights, frame.offset))
    positions = frame.positions[rows]
    # Gathered once, since the checks read the columns many times.
    values = [value if length(value) == 1 else take(value, positions) for value in frame.values]
    source, none = frame.source.take(positions), frame.dropped[:0]
    part = ModelFrame(source, values, None, none, frame.y[rows], weights, offset, False)
    if not model.is_linear:
        return model.refit(part)
    solved = solve_frame(model.spec, part, model.tol)
    return LeastSquares(model.call, model.spec, part, Counts.of(part), solved, model.tol)


def _coarsest(model: LocallyLinear, cluster: object) -> Array:
    ways = model.call.ways or ways_in(model.frame.source, cluster)
    return min((read_grouping(model.frame, way) for way in ways), key=lambda g: g.count).codes
