"""tidy(): a result as a plain table, with a row for each term and broom's column names."""

import re
from typing import Any

import numpy as np
import pandas as pd

from lmpy.covariance.request import Vcov
from lmpy.design.layout import make_unique
from lmpy.diagnostics.measures import OutlierTable
from lmpy.inference.coefficient_table import COLUMNS
from lmpy.inference.summary import Summary
from lmpy.marginal.tables import Contrasts, EstimateTable
from lmpy.marginal.tukey import TukeyTable, TukeyTables
from lmpy.printing.annotated import with_notes
from lmpy.printing.tables import AnovaTable
from lmpy.reporting.estimates import (
    covariance_notes,
    has_estimates,
    limits_of,
    responses_of,
    stacked,
    summary_of,
)
from lmpy.resampling.result import Bootstrap
from lmpy.support.checks import SeedLike, check_level
from lmpy.support.errors import LmpyError

_NAMES = {
    **dict.fromkeys(("Sum Sq", "Sum of Sq"), "sumsq"),
    **dict.fromkeys(("F value", "F-value", "F", "Chisq", "L.Ratio", "t value"), "statistic"),
    **dict.fromkeys(("t.ratio", "rstudent"), "statistic"),
    **dict.fromkeys(("LogLik", "logLik"), "log_lik"),
    **dict.fromkeys(("p adj", "Bonferroni p"), "adj_p_value"),
    **dict.fromkeys(("null", "Hypothesis"), "null_value"),
    **dict.fromkeys(("emmean", "diff"), "estimate"),
    **dict.fromkeys(("lower.CL", "lwr"), "conf_low"),
    **dict.fromkeys(("upper.CL", "upr"), "conf_high"),
    "Mean Sq": "meansq",
    "Res.Df": "df_residual",
    "#Df": "n_parameters",
    "numDF": "df",
    "unadjusted p-value": "p_value",
    "SE": "std_error",
}


def tidy(
    x: Any,
    /,
    conf_int: bool = False,
    conf_level: float = 0.95,
    *,
    exponentiate: bool = False,
    vcov: Vcov = None,
    cluster: Any = None,
    seed: SeedLike = None,
) -> pd.DataFrame:
    """A result as a plain table, with broom's columns in snake_case.

    Parameters
    ----------
    x : result
        Any fitted model or its summary, a bootstrap, an anova table, a test, marginal means,
        their contrasts, or the result of `tukey_hsd`.
    conf_int : bool
        Add conf_low and conf_high.
    conf_level : float
    exponentiate : bool
        Give exp of a model's estimates and limits, as suits a log response.
    vcov : str or matrix, optional
        The covariance for a model, such as "HC3".
    cluster : str, array or list, optional
        Cluster the errors, as in `vcov`.
    seed : int, optional
        For intervals that come from resampling, as those of `lad` do.

    Returns
    -------
    DataFrame
        For a model: term, estimate, and whichever of std_error, statistic and p_value it has.
        An aliased coefficient is NaN. Several responses add a first column, response.

    Examples
    --------
    >>> from lmpy import datasets, lm, tidy
    >>> tidy(lm("Hwt ~ Bwt", data=datasets.load("cats"))).round(3)
              term  estimate  std_error  statistic  p_value
    0  (Intercept)    -0.357      0.692     -0.515    0.607
    1          Bwt     4.034      0.250     16.119    0.000
    """
    check_level(conf_level)
    level = conf_level if conf_int else None
    if (responses := responses_of(x)) is not None:
        parts = {y: summary_of(model, vcov, cluster) for y, model in responses.items()}
        tables = {y: _of_model(part, level, exponentiate, seed) for y, part in parts.items()}
        return stacked(tables, "response")
    if has_estimates(x):
        return _of_model(summary_of(x, vcov, cluster), level, exponentiate, seed)
    if exponentiate or vcov is not None or cluster is not None:
        raise LmpyError(f"exponentiate= and vcov= are for models, not {type(x).__name__}.")
    if isinstance(x, Bootstrap):
        return _of_bootstrap(x, level)
    if isinstance(x, EstimateTable):
        return _of_means(x, level)
    if conf_int:
        raise LmpyError(f"conf_int= is for models, bootstraps and means, not {type(x).__name__}.")
    return _of_other(x)


def _of_other(x: Any) -> pd.DataFrame:
    if isinstance(x, TukeyTables):
        return pd.concat(map(_of_tukey, x.values()), ignore_index=True)
    if isinstance(x, TukeyTable):
        return _of_tukey(x)
    if isinstance(x, AnovaTable):
        return _of_anova(x)
    if isinstance(x, OutlierTable):
        return pd.DataFrame(x).rename(columns=_broom_name).reset_index(names="row")
    if is_test(x):
        return of_test(x)
    raise LmpyError(
        "tidy() needs a model, a summary, an anova table, a test, a bootstrap or marginal means, "
        f"not {type(x).__name__}."
    )


def _of_model(found: Summary, level: float | None, exponentiate: bool, seed: Any) -> pd.DataFrame:
    columns = dict(zip(COLUMNS[: len(found.model.headers)], found.table.values()))
    if level is not None:
        columns["conf_low"], columns["conf_high"] = limits_of(found, level, seed)
    if exponentiate:
        with np.errstate(over="ignore"):
            for name in columns.keys() & {"estimate", "conf_low", "conf_high"}:
                columns[name] = np.exp(columns[name])
    table = pd.DataFrame({"term": np.array(found.table.names, dtype=object), **columns})
    return with_notes(table, covariance_notes(found))


def _of_bootstrap(boot: Bootstrap, level: float | None) -> pd.DataFrame:
    table = pd.DataFrame({"statistic": boot.estimate, "bias": boot.bias, "std_error": boot.se})
    if level is not None:
        table[["conf_low", "conf_high"]] = boot.confint(level=level).to_numpy()
    return table.reset_index(names="term")


def _broom_name(name: str) -> str:
    if name.startswith("Pr("):
        return "p_value"
    return _NAMES.get(name) or re.sub(r"\W+", "_", name).strip("_").lower()


def _of_anova(table: AnovaTable) -> pd.DataFrame:
    terms = table.terms or [str(label) for label in table.index]
    limits = iter(("conf_low", "conf_high"))
    names = [next(limits) if c.endswith(" %") else _broom_name(c) for c in map(str, table.columns)]
    columns = dict(zip(names, table.to_numpy().T))
    return with_notes(pd.DataFrame({"term": terms, **columns}), table.notes)


def _of_means(means: EstimateTable, level: float | None) -> pd.DataFrame:
    full = means.summary((level is not None, True), level=level)
    report, table = full._report, full.table
    labels = list(table.columns[: -len(report.columns)])
    names = [
        name.removesuffix(".trend") + "_trend" if name.endswith(".trend") else _broom_name(name)
        for name in report.columns
    ]
    if report.is_adjusted:
        names[-1] = "adj_p_value"
    table.columns = make_unique([*names, *labels])[len(names) :] + names
    if isinstance(means, Contrasts) and "null_value" not in names:
        table.insert(len(labels), "null_value", 0.0)
    return table


def _of_tukey(table: TukeyTable) -> pd.DataFrame:
    columns = {_broom_name(name): values.to_numpy() for name, values in table.items()}
    return pd.DataFrame({"term": table.term, "contrast": table.index, "null_value": 0.0, **columns})


def is_test(x: Any) -> bool:
    """Whether this is the result of a single test."""
    return all(np.ndim(getattr(x, name, ())) == 0 for name in ("statistic", "p_value"))


def of_test(test: Any) -> pd.DataFrame:
    """A test as one row."""
    row = {"statistic": test.statistic, "p_value": test.p_value}
    if isinstance(df := getattr(test, "df", None), tuple):
        row |= {"df1": df[0], "df2": df[1]}
    elif df is not None:
        row["parameter"] = df
    for name in ("method", "alternative"):
        if text := getattr(test, name, None):
            row[name] = text
    return pd.DataFrame([row])
