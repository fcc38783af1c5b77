"""Ramsey's test of whether powers of the fit, or of the predictors, are missing from a model."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lmpy.data.values import cells
from lmpy.design.gram import gram
from lmpy.design.matrix import DesignMatrix, Product
from lmpy.diagnostics.hypothesis_test import (
    HypothesisTest,
    caller_name,
    check_residuals,
    fit_residuals,
    mean_values,
)
from lmpy.protocol import Linear, LocallyLinear, needs, require
from lmpy.support.arrays import Array
from lmpy.support.checks import check_choice
from lmpy.support.errors import LmpyError


@dataclass
class Power:
    """A power of a column, worked out a chunk at a time as a design asks for its rows."""

    values: Array
    rows: Array | None
    degree: int
    centre: float
    scale: float

    @classmethod
    def of(cls, values: Array, rows: Array | None, degree: int, centred: bool) -> "Power":
        """Scaled so that it cannot overflow, and centred, if asked, so that it loses no digits."""
        used = values if rows is None else values[rows]
        low, high = float(used.min()), float(used.max())
        size = max(abs(low), abs(high))
        if high - low <= 1e-13 * size:  # rounding noise must not be magnified into a signal
            return cls(values, rows, degree, 0.0, size or 1.0)
        if centred:
            return cls(values, rows, degree, float(used.mean()), high - low)
        return cls(values, rows, degree, 0.0, size)

    def __getitem__(self, part: slice | Array) -> Array:
        chosen = self.values[part if self.rows is None else self.rows[part]]
        base = (chosen - self.centre) / self.scale
        power: Array = base * base
        for _ in range(self.degree - 2):
            power *= base
        return power


def _numeric_predictors(model: LocallyLinear) -> dict[str, Array]:
    """The columns of the formula's numeric variables, by name, on every row of the source."""
    found: dict[str, Array] = {}
    for v, variable in model.spec.variables.items():
        if not variable.levels:
            values, name = cells(model.frame.values[v]), model.spec.terms.variables[v].text
            columns = [values] if values.ndim == 1 else values.T
            found |= {name + suffix: column for suffix, column in zip(variable.suffixes, columns)}
    return found


@needs(LocallyLinear)
def resettest(
    model: LocallyLinear, /, power: int | Sequence[int] = (2, 3), type: str = "fitted"
) -> HypothesisTest:
    """Ramsey's RESET test of the model's functional form.

    Parameters
    ----------
    model : LmResult or NlsResult
    power : int or sequence of int
        The powers to add, each 2 or more.
    type : {"fitted", "regressor", "princomp"}
        Add powers of the fitted values, of each numeric predictor, or of the first principal
        component of those.

    Returns
    -------
    HypothesisTest

    Examples
    --------
    >>> from lmpy import datasets, lm, resettest
    >>> test = resettest(lm("mpg ~ wt + hp", data=datasets.load("mtcars")))
    >>> round(test.statistic, 4), test.df
    (7.2384, (2, 27))
    """
    check_choice("type", type, ("fitted", "regressor", "princomp"))
    degrees = np.unique(power).tolist()
    if not (degrees and all(isinstance(d, int) and 2 <= d <= 20 for d in degrees)):
        raise LmpyError(f"power must hold whole numbers from 2 to 20, not {power!r}.")
    check_residuals(model, "resettest")
    # R centres the fit. Centring anything else is harmless when its lower powers are all spanned.
    centred = model.spec.terms.intercept and (type == "fitted" or degrees[-1] == len(degrees) + 1)
    columns = [
        Power.of(values, rows, degree, centred and in_model)
        for values, rows, in_model in _bases(model, type)
        for degree in degrees
    ]
    solved = fit_residuals(model, columns, model.frame.weights)
    added = solved.effects[solved.kept >= len(model.coef_array)]
    df = (len(added), model.counts.n_obs - solved.rank)
    if not df[0]:
        raise LmpyError(f"The powers for type={type!r} add nothing that the model does not span.")
    if not df[1]:
        raise LmpyError("The powers leave no residual degrees of freedom for the test.")
    statistic = float(added @ added) / df[0] / (solved.rss / df[1]) if solved.rss else np.inf
    return HypothesisTest.referred("RESET test", caller_name(model), "RESET", statistic, df)


def _bases(model: LocallyLinear, type: str) -> list[tuple[Array, Array | None, bool]]:
    """The columns to raise, which of their rows to use, and whether the design spans each."""
    if type == "fitted":
        return [(mean_values(model), None, True)]
    require(model, Linear, f"type={type!r}")
    predictors, rows = _numeric_predictors(model), model.frame.rows
    if not predictors:
        raise LmpyError(f"type={type!r} needs a numeric predictor, and the model has none.")
    if type == "regressor":
        return [(values, rows, name in model.spec.names) for name, values in predictors.items()]
    numeric: list[tuple[int, Product]] = [
        (j, (values,)) for j, values in enumerate(predictors.values())
    ]
    design = DesignMatrix(len(model.frame.y), len(numeric), numeric, [], rows)
    means = design.cross(np.ones(design.n)) / design.n
    component = design.dot(np.linalg.eigh(gram(design.shifted(means)))[1][:, -1])
    return [(component, None, all(name in model.spec.names for name in predictors))]
