"""The covariance of the coefficients of several responses, within and between them."""

from dataclasses import replace

import numpy as np

from lmpy.covariance.combinations import Covariance
from lmpy.covariance.request import named_covariance
from lmpy.covariance.sandwich import sandwich_covariance
from lmpy.design.sandwich_request import Lag, VcovType
from lmpy.printing.table import ResultTable, result_table
from lmpy.protocol import HasCovariance, HasScores, SeveralResponses
from lmpy.support.argument_types import ClusterLike, OrderLike
from lmpy.support.arrays import Array
from lmpy.support.errors import LmpyError
from lmpy.support.labels import label_index


def joint_vcov(
    model: SeveralResponses,
    /,
    type: VcovType | None = None,
    *,
    cluster: ClusterLike | None = None,
    lag: Lag = None,
    order_by: OrderLike | None = None,
) -> ResultTable:
    """`vcov` of several responses, labelled "response:coefficient"."""
    first = next(iter(model.responses.values()))
    covariance = named_covariance(first, type, cluster, lag, order_by)
    if covariance.kind is None:
        matrix = _classical(model, first)
    elif model.kept_vcov is not None:  # without rows, the fit's own is the only sandwich
        matrix = model.kept_vcov.copy()
    else:
        matrix = _sandwich(model, covariance)
    names = label_index([f"{y}:{name}" for y in model.responses for name in model.coef_names])
    return result_table(matrix, names, names, notes=covariance.method_lines)


def _classical(model: SeveralResponses, first: HasCovariance) -> Array:
    solved, df = first.factorization, first.df_residual
    unscaled = solved.spread(solved.spread(solved.inverse @ solved.inverse.T, np.nan).T, np.nan)
    return np.kron(model.residual_products / (df or np.nan), unscaled)


def _sandwich(model: SeveralResponses, covariance: Covariance) -> Array:
    if covariance.sandwich is None or model.rows is None:
        raise LmpyError("A sandwich between responses needs the rows. Take one from .responses.")
    sandwich = replace(covariance.sandwich, repair=False)

    def of(fit: HasScores) -> Array:
        return sandwich_covariance(fit, sandwich).matrix

    fits, p = list(model.responses.values()), model.spec.p
    own = [of(one) for one in fits]
    matrix = np.zeros((len(fits), p, len(fits), p))
    for i, a in enumerate(fits):
        matrix[i, :, i] = own[i]
        for j, b in enumerate(fits[:i]):
            # These covariances are quadratic in the residuals, so a sum's gives the cross term.
            s, t = (np.sqrt(one.rss) or 1.0 for one in (a, b))
            summed = a.residual_array / s + b.residual_array / t
            both = of(a.refit(replace(a.frame, y=summed, offset=None)))
            matrix[i, :, j] = matrix[j, :, i] = (both - own[i] / s**2 - own[j] / t**2) * s * t / 2
    whole = matrix.reshape(len(fits) * p, -1)
    if covariance.safeguards is None:
        return whole
    return _with_blocks(
        whole, [sandwich_covariance(fit, covariance.sandwich).matrix for fit in fits]
    )


def _with_blocks(plain: Array, blocks: list[Array]) -> Array:
    """A matrix with each response's default covariance, and the plain correlations between them."""
    variances = np.concatenate([block.diagonal() for block in blocks])
    scale = np.sqrt(variances / np.where(plain.diagonal() > 0, plain.diagonal(), np.inf))
    matrix, p = plain * np.outer(scale, scale), len(blocks[0])
    for i, block in enumerate(blocks):
        matrix[i * p : (i + 1) * p, i * p : (i + 1) * p] = block
    return matrix
