"""Tests between models: F tests of sums of squares, Wald tests and likelihood ratios."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np

from lmpy.covariance.request import Vcov, is_classical, resolve_vcov
from lmpy.formula.tokens import wrap
from lmpy.inference.inference import infer_jointly
from lmpy.inference.nested import check_same_data, is_nested, restriction
from lmpy.inference.term_shares import term_positions
from lmpy.inference.update import update
from lmpy.inference.wald import SINGULAR, WaldTest
from lmpy.printing.document import Part
from lmpy.printing.r_tables import AnovaLayout, TableWithTest
from lmpy.printing.table import ResultTable
from lmpy.protocol import (
    HasCovariance,
    HasLikelihood,
    HasSquares,
    LeastSquares,
    Likelihood,
    Linear,
    Model,
    needs,
    offers,
    require,
    warn_if_degenerate,
)
from lmpy.support.arrays import Array
from lmpy.support.cautions import Caution, Note, cautions_among
from lmpy.support.distributions import chisq_p_value, f_p_value
from lmpy.support.errors import LmpyError, warn

M = TypeVar("M", bound=HasCovariance)

# A larger model that fits worse by more than this, in units of a test, cannot hold the smaller.
_WORSE = 1e-6

TITLE = ("Analysis of Variance Table", "")


def comparison_table(
    columns: dict[str, Any],
    formulas: Sequence[str],
    title: Sequence[Part],
    notes: Sequence[Note] = (),
    below: Sequence[Part] = (),
    **layout: Any,
) -> TableWithTest:
    """A row for each model, under the title, their numbered formulas and the lines `below`."""
    terms, width = dict(enumerate(formulas, 1)), len(str(len(formulas)))
    lines = [f"Model {i:{width}}: {wrap(formula)}" for i, formula in terms.items()]
    shown = AnovaLayout(heading=[*title, *lines, *below], terms=terms, **layout)
    return TableWithTest.of(columns, list(terms), shown, notes)


def with_last_test(
    table: TableWithTest, columns: dict[str, Any], df: Any, denominator: Any
) -> TableWithTest:
    """A comparison whose main test is that of its last row, if it has a statistic."""
    if "F" in columns:
        return table.with_test(columns["F"][-1], df, denominator, columns["Pr(>F)"][-1])
    if "Chisq" in columns:
        return table.with_test(columns["Chisq"][-1], df, None, columns["Pr(>Chisq)"][-1])
    return table


def _fit_cautions(models: Iterable[Model]) -> list[Caution]:
    """The cautions that concern the whole of one of the fits, and so any test between them."""
    return [c for model in models for c in cautions_among(model.notes) if c.coefficients is None]


def _by_size(pair: Sequence[M]) -> list[M]:
    return sorted(pair, key=lambda model: -model.df_residual)


def _testable(models: Sequence[HasCovariance], nested: Iterable[bool]) -> Array:
    """A mask of the models that are nested with the one before. It warns of the others."""
    mask = np.array([False, *nested])
    for i in np.flatnonzero(~mask)[1:]:
        blind = all(one.rows is None and not one.streams for one in models[i - 1 : i + 1])
        how = ", as far as can be told without the rows" if blind else ""
        warn(f"Models {i} and {i + 1} are not nested{how}, so there is no test between them.")
    return mask


def wald_columns(tests: Sequence[WaldTest | None], test: str) -> dict[str, Array]:
    """The statistic and p-value columns of some tests."""
    chisq, f, df, denominator = np.array([one or [np.nan] * 4 for one in tests], dtype=float).T
    if test != "F":
        return {"Chisq": chisq, "Pr(>Chisq)": chisq_p_value(chisq, df)}
    return {"F": f, "Pr(>F)": f_p_value(f, df, denominator)}


def denominator_notes(tests: Sequence[WaldTest | None], res_df: Any, test: str) -> list[str]:
    """The degrees of freedom of the F tests, unless the table's Res.Df gives them."""
    made = [one for one in tests if one is not None and not math.isnan(one.f)]
    if test != "F" or all(one.denominator in res_df for one in made):
        return []
    pairs = [f"{one.df} and {round(one.denominator, 2):g}" for one in made]
    return [f"F is on {', then '.join(pairs)} degrees of freedom."]


def _steps(values: Array) -> Array:
    """Each value less the one before."""
    return np.concatenate([[np.nan], values[1:] - values[:-1]])


def compare_models(
    models: Sequence[HasCovariance], test: str | None, vcov: Vcov, cluster: Any
) -> ResultTable:
    """Each model against the one before, by the best test that all of them offer."""
    check_same_data(models)
    requests = (
        [vcov, cluster]
        if vcov is not None or cluster is not None
        else _by_size(models)[-1].covariance_request
    )
    classical = is_classical(*requests)
    if classical and len(squares := [m for m in models if offers(m, HasSquares)]) == len(models):
        return _compare_squares(squares, test)
    if classical and len(likely := [m for m in models if offers(m, HasLikelihood)]) == len(models):
        return _compare_likelihoods(likely, [model.formula for model in models])
    return _compare_by_wald(models, test, *requests)


def _compare_squares(models: Sequence[HasSquares], test: str | None) -> ResultTable:
    res_df = np.array([m.df_residual for m in models], dtype=float)
    rss = np.array([m.rss for m in models])
    df, gain = _steps(-res_df), _steps(-rss)
    columns = {"Res.Df": res_df, "RSS": rss, "Df": df, "Sum of Sq": gain}
    largest = int(res_df.argmin())
    # No curve is known to hold all the others, so curves use the variance of the larger of two.
    scaled_by = np.full(len(df), largest) if models[0].is_linear else np.arange(len(df)) - (df < 0)
    variance = np.array([m.variance for m in models])[scaled_by]
    if test == "Cp":
        columns["Cp"] = rss + 2 * variance * (models[0].counts.n_obs - res_df)
    elif test is not None:
        perfect = warn_if_degenerate(models[largest]).perfect
        worse = (gain * np.sign(df) < -_WORSE * variance) & (not perfect)
        pairs = zip(pairwise(models), worse[1:])
        testable = _testable(models, (not bad and is_nested(*_by_size(two)) for two, bad in pairs))
        with np.errstate(divide="ignore", invalid="ignore"):
            chisq = np.where(testable & (df != 0), np.abs(gain) / variance, np.nan)
            f = chisq / np.abs(df)
        if test == "F":
            columns |= {"F": f, "Pr(>F)": f_p_value(f, np.abs(df), res_df[scaled_by])}
        else:
            columns["Pr(>Chi)"] = chisq_p_value(chisq, np.abs(df))
    formulas = [model.formula for model in models]
    left = int(res_df[scaled_by[-1]])
    sizes: dict[str, Any] = {"denominator": left, "n_obs": models[0].counts.n_obs}
    table = comparison_table(columns, formulas, TITLE, _fit_cautions(models), **sizes)
    return with_last_test(table, columns, df[-1], left)


def _compare_by_wald(
    models: Sequence[HasCovariance], test: str | None, vcov: Vcov, cluster: Any
) -> ResultTable:
    """The covariance is that of the larger of each two."""
    if test not in ("F", "Chisq"):
        raise LmpyError(f'For Wald tests, test must be "F" or "Chisq", not {test!r}.')
    if len(models) > 2 and not isinstance(vcov, str | None):
        raise LmpyError("A vcov matrix belongs to one model, so it can compare only two.")
    for model in models:
        require(model, Linear, "A Wald test between models")
    res_df = np.array([m.df_residual for m in models], dtype=float)
    df, notes = _steps(-res_df), list[Note]()
    tests: list[WaldTest | None] = [None] * len(models)
    warn_if_degenerate(models[int(res_df.argmin())])
    pairs = [_by_size(pair) for pair in pairwise(models)]
    for i in np.flatnonzero(_testable(models, (is_nested(*pair) for pair in pairs)) & (df != 0)):
        small, large = pairs[i - 1]
        covariance = resolve_vcov(large, vcov, cluster)
        found = infer_jointly(covariance, restriction(small, large))
        tests[i] = found.test
        notes += [*covariance.method_lines, *found.cautions]
        if found.is_singular and (test == "F" or np.isnan(found.test.chisq)):
            warn(f"There is no test between models {i} and {i + 1}: {SINGULAR}.")
    columns = {"Res.Df": res_df, "Df": df} | wald_columns(tests, test)
    notes += [*_fit_cautions(models), *denominator_notes(tests, res_df, test)]
    _, _, tested, left = tests[-1] or (None, None, df[-1], np.nan)
    formulas = [model.formula for model in models]
    table = comparison_table(columns, formulas, ["Wald test", ""], notes, denominator=left)
    return with_last_test(table, columns, tested, left)


def _compare_likelihoods(
    models: Sequence[HasLikelihood], formulas: list[str], known_nested: bool = False
) -> TableWithTest:
    found = [model.likelihood() for model in models]
    check_comparable(found)
    perfect = warn_if_degenerate(_by_size(models)[-1]).perfect
    values, counts = np.array([one[:2] for one in found]).T
    df = _steps(counts)
    with np.errstate(invalid="ignore"):
        # Nested models of one size are the same model, whatever the rounding says.
        chisq = 2 * _steps(values) * np.sign(df)

    def nested(i: int) -> bool:
        small, large = (models[i - 1], models[i])[:: -1 if df[i] < 0 else 1]
        worse = chisq[i] < -100 * _WORSE and not perfect
        return not worse and is_nested(small, large) and small.errors_within(large)

    testable = _testable(models, (known_nested or nested(i) for i in range(1, len(models))))
    chisq = np.where(testable, np.abs(chisq), np.nan)
    p = np.where(chisq == 0, 1.0, chisq_p_value(chisq, np.abs(df)))
    columns = {"#Df": counts, "LogLik": values, "Df": df, "Chisq": chisq, "Pr(>Chisq)": p}
    title = ["Likelihood ratio test", ""]
    table = comparison_table(columns, formulas, title, _fit_cautions(models))
    return with_last_test(table, columns, df[-1], None)


def check_comparable(likelihoods: Sequence[Likelihood]) -> None:
    """Refuse likelihoods that are not of the same values."""
    keys = {one.key for one in likelihoods}
    if len(keys) > 1 and "ML" in keys:
        raise LmpyError('Fits by REML and by ML cannot be compared; fit them all with method="ML".')
    if len(keys) > 1:
        raise LmpyError(
            "Restricted likelihoods cannot be compared between models with different terms or "
            'codings. Fit them with method="ML".'
        )


@needs(HasLikelihood)
def lrtest(model: HasLikelihood, /, *others: HasLikelihood | str) -> TableWithTest:
    """Likelihood-ratio tests between nested models.

    Parameters
    ----------
    model : fitted model
        Alone, it is tested against the model with no terms.
    *others : fitted model or str
        Each is tested against the one before. A string is a term to drop from that one, or a
        formula to update it with.

    Returns
    -------
    DataFrame
        It prints as in R's lmtest, and has the last test's ``statistic``, ``df`` and ``p_value``.

    Examples
    --------
    >>> from lmpy import datasets, lm, lrtest
    >>> cats = datasets.load("cats")
    >>> test = lrtest(lm("Hwt ~ Bwt", data=cats), lm("Hwt ~ Sex * Bwt", data=cats))
    >>> round(test.statistic, 3), test.df, round(test.p_value, 4)
    (4.139, 2, 0.1263)
    """
    for given in (model, *others):
        if isinstance(given, HasCovariance) and not is_classical(*given.covariance_request):
            raise LmpyError(
                "lrtest() needs independent errors of the model's own variance, "
                "but this model has a robust covariance. anova(small, large) tests with that."
            )
    if not others and offers(model, LeastSquares):  # which needs no rows
        terms = model.spec.terms
        null = replace(model, factorization=model.on_columns(np.arange(terms.intercept)))
        return _compare_likelihoods([model, null], [model.formula, terms.with_terms([])], True)
    if not others:
        others = (require(model, Linear, "lrtest() of one model").spec.terms.with_terms([]),)
    models = [model]
    for other in others:
        fit = _reduced(models[-1], other) if isinstance(other, str) else other
        models.append(require(fit, HasLikelihood, "lrtest()"))
    check_same_data(models)
    return _compare_likelihoods(models, [one.formula for one in models])


def _reduced(model: HasLikelihood, change: str) -> Any:
    if "~" not in change:
        change = f". ~ . - {model.spec.terms.written[term_positions(model, change)[0]]}"
    return update(model, change)
