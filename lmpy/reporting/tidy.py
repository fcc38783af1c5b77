"""tidy(): a result as a plain table, with a row for each term and broom's column names.

A result that is no model joins by a method `_tidy(level)`, where `level` is None unless limits
are asked for. One that takes tidy's other options has a method `tidy` of its own.
"""

from typing import Any

import numpy as np

from lmpy.covariance.request import Vcov
from lmpy.inference.standardize import standardized
from lmpy.inference.summary import Summaries, Summary
from lmpy.printing.table import ResultTable, notes_of, result_table
from lmpy.protocol import Model, needs, require, usual
from lmpy.reporting.estimates import has_estimates, limits_of, stacked, summary_of
from lmpy.reporting.results import rows_of
from lmpy.support.argument_types import ClusterLike
from lmpy.support.checks import SeedLike, check_level
from lmpy.support.errors import LmpyError


@needs()
def tidy(
    x: Any,
    /,
    conf_int: bool = False,
    conf_level: float = 0.95,
    *,
    exponentiate: bool = False,
    standardize: bool = False,
    vcov: Vcov = None,
    cluster: ClusterLike | None = None,
    seed: SeedLike = None,
) -> ResultTable:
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
    standardize : bool
        Write a model with each numeric variable at mean 0 and standard deviation 1. The fit
        stays the same, so a variable is not centred where that would change it.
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
    if standardize:
        refitted, note = standardized_for(x, vcov)
        options: dict[str, Any] = {
            "exponentiate": exponentiate,
            "vcov": vcov,
            "cluster": cluster,
            "seed": seed,
        }
        table = usual(tidy)(refitted, conf_int, conf_level, **options)
        table.notes = [note, *notes_of(table)]
        return table
    if isinstance(x, Summaries):
        options = {"exponentiate": exponentiate, "vcov": vcov, "cluster": cluster, "seed": seed}
        tables = {y: tidy(one, conf_int, conf_level, **options) for y, one in x.items()}
        return stacked(tables, "response")
    if has_estimates(x):
        return _of_model(summary_of(x, vcov, cluster, conf_level), level, exponentiate, seed)
    if exponentiate or vcov is not None or cluster is not None:
        raise LmpyError(f"exponentiate= and vcov= are for models, not {type(x).__name__}.")
    return rows_of(x, level)


def standardized_for(x: Any, vcov: Vcov) -> tuple[Model, str]:
    """A model in standard units, to be read under `vcov`, and a sentence that says so."""
    if not isinstance(vcov, str | None):
        raise LmpyError('standardize= refits the model, so vcov= must be a name, such as "HC3".')
    return standardized(require(x, Model, "standardize="))


def _of_model(found: Summary, level: float | None, exponentiate: bool, seed: Any) -> ResultTable:
    columns = found.columns
    if level is not None:
        columns["conf_low"], columns["conf_high"] = limits_of(found, level, seed)
    if exponentiate:
        with np.errstate(over="ignore"):
            for name in columns.keys() & {"estimate", "conf_low", "conf_high"}:
                columns[name] = np.exp(columns[name])
    terms = np.array(found.model.coef_names, dtype=object)
    return result_table({"term": terms, **columns}, notes=found.table_notes("term"))
