"""The covariance of the coefficients of several responses, within and between them."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from lmpy.covariance.request import VcovType, vcov
from lmpy.protocol import HasCovariance, SeveralResponses
from lmpy.support.arrays import Array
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
    first = next(iter(model.responses.values()))
    if type is None and cluster is None and lag is None:
        type, cluster = first.covariance_request
    if cluster is not None or lag is not None or type == "HAC":
        raise LmpyError(
            "A clustered or serial covariance needs a model of one response. Take one from its "
            ".responses."
        )
    matrix = _classical(model, first) if type in (None, "const") else _sandwich(model, type)
    names = label_index([f"{y}:{name}" for y in model.responses for name in model.coef_names])
    return float_frame(matrix, names, names)


def _classical(model: SeveralResponses, first: HasCovariance) -> Array:
    solved, df = first.factorization, first.df_residual
    unscaled = solved.spread(solved.spread(solved.inverse @ solved.inverse.T, np.nan).T, np.nan)
    return np.kron(model.residual_products / (df or np.nan), unscaled)


def _sandwich(model: SeveralResponses, type: VcovType | None) -> Array:
    fits, p = list(model.responses.values()), model.spec.p
    own = [vcov(one, type).to_numpy() for one in fits]
    matrix = np.zeros((len(fits), p, len(fits), p))
    for i, a in enumerate(fits):
        matrix[i, :, i] = own[i]
        for j, b in enumerate(fits[:i]):
            # These covariances are quadratic in the residuals, so a sum's gives the cross term.
            s, t = (np.sqrt(one.rss) or 1.0 for one in (a, b))
            summed = a.residual_array / s + b.residual_array / t
            both = vcov(a.refit(replace(a.frame, y=summed, offset=None)), type).to_numpy()
            matrix[i, :, j] = matrix[j, :, i] = (both - own[i] / s**2 - own[j] / t**2) * s * t / 2
    return matrix.reshape(len(fits) * p, -1)
