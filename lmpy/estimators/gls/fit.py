"""gls(): from a formula, data and a correlation structure to a fit."""

from collections.abc import Mapping, Sized
from typing import Any, Literal

import pandas as pd

from lmpy.data.columns import read_column
from lmpy.data.tables import aligned
from lmpy.data.values import numbers
from lmpy.design.call import PER_ROW_OPTIONS, lm_options, prepare_design
from lmpy.design.frame import Counts, ModelFrame
from lmpy.design.least_squares import least_squares, report_rank
from lmpy.estimators.gls import arguments
from lmpy.estimators.gls.result import NOT_STATIONARY, GlsResult
from lmpy.estimators.gls.structure import Structure
from lmpy.estimators.gls.variances import read_variance_call, variance_function
from lmpy.protocol import LeastSquares, Model, require
from lmpy.support.argument_types import ColumnLike, DataLike, RowLabels
from lmpy.support.calls import one_call
from lmpy.support.checks import check_choice, check_tol
from lmpy.support.errors import LmpyError, warn

_CORRELATIONS = ("ar1", "exchangeable", "exponential")
_BELONGS_TO = {
    "groups": _CORRELATIONS,
    "value": _CORRELATIONS,
    "time": ("ar1",),
    "coordinates": ("exponential",),
    "nugget": ("exponential",),
}


@one_call
def gls(
    formula: str | Model,
    data: DataLike | None = None,
    *,
    correlation: Literal["ar1", "exchangeable", "exponential"] | None = None,
    covariance: Any = None,
    groups: ColumnLike | None = None,
    time: ColumnLike | None = None,
    coordinates: Any = None,
    nugget: bool = False,
    value: Any = None,
    method: Literal["REML", "ML"] = "REML",
    df: Literal["satterthwaite", "residual"] = "satterthwaite",
    subset: ColumnLike | None = None,
    weights: ColumnLike | None = None,
    offset: ColumnLike | None = None,
    na_action: str = "omit",
    contrasts: Mapping[str, Any] | None = None,
    tol: float = 1e-7,
    env: Mapping[str, Any] | None = None,
    drop: RowLabels | None = None,
) -> GlsResult:
    """Fit a linear model by generalized least squares, for correlated or unequal errors.

    Parameters
    ----------
    formula, data, subset, offset, na_action, contrasts, tol, env
        As for `lm`. A model from `lm` in place of the formula supplies the others too.
    weights : str or array, optional
        Known weights as for `lm`, or one of nlme's variance functions, whose parameters are
        estimated: ``"varIdent(form = ~ 1 | g)"``, ``"varPower()"``, ``"varExp(form = ~ x)"`` or
        ``"varConstPower(form = ~ x)"``. The covariate is the fitted value unless ``form`` names
        one, ``| g`` gives each group its own parameters, and ``fixed =`` holds some of them.
    correlation : {None, "ar1", "exchangeable", "exponential"}
        The correlation of two rows in a group: Phi to the power of the time between them; Rho
        for every pair; or exp(-distance / range).
    covariance : matrix, optional
        Instead, the errors' covariance up to a constant, for every row of the data. A
        DataFrame is matched by label.
    groups : str or array, optional
        Rows of different groups are independent. "a:b" groups by two columns.
    time : str or array, optional
        Dates or whole numbers, for "ar1". Dates step in their own unit, such as the month. The
        default is a regular date index, or else the order of the rows in their group.
    coordinates : str, list of str or array
        Where each row is, for "exponential".
    nugget : bool
        For "exponential": let a share of the variance be independent even at no distance.
    value : float or (float, float), optional
        Hold Phi, Rho, or the range and any nugget, at this instead of estimating it.
    method : {"REML", "ML"}
    df : {"satterthwaite", "residual"}
        The degrees of freedom of tests and intervals. Satterthwaite's allow for the estimated
        parameters. The residual ones take them as known, and give nlme's p-values.
    drop : label or list of labels, optional
        Rows to leave out, by their index labels.

    Returns
    -------
    GlsResult

    Examples
    --------
    >>> from lmpy import datasets, gls
    >>> airquality = datasets.load("airquality")
    >>> m = gls("Temp ~ Wind", data=airquality, correlation="ar1", groups="Month")
    >>> m.parameters.round(2).to_dict()
    {'Phi': 0.81}
    """
    check_tol(tol)
    check_choice("method", method, ("REML", "ML"))
    check_choice("df", df, ("satterthwaite", "residual"))
    shape = {"groups": groups, "time": time, "coordinates": coordinates, "nugget": nugget}
    _check_combination(correlation, covariance, shape | {"value": value})
    options = {"correlation": correlation, "covariance": covariance, **shape, "value": value}
    options |= {"method": method, "df": df, "tol": tol}
    options |= lm_options(subset, weights, offset, na_action, contrasts, drop)
    if isinstance(formula, Model):
        formula, data, options = _of_model(formula, data, options)
    if variances := read_variance_call(weights):
        if covariance is not None:
            raise LmpyError(
                "covariance= gives the variances too, so it takes no variance function."
            )
        options["weights"] = None
    call, spec, frame, design = prepare_design(gls, formula, data, env, options)
    function = None
    if variances:
        call.options["weights"] = weights
        function = variance_function(variances, frame, groups)
    tol = options["tol"]
    _align_arrays(call.options, frame)
    structure = _structure(frame, call.options)
    solved, approximate = least_squares(design, frame.target, frame.weights, spec.rank_rule(tol))
    report_rank(spec, solved[0], approximate, tol, True)
    ordinary = LeastSquares(call, spec, frame, Counts.of(frame), solved[0], tol)
    result = GlsResult.build(ordinary, structure, function)
    if NOT_STATIONARY in result.notes:
        warn(NOT_STATIONARY.text)
    return result


def _of_model(model: Model, data: Any, options: dict[str, Any]) -> tuple[str, Any, dict[str, Any]]:
    """The formula and data of a least-squares fit, and its options where gls was given none."""
    frame = require(model, LeastSquares, "gls() of a model").frame
    if data is not None:
        raise LmpyError("A model brings its own data. Give gls() a formula to fit other data.")
    usual = gls.__kwdefaults__ or {}
    unset = [
        name
        for name in (*PER_ROW_OPTIONS, "na_action", "contrasts", "drop", "tol")
        if isinstance(options[name], str | float | None) and options[name] == usual[name]
    ]
    inherited = {name: model.call.options[name] for name in unset if name in model.call.options}
    if model.learns_weights and "weights" in unset:
        inherited["weights"] = frame.in_source(frame.every_weight, 1.0)
    return model.spec.terms.source, frame.source, options | inherited


def _check_combination(correlation: Any, covariance: Any, others: dict[str, Any]) -> None:
    if not isinstance(correlation, str | None):
        raise LmpyError('correlation is a name, such as "ar1". Give a matrix as covariance=.')
    check_choice("correlation", correlation, (None, *_CORRELATIONS))
    check_choice("nugget", others["nugget"], (False, True))
    if correlation is not None and covariance is not None:
        raise LmpyError("Give correlation= or covariance=, not both.")
    for name, given in others.items():
        if given is not None and given is not False and correlation not in _BELONGS_TO[name]:
            kinds = " or ".join(f'"{kind}"' for kind in _BELONGS_TO[name])
            raise LmpyError(f"{name}= needs correlation={kinds}.")


def _align_arrays(options: dict[str, Any], frame: ModelFrame) -> None:
    """Put the arrays among the options in the order of the data, as a refit will need them."""
    index = frame.source.index
    if "covariance" in options:
        options["covariance"] = arguments.read_covariance(options["covariance"], index)
    for name in ("groups", "time", "coordinates"):
        given = options.get(name)
        if name == "coordinates" and (texts := arguments.coordinate_texts(given)):
            options[name] = given if isinstance(given, str) else tuple(texts)
        elif name == "groups" and isinstance(given, Sized) and len(given) != len(index):
            continue  # names of columns, or labels for the fit's rows only
        elif pd.api.types.is_list_like(given):
            copy = aligned(name, given, index)
            options[name] = numbers(read_column(name, copy)) if name == "coordinates" else copy


def _structure(frame: ModelFrame, options: dict[str, Any]) -> Structure | None:
    get = options.get
    if "covariance" in options:
        return arguments.given_covariance(frame, options["covariance"])
    if get("correlation") == "ar1":
        return arguments.autoregressive(frame, get("groups"), get("time"))
    if get("correlation") == "exchangeable":
        return arguments.exchangeable(frame, get("groups"))
    if get("correlation") == "exponential":
        return arguments.exponential(frame, get("groups"), get("coordinates"), get("nugget", False))
    return None
