"""The covariance of the coefficients of several responses, within and between them."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from lmpy.covariance.request import VcovType, vcov
from lmpy.protocol import SeveralResponses
from lmpy.support.errors import LmpyError
from lmpy.support.labels import float_frame, label_index


def joint_vcov(
    model: SeveralResponses,
    /,
    type: VcovType | None = None,
    *,
    cluster: Any = None,
    lag: int | None = None,
) -> pd.DataFrame:
    """`vcov` of several responses, labelled "response:coefficient"."""
    fits, p = list(model.responses.values()), model.spec.p
    own = [vcov(one, type, cluster=cluster, lag=lag).to_numpy() for one in fits]
    clustered = cluster is not None or (type is None and fits[0].covariance_request[1] is not None)
    if clustered or lag is not None or type == "HAC":
        raise LmpyError(
            "A clustered or serial covariance needs a model of one response. Take one from its "
            ".responses."
        )
    matrix = np.zeros((len(fits), p, len(fits), p))
    for i, a in enumerate(fits):
        matrix[i, :, i] = own[i]
        for j, b in enumerate(fits[:i]):
            # These covariances are quadratic in the residuals, so a sum's gives the cross term.
            s, t = (np.sqrt(one.rss) or 1.0 for one in (a, b))
            summed = a.residual_array / s + b.residual_array / t
            both = vcov(a.refit(replace(a.frame, y=summed, offset=None)), type).to_numpy()
            matrix[i, :, j] = matrix[j, :, i] = (both - own[i] / s**2 - own[j] / t**2) * s * t / 2
    names = label_index([f"{y}:{name}" for y in model.responses for name in model.coef_names])
    return float_frame(matrix.reshape(len(names), len(names)), names, names)
