"""The cells of a table of models: estimates with their stars, and what goes with them."""

import math
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from lmpy.printing.grid import Cell, text_cell
from lmpy.printing.numbers import format_number
from lmpy.reporting.rows import REFERENCE


class StatisticTitles(NamedTuple):
    """What goes with an estimate: its heading when beside it, and its legend when below."""

    header: str
    legend: str


STATISTICS = {
    "std_error": StatisticTitles("Std. error", "Standard errors"),
    "statistic": StatisticTitles("t", "t statistics"),
    "p_value": StatisticTitles("p", "P-values"),
    "conf_int": StatisticTitles("{level}% CI", "{level}% confidence intervals"),
}
_USUAL_DIGITS = 3
_MOST_DECIMALS = 6
_NO_ESTIMATE = {None: "", REFERENCE: "Ref."}
_HUGE = 1e10
# The most that two significant digits can be out by.
_ROUNDING = 0.05


@dataclass(frozen=True)
class Style:
    """How numbers are shown. A p-value earns a star for each of the `bounds` that it is below."""

    statistics: list[str]
    level: float
    bounds: list[float]
    digits: int | None
    is_wide: bool

    @property
    def lines(self) -> int:
        """The lines that each coefficient takes."""
        return 1 if self.is_wide else 1 + len(self.statistics)

    @property
    def wanted(self) -> set[str]:
        """The statistics that are shown, or that the stars need."""
        return {*self.statistics, *(["p_value"] if self.bounds else [])}

    @property
    def decimals(self) -> int:
        """The decimals of a number of ordinary size."""
        return _USUAL_DIGITS if self.digits is None else self.digits

    def layout(self, value: float, error: float = math.nan) -> str:
        """The format that a number shares with its error: more decimals if either needs them."""
        least = 10.0 ** (1 - self.decimals)  # to which the usual decimals give two digits
        if least <= abs(value) < _HUGE and not (error < least or error >= _HUGE):
            return f".{self.decimals}f"
        sizes = [abs(x) for x in (value, error) if x and math.isfinite(x)]
        if 0 < abs(value) < 1e-3 * error < math.inf:  # beside its error, it is zero
            sizes = [error]
        decimals = max(map(self._decimals_of, sizes), default=self.decimals)
        if decimals > max(self.decimals, _MOST_DECIMALS) or max(sizes, default=0) >= _HUGE:
            # A small estimate alone does not cost its error the fixed decimals.
            if not 0 < abs(value) < error < _HUGE or self._decimals_of(error) > _MOST_DECIMALS:
                return f".{max(self.decimals - 1, 1)}e"
            decimals = _MOST_DECIMALS
        return f".{decimals}f"

    def _decimals_of(self, size: float) -> int:
        """The usual decimals, or those of two significant digits if the usual misstate a size.

        Decimals that the user chose give way only for a number that would show as zero.
        """
        shown = round(size, self.decimals)
        if shown and (self.digits is not None or abs(shown - size) <= _ROUNDING * size):
            return self.decimals
        return 1 - math.floor(math.log10(size))

    def p_value(self, p: float) -> Cell:
        """A p-value, or a bound if it is too small for the decimals."""
        least = 10.0 ** -(digits := max(self.decimals, 2))
        text = "NA" if math.isnan(p) else f"{'<' if p < least else ''}{max(p, least):.{digits}f}"
        return Cell(text, p)

    def measure(self, name: str, value: Any) -> str:
        """A measure of fit or an entry of the user's, blank if there is none."""
        if isinstance(value, bool | np.bool_):
            return "Yes" if value else "No"
        if isinstance(value, Integral):
            return Cell(str(value), value)
        if not isinstance(value, Real):
            return "" if value is None else text_cell(str(value))
        number = float(value)
        if name == "p_value":
            return self.p_value(number)
        return _number(number, f".{self.decimals}f" if "r_squared" in name else self.layout(number))

    def coefficient_cells(
        self, columns: dict[str, list[Any]], positions: list[int | None]
    ) -> tuple[list[list[str]], list[str]]:
        """For some coefficients, the estimate followed by its statistics, and the stars.

        Where a position is None they are blank.
        """
        rows, marks = [], []
        for i in positions:
            if i is None or i == REFERENCE or math.isnan(estimate := columns["estimate"][i]):
                rows.append([_NO_ESTIMATE.get(i, "NA"), *[""] * len(self.statistics)])
                marks.append("")
                continue
            layout = self.layout(estimate, columns["std_error"][i])
            others = [self._statistic(name, columns[name][i], layout) for name in self.statistics]
            rows.append([_number(estimate, layout), *others])
            marks.append("*" * sum([columns["p_value"][i] < bound for bound in self.bounds]))
        return rows, marks

    def _statistic(self, name: str, value: Any, layout: str) -> Cell:
        if name == "conf_int":
            low, high = (_text(limit, layout) for limit in value)
            return Cell(f"[{low}, {high}]", tuple(value))
        if name == "statistic":
            layout = f".{self.decimals}{'e' if abs(value) >= _HUGE else 'f'}"
        text = self.p_value(value) if name == "p_value" else _text(value, layout)
        return Cell(text if self.is_wide else f"({text})", value)

    def headers(self) -> list[str]:
        """The headers of one model's columns in the wide layout."""
        return ["Estimate", *(self._with_level(STATISTICS[s].header) for s in self.statistics)]

    def legend(self) -> list[str]:
        """The lines that explain the brackets and the stars."""
        lines = [
            f"{self._with_level(STATISTICS[name].legend)} in "
            f"{'brackets' if name == 'conf_int' else 'parentheses'}."
            for name in ([] if self.is_wide else self.statistics)
        ]
        if self.bounds:
            lines.append(", ".join(f"{'*' * k} p < {b:g}" for k, b in enumerate(self.bounds, 1)))
        return lines

    def _with_level(self, text: str) -> str:
        return text.format(level=format_number(100 * self.level))


def _number(value: float, layout: str) -> Cell:
    return Cell(_text(value, layout), value)


def _text(value: float, layout: str) -> str:
    if math.isfinite(value):
        return format(value, "z" + layout)
    return "NA" if math.isnan(value) else format_number(value)
