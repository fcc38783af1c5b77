"""How the columns that could not be estimated are made from the others."""

import math
from dataclasses import dataclass
from fractions import Fraction

import pandas as pd

from lmpy.formula.tokens import wrap
from lmpy.inference.dependence import recipes
from lmpy.printing.document import Part, Printed
from lmpy.printing.grid import Column, Grid
from lmpy.printing.numbers import format_number
from lmpy.printing.table import result_table
from lmpy.protocol import LeastSquares, needs

_MAX_DENOMINATOR = 2000
_SAME_FRACTION = 1e-9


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
    return str(near) if math.isclose(near, value, rel_tol=_SAME_FRACTION) else format_number(value)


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
