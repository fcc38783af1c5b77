"""lasso(): a penalty on the sizes of the slopes, which sets some of them to zero."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lmpy.design.call import Invocation, lm_options, prepare_design
from lmpy.design.frame import ModelFrame
from lmpy.design.matrix import design_of
from lmpy.estimators.penalized.compressed import (
    Compressed,
    Moments,
    choose,
    cross_validate,
    held_out_rows,
)
from lmpy.estimators.penalized.elastic import ElasticNet
from lmpy.estimators.penalized.path import PathResult, as_option, read_steps
from lmpy.support.argument_types import ColumnLike, DataLike, RowLabels
from lmpy.support.arrays import Array
from lmpy.support.calls import one_call
from lmpy.support.checks import SeedLike, check_choice, check_count
from lmpy.support.errors import LmpyError
from lmpy.support.threads import blas_for

# glmnet.control's defaults: a path ends once its fit is nearly perfect or has stopped growing.
_MIN_STEPS, _MAX_EXPLAINED, _MIN_GAIN = 5, 0.999, 1e-5


@dataclass(frozen=True, eq=False, repr=False)
class LassoResult(PathResult):
    """A lasso or elastic-net fit.

    Attributes
    ----------
    coefficients, residuals, fitted_values : Series
        Those of the chosen penalty, on the original scale.
    lambda_, lambda_min, lambda_1se : float
    path, table : DataFrame
        For each penalty: the coefficients; and the number of nonzero slopes (df) and R2, with
        CV and its SE if it was validated.
    """

    settings: dict[str, Any]

    own_attributes = ("path", "table", "at", "lambda_", "lambda_min", "lambda_1se")

    @property
    def lambda_(self) -> float:
        """The chosen penalty."""
        return float(self.steps[self.chosen])

    @property
    def lambda_min(self) -> float | None:
        """The penalty with the least cross-validated error, or None if nothing was validated."""
        return None if self.criterion is None else float(self.steps[choose(self.scores, "min")])

    @property
    def lambda_1se(self) -> float | None:
        """The largest penalty whose error is within one standard error of the least."""
        return None if self.criterion is None else float(self.steps[choose(self.scores, "1se")])

    def refit(self, frame: ModelFrame) -> "LassoResult":
        """The fit with the chosen penalty, on other rows of the same design."""
        return self.refit_in_units(frame, 1.0)

    def refit_in_units(self, frame: ModelFrame, unit: float) -> "LassoResult":
        data = Compressed(self.spec, frame, design_of(self.spec, frame))
        return _fit(self.call, data, self.settings, np.array([self.lambda_ / unit]), [])


@one_call
def lasso(
    formula: str,
    data: DataLike | None = None,
    *,
    lambda_: ArrayLike | None = None,
    alpha: float = 1.0,
    standardize: bool = True,
    nlambda: int = 100,
    lambda_min_ratio: float | None = None,
    folds: Any = None,
    rule: str = "1se",
    seed: SeedLike = None,
    subset: ColumnLike | None = None,
    weights: ColumnLike | None = None,
    offset: ColumnLike | None = None,
    na_action: str = "omit",
    contrasts: Mapping[str, Any] | None = None,
    env: Mapping[str, Any] | None = None,
    drop: RowLabels | None = None,
) -> LassoResult:
    """Fit the lasso or the elastic net, scaled as glmnet.

    Parameters
    ----------
    formula, data
        As for `lm`. Columns may be collinear, or more numerous than the rows.
    lambda_ : float or list of float, optional
        The penalty, or those to choose from by cross-validation. By default, glmnet's path.
    alpha : float
        The mix of penalties, from 1 for the lasso to 0 for ridge.
    standardize : bool
        Penalize the slopes of the predictors scaled to unit variance.
    nlambda : int
    lambda_min_ratio : float, optional
        The default path has at most `nlambda` penalties, down to this share of the largest:
        0.0001, or 0.01 with more columns than rows.
    folds : int, "loo", str or array, optional
        The number of random folds, 10 by default, or each row's fold.
    rule : {"1se", "min"}
        Take the largest penalty within one standard error of the least error, or the least.
    seed : int, optional
    subset, weights, offset, na_action, contrasts, env
        As for `lm`.
    drop : label or list of labels, optional
        Rows to leave out, by their index labels.

    Returns
    -------
    LassoResult

    Examples
    --------
    >>> from lmpy import datasets, lasso
    >>> mtcars = datasets.load("mtcars")
    >>> b = lasso("mpg ~ .", data=mtcars, lambda_=1.5).coefficients
    >>> b[b != 0].round(3).to_dict()
    {'(Intercept)': 33.592, 'cyl': -0.834, 'hp': -0.006, 'wt': -2.309}
    """
    penalties = None if lambda_ is None else read_steps("lambda_", lambda_)
    settings: dict[str, Any] = {"alpha": alpha, "standardize": standardize, "rule": rule}
    settings |= {"nlambda": nlambda, "lambda_min_ratio": lambda_min_ratio}
    _check(settings)
    options = lm_options(subset, weights, offset, na_action, contrasts, drop)
    options |= {"lambda_": as_option(penalties), **settings, "folds": folds, "seed": seed}
    call, spec, frame, design = prepare_design(lasso, formula, data, env, options)
    rows = Compressed(spec, frame, design)
    settled = penalties is not None and len(penalties) == 1 and folds is None
    held = [] if settled else held_out_rows(frame, folds, seed)
    with blas_for(min(len(frame.y), spec.p) ** 2 * spec.p):  # a path is many middling products
        return _fit(call, rows, settings, penalties, held)


def _check(settings: dict[str, Any]) -> None:
    alpha, ratio = settings["alpha"], settings["lambda_min_ratio"]
    if not (isinstance(alpha, Real) and 0 <= float(alpha) <= 1):
        raise LmpyError(f"alpha mixes the penalties, so it must lie from 0 to 1, not {alpha!r}.")
    if ratio is not None and not (isinstance(ratio, Real) and 0 < float(ratio) < 1):
        raise LmpyError(f"lambda_min_ratio must lie between 0 and 1, not {ratio!r}.")
    check_count("nlambda", settings["nlambda"], 2)
    check_choice("standardize", settings["standardize"], (False, True))
    check_choice("rule", settings["rule"], ("1se", "min"))


def _fit(
    call: Invocation,
    data: Compressed,
    settings: dict[str, Any],
    given: Array | None,
    held: list[Array],
) -> LassoResult:
    def net_of(moments: Moments) -> ElasticNet:
        return ElasticNet(moments, float(settings["alpha"]), settings["standardize"])

    net = net_of(data.moments)
    if given is None:
        penalties, slopes = _default_path(net, settings)
    else:
        penalties = np.array(sorted(set(given.tolist()), reverse=True))
        slopes = net.slopes(penalties)
    scores = {"df": (slopes != 0).sum(axis=1), "R2": net.explained(slopes)}
    if held:
        scores |= cross_validate(data, held, lambda fold: net_of(fold).slopes(penalties))
    return LassoResult.build(
        *(call, data, penalties, slopes),
        scores=scores,
        criterion="CV" if held else None,
        rule=settings["rule"] if held else None,
        chosen=choose(scores, settings["rule"]) if held else 0,
        settings=settings,
    )


def _default_path(net: ElasticNet, settings: dict[str, Any]) -> tuple[Array, Array]:
    """Decreasing penalties and their slopes, until the fit stops improving."""
    if not net.largest_penalty:
        raise LmpyError(
            "The response is constant or uncorrelated with every predictor, so every penalty "
            "gives the same fit."
        )
    ratio = settings["lambda_min_ratio"] or (1e-2 if net.moments.n < len(net.xy) else 1e-4)
    penalties = net.largest_penalty * ratio ** np.linspace(0, 1, settings["nlambda"])
    slopes = net.slopes(penalties)
    shares = net.explained(slopes)
    ended = (np.diff(shares, prepend=0) < _MIN_GAIN * shares) | (shares > _MAX_EXPLAINED)
    count = _MIN_STEPS + int(np.argmax([*ended[_MIN_STEPS - 1 :], True]))
    return penalties[:count], slopes[:count]
