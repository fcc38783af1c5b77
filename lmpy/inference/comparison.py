"""Tests between models: F tests of sums of squares, Wald tests and likelihood ratios."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from lmpy.arrays import Array
from lmpy.distributions import chisq_p_value, f_p_value
from lmpy.errors import LmpyError, warn
from lmpy.fit import Fit, generic
from lmpy.formula.tokens import wrap
from lmpy.inference.covariance import resolve_vcov
from lmpy.inference.extract import log_lik
from lmpy.inference.goodness import warn_if_degenerate
from lmpy.inference.nested import check_same_data, is_nested, restriction
from lmpy.inference.terms import term_positions
from lmpy.inference.update import update
from lmpy.inference.wald import SINGULAR, chi_square
from lmpy.printing.tables import AnovaTable

TITLE = ("Analysis of Variance Table", "")


class ComparisonTable(AnovaTable):
    """A table of models, whose last row's test is also its `statistic`, `df` and `p_value`."""

    @property
    def statistic(self) -> float:
        """The F or chi-square statistic."""
        return float(self["F" if "F" in self else "Chisq"].iloc[-1])

    @property
    def df(self) -> int | tuple[int, int]:
        """The degrees of freedom: a pair for F, and one number for chi-square."""
        tested = abs(int(self["Df"].iloc[-1]))
        return (tested, int(self["Res.Df"].iloc[-2:].min())) if "F" in self else tested

    @property
    def p_value(self) -> float:
        """The test's p-value."""
        return float(self["Pr(>F)" if "F" in self else "Pr(>Chisq)"].iloc[-1])


def model_lines(models: Sequence[Fit]) -> list[str]:
    """The numbered formulas above a comparison."""
    return numbered([model.formula for model in models])


def numbered(formulas: Sequence[str]) -> list[str]:
    """The lines "Model 1: ...", "Model 2: ..." and so on."""
    width = len(str(len(formulas)))
    return [f"Model {i:{width}}: {wrap(formula)}" for i, formula in enumerate(formulas, 1)]


def check_fits(caller: str, others: Sequence[Any]) -> None:
    """Refuse to compare a least-squares fit with anything else."""
    if strangers := [type(other).__name__ for other in others if not isinstance(other, Fit)]:
        raise LmpyError(f"{caller}() compares models from lm(), not {strangers[0]}.")


def _by_size(pair: tuple[Fit, Fit]) -> list[Fit]:
    return sorted(pair, key=lambda model: model.rank)


def nested_steps(models: Sequence[Fit]) -> list[bool]:
    """For each model after the first, whether it and the one before are nested. Warns if not."""
    nested = [is_nested(*_by_size(pair)) for pair in pairwise(models)]
    for i in (i for i, holds in enumerate(nested) if not holds):
        blind = models[i].rows is None or models[i + 1].rows is None
        how = " term by term, which is all that can be checked without the rows" if blind else ""
        warn(f"Models {i + 1} and {i + 2} are not nested{how}, so there is no test between them.")
    return nested


def wald_columns(chisq: Array, df: Array, df_residual: Any, test: str) -> dict[str, Array]:
    """The statistic and p-value columns of Wald tests on `df` degrees of freedom."""
    if test != "F":
        return {"Chisq": chisq, "Pr(>Chisq)": chisq_p_value(chisq, df)}
    f = chisq / df
    return {"F": f, "Pr(>F)": f_p_value(f, df, df_residual)}


def _steps(values: Array) -> Array:
    """Each value less the one before."""
    return np.concatenate([[np.nan], values[1:] - values[:-1]])


def compare_squares(models: Sequence[Fit], test: str | None) -> AnovaTable:
    """Each model against the one before, using the variance of the largest."""
    check_same_data(models)
    res_df = np.array([m.df_residual for m in models], dtype=float)
    rss = np.array([m.factorization.rss for m in models])
    df, gain = _steps(-res_df), _steps(-rss)
    columns = {"Res.Df": res_df, "RSS": rss, "Df": df, "Sum of Sq": gain}
    largest = models[int(res_df.argmin())]
    if test == "Cp":
        columns["Cp"] = rss + 2 * largest.variance * (largest.counts.n_obs - res_df)
    elif test is not None:
        warn_if_degenerate(largest)
        testable = np.array([False, *nested_steps(models)]) & (df != 0)
        with np.errstate(divide="ignore", invalid="ignore"):
            scaled = np.where(testable, np.abs(gain) / largest.variance, np.nan)
            if test == "F":
                columns |= wald_columns(scaled, np.abs(df), largest.df_residual, test)
            else:
                columns["Pr(>Chi)"] = chisq_p_value(scaled, np.abs(df))
    return AnovaTable.build(columns, range(1, len(models) + 1), [*TITLE, *model_lines(models)])


def compare_by_wald(models: Sequence[Fit], test: str | None, vcov: Any) -> AnovaTable:
    """Each model against the one before, using the covariance of the larger of the two."""
    if test not in ("F", "Chisq"):
        raise LmpyError(f'With vcov=, test must be "F" or "Chisq", not {test!r}.')
    if len(models) > 2 and not isinstance(vcov, str):
        raise LmpyError("A vcov matrix belongs to one model, so it can compare only two.")
    check_same_data(models)
    res_df = np.array([m.df_residual for m in models], dtype=float)
    df, chisq, notes = _steps(-res_df), np.full(len(models), np.nan), []
    warn_if_degenerate(models[int(res_df.argmin())])
    for i, (pair, nested) in enumerate(zip(pairwise(models), nested_steps(models)), 1):
        if nested and df[i]:
            small, large = _by_size(pair)
            covariance = resolve_vcov(large, vcov)
            chisq[i] = chi_square(covariance, restriction(small, large))
            notes += covariance.notes
            if np.isnan(chisq[i]) and large.df_residual:
                warn(f"There is no test between models {i} and {i + 1}: {SINGULAR}.")
    smaller_df = np.append(np.nan, np.minimum(res_df[1:], res_df[:-1]))
    columns = {"Res.Df": res_df, "Df": df} | wald_columns(chisq, np.abs(df), smaller_df, test)
    heading, labels = ["Wald test", "", *model_lines(models)], range(1, len(models) + 1)
    return ComparisonTable.build(columns, labels, heading, list(dict.fromkeys(notes)))


@generic
def lrtest(model: Fit, /, *others: Fit | str) -> AnovaTable:
    """Likelihood-ratio tests between nested models.

    Parameters
    ----------
    model : LmResult
        Alone, it is tested against the model with no terms.
    *others : LmResult or str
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
    models = [model]
    for other in others:
        models.append(_reduced(models[-1], other) if isinstance(other, str) else other)
    if others:
        check_fits("lrtest", models)
        check_same_data(models)
        nested, formulas = nested_steps(models), [m.formula for m in models]
    else:
        terms = model.spec.terms
        models.append(replace(model, factorization=model.on_columns(np.arange(terms.intercept))))
        nested, formulas = [True], [model.formula, terms.with_terms([])]
    warn_if_degenerate(max(models, key=lambda m: m.rank))
    counts, likelihoods = np.array([(m.rank + 1, log_lik(m)) for m in models]).T
    df = _steps(counts)
    with np.errstate(invalid="ignore"):
        # Nested models of one rank are the same model, whatever the rounding says.
        chisq = np.where([False, *nested], 2 * np.abs(_steps(likelihoods)) * (df != 0), np.nan)
    p = np.where(chisq == 0, 1.0, chisq_p_value(chisq, np.abs(df)))
    columns = {"#Df": counts, "LogLik": likelihoods, "Df": df, "Chisq": chisq, "Pr(>Chisq)": p}
    heading = ["Likelihood ratio test", "", *numbered(formulas)]
    return ComparisonTable.build(columns, range(1, len(models) + 1), heading)


def _reduced(model: Fit, change: str) -> Any:
    if "~" not in change:
        labels = model.spec.terms.labels
        change = f". ~ . - {labels[term_positions(model, change)[0]]}"
    return update(model, change)
