"""glance(): a model's measures of fit, as one row.

Another kind of result joins by a method `_glance()`, or has a method `glance` of its own.
"""

import math
import re
from typing import Any

from lmpy.covariance.request import Vcov
from lmpy.inference.extractors import aic, bic, deviance, log_lik
from lmpy.inference.summary import Summaries, Summary
from lmpy.printing.table import ResultTable, result_table
from lmpy.protocol import (
    UNMEASURED,
    HasCovariance,
    HasLikelihood,
    HasScale,
    HasSquares,
    needs,
    offers,
)
from lmpy.reporting.estimates import has_estimates, stacked, summary_of
from lmpy.reporting.results import measures_row
from lmpy.support.argument_types import ClusterLike
from lmpy.support.cautions import Note, cautions_among
from lmpy.support.distributions import f_p_value
from lmpy.support.errors import LmpyError


@needs()
def glance(x: Any, /, *, vcov: Vcov = None, cluster: ClusterLike | None = None) -> ResultTable:
    """A model's measures of fit as one row, with broom's columns in snake_case.

    Parameters
    ----------
    x : fitted model, summary or test
    vcov : str or matrix, optional
        For a model from `lm`: the covariance behind the F statistic and its p-value.
    cluster : str, array or list, optional
        Cluster the errors, as in `vcov`.

    Returns
    -------
    DataFrame
        For least squares: r_squared, adj_r_squared, sigma, statistic, p_value, df, log_lik, aic,
        bic, deviance, df_residual and nobs. Other estimators give the measures that they have.
        Clustered errors add n_clusters, which under several ways is the fewest. Instruments add
        first_stage_f, which with several endogenous regressors is the smallest conditional F.
        Several responses give a row each.

    Examples
    --------
    >>> from lmpy import datasets, glance, lm
    >>> row = glance(lm("Hwt ~ Bwt", data=datasets.load("cats")))
    >>> row[["r_squared", "sigma", "aic", "nobs"]].round(3)
       r_squared  sigma      aic  nobs
    0      0.647  1.452  520.122   144
    """
    if isinstance(x, Summaries):
        tables = {y: glance(one, vcov=vcov, cluster=cluster) for y, one in x.items()}
        return stacked(tables, "response")
    if has_estimates(x):
        found = summary_of(x, vcov, cluster)
        return result_table([measures_of(found)], notes=_notes(found))
    if vcov is not None or cluster is not None:
        raise LmpyError(f"vcov= and cluster= are for models, not {type(x).__name__}.")
    return measures_row(x)


def _notes(found: Summary) -> list[Note]:
    """The method line, and the cautions about the test of all the terms."""
    lines = [] if found.covariance is None else found.covariance.method_lines
    overall = found.overall_test
    return [*lines, *(cautions_among(found.model.notes) if overall is None else overall.cautions)]


def measures_of(found: Summary, tested: bool = True, fully: bool = True) -> dict[str, Any]:
    """The measures of fit that the model has, by name, with its F test if `tested`.

    Unless they are wanted `fully`, the likelihood and the deviance are left out.
    """
    model, row = found.model, dict[str, Any]()
    if measured := model.goodness is not UNMEASURED:
        row |= {"r_squared": found.r_squared, "adj_r_squared": found.adj_r_squared}
    if offers(model, HasScale):
        row["sigma"] = found.sigma
    if measured and tested:
        f = found.fstatistic
        test = [math.nan] * 3 if f is None else [f.value, float(f_p_value(*f)), f.numdf]
        row |= zip(("statistic", "p_value", "df"), test)
    row |= model.measures()
    if "first_stage_f" in found.extras:
        row["first_stage_f"] = found.first_stage_f
    if fully and offers(model, HasLikelihood):
        row |= {"log_lik": log_lik(model), "aic": aic(model), "bic": bic(model)}
    if fully and offers(model, HasSquares):
        row["deviance"] = deviance(model)
    if offers(model, HasCovariance):
        row["df_residual"] = model.df_residual
    row["nobs"] = model.counts.n_obs
    if ways := clusters_in(found.vcov_kind):
        row["n_clusters"] = min(count for _, count in ways)
    return row


def clusters_in(kind: str | None) -> tuple[tuple[str, int], ...]:
    """Each way of clustering and its count, from the phrase that even a saved fit keeps."""
    found = re.findall(
        r"(?:clustered by |(?<=clusters\)) and )(.+?) \(([\d,]+) clusters\)", kind or ""
    )
    return tuple((name, int(count.replace(",", ""))) for name, count in found)
