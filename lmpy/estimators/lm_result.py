"""What lm() returns."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from lmpy.estimators.methods import Result
from lmpy.protocol import LeastSquares


@dataclass(frozen=True, eq=False, repr=False)
class LmResult(Result, LeastSquares):
    """A fitted linear model. It is immutable, and each method is the function of that name.

    Attributes
    ----------
    coefficients, residuals, fitted_values : Series
    rank, df_residual : int
    formula : str
    r_squared, adj_r_squared : float

    Examples
    --------
    >>> from lmpy import datasets, lm
    >>> cats = datasets.load("cats")
    >>> m = lm("Hwt ~ Bwt", data=cats)
    >>> m.rank, m.df_residual
    (2, 142)
    """

    if TYPE_CHECKING:  # `lm` is declared to give this class, also where the formula has cbind()

        @property
        def responses(self) -> dict[str, "LmResult"]: ...
