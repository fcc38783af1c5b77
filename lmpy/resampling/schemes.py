"""The ways of making a resample: by drawing rows or clusters, or new errors on a fixed design."""

from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
from scipy import special

from lmpy.protocol import HasCovariance, LeastSquares, Model, offers
from lmpy.resampling.draws import DrawBatch, Seed, Units
from lmpy.support.arrays import Array
from lmpy.support.caching import cached_property
from lmpy.support.errors import LmpyError
from lmpy.support.threads import single_threaded_blas

NOISE_METHODS = ("gaussian", "t", "residuals", "wild")
MIN_DF, MAX_DF = 1.0, 1000.0
_MAX_T_SAMPLE = 100_000
# Signs give so few clusters too few distinct samples, and Webb's six weights give enough.
FEW_CLUSTERS = 12
_SIGNS = np.array([-1.0, 1.0])
_WEBB = np.outer(_SIGNS, np.sqrt([0.5, 1.0, 1.5])).ravel()
MAX_EXACT_JACKKNIFE = 1000
_JACKKNIFE_GROUPS = 200


@dataclass(eq=False)
class NoiseScheme:
    """Errors drawn by one of `NOISE_METHODS`. Only the wild method has clusters as `units`.

    A draw is a new set of errors, on the scale of unit weight.
    """

    model: Any
    units: Units
    method: str
    indices: Array | None = None

    @cached_property
    def roots(self) -> Array:
        """The square roots of the weights."""
        return np.sqrt(self.model.frame.every_weight)

    @cached_property
    def _residuals(self) -> Array:
        return np.asarray(self.model.decorrelate(self.model.weighted_residuals))

    def __post_init__(self) -> None:
        self.df_residual = residual_df(self.model)
        if self.df_residual <= 0:
            raise LmpyError("The fit has no residual degrees of freedom to draw errors from.")

    @cached_property
    def sigma(self) -> float:
        """The standard deviation of Gaussian errors."""
        return float(np.sqrt(self._residuals @ self._residuals / self.df_residual))

    @cached_property
    def adjusted(self) -> Array:
        """The residuals, scaled up to the errors' variance. NaN where they say nothing."""
        model, inflation = self.model, self.model.frame.n_obs / self.df_residual
        if offers(model, LeastSquares):
            inflation = 1 / np.where(model.leverage < 1, 1 - model.leverage, np.nan)
        return np.where(self.roots > 0, self._residuals * np.sqrt(inflation), np.nan)

    @cached_property
    def pool(self) -> Array:
        """The adjusted residuals that there are, centred."""
        known = self.adjusted[~np.isnan(self.adjusted)]
        return np.asarray(known - known.mean())

    @cached_property
    def student(self) -> tuple[float, float]:
        """The degrees of freedom and scale of t errors."""
        return fit_t(self.adjusted[~np.isnan(self.adjusted)])

    def new_errors(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        """Independent errors that belong to no row in particular."""
        if self.method == "gaussian":
            return rng.normal(0.0, self.sigma, shape)
        if self.method == "t":
            return self.student[1] * rng.standard_t(self.student[0], shape)
        return self.pool[rng.integers(len(self.pool), size=shape)]

    @property
    def multipliers(self) -> Array:
        """The equally likely weights of the wild method."""
        return _WEBB if self.units.are_clusters and self.units.count <= FEW_CLUSTERS else _SIGNS

    def unit_weights(self, batch: DrawBatch) -> Array:
        """The wild method's weight for each unit, in a row for each replicate."""
        shape, multipliers = (batch.size, self.units.count), self.multipliers
        return multipliers[
            batch.seed.generator().integers(len(multipliers), size=shape, dtype="i1")
        ]

    def draw(self, batch: DrawBatch) -> Array:
        """A row of errors for each replicate."""
        if self.method == "wild":
            return np.asarray(self.units.to_rows(self.unit_weights(batch)) * self._own_errors)
        if self.indices is not None:
            centred = self.units.totals(np.nan_to_num(self.adjusted - np.nanmean(self.adjusted)))
            return self.units.to_rows(centred[batch.picks(self.units.count, self.indices)])
        shape = (batch.size, self.units.count)
        return self.units.to_rows(self.new_errors(batch.seed.generator(), shape))

    @cached_property
    def _own_errors(self) -> Array:
        return np.nan_to_num(self.adjusted)

    @cached_property
    def _mean(self) -> Array:
        return np.asarray(self.model.fitted_array)

    def response(self, drawn: Array) -> Array:
        """The fitted values plus drawn errors; the fitted values alone at zero weight."""
        drawn = self.model.correlate(drawn.T).T
        return np.asarray(self._mean + drawn / np.where(self.roots > 0, self.roots, np.inf))

    def replicate(self, drawn: Array) -> "NoiseScheme":
        """The scheme of an inner bootstrap, around the fit to one draw."""
        frame, y = self.model.frame, self.response(drawn)
        again = replace(frame, y=y, values=[frame.in_source(y), *frame.values[1:]])
        return NoiseScheme(self.model.refit(again), self.units, self.method)


def residual_df(model: Model) -> int:
    """The residual degrees of freedom, or else the rows less the coefficients estimated."""
    estimated = int(np.count_nonzero(~np.isnan(model.coef_array)))
    return model.df_residual if offers(model, HasCovariance) else model.frame.n_obs - estimated


def fit_t(values: Array) -> tuple[float, float]:
    """The degrees of freedom and scale of a t distribution about zero, by maximum likelihood."""
    from scipy import optimize

    if len(values) > _MAX_T_SAMPLE:  # evenly spaced quantiles stand for the rest
        places = (np.arange(_MAX_T_SAMPLE) + 0.5) * len(values) / _MAX_T_SAMPLE
        values = np.sort(values)[places.astype(np.intp)]
    typical = float(np.median(np.abs(values)))
    if typical == 0:
        raise LmpyError("Most residuals are exactly zero, so no t distribution fits them.")
    squares = (values / typical) ** 2

    def loss(logs: Array) -> tuple[float, Array]:
        df, scale = np.exp(logs)
        ratios = squares / (df * scale**2)
        spread, pull = np.log1p(ratios).mean(), (df + 1) * (ratios / (1 + ratios)).mean()
        value = special.betaln(df / 2, 0.5) + logs[0] / 2 + logs[1] + (df + 1) * spread / 2
        slope = df * (special.digamma(df / 2) - special.digamma((df + 1) / 2) + spread) + 1 - pull
        return value, np.array([slope / 2, 1 - pull])

    bounds = [np.log([MIN_DF, MAX_DF]), (-20, 20)]
    options = {"ftol": 1e-14, "gtol": 1e-9}
    with single_threaded_blas():  # L-BFGS-B would wake threads for its tiny triangles
        best = optimize.minimize(loss, [2.0, 0.3], jac=True, bounds=bounds, options=options).x
    return float(np.exp(best[0])), float(np.exp(best[1])) * typical


@dataclass(eq=False)
class RowScheme:
    """Units drawn with replacement, or as `indices` says. A draw counts each unit's copies."""

    model: Any
    units: Units
    indices: Array | None = None

    def draw(self, batch: DrawBatch) -> Array:
        """A row of counts for each replicate."""
        n = self.units.count
        picks = batch.picks(n, self.indices)
        picks += n * np.arange(batch.size)[:, None]
        counts = np.zeros(picks.shape)  # as floats, for BLAS; bincount would need a second copy
        np.add.at(counts.ravel(), picks.ravel(), 1.0)
        return counts

    def replicate(self, drawn: Array) -> "RowScheme":
        """The scheme of an inner bootstrap, around the fit to one draw."""
        rows, units = self.units.resample(drawn)
        return RowScheme(self.model.refit(self.model.frame.take(rows)), units)


class Jackknife(RowScheme):
    """Each unit left out in turn or, when there are many, each of some random groups of them.

    Second and third cumulants add up over a group, so grouping keeps BCa's acceleration.
    """

    def __init__(self, model: Any, units: Units, seed: Seed) -> None:
        super().__init__(model, units)
        self.size = units.count if units.count <= MAX_EXACT_JACKKNIFE else _JACKKNIFE_GROUPS
        self.groups = seed.generator().permutation(units.count) % self.size

    def draw(self, batch: DrawBatch) -> Array:
        return (self.groups != np.arange(batch.start, batch.stop)[:, None]).astype(float)


Scheme: TypeAlias = RowScheme | NoiseScheme


def assumes_equal_errors(scheme: Scheme) -> bool:
    """Whether the scheme's errors are alike in distribution, which classical errors assume."""
    return isinstance(scheme, NoiseScheme) and scheme.method != "wild"
