"""Tests of whether residuals, or any numbers, are Gaussian."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import special

from lmpy.diagnostics.auxiliary import check_residuals
from lmpy.diagnostics.hypothesis_test import HypothesisTest, caller_name
from lmpy.diagnostics.shapiro import shapiro_wilk
from lmpy.protocol import LocallyLinear, Model, needs, require
from lmpy.smoothers.points import complete_points
from lmpy.support.arrays import Array
from lmpy.support.calls import one_call
from lmpy.support.checks import check_choice
from lmpy.support.errors import LmpyError

MAX_SHAPIRO = 5000
_FEWEST = {"shapiro": 3, "lilliefors": 5}
# Lilliefors p-values above 0.1, as quartics in Stephens' modified statistic, highest power
# first, each from its lower limit on. They are fitted to the p-values that R reports.
_LARGE_P_VALUES = (
    (0.5, (-32.355711, 94.029866, -97.490286, 40.662806, -4.901232)),
    (0.302, (81.218052, -138.55152, 80.709644, -19.828315, 2.76773)),
)


@one_call
@needs()
def normality_test(x: Any, /, method: str | None = None) -> HypothesisTest:
    """Test whether a model's residuals, or any numbers, are Gaussian.

    Parameters
    ----------
    x : fitted model or array_like
        A model's residuals are multiplied by the square roots of its weights. Missing numbers
        are left out.
    method : {"shapiro", "lilliefors"}, optional
        The default is Shapiro-Wilk up to its limit of 5,000 values, and Lilliefors beyond.

    Returns
    -------
    HypothesisTest

    Examples
    --------
    >>> from lmpy import datasets, lm, normality_test
    >>> m = lm("mpg ~ wt + hp", data=datasets.load("mtcars"))
    >>> round(normality_test(m).p_value, 5), round(normality_test(m, "lilliefors").p_value, 4)
    (0.03427, 0.3675)
    """
    check_choice("method", method, (*_FEWEST, None))
    values, name = _sample(x)
    method = method or ("shapiro" if len(values) <= MAX_SHAPIRO else "lilliefors")
    if len(values) < _FEWEST[method]:
        raise LmpyError(f"The {method} test needs {_FEWEST[method]} values, not {len(values)}.")
    values = np.sort(values)
    if values[0] == values[-1]:
        raise LmpyError("The values are all the same, so their normality cannot be tested.")
    values -= values.sum() / len(values)
    values /= values[-1] - values[0]  # so that the squares cannot overflow or vanish
    # Not a dot product: on long data, waking BLAS's threads costs more than the test.
    values /= math.sqrt(np.square(values).sum() / (len(values) - 1))
    return _shapiro(values, name) if method == "shapiro" else _lilliefors(values, name)


def _sample(x: Any) -> tuple[Array, str]:
    if isinstance(x, Model | Mapping):
        x = require(x, LocallyLinear, "normality_test() of a model, unlike one of its residuals,")
        check_residuals(x, "normality_test")
        extract = "residuals" if x.frame.weights is None else "weighted.residuals"
        return x.frame.of_counted(x.weighted_residuals), f"{extract}({caller_name(x)})"
    return complete_points(x=x)[0], caller_name(x, "x")


def _shapiro(values: Array, name: str) -> HypothesisTest:
    if len(values) > MAX_SHAPIRO:
        raise LmpyError(
            f"Shapiro-Wilk p-values hold for at most {MAX_SHAPIRO:,} values, not "
            f'{len(values):,}. Use method="lilliefors".'
        )
    statistic, p_value = shapiro_wilk(values)
    return HypothesisTest("Shapiro-Wilk normality test", name, "W", statistic, None, p_value)


def _lilliefors(values: Array, name: str) -> HypothesisTest:
    n = len(values)
    gaps = special.ndtr(values)
    gaps *= n
    gaps -= np.arange(n, dtype=float)
    statistic = float(max(gaps.max(), 1 - gaps.min())) / n
    method = "Lilliefors (Kolmogorov-Smirnov) normality test"
    return HypothesisTest(method, name, "D", statistic, None, _lilliefors_p_value(statistic, n))


def _lilliefors_p_value(statistic: float, n: int) -> float:
    # Dallal and Wilkinson, The American Statistician 40 (1986), which holds below 0.1.
    m = min(n, 100)
    z = statistic * (n / m) ** 0.49 * math.sqrt(m + 2.78019)
    p = math.exp(-7.01256 * z * z + 2.99587 * z - 0.122119 + 0.974598 / math.sqrt(m) + 1.67997 / m)
    if p <= 0.1:
        return p
    modified = statistic * (math.sqrt(n) - 0.01 + 0.85 / math.sqrt(n))
    for lower, quartic in _LARGE_P_VALUES:
        if modified > lower:
            return float(np.polyval(quartic, modified))
    return 1.0
