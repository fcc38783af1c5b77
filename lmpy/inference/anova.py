"""Analysis of variance: of one model's terms in order, or of several nested models."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from lmpy.distributions import chisq_p_value, f_p_value
from lmpy.errors import LmpyError, check_choice, warn
from lmpy.fit import Fit, generic
from lmpy.formula.tokens import wrap
from lmpy.inference.goodness import caution, goodness_of_fit
from lmpy.inference.nested import check_same_data, is_nested
from lmpy.printing.tables import AnovaTable

TITLE = ("Analysis of Variance Table", "")


@generic
def anova(model: Fit, /, *others: Fit, test: str | None = "F") -> AnovaTable:
    """The analysis of variance of one model, or the comparison of nested models.

    Parameters
    ----------
    model, *others : LmResult
        With one model, each term is tested after those before it. With several, each model is
        tested against the one before, using the variance of the largest.
    test : {"F", "Chisq", "Cp", None}
        The test for several models.

    Returns
    -------
    DataFrame
        It prints as in R.

    Examples
    --------
    >>> from lmpy import anova, datasets, lm
    >>> cats = datasets.load("cats")
    >>> small, large = lm("Hwt ~ Bwt", data=cats), lm("Hwt ~ Sex * Bwt", data=cats)
    >>> round(float(anova(small, large).loc[2, "Pr(>F)"]), 4)
    0.1337
    """
    check_choice("test", test, ("F", "Chisq", "LRT", "Cp", None))
    if strangers := [type(other).__name__ for other in others if not isinstance(other, Fit)]:
        raise LmpyError(f"anova() compares models from lm(), not {strangers[0]}.")
    if not others and test != "F":
        raise LmpyError("test= is for comparing models; the terms of one model get F tests.")
    return _compare([model, *others], test) if others else _sequential(model)


def _sequential(model: Fit) -> AnovaTable:
    solved, terms = model.factorization, model.spec.terms
    fit = goodness_of_fit(model)
    if message := caution(model, fit):
        warn(message)
    assign, size = model.spec.assign[solved.kept], len(terms.terms) + 1
    df = np.bincount(assign, minlength=size)[1:]
    squares = np.bincount(assign, solved.effects**2, size)[1:][df > 0]
    labels = [label for label, count in zip(terms.labels, df) if count]
    df = df[df > 0]
    with np.errstate(divide="ignore", invalid="ignore"):
        f = squares / df / (np.nan if fit.constant else model.variance)
    columns = {
        "Df": [*df, model.df_residual],
        "Sum Sq": [*squares, solved.rss],
        "Mean Sq": [*(squares / df), model.variance],
        "F value": [*f, np.nan],
        "Pr(>F)": [*f_p_value(f, df, model.df_residual), np.nan],
    }
    undefined = np.ones((len(labels) + 1, 5), dtype=bool)
    undefined[-1, 3:] = False
    heading = [*TITLE, f"Response: {wrap(terms.variables[0].text)}"]
    return AnovaTable.build(columns, [*labels, "Residuals"], heading, undefined=undefined)


def model_lines(models: Sequence[Fit]) -> list[str]:
    """The numbered formulas above a comparison."""
    width = len(str(len(models)))
    return [f"Model {i:{width}}: {wrap(m.formula)}" for i, m in enumerate(models, 1)]


def nested_steps(models: Sequence[Fit]) -> list[bool]:
    """For each model after the first, whether it and the one before are nested. Warns if not."""
    nested = [is_nested(*sorted(pair, key=lambda model: model.rank)) for pair in pairwise(models)]
    for i in np.flatnonzero(np.logical_not(nested)):
        warn(f"Models {i + 1} and {i + 2} are not nested, so there is no test between them.")
    return nested


def _compare(models: Sequence[Fit], test: str | None) -> AnovaTable:
    check_same_data(models)
    res_df = np.array([m.df_residual for m in models], dtype=float)
    rss = np.array([m.factorization.rss for m in models])
    df, gain = np.append(np.nan, -np.diff(res_df)), np.append(np.nan, -np.diff(rss))
    columns = {"Res.Df": res_df, "RSS": rss, "Df": df, "Sum of Sq": gain}
    largest = models[int(res_df.argmin())]
    if test == "Cp":
        columns["Cp"] = rss + 2 * largest.variance * (largest.counts.n_obs - res_df)
    elif test is not None:
        if message := caution(largest, goodness_of_fit(largest)):
            warn(message)
        testable = np.array([False, *nested_steps(models)]) & (df != 0)
        with np.errstate(divide="ignore", invalid="ignore"):
            scaled = np.where(testable, np.abs(gain) / largest.variance, np.nan)
            f = scaled / np.abs(df)
        if test == "F":
            columns |= {"F": f, "Pr(>F)": f_p_value(f, np.abs(df), largest.df_residual)}
        else:
            columns["Pr(>Chi)"] = chisq_p_value(scaled, np.abs(df))
    return AnovaTable.build(columns, range(1, len(models) + 1), [*TITLE, *model_lines(models)])
