"""Numbers as R shows them.

R formats a column as a whole: it finds the fewest decimals that show every entry to the asked
significant digits, and uses scientific notation only when that is narrower.
"""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from lmpy.printing.grid import remembering
from lmpy.support.arrays import EPSILON, Array
from lmpy.support.checks import check_count


class _Rounded(np.ndarray):
    """Numbers rounded for show. `exact` has them as they were, until the array is derived from."""

    exact: Array | None = None


def _exact(values: Any) -> Any:
    """Numbers as they were before any rounding for show, or None if these are not rounded."""
    return values.exact if isinstance(values, _Rounded) else None


def format_numbers(values: Iterable[float], digits: int = 7, *, nan: str = "NaN") -> list[str]:
    """The values in one common layout, without padding. Each text remembers its value."""
    numbers = [float(value) for value in values]
    exact = _exact(values)
    return remembering(_texts(numbers, digits, nan), numbers if exact is None else exact)


def format_number(value: float, digits: int = 7) -> str:
    """One value to at most `digits` significant digits, for a label or a sentence."""
    return _texts([float(value)], digits, "NaN")[0]


def _texts(numbers: list[float], digits: int, nan: str) -> list[str]:
    layout = _common_layout([x for x in numbers if math.isfinite(x)], digits)
    # Adding zero turns -0.0 into 0.0.
    return [format(x + 0.0, layout) if math.isfinite(x) else _not_finite(x, nan) for x in numbers]


def format_g(value: float, digits: int) -> str:
    """One value in C's %g layout, which R uses for R-squared, F and the labels of `cut`."""
    if math.isfinite(value):
        return f"{value + 0.0:.{digits}g}"
    return _not_finite(value, "NaN")


def _not_finite(value: float, nan: str) -> str:
    return nan if math.isnan(value) else "Inf" if value > 0 else "-Inf"


def _common_layout(numbers: list[float], digits: int) -> str:
    check_count("digits", digits, 1)
    whole = decimals = mantissa = 0
    exponent_width, layout = 4, f".{digits - 1}e"
    parts = (format(x + 0.0, layout).partition("e") for x in numbers)
    shapes = {(figures[0] == "-", len(figures.rstrip("0")), power) for figures, _, power in parts}
    for negative, length, power in shapes:
        needed, exponent = max(1, length - negative - 1), int(power)
        whole = max(whole, max(exponent + 1, 1) + negative)
        decimals = max(decimals, needed - exponent - 1)
        mantissa = max(mantissa, needed - 1)
        exponent_width = max(exponent_width, len(power) + 1)
    fixed = whole + decimals + (decimals > 0)
    signed = any(negative for negative, _, _ in shapes)
    scientific = signed + 1 + mantissa + (mantissa > 0) + exponent_width
    return f".{decimals}f" if fixed <= scientific else f".{mantissa}e"


def round_decimals(values: Array, decimals: int) -> Array:
    """The values rounded for show. Cells made from them remember the values as they were."""
    rounded, exact = np.asarray(round_like_r(values, decimals)).view(_Rounded), _exact(values)
    rounded.exact = values if exact is None else exact
    return rounded


def round_like_r(values: Array, decimals: int) -> Array:
    """R's rounding: the nearer of the two neighbours as doubles, and the even one on a tie."""
    if decimals == 0:
        return np.rint(values)
    scale = 10.0 ** min(decimals, 308)
    with np.errstate(all="ignore"):
        steps = np.floor(values * scale)
        below, above = steps / scale, np.ceil(values * scale) / scale
        gap = (values - below) - (above - values)
        nearer = np.where((gap < 0) | ((gap == 0) & (steps % 2 == 0)), below, above)
        return np.where(np.abs(steps) < 1e15, nearer, values)


def zap_small(values: Array, digits: int) -> Array:
    """Round away what is negligible beside the largest value."""
    largest = np.abs(values[np.isfinite(values)]).max(initial=0)
    decimals = max(0.0, digits - math.log10(largest)) if largest else digits
    return round_decimals(values, math.floor(decimals + 0.5))


def format_p_values(values: Iterable[float], digits: int, *, nan: str = "NA") -> list[str]:
    """P-values, with those below machine precision shown as a bound."""
    p = np.array(list(values), dtype=float)
    cells = np.full(len(p), nan, dtype=object)
    ordinary = p >= (1e-4 if digits > 1 else 1e-3)
    small = (p >= EPSILON) & ~ordinary
    for group in (ordinary, small):
        cells[group] = format_numbers(p[group], digits)
    cells[p < EPSILON] = _bound(digits, max(map(len, cells[ordinary | small]), default=0))
    return remembering(cells, p.tolist())


def _bound(digits: int, room: int) -> str:
    """The text for "less than machine precision", shortened to the room its neighbours take."""
    digits = max(1, digits - 2)
    if room and digits + 6 > room:
        digits = max(1, min(digits, room - 7))
    gap = "" if digits == 1 and room <= 6 else " "
    return f"<{gap}{format_number(EPSILON, digits)}"


def significance_stars(p_value: float) -> str:
    """The mark that R prints beside a p-value."""
    for bound, mark in ((0.001, "***"), (0.01, "**"), (0.05, "*"), (0.1, ".")):
        if p_value <= bound:
            return mark
    return ""


def percent_labels(probabilities: Iterable[float]) -> list[str]:
    """Column labels of an interval, such as "2.5 %" and "97.5 %"."""
    percents = [100 * p for p in probabilities]
    decimals = max(
        len(np.format_float_positional(p, 3, fractional=False, trim="-").partition(".")[2])
        for p in percents
    )
    return [f"{p:.{decimals}f} %" for p in percents]


def cell_matrix(cells: Sequence[str], shape: tuple[int, ...]) -> Array:
    """Cells, given row by row, as an array in which all have one width, as in a matrix of R's."""
    width = max(map(len, cells), default=0)
    return np.array([cell.rjust(width) for cell in cells], dtype=object).reshape(shape)
