"""anova() of several responses: of one fit's terms, or between fits."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from lmpy.covariance.request import Vcov, is_classical
from lmpy.design.spec import DesignSpec
from lmpy.experiments.aov_table import effects_by_term
from lmpy.experiments.experiment import HasStrata
from lmpy.experiments.multivariate_statistics import (
    TESTS,
    TIDY_NAMES,
    Errors,
    cautions,
    statistic_columns,
)
from lmpy.inference.anova import check_comparison
from lmpy.inference.comparison import TITLE, comparison_table
from lmpy.inference.nested import check_same_data, is_nested
from lmpy.inference.term_tests import AnovaType, term_tests, untestable
from lmpy.inference.wald import tested_effects
from lmpy.linalg.factorization import Factorization
from lmpy.printing.r_tables import RESIDUALS, AnovaLayout, TableWithTest
from lmpy.printing.table import ResultTable
from lmpy.protocol import LeastSquares, SeveralResponses, offers
from lmpy.support.arrays import Array
from lmpy.support.checks import check_choice
from lmpy.support.errors import LmpyError, warn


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
    return ResultTable.of(columns, [*places, RESIDUALS], layout, cautions(test, counts, len(fits)))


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
    notes = [*tests.notes, *untestable(list(found), counts), *cautions(test, counts, len(fits))]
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
    notes = cautions(test, np.diff(df).tolist(), len(names))
    formulas = [model.formula for model in models]
    table = comparison_table(columns, formulas, TITLE, notes, tidy_names=TIDY_NAMES)
    return with_approximate_f(table, -1)


def _root(gain: Array, products: Array) -> Array:
    """Rows whose cross-products are `gain`, found in each response's own units."""
    scale = np.sqrt(products.diagonal())
    values, vectors = np.linalg.eigh(gain / np.outer(scale, scale))
    return np.asarray((vectors * np.sqrt(np.maximum(values, 0))).T * scale)
