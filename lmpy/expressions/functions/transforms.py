"""car's families of transformations: Box-Cox, Yeo-Johnson and plain powers, and the logit.

Each gives its values when `nu` is 0, and its derivatives when `nu` is 1.
"""

from typing import Any

import numpy as np
from scipy import special

from lmpy.data.values import Matrix, Value, flag, length, number, numbers, vector, with_cells
from lmpy.expressions.functions.bases import present
from lmpy.expressions.functions.calling import Learn, State
from lmpy.expressions.functions.summaries import extremes, spreads
from lmpy.support.arrays import Array
from lmpy.support.errors import LmpyError, warn

# car takes a power this near to zero as the logarithm.
LOG_POWER = 1e-6
_USUAL_ADJUSTMENT = 0.025


def _box_cox(nu: int, values: Array, power: float) -> Array:
    power = power if abs(power) > LOG_POWER else 0.0
    return np.asarray(values ** (power - 1) if nu else special.boxcox(values, power))


def _yeo_johnson(nu: int, values: Array, power: float) -> Array:
    size = np.abs(values) + 1
    below = _box_cox(nu, size, 2 - power)
    return np.where(values < 0, below if nu else -below, _box_cox(nu, size, power))


def _plain(nu: int, values: Array, power: float) -> Array:
    if abs(power) <= LOG_POWER:
        return np.asarray(1 / values if nu else np.log(values))
    return np.asarray(power * values ** (power - 1) if nu else values**power)


def _positive(x: Value, gamma: Value) -> Array:
    values = numbers(x) + (0.0 if gamma is None else numbers(gamma))
    if (values <= 0).any():
        raise LmpyError("The values must be positive. Add a constant, or use yjPower().")
    return values


def _by_column(family: Any, nu: int, x: Value, values: Array, powers: Value) -> Value:
    """Each column to its own power. A matrix's columns are named as car names them."""
    width = len(x.names) if isinstance(x, Matrix) else 1
    if length(powers) != width or np.isnan(vector(powers)).any():
        raise LmpyError("lambda must be one number for each column.")
    if not isinstance(x, Matrix):
        return np.asarray(family(nu, values, number(powers, "lambda")))
    each = vector(powers).tolist()
    names = (
        [f"Z{name}" for name in x.names] if x.names == Matrix.numbered(values).names else x.names
    )
    labels = [
        f"log({name})" if family is _plain and abs(k) <= LOG_POWER else f"{name}^{round(k, 2):g}"
        for name, k in zip(names, each)
    ]
    return Matrix(
        np.column_stack([family(nu, *pair) for pair in zip(values.T, each)]), tuple(labels)
    )


def _adjusted(learn: Learn, result: Value, logs: Array, powers: Value) -> Value:
    """Divided by the geometric mean of the slope, so that all powers keep the same units."""

    def compute() -> State:
        columns = [present(column) for column in np.atleast_2d(logs.T)]
        means = np.array([spread.mean for spread in spreads(columns)])
        return {"factor": np.exp(means * (1 - vector(powers))).tolist()}

    return with_cells(result, numbers(result) * learn(compute)["factor"])


def bc_power(
    nu: int,
    learn: Learn,
    U: Value,
    lambda_: Value,
    jacobian_adjusted: Any = False,
    gamma: Value = None,
) -> Value:
    values = _positive(U, gamma)
    result = _by_column(_box_cox, nu, U, values, lambda_)
    if not flag(jacobian_adjusted, "jacobian.adjusted"):
        return result
    return _adjusted(learn, result, np.log(values), lambda_)


def yj_power(
    nu: int, learn: Learn, U: Value, lambda_: Value, jacobian_adjusted: Any = False
) -> Value:
    values = numbers(U)
    result = _by_column(_yeo_johnson, nu, U, values, lambda_)
    if not flag(jacobian_adjusted, "jacobian.adjusted"):
        return result
    return _adjusted(learn, result, np.sign(values) * np.log1p(np.abs(values)), lambda_)


def basic_power(nu: int, U: Value, lambda_: Value, gamma: Value = None) -> Value:
    return _by_column(_plain, nu, U, _positive(U, gamma), lambda_)


def logit(nu: int, learn: Learn, p: Value, percents: Value = None, adjust: Value = None) -> Value:
    """The logit of proportions or percentages, moved inwards if any is at an end."""
    values = numbers(p)

    def compute() -> State:
        low, high = extremes(present(values.ravel()))
        whole = 100.0 if (high > 1 if percents is None else flag(percents, "percents")) else 1.0
        if adjust is not None:
            return {"whole": whole, "adjust": number(adjust, "adjust")}
        if low > 0 and high < whole:
            return {"whole": whole, "adjust": 0.0}
        if low >= 0 and high <= whole:
            warn(f"{learn.text} has values at an end, so all were moved into 0.025 to 0.975.")
        return {"whole": whole, "adjust": _USUAL_ADJUSTMENT}

    state = learn(compute)
    if (values < 0).any() or (values > state["whole"]).any():
        raise LmpyError(f"The values must lie between 0 and {state['whole']:g}.")
    moved = state["adjust"] + (1 - 2 * state["adjust"]) * values / state["whole"]
    rate = (1 - 2 * state["adjust"]) / state["whole"]
    result = rate / (moved * (1 - moved)) if nu else special.logit(moved)
    return Matrix(result, p.names) if isinstance(p, Matrix) else np.asarray(result)
