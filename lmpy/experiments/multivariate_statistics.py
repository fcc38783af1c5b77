"""The four tests of a hypothesis about several responses, each with its usual F approximation."""

from collections.abc import Sequence
from typing import NamedTuple, get_args

import numpy as np

from lmpy.inference.anova import MultivariateTest
from lmpy.linalg.cholesky import ordered_cholesky
from lmpy.linalg.factorization import solve_upper
from lmpy.support.arrays import Array
from lmpy.support.distributions import f_p_value
from lmpy.support.errors import LmpyError, listing

TESTS: tuple[str, ...] = get_args(MultivariateTest)
TIDY_NAMES = {"approx F": "statistic", "Hotelling-Lawley": "hl", "Gen.var.": "gen_var"}
# Cross-products resolve a remainder only down to about this share of its norm.
_DEPENDENT = 1e-6


class Errors(NamedTuple):
    """The Cholesky factor of the residuals' cross-products, and their degrees of freedom."""

    root: Array
    df: int

    @classmethod
    def of(cls, products: Array, df: int, names: Sequence[str]) -> "Errors":
        """Refuse residuals that are linearly dependent, for which there is no test."""
        if df < len(names):
            raise LmpyError(
                f"A joint test of {len(names)} responses needs as many residual degrees of "
                f"freedom, but there are {df}."
            )
        root, kept = ordered_cholesky(products, _DEPENDENT * np.sqrt(products.diagonal()))
        if not kept.all():
            lost = listing([name for name, keep in zip(names, kept) if not keep])
            raise LmpyError(
                f"The residuals of {lost} are zero, or follow from those of the responses before "
                "it, so the responses cannot be tested together. Leave it out."
            )
        return cls(np.triu(root), df)

    def test(self, name: str, distances: Array, df: int) -> list[float]:
        """The statistic, F and its degrees of freedom, for a hypothesis on `df` degrees of freedom
        whose cross-products are those of the columns of `distances`."""
        if not df:
            return [np.nan] * 4
        scaled = solve_upper(self.root, distances.T, transposed=True)
        roots = np.linalg.svd(scaled, compute_uv=False)[:df] ** 2
        with np.errstate(divide="ignore", invalid="ignore"):
            statistic, ratio, top, bottom = _statistic(name, roots, len(self.root), df, self.df)
        return [statistic, ratio * bottom / top if bottom > 0 else np.nan, top, bottom]


def _statistic(
    name: str, roots: Array, k: int, q: int, df: int
) -> tuple[float, float, float, float]:
    """A statistic, the ratio of chi-squares that it is like, and their degrees of freedom."""
    least, most = min(k, q), max(k, q)
    if name == "Pillai":
        trace, rest = (roots / (1 + roots)).sum(), (1 / (1 + roots)).sum()
        return trace, trace / rest, k * q, least * (df - k + least)
    if name == "Hotelling-Lawley":
        return roots.sum(), roots.sum() / least, k * q, least * (df - k - 1) + 2
    if name == "Roy":
        return roots[0], roots[0], most, df - most + q
    power = ((k * k * q * q - 4) / (k * k + q * q - 5)) ** 0.5 if least > 1 else 1.0
    log, bottom = np.log1p(roots).sum(), (df - (k - q + 1) / 2) * power - (k * q - 2) / 2
    return np.exp(-log), np.expm1(log / power), k * q, bottom


def statistic_columns(heading: str, rows: Sequence[Sequence[float]]) -> dict[str, Array]:
    """R's columns for some results of `Errors.test`."""
    statistic, f, top, bottom = np.reshape(rows, (-1, 4)).T
    columns = {heading: statistic, "approx F": f, "num Df": top, "den Df": bottom}
    return columns | {"Pr(>F)": f_p_value(f, top, bottom)}


def cautions(name: str, df: Sequence[float], responses: int) -> list[str]:
    """What a table of these tests must say."""
    bound = name == "Roy" and responses > 1 and any(abs(count) > 1 for count in df)
    return ["Roy's F is an upper bound, so its p-value is too small where Df is over 1."] * bound
