"""nls(): from a nonlinear formula, data and start values to a fit."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from lmpy.data.source import Source
from lmpy.design.call import describe_call
from lmpy.design.rows import read_labels
from lmpy.design.sandwich_request import VcovType
from lmpy.estimators.nls.curve import Curve
from lmpy.estimators.nls.inputs import prepare_rows
from lmpy.estimators.nls.result import NlsResult, parameter_names
from lmpy.formula.nodes import Node, names_in
from lmpy.formula.parser import parse
from lmpy.formula.terms import split_formula
from lmpy.support.arrays import Array
from lmpy.support.checks import check_count
from lmpy.support.errors import LmpyError, listing, suggestion


def nls(
    formula: str,
    data: Any = None,
    start: Mapping[str, Any] | None = None,
    *,
    lower: Mapping[str, Any] | None = None,
    upper: Mapping[str, Any] | None = None,
    max_iter: int = 500,
    subset: Any = None,
    weights: Any = None,
    na_action: str = "omit",
    env: Mapping[str, Any] | None = None,
    drop: Any = None,
    vcov: VcovType | None = None,
    cluster: Any = None,
) -> NlsResult:
    """Fit a nonlinear model by least squares.

    Parameters
    ----------
    formula : str
        The response, and an R expression in columns and parameters: ``"y ~ a * exp(b * x)"``.
    data, subset, weights, na_action, env
        As for `lm`.
    start : dict
        A first guess for each parameter. A parameter with a list of values takes a subscript,
        such as a factor: ``a[group]``.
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
    """
    check_count("max_iter", max_iter, 1)
    response, right = split_formula(formula)
    if response is None:
        raise LmpyError(f"The formula {formula} has no response on the left of the ~.")
    first = _read_start(start, response, right)
    sizes = {name: values.size * values.ndim for name, values in first.items()}
    theta = np.concatenate([values.ravel() for values in first.values()])
    bounds = np.array([_read_bound("lower", lower, first), _read_bound("upper", upper, first)])
    names = parameter_names(sizes)
    if (wrong := ~((bounds[0] <= theta) & (theta <= bounds[1]) & (bounds[0] < bounds[1]))).any():
        raise LmpyError(
            f"For {listing(names[wrong])}, lower must be below upper, with start between them."
        )
    source = Source.of(data, env)
    curve = Curve(formula, right, sizes, source.function)
    limits = {side: dict(given) for side, given in (("lower", lower), ("upper", upper)) if given}
    options: dict[str, Any] = {"start": {name: values.tolist() for name, values in first.items()}}
    options |= limits | {"max_iter": max_iter, "subset": subset, "weights": weights}
    options |= {"na_action": na_action, "drop": read_labels(drop)}
    spec, frame, levels = prepare_rows(curve, response, source, options)
    options |= {"vcov": vcov, "cluster": cluster}
    call = describe_call(nls, parse(formula).text, source, options, frame)
    return NlsResult.build(call, spec, frame, curve, levels, theta, bounds, max_iter)


def _read_start(start: Any, response: Node, right: Node) -> dict[str, Array]:
    if not isinstance(start, Mapping | pd.Series) or not len(start):
        raise LmpyError('nls() needs a first guess for each parameter: start={"a": 1, "b": 0.5}.')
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
        raise LmpyError(f"{side} names {listing(strangers)}, which start does not.")
    parts = []
    for name, values in first.items():
        bound = np.asarray(given.get(name, -np.inf if side == "lower" else np.inf))
        if bound.dtype.kind not in "iuf" or bound.shape not in ((), values.shape):
            raise LmpyError(f"{side} for {name} must be a number, or one for each start value.")
        parts.append(np.full(values.size, bound, dtype=float))
    return np.concatenate(parts)
