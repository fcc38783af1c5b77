"""The plain facts of a fitted model, under R's names."""

from lmpy.inference.extract.estimates import coef, df_residual, fitted, nobs, residuals
from lmpy.inference.extract.likelihood import aic, bic, deviance, log_lik, sigma
from lmpy.inference.extract.matrices import effects, model_frame, model_matrix

__all__ = [
    "aic",
    "bic",
    "coef",
    "deviance",
    "df_residual",
    "effects",
    "fitted",
    "log_lik",
    "model_frame",
    "model_matrix",
    "nobs",
    "residuals",
    "sigma",
]
