"""ridge(): a penalty on the squares of the slopes."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lmpy.design.call import Invocation, lm_options, prepare_design
from lmpy.design.frame import ModelFrame
from lmpy.design.matrix import Chunk, design_of
from lmpy.estimators.penalized.compressed import Compressed, Moments, Spectrum
from lmpy.estimators.penalized.path import PathResult, as_option, read_steps
from lmpy.support.argument_types import ColumnLike, DataLike, RowLabels
from lmpy.support.arrays import Array, column_squares
from lmpy.support.calls import one_call
from lmpy.support.checks import check_choice
from lmpy.support.errors import LmpyError
from lmpy.support.tuning import LEVERAGE_NOISE

_GRID = np.linspace(0, 1, 100)


@dataclass(frozen=True, eq=False, repr=False)
class RidgeResult(PathResult):
    """A ridge fit.

    Attributes
    ----------
    coefficients, residuals, fitted_values : Series
        Those of the chosen penalty, on the original scale.
    lambda_ : float
    path, table : DataFrame
        For each penalty: the coefficients; and df, R2, GCV and, if it was used, LOO.
    """

    own_attributes = ("path", "table", "at", "lambda_")

    @property
    def lambda_(self) -> float:
        """The chosen penalty."""
        return float(self.steps[self.chosen])

    def refit(self, frame: ModelFrame) -> "RidgeResult":
        """The fit with the chosen penalty, on other rows of the same design."""
        data = Compressed(self.spec, frame, design_of(self.spec, frame))
        return _fit(self.call, data, np.array([self.lambda_]), None)


@one_call
def ridge(
    formula: str,
    data: DataLike | None = None,
    *,
    lambda_: ArrayLike | None = None,
    criterion: str | None = None,
    subset: ColumnLike | None = None,
    weights: ColumnLike | None = None,
    offset: ColumnLike | None = None,
    na_action: str = "omit",
    contrasts: Mapping[str, Any] | None = None,
    env: Mapping[str, Any] | None = None,
    drop: RowLabels | None = None,
) -> RidgeResult:
    """Fit ridge regression, scaled as MASS's lm.ridge.

    It minimizes the weighted residual sum of squares plus `lambda_` times the sum of the squared
    slopes of the predictors scaled to mean square 1. The intercept is not penalized.

    Parameters
    ----------
    formula, data
        As for `lm`. Columns may be collinear, or more numerous than the rows.
    lambda_ : float or list of float, optional
        The penalty, or those to choose from. By default, 100 that run from almost no shrinkage
        to almost complete shrinkage.
    criterion : {"gcv", "loo"}, optional
        Choose by generalized or by leave-one-out cross-validation. The default is GCV where
        there are more than two rows for each predictor.
    subset, weights, offset, na_action, contrasts, env
        As for `lm`.
    drop : label or list of labels, optional
        Rows to leave out, by their index labels.

    Returns
    -------
    RidgeResult

    Examples
    --------
    >>> from lmpy import datasets, ridge
    >>> mtcars = datasets.load("mtcars")
    >>> ridge("mpg ~ wt + disp", data=mtcars, lambda_=3).coefficients.round(3).to_dict()
    {'(Intercept)': 33.942, 'wt': -2.967, 'disp': -0.019}
    >>> ridge("mpg ~ .", data=mtcars, lambda_=[0, 1, 10, 100]).lambda_
    10.0
    """
    check_choice("criterion", criterion, (None, "gcv", "loo"))
    penalties = None if lambda_ is None else read_steps("lambda_", lambda_)
    options = lm_options(subset, weights, offset, na_action, contrasts, drop)
    options |= {"lambda_": as_option(penalties), "criterion": criterion}
    call, spec, frame, design = prepare_design(ridge, formula, data, env, options)
    return _fit(call, Compressed(spec, frame, design), penalties, criterion)


def _fit(
    call: Invocation, data: Compressed, penalties: Array | None, criterion: str | None
) -> RidgeResult:
    moments = data.moments
    n, spectrum = moments.n, moments.spectrum(moments.size[:-1])
    squares = spectrum.values**2
    penalties = _default_penalties(squares, moments) if penalties is None else penalties
    lost = penalties[:, None] / (squares + penalties[:, None])
    df, rss = len(squares) - lost.sum(axis=1), spectrum.rss + lost**2 @ spectrum.effects**2
    scores = {"df": df, "R2": moments.explained(rss)}
    scores["GCV"] = rss / np.where(df < n, n - df, np.nan) ** 2
    name = _criterion(criterion, data, len(squares), len(penalties))
    if name == "LOO":
        scores["LOO"] = _leave_one_out(data, spectrum, lost)
    return RidgeResult.build(
        *(call, data, penalties, spectrum.shrunk(penalties)),
        scores=scores,
        criterion=name,
        rule=name and "min",
        chosen=0 if name is None else int(scores[name].argmin()),
    )


def _default_penalties(squares: Array, moments: Moments) -> Array:
    # The best penalty does not grow with the rows, as the squared singular values do.
    low = 1e-3 * min(max(squares[-1], 1e-9 * squares[0]), moments.total / moments.n)
    return np.asarray(low * (1e3 * squares[0] / low) ** _GRID)


def _criterion(asked: str | None, data: Compressed, rank: int, count: int) -> str | None:
    """MASS's GCV does not count the intercept, so near saturation it favours no penalty."""
    spare = data.moments.n - rank - data.intercept
    if count == 1:
        return asked and asked.upper()
    if asked == "gcv" and spare <= 0:
        raise LmpyError(
            "GCV cannot choose lambda_ when the columns can fit every row exactly. "
            'Use criterion="loo".'
        )
    return asked.upper() if asked else "GCV" if spare >= rank else "LOO"


def _leave_one_out(data: Compressed, spectrum: Spectrum, lost: Array) -> Array:
    """The mean squared error of predicting each row from the others, at each penalty."""
    moments, weights = data.moments, data.frame.every_weight
    basis = (spectrum.directions / spectrum.values[:, None]).T
    constant = -(moments.centre[:-1] @ basis)[None]
    design = data.design.shifted(data.shift[:-1])
    components = design.multiplier(
        np.concatenate([constant, basis] if data.intercept else [basis, constant])
    )

    def squares(chunk: Chunk) -> Array:
        u = components(chunk)
        w = weights[chunk.part]
        # Start from least squares and add what each penalty gives up, so that nothing cancels.
        left = data.y[chunk.part] - data.shift[-1] - moments.centre[-1] - u @ spectrum.effects
        free = 1 - w * (data.intercept / moments.total + column_squares(u.T))
        exact = free < LEVERAGE_NOISE
        left[exact], free[exact] = 0.0, 0.0
        errors, slack = u @ (lost * spectrum.effects).T, (u * u * w[:, None]) @ lost.T
        errors += left[:, None]
        slack += free[:, None]
        with np.errstate(divide="ignore", invalid="ignore"):
            errors /= slack
        return np.asarray(w @ np.square(errors, out=errors))

    total = reduce(np.add, design.map_chunks(squares, 2 * len(lost) + len(spectrum.values)))
    return np.where(np.isnan(total), np.inf, total / moments.total)
