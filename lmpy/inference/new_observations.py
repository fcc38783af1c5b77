"""The variance of a new observation, and what must be said where it is in doubt.

A sandwich gives the errors of the mean without any model of the variance. A new observation's own
variance needs such a model, so no prediction interval holds at every row under any variances.
"""

from typing import Any

import numpy as np

from lmpy.covariance.combinations import Covariance
from lmpy.design.frame import ModelFrame
from lmpy.design.newdata import NewRows, Rows, per_row
from lmpy.protocol import HasSquares, LeastSquares, Model, offers
from lmpy.support.arrays import Array
from lmpy.support.cautions import Caution, Note
from lmpy.support.errors import LmpyError, warn

_ONE_VARIANCE = "The prediction limits take a new observation's variance from sigma alone."


def relative_variance(model: Model, rows: Rows, mean: Array, given: Any) -> Array | float:
    """The variance of a new observation, as a multiple of the variance at weight 1."""
    if isinstance(rows, ModelFrame) and given is None and rows.weights is not None:
        return 1 / np.where(rows.weights > 0, rows.weights, np.nan)
    ratio = model.variance_ratio(rows, mean) if isinstance(rows, NewRows) else None
    variance = 1.0 if ratio is None else ratio
    if given is not None:
        weights = per_row(rows.source, "weights", given)
        weights = weights if rows.rows is None else weights[rows.rows]
        if (weights <= 0).any():
            raise LmpyError("The weights of new observations must be positive.")
        return variance / weights
    if model.counts.weighted and (ratio is None or "weights" in model.call.options):
        warn("The fit is weighted; weight 1 is assumed for new rows. Pass weights= to change that.")
    return variance


def spread_notes(covariance: Covariance) -> list[Note]:
    """What prediction limits must say under a sandwich, which suggests that they allow for more."""
    model = covariance.model
    if not covariance.method_lines or model.learns_weights or not offers(model, HasSquares):
        return []
    if not model.has_unequal_spread:
        return [_ONE_VARIANCE]
    remedy = "Model the variance with weights="
    remedy += ", or fit the formula by iterative_wls()." if offers(model, LeastSquares) else "."
    text = "The residuals' spread is unequal, so these limits are too narrow where it is large."
    return [_ONE_VARIANCE, Caution("unequal variance", f"{text} {remedy}")]
