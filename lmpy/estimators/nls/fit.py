"""nls(): from a nonlinear formula, data and start values to a fit."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from lmpy.data.source import Source
from lmpy.data.values import vector
from lmpy.design.call import describe_call
from lmpy.design.frame import ModelFrame
from lmpy.design.rows import read_labels
from lmpy.design.sandwich_request import VcovType
from lmpy.estimators.nls.curve import (
    CurveExpression,
    frame_inputs,
    parameter_names,
    prepare_rows,
    self_starting,
)
from lmpy.estimators.nls.named_curves import CURVES, NamedCurve, start_values
from lmpy.estimators.nls.result import NlsResult
from lmpy.estimators.nls.solve import FitError
from lmpy.formula.nodes import Call, Name, Node, names_in
from lmpy.formula.parser import parse
from lmpy.formula.terms import split_formula
from lmpy.support.argument_types import ClusterLike, ColumnLike, DataLike, RowLabels
from lmpy.support.arrays import Array
from lmpy.support.calls import one_call
from lmpy.support.checks import check_count
from lmpy.support.errors import LmpyError, listing, suggestion


@one_call
def nls(
    formula: str,
    data: DataLike | None = None,
    start: Mapping[str, Any] | None = None,
    *,
    lower: Mapping[str, Any] | None = None,
    upper: Mapping[str, Any] | None = None,
    max_iter: int = 500,
    subset: ColumnLike | None = None,
    weights: ColumnLike | None = None,
    na_action: str = "omit",
    env: Mapping[str, Any] | None = None,
    drop: RowLabels | None = None,
    vcov: VcovType | None = None,
    cluster: ClusterLike | None = None,
) -> NlsResult:
    """Fit a nonlinear model by least squares.

    Parameters
    ----------
    formula : str
        The response, and an R expression in columns and parameters: ``"y ~ a * exp(b * x)"``.
        The expression may be one of R's self-starting models, with any names for its parameters:

        - ``SSlogis(input, Asym, xmid, scal)`` and ``SSfpl(input, A, B, xmid, scal)``, logistic
        - ``SSgompertz(x, Asym, b2, b3)`` and ``SSweibull(x, Asym, Drop, lrc, pwr)``, for growth
        - ``SSmicmen(input, Vm, K)``, Michaelis-Menten
        - ``SSasymp(input, Asym, R0, lrc)``, ``SSasympOff(input, Asym, lrc, c0)`` and
          ``SSasympOrig(input, Asym, lrc)``, which approach an asymptote
        - ``SSbiexp(input, A1, lrc1, A2, lrc2)`` and ``SSfol(Dose, input, lKe, lKa, lCl)``, for
          the concentration of a drug
    data, subset, weights, na_action, env
        As for `lm`.
    start : dict, optional
        A first guess for each parameter, which a self-starting model does not need. A parameter
        with a list of values takes a subscript, such as a factor: ``a[group]``.
    lower, upper : dict, optional
        Bounds for some of the parameters.
    max_iter : int
        The most steps to try.
    drop : label or list of labels, optional
        Rows to leave out, by their index labels.
    vcov, cluster : optional
        The model's default covariance, as the `type` and `cluster` of `vcov`.

    Returns
    -------
    NlsResult

    Examples
    --------
    >>> from lmpy import datasets, nls
    >>> mtcars = datasets.load("mtcars")
    >>> m = nls("mpg ~ a * exp(b * wt)", data=mtcars, start={"a": 40, "b": -0.2})
    >>> m.coefficients.round(2).to_dict()
    {'a': 49.66, 'b': -0.29}
    >>> teeth = datasets.load("ToothGrowth")
    >>> nls("len ~ SSmicmen(dose, top, half)", data=teeth).coefficients.round(1).to_dict()
    {'top': 46.2, 'half': 1.5}
    """
    check_count("max_iter", max_iter, 1)
    response, right = split_formula(formula)
    if response is None:
        raise LmpyError(f"The formula {formula} has no response on the left of the ~.")
    source = Source.of(data, env)
    named = self_starting(right, source.function) if start is None else None
    start = start if named is None else _unknowns(named, right, formula)
    first = _read_start(start, response, right)
    sizes = {name: values.size * values.ndim for name, values in first.items()}
    theta = np.concatenate([values.ravel() for values in first.values()])
    bounds = np.array([_read_bound("lower", lower, first), _read_bound("upper", upper, first)])
    names = parameter_names(sizes)
    theta = theta if named is None else np.clip(theta, *bounds)
    if (wrong := ~((bounds[0] <= theta) & (theta <= bounds[1]) & (bounds[0] < bounds[1]))).any():
        raise LmpyError(
            f"For {listing(names[wrong])}, lower must be below upper, with start between them."
        )
    curve = CurveExpression(formula, right, sizes, source.function)
    limits = {side: dict(given) for side, given in (("lower", lower), ("upper", upper)) if given}
    options: dict[str, Any] = {}
    if named is None:  # otherwise a refit to other rows finds its own start
        options["start"] = {name: values.tolist() for name, values in first.items()}
    options |= limits | {"max_iter": max_iter, "subset": subset, "weights": weights}
    options |= {"na_action": na_action, "drop": read_labels(drop)}
    spec, frame, levels = prepare_rows(curve, response, source, options)
    options |= {"vcov": vcov, "cluster": cluster}
    call = describe_call(nls, parse(formula).text, source, options, frame)

    def fit_from(start: Array) -> NlsResult:
        start = np.clip(start, *bounds)
        return NlsResult.build(call, spec, frame, curve, levels, start, bounds, max_iter)

    return fit_from(theta) if named is None else _self_started(named, curve, frame, fit_from)


def _unknowns(named: NamedCurve, call: Any, formula: str) -> dict[str, float]:
    """The user's names for a self-starting model's parameters, with zeros for values."""
    arguments = [call.arguments[place] for place in named.match(call, formula)]
    taken = {name for node in arguments[: len(named.columns)] for name in names_in(node)}
    unknowns = {}
    for role, node in zip(named.parameters, arguments[len(named.columns) :]):
        if not isinstance(node, Name) or node.name in taken:
            raise LmpyError(
                f"{call.function}() finds its own start only if each parameter is a name of its "
                f"own, but its {role} is {node.text}. Give start=, with a guess for each parameter."
            )
        taken.add(node.name)
        unknowns[node.name] = 0.0
    return unknowns


def _self_started(
    named: NamedCurve,
    curve: CurveExpression,
    frame: ModelFrame,
    fit_from: Callable[[Array], NlsResult],
) -> NlsResult:
    """The fit from the best start that converges."""
    call = curve.node
    assert isinstance(call, Call)
    values = dict(zip(curve.inputs, frame_inputs(curve, frame)))
    places = named.match(call, curve.source)[: len(named.columns)]
    columns = [np.broadcast_to(vector(values[call.arguments[i]]), len(frame.y)) for i in places]
    for place, column in zip(places, columns):
        if len(rows := np.flatnonzero(np.isnan(column) & (frame.every_weight > 0))):
            text = call.arguments[place].text
            raise LmpyError(f"{text} is undefined in {frame.name_rows(rows)}.")
    *columns, y, weights = (frame.of_counted(v) for v in (*columns, frame.y, frame.every_weight))
    failures = []
    for start in start_values(named, columns, y, weights):
        try:
            return fit_from(start)
        except FitError as error:
            failures.append(f" {error.finding}")
    raise LmpyError(
        f"{call.function}() found no best curve for these data.{''.join(failures[:1])} They may "
        "have another shape, or cover too little of the curve to fix every parameter. Plot them, "
        "and try a curve with fewer parameters, or give start=."
    )


def _read_start(start: Any, response: Node, right: Node) -> dict[str, Array]:
    if not isinstance(start, Mapping | pd.Series) or not len(start):
        called = right.function if isinstance(right, Call) else ""
        hint = suggestion(called, CURVES) if called.upper().startswith("SS") else ""
        raise LmpyError(
            'nls() needs a first guess for each parameter: start={"a": 1, "b": 0.5}. Only a '
            f"lone self-starting model, such as y ~ SSlogis(x, top, mid, scal), needs none.{hint}"
        )
    used, first = names_in(right), {}
    for name, value in start.items():
        if name not in used:
            raise LmpyError(
                f"start names {name}, which the formula does not use.{suggestion(str(name), used)}"
            )
        if name in names_in(response):
            raise LmpyError(f"The response {response.text} cannot hold the parameter {name}.")
        values = np.asarray(value)
        if (
            values.dtype.kind not in "iuf"
            or values.ndim > 1
            or not values.size
            or not np.isfinite(values).all()
        ):
            raise LmpyError(
                f"The start of {name} must be a finite number or a list of them, not {value!r}."
            )
        first[name] = values.astype(float) if values.size > 1 else values.astype(float).reshape(())
    return first


def _read_bound(side: str, given: Any, first: dict[str, Array]) -> Array:
    given = {} if given is None else given
    if not isinstance(given, Mapping):
        raise LmpyError(f'{side} must be a dict of parameters, such as {{"a": 0}}.')
    if strangers := [name for name in given if name not in first]:
        raise LmpyError(f"{side} names {listing(strangers)}, which is not a parameter.")
    parts = []
    for name, values in first.items():
        bound = np.asarray(given.get(name, -np.inf if side == "lower" else np.inf))
        if bound.dtype.kind not in "iuf" or bound.shape not in ((), values.shape):
            raise LmpyError(f"{side} for {name} must be a number, or one for each start value.")
        parts.append(np.full(values.size, bound, dtype=float))
    return np.concatenate(parts)
