"""glance(): a model's measures of fit, as one row."""

import math
from typing import Any

import pandas as pd

from lmpy.covariance.request import Vcov
from lmpy.inference.likelihood import aic, bic, deviance, log_lik
from lmpy.inference.summary import Summary
from lmpy.printing.annotated import with_notes
from lmpy.protocol import UNMEASURED, HasCovariance, HasLikelihood, HasScale, HasSquares, offers
from lmpy.reporting.estimates import (
    covariance_notes,
    has_estimates,
    responses_of,
    stacked,
    summary_of,
)
from lmpy.reporting.tidy import is_test, of_test
from lmpy.support.distributions import f_p_value
from lmpy.support.errors import LmpyError


def glance(x: Any, /, *, vcov: Vcov = None, cluster: Any = None) -> pd.DataFrame:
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
        Several responses give a row each.

    Examples
    --------
    >>> from lmpy import datasets, glance, lm
    >>> row = glance(lm("Hwt ~ Bwt", data=datasets.load("cats")))
    >>> row[["r_squared", "sigma", "aic", "nobs"]].round(3)
       r_squared  sigma      aic  nobs
    0      0.647  1.452  520.122   144
    """
    if (responses := responses_of(x)) is not None:
        return stacked(
            {y: glance(model, vcov=vcov, cluster=cluster) for y, model in responses.items()},
            "response",
        )
    if has_estimates(x):
        found = summary_of(x, vcov, cluster)
        return with_notes(pd.DataFrame([measures_of(found)]), covariance_notes(found))
    if is_test(x) and vcov is None and cluster is None:
        return of_test(x)
    raise LmpyError(f"glance() needs a fitted model, not {type(x).__name__}.")


def measures_of(found: Summary) -> dict[str, Any]:
    """Those measures of fit that the model has, by name."""
    model, row = found.model, dict[str, Any]()
    if measured := model.goodness is not UNMEASURED:
        row |= {"r_squared": found.r_squared, "adj_r_squared": found.adj_r_squared}
    if offers(model, HasScale):
        row["sigma"] = found.sigma
    if measured:
        f = found.fstatistic
        test = [math.nan] * 3 if f is None else [f.value, float(f_p_value(*f)), f.numdf]
        row |= zip(("statistic", "p_value", "df"), test)
    row |= model.measures()
    if offers(model, HasLikelihood):
        row |= {"log_lik": log_lik(model), "aic": aic(model), "bic": bic(model)}
    if offers(model, HasSquares):
        row["deviance"] = deviance(model)
    if offers(model, HasCovariance):
        row["df_residual"] = model.df_residual
    return row | {"nobs": model.counts.n_obs}
