"""What the tests of a model's assumptions share: their result, and regressions of the residuals."""

import textwrap
from dataclasses import dataclass
from typing import Any, Self

from lmpy.data.source import name_in_caller
from lmpy.design.least_squares import least_squares
from lmpy.linalg.factorization import Factorization
from lmpy.linalg.rank import USUAL_TOL, RankRule
from lmpy.printing.document import Part, Printed
from lmpy.printing.grid import Column, Grid
from lmpy.printing.numbers import format_number, format_numbers, format_p_values
from lmpy.protocol import LocallyLinear
from lmpy.support.arrays import Array
from lmpy.support.distributions import chisq_p_value, f_p_value
from lmpy.support.errors import LmpyError

_WIDTH = 71


@dataclass(frozen=True, eq=False, repr=False)
class HypothesisTest(Printed):
    """A test's `statistic`, its `df` (a number, a pair or None) and its `p_value`."""

    method: str
    data_name: str
    symbol: str
    statistic: float
    df: int | tuple[int, int] | None
    p_value: float
    alternative: str | None = None

    @classmethod
    def referred(cls, method: str, name: str, symbol: str, statistic: float, df: Any) -> Self:
        """A test whose statistic is referred to chi-square, or to F if `df` is a pair."""
        p = f_p_value(statistic, *df) if isinstance(df, tuple) else chisq_p_value(statistic, df)
        return cls(method, name, symbol, statistic, df, float(p))

    @property
    def _degrees(self) -> dict[str, int]:
        if isinstance(self.df, tuple):
            return {"df1": self.df[0], "df2": self.df[1]}
        return {} if self.df is None else {"df": self.df}

    def _exported(self) -> list[Part]:
        figures = {self.symbol: self.statistic} | self._degrees
        columns = [Column(name, format_numbers([value], 5)) for name, value in figures.items()]
        columns.append(Column("p-value", format_p_values([self.p_value], 4)))
        below = [f"Alternative hypothesis: {self.alternative}"] if self.alternative else []
        return [self.method, Grid(columns), self._subject, *below]

    @property
    def _subject(self) -> str:
        return f"Data: {self.data_name}"

    def _parts(self) -> list[Part]:
        figures = [f"{self.symbol} = {format_number(self.statistic, 5)}"]
        figures += [f"{name} = {df}" for name, df in self._degrees.items()]
        figures.append(f"p-value {p_relation(self.p_value, 4)}")
        lines = textwrap.wrap(", ".join(figures), _WIDTH)
        if self.alternative:
            lines.append(f"alternative hypothesis: {self.alternative}")
        return ["", f"\t{self.method}", "", f"data:  {self.data_name}", *lines, ""]


def p_relation(p_value: float, digits: int) -> str:
    """A p-value with the sign before it: "= 0.03" or "< 2.2e-16"."""
    text = format_p_values([p_value], digits)[0]
    return text if text.startswith("<") else f"= {text}"


def caller_name(value: Any, otherwise: str = "model") -> str:
    """The caller's own name for an argument, if it has one."""
    name = name_in_caller(value)
    return otherwise if name in (None, "data") else str(name)


def check_residuals(model: LocallyLinear, asked: str, df: int = 2) -> None:
    """Refuse a fit whose residuals can say nothing about its errors."""
    if model.df_residual < df:
        raise LmpyError(
            f"{asked}() needs at least {df} residual degrees of freedom, "
            f"and the model has {model.df_residual}."
        )
    if model.is_perfect:
        raise LmpyError(
            f"The fit is essentially perfect, so {asked}() would test only rounding noise."
        )


def tolerance(model: LocallyLinear) -> float:
    """The tolerance for aliased columns. A nonlinear fit has none of its own, and takes lm's."""
    return model.tol if model.is_linear else USUAL_TOL


def mean_values(model: LocallyLinear) -> Array:
    """The fitted values without any offset."""
    return model.linear_predictor(model.design) if model.is_linear else model.fitted_array


def fit_residuals(model: LocallyLinear, columns: list[Any], weights: Array | None) -> Factorization:
    """The fit of the model's residuals to its design, or tangent plane, and some more columns."""
    if model.is_linear:
        design, rule = model.design, model.spec.rank_rule(model.tol)
    else:
        design, rule = model.centred_design, RankRule(tolerance(model), False, {})
    return least_squares(design.append(columns), model.residual_array, weights, rule)[0][0]
