"""What a model is, and what it may offer.

An estimator supplies a few primitives, and each feature is written once, against the least that
it needs. A feature names that with `needs` or `require`, and never asks which estimator it has.
"""

from lmpy.protocol.capabilities import (
    AbsorbsFactors,
    HasCovariance,
    HasLikelihood,
    HasScale,
    HasScores,
    HasSquares,
    LeastSquares,
    Likelihood,
    Linear,
    LocallyLinear,
    OneResponse,
    ResampledCovariance,
    SampleSize,
    SeveralResponses,
    WholeMean,
    absorbed_terms,
    gaussian_likelihood,
    hat_values,
    is_ordinary_fit,
)
from lmpy.protocol.dispatch import OwnMethods, applies, needs, offers, require, usual
from lmpy.protocol.goodness import UNMEASURED, FStatistic, Goodness
from lmpy.protocol.model import Model, Points, warn_if_degenerate

__all__ = [
    "AbsorbsFactors",
    "FStatistic",
    "Goodness",
    "HasCovariance",
    "HasLikelihood",
    "HasScale",
    "HasScores",
    "HasSquares",
    "LeastSquares",
    "Likelihood",
    "Linear",
    "LocallyLinear",
    "Model",
    "OneResponse",
    "OwnMethods",
    "Points",
    "ResampledCovariance",
    "SampleSize",
    "SeveralResponses",
    "WholeMean",
    "absorbed_terms",
    "applies",
    "gaussian_likelihood",
    "hat_values",
    "UNMEASURED",
    "is_ordinary_fit",
    "needs",
    "offers",
    "require",
    "usual",
    "warn_if_degenerate",
]
