"""How the columns that could not be estimated are made from the others."""

import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
import pandas as pd

from lmpy.formula.tokens import wrap
from lmpy.linalg.rank import NOISE
from lmpy.printing.annotated import result_table
from lmpy.printing.document import Part, Printed
from lmpy.printing.grid import Column, Grid
from lmpy.printing.numbers import format_number
from lmpy.protocol import LeastSquares, needs
from lmpy.support.arrays import Array, column_squares

_NEGLIGIBLE = 1e-9
_MAX_DENOMINATOR = 2000


@dataclass(frozen=True, eq=False, repr=False)
class Aliases(Printed):
    """`complete` has a row for each aliased column, giving it as a sum of the estimable ones."""

    formula: str
    complete: pd.DataFrame

    def _parts(self) -> list[Part]:
        parts: list[Part] = ["Model :", wrap(self.formula), ""]
        if not len(self.complete):
            return parts
        cells = [[_fraction(value) for value in column] for column in self.complete.to_numpy().T]
        width = max((len(cell) for column in cells for cell in column), default=0)
        columns = [
            Column(name, [cell.rjust(width) for cell in column], left=True)
            for name, column in zip(self.complete.columns, cells)
        ]
        return [*parts, "Complete :", Grid(columns, list(self.complete.index)), ""]


def _fraction(value: float) -> str:
    near = Fraction(value).limit_denominator(_MAX_DENOMINATOR)
    return str(near) if math.isclose(near, value, rel_tol=_NEGLIGIBLE) else format_number(value)


@needs(LeastSquares)
def alias(model: LeastSquares, /) -> Aliases:
    """Show each column that could not be estimated as a combination of the others.

    Parameters
    ----------
    model : LmResult

    Returns
    -------
    Aliases
        Its `complete` is a DataFrame with a row for each aliased column; it is empty at full rank.

    Examples
    --------
    >>> from lmpy import alias, datasets, lm
    >>> m = lm("mpg ~ wt + hp + I(wt/3 - 2*hp)", data=datasets.load("mtcars"))
    >>> alias(m).complete.round(3).to_numpy().tolist()
    [[0.0, 0.333, -2.0]]
    """
    solved, names = model.factorization, model.spec.names
    aliased, kept = names[solved.aliased], names[solved.kept]
    return Aliases(model.formula, result_table(recipes(model).T, aliased, kept))


def recipes(model: LeastSquares) -> Array:
    """Each aliased column's coefficients on the estimable ones, with rounding noise set to zero."""
    solved, first = model.factorization, int(model.spec.terms.intercept)
    kept, aliased = solved.kept, solved.aliased
    if not aliased.any():
        return np.zeros((len(kept), 0))
    weights = -solved.null_space[kept]
    raw_r = solved.raw_r
    spread, raw = np.sqrt(column_squares(solved.r[first:])), np.sqrt(column_squares(raw_r))
    floor = np.maximum(_NEGLIGIBLE * spread[aliased], NOISE * raw[aliased])
    weights[first:][np.abs(weights[first:]) * spread[kept[first:], None] <= floor] = 0.0
    if first:
        means = raw_r[0] / solved.r[0, 0]
        weights[0] = means[aliased] - means[kept[1:]] @ weights[1:]
        sizes = raw[aliased] + raw[kept[1:]] @ np.abs(weights[1:])
        weights[0, np.abs(weights[0]) * raw[0] <= np.maximum(floor, NOISE * sizes)] = 0.0
    return np.asarray(weights + 0.0)
