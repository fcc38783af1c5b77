"""lmpy: R's lm for Python."""

from lmpy import datasets
from lmpy.errors import FormulaError, LmpyError, LmpyWarning, NewLevelError
from lmpy.inference.anova import anova
from lmpy.inference.covariance import vcov
from lmpy.inference.extract import (
    aic,
    bic,
    coef,
    deviance,
    df_residual,
    effects,
    fitted,
    log_lik,
    model_frame,
    model_matrix,
    nobs,
    residuals,
    sigma,
)
from lmpy.inference.intervals import confint
from lmpy.inference.predict import predict
from lmpy.inference.summary import summary
from lmpy.inference.update import update
from lmpy.models.lm import lm
from lmpy.models.load import load
from lmpy.models.multivariate import MlmResult
from lmpy.result import LmResult
from lmpy.store.files import save

__version__ = "0.1.0"

__all__ = [
    "FormulaError",
    "LmResult",
    "LmpyError",
    "LmpyWarning",
    "MlmResult",
    "NewLevelError",
    "aic",
    "anova",
    "bic",
    "coef",
    "confint",
    "datasets",
    "deviance",
    "df_residual",
    "effects",
    "fitted",
    "lm",
    "load",
    "save",
    "log_lik",
    "model_frame",
    "model_matrix",
    "nobs",
    "predict",
    "residuals",
    "sigma",
    "summary",
    "update",
    "vcov",
]

# isort: off
from lmpy.diagnostics.exports import *  # noqa: E402, F403
from lmpy.inference.exports import *  # noqa: E402, F403
from lmpy.models.chunked.exports import *  # noqa: E402, F403
from lmpy.models.exports import *  # noqa: E402, F403
from lmpy.plots.exports import *  # noqa: E402, F403
from lmpy.reporting.exports import *  # noqa: E402, F403
from lmpy.resampling.exports import *  # noqa: E402, F403
from lmpy.selection.exports import *  # noqa: E402, F403

__all__ = [name for name in dir() if callable(globals()[name]) or name in ("datasets", "plots")]
