"""glance(): a model's measures of fit, as one row."""

import math
from typing import Any

import pandas as pd

from lmpy.distributions import f_p_value
from lmpy.errors import LmpyError
from lmpy.inference.extract import aic, bic, deviance, log_lik
from lmpy.inference.noted import with_notes
from lmpy.reporting.estimates import Estimates, has_estimates, responses_of, stacked
from lmpy.reporting.tidy import is_test, of_test


def glance(x: Any, /, *, vcov: Any = None) -> pd.DataFrame:
    """A model's measures of fit as one row, with broom's columns in snake_case.

    Parameters
    ----------
    x : fitted model, summary or test
    vcov : str or matrix, optional
        For a model from `lm`: the covariance behind the F statistic and its p-value.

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
        return stacked({y: glance(model, vcov=vcov) for y, model in responses.items()}, "response")
    if has_estimates(x):
        found = Estimates.of(x, vcov)
        return with_notes(pd.DataFrame([measures_of(found)]), found.notes)
    if is_test(x) and vcov is None:
        return of_test(x)
    raise LmpyError(f"glance() needs a fitted model, not {type(x).__name__}.")


def measures_of(found: Estimates) -> dict[str, Any]:
    """The measures of fit by name."""
    model = found.model
    if hasattr(model, "measures"):
        return dict(model.measures())
    f = found.summary.fstatistic
    return {
        "r_squared": found.summary.r_squared,
        "adj_r_squared": found.summary.adj_r_squared,
        "sigma": found.summary.sigma,
        "statistic": math.nan if f is None else f.value,
        "p_value": math.nan if f is None else float(f_p_value(*f)),
        "df": math.nan if f is None else f.numdf,
        "log_lik": log_lik(model),
        "aic": aic(model),
        "bic": bic(model),
        "deviance": deviance(model),
        "df_residual": model.df_residual,
        "nobs": model.counts.n_obs,
    }
