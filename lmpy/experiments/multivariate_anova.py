"""anova() of several responses, by four multivariate tests with their usual F approximations."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple, get_args

import numpy as np

from lmpy.covariance.request import Vcov, is_classical
from lmpy.design.spec import DesignSpec
from lmpy.experiments.aov_table import effects_by_term
from lmpy.experiments.experiment import HasStrata
from lmpy.inference.anova import MultivariateTest, check_comparison
from lmpy.inference.comparison import TITLE, comparison_table
from lmpy.inference.nested import check_same_data, is_nested
from lmpy.inference.term_tests import AnovaType, term_tests, untestable
from lmpy.inference.wald import tested_effects
from lmpy.linalg.cholesky import ordered_cholesky
from lmpy.linalg.factorization import Factorization, solve_upper
from lmpy.printing.r_tables import RESIDUALS, AnovaLayout, TableWithTest
from lmpy.printing.table import ResultTable
from lmpy.protocol import LeastSquares, SeveralResponses, offers
from lmpy.support.arrays import Array
from lmpy.support.checks import check_choice
from lmpy.support.distributions import f_p_value
from lmpy.support.errors import LmpyError, listing, warn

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


def _roy_notes(name: str, df: Sequence[float], responses: int) -> list[str]:
    """What a table must say of Roy's test."""
    bound = name == "Roy" and responses > 1 and any(abs(count) > 1 for count in df)
    return ["Roy's F is an upper bound, so its p-value is too small where Df is over 1."] * bound


def with_approximate_f(table: TableWithTest, row: int) -> TableWithTest:
    """A table of multivariate tests, whose main test is the approximate F in one row."""
    f, df, denominator, p = table[["approx F", "num Df", "den Df", "Pr(>F)"]].iloc[row]
    return table.with_test(f, np.nan_to_num(df), float(denominator), p)


def classical_fits(model: SeveralResponses, vcov: Vcov, cluster: Any) -> list[LeastSquares]:
    """Each response's fit, if the errors are independent with one covariance, as the tests need."""
    fits = list(model.responses.values())
    if offers(fits[0], HasStrata):
        raise LmpyError(
            "With Error(), this needs one response. summary() of manova() tests them all."
        )
    if vcov is None and cluster is None:
        vcov, cluster = fits[0].covariance_request
    if not is_classical(vcov, cluster):
        raise LmpyError(
            'A multivariate test needs the classical covariance: give vcov="const". For another, '
            'test a model from .responses, or use linear_hypothesis(m, "y1:x = y2:x").'
        )
    for fit in fits:
        if fit.goodness.perfect or fit.goodness.constant:
            raise LmpyError(
                f"{fit.call.formula} fits perfectly, so the responses cannot be tested together."
            )
    return fits


def sequential_table(
    spec: DesignSpec,
    fits: dict[str, Factorization],
    products: Array,
    df: int,
    test: str,
    intercept: bool,
    heading: Sequence[str] = (),
) -> ResultTable:
    """Each term after those before it, as in R's summary of a manova."""
    check_choice("test", test, TESTS)
    places = effects_by_term(spec, next(iter(fits.values())), intercept)
    effects = np.column_stack([fit.raw_effects for fit in fits.values()])
    rows = [[np.nan] * 4] * (len(places) + 1)
    if places and df:
        errors = Errors.of(products, df, list(fits))
        rows[:-1] = [errors.test(test, effects[own], len(own)) for own in places.values()]
    counts = [len(own) for own in places.values()]
    columns = {"Df": [*counts, df], **statistic_columns(test, rows)}
    layout = AnovaLayout(heading=heading, tidy_names=TIDY_NAMES)
    return ResultTable.of(
        columns, [*places, RESIDUALS], layout, _roy_notes(test, counts, len(fits))
    )


def multivariate_anova(
    model: SeveralResponses,
    /,
    *others: Any,
    test: str = "Pillai",
    type: AnovaType = 1,
    at: Any = None,
    vcov: Vcov = None,
    cluster: Any = None,
) -> ResultTable:
    """`anova` of several responses."""
    check_choice("test", test, TESTS)
    if others:
        check_comparison(type, at)
        return _compare([model, *others], test, vcov, cluster)
    fits, names = classical_fits(model, vcov, cluster), list(model.responses)
    solved, df = [fit.factorization for fit in fits], fits[0].df_residual
    tests, errors = term_tests(fits[0], type, at), Errors.of(model.residual_products, df, names)
    if tests.numeral == "I":
        by_name = dict(zip(names, solved))
        return sequential_table(model.spec, by_name, model.residual_products, df, test, True, TITLE)
    found = {
        label: [h.df, *errors.test(test, tested_effects(solved, h)[1], h.df)]
        for label, h in tests.hypotheses
    }
    counts = [row[0] for row in found.values()]
    columns = {"Df": counts, **statistic_columns("test stat", [row[1:] for row in found.values()])}
    heading = ["", f"Type {tests.numeral} MANOVA Tests: {test} test statistic"]
    notes = [*tests.notes, *untestable(list(found), counts), *_roy_notes(test, counts, len(fits))]
    layout = AnovaLayout(heading=heading, tidy_names=TIDY_NAMES)
    return ResultTable.of(columns, list(found), layout, notes)


def _compare(models: Sequence[Any], test: str, vcov: Vcov, cluster: Any) -> ResultTable:
    names = list(models[0].responses)
    for i, model in enumerate(models, 1):
        if not offers(model, SeveralResponses) or len(model.responses) != len(names):
            raise LmpyError(f"Models 1 and {i} cannot be compared: their responses differ.")
    fits = [classical_fits(model, vcov, cluster) for model in models]
    for same_response in zip(*fits):
        check_same_data(same_response)
    df = np.array([one[0].df_residual for one in fits])
    products = [model.residual_products for model in models]
    errors = Errors.of(products[df.argmin()], int(df.min()), names)
    rows = [[np.nan] * 4]
    for pair in pairwise(range(len(models))):
        small, large = sorted(pair, key=lambda i: -df[i])
        if all(map(is_nested, fits[small], fits[large])):
            gain = _root(products[small] - products[large], products[large])
            rows.append(errors.test(test, gain, int(df[small] - df[large])))
        else:
            warn(f"Models {pair[1]} and {pair[1] + 1} are not nested, so they have no test.")
            rows.append(rows[0])
    spread = np.exp(np.linalg.slogdet(products)[1] / len(names)) / df
    columns = {"Res.Df": df, "Df": [np.nan, *np.diff(df)], "Gen.var.": spread}
    columns |= statistic_columns(test, rows)
    notes = _roy_notes(test, np.diff(df).tolist(), len(names))
    formulas = [model.formula for model in models]
    table = comparison_table(columns, formulas, TITLE, notes, tidy_names=TIDY_NAMES)
    return with_approximate_f(table, -1)


def _root(gain: Array, products: Array) -> Array:
    """Rows whose cross-products are `gain`, found in each response's own units."""
    scale = np.sqrt(products.diagonal())
    values, vectors = np.linalg.eigh(gain / np.outer(scale, scale))
    return np.asarray((vectors * np.sqrt(np.maximum(values, 0))).T * scale)
