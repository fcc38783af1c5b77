"""What deleting each row would do to a fit, as plain arrays over the kept rows.

A row of zero weight has no influence and no standardized residual. A row of leverage 1 cannot
be predicted from the others, so whatever divides by 1 - h is NaN there.
"""

import math

import numpy as np

from lmpy.design.matrix import Chunk
from lmpy.protocol import LocallyLinear
from lmpy.support.arrays import Array

# With less than this share of the sum of squares left, a subtraction would lose half the digits.
_CANCELLATION = 1e-7


def error_variance(model: LocallyLinear) -> float:
    """The estimated variance, or NaN when the residuals are only rounding noise."""
    return math.nan if model.is_perfect else model.variance


def _slack(model: LocallyLinear) -> Array:
    """1 - h. Each measure takes it first, as the pass for the leverage gives the residuals too."""
    slack: Array = 1 - model.leverage
    slack[slack == 0] = np.nan
    return slack


def _blank_unweighted(model: LocallyLinear, values: Array) -> Array:
    if model.counts.n_obs < len(values):
        values[model.frame.weights == 0] = np.nan
    return values


def predictive_residuals(model: LocallyLinear) -> Array:
    """Each row's weighted error when it is predicted from the other rows."""
    slack = _slack(model)
    return _blank_unweighted(model, model.weighted_residuals / slack)


def standardized_residuals(model: LocallyLinear) -> Array:
    """The residuals over their standard errors."""
    spread = np.sqrt(error_variance(model) * _slack(model))
    return _blank_unweighted(model, model.weighted_residuals / spread)


def studentized_residuals(model: LocallyLinear) -> Array:
    """The residuals over their standard errors, with sigma estimated without the row."""
    slack = _slack(model)
    with np.errstate(divide="ignore", invalid="ignore"):
        slack *= _deleted_variances(model, slack)
        values = np.divide(model.weighted_residuals, np.sqrt(slack, out=slack), out=slack)
    return _blank_unweighted(model, values)


def deleted_sigmas(model: LocallyLinear) -> Array:
    """The residual standard error of the fit without each row."""
    return np.asarray(np.sqrt(_deleted_variances(model, _slack(model))))


def _deleted_variances(model: LocallyLinear, slack: Array) -> Array:
    df, rss = model.df_residual, model.rss
    if df < 2 or math.isnan(error_variance(model)):
        left = np.full(len(slack), np.nan)
    else:
        # fmin turns the NaN at leverage 1 into the whole sum: that row's residual is zero.
        left = np.square(model.weighted_residuals) / slack
        np.fmin(np.subtract(rss, left, out=left), rss, out=left)
        for row in (left < _CANCELLATION * rss).nonzero()[0].tolist():
            left[row] = _rss_without(model, row)
        left /= df - 1
    if model.counts.n_obs < len(left):
        left[model.frame.weights == 0] = model.variance
    return left


def _rss_without(model: LocallyLinear, row: int) -> float:
    """The sum of squares from the other rows' own residuals, for a row that dwarfs them."""
    solved, design, frame = model.factorization, model.centred_design, model.frame
    basis = solved.to_orthonormal
    direction = basis @ design.take(np.array([row])).dot(basis)[0]
    pull = model.residual_array[row] / (1 - model.leverage[row])
    others = model.residual_array + design.dot(direction) * (pull * frame.every_weight[row])
    others[row] = 0.0
    return float(np.dot(frame.weighted(others), others))


def cook_distances(model: LocallyLinear) -> Array:
    """How far each row moves the fitted values, in units of rank times the variance."""
    scale = model.rank * error_variance(model) or math.nan
    distances = _slack(model)
    np.square(np.divide(model.weighted_residuals, distances, out=distances), out=distances)
    distances *= model.leverage
    distances /= scale
    return distances


def fit_changes(model: LocallyLinear) -> Array:
    """DFFITS: how far each row moves its own fitted value, in standard errors."""
    slack = _slack(model)
    moved = model.weighted_residuals * np.sqrt(model.leverage) / slack
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.asarray(moved / np.sqrt(_deleted_variances(model, slack)))


def covariance_ratios(model: LocallyLinear) -> Array:
    """The determinant of the coefficients' covariance without each row, over that with it."""
    slack = _slack(model)
    with np.errstate(over="ignore"):
        ratios = _deleted_variances(model, slack) / error_variance(model)
        return np.asarray(ratios**model.rank / slack)


def coefficient_changes(
    model: LocallyLinear,
    columns: Array | None = None,
    scaled: bool = False,
    out: Array | None = None,
) -> Array:
    """The estimable coefficients less those fitted without each row: DFBETA, or DFBETAS.

    `columns` picks some of them, by position among the estimable ones.
    """
    mix, pull = change_factors(model, columns, scaled)
    changes = np.empty((len(pull), mix.shape[1])) if out is None else out
    design = model.centred_design
    times = design.multiplier(mix)

    def fill(chunk: Chunk) -> None:
        with np.errstate(invalid="ignore"):
            np.multiply(times(chunk), pull[chunk.part, None], out=changes[chunk.part])

    list(design.map_chunks(fill, mix.shape[1]))
    return changes


def change_factors(
    model: LocallyLinear, columns: Array | None, scaled: bool
) -> tuple[Array, Array]:
    """A matrix and a number for each row: its changes are its centred predictors times both."""
    solved = model.factorization
    chosen = slice(None) if columns is None else columns
    mix = solved.spread(solved.centred_inverse @ solved.inverse[chosen].T)
    slack = _slack(model)
    pull = model.frame.weighted(model.residual_array / slack)
    pull[model.leverage == 1] = 0.0
    if scaled:
        mix /= np.sqrt(solved.unscaled_variances[chosen])
        with np.errstate(divide="ignore", invalid="ignore"):
            pull /= np.sqrt(_deleted_variances(model, slack))
    return mix, pull
