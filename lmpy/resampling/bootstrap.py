"""bootstrap() and simulate(): from a model and a method to resamples."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from lmpy.design.grouping import check_typed_ways
from lmpy.protocol import HasCovariance, Model, OneResponse, needs, offers
from lmpy.resampling.draws import Seed, Units, batches
from lmpy.resampling.result import Bootstrap, doubts, own_cluster
from lmpy.resampling.run import FAILED, Run
from lmpy.resampling.schemes import NOISE_METHODS, NoiseScheme, RowScheme, Scheme
from lmpy.resampling.targets import LinearTarget, Statistic
from lmpy.support.argument_types import ClusterLike
from lmpy.support.arrays import Array
from lmpy.support.checks import SeedLike, check_choice, check_count
from lmpy.support.errors import LmpyError, warn
from lmpy.support.labels import label_index
from lmpy.support.threads import ordered_map

METHODS = ("cases", "cluster", *NOISE_METHODS)
_USUAL_B = 1000


@needs(OneResponse)
def bootstrap(
    model: Model,
    /,
    method: Literal["cases", "cluster", "residuals", "wild", "gaussian", "t"] | None = None,
    b: int = _USUAL_B,
    *,
    statistic: Callable[[Any], Any] | None = None,
    seed: SeedLike = None,
    indices: ArrayLike | None = None,
    cluster: ClusterLike | None = None,
) -> Bootstrap:
    """Resample a fit, to learn how its coefficients or any statistic of it vary.

    Every replicate has the columns of the original design: knots, centres and levels are not
    learned again.

    Parameters
    ----------
    model : fitted model
    method : {"cases", "cluster", "residuals", "wild", "gaussian", "t"}, optional
        Resample rows, or whole clusters; or keep the design and add to the fitted values
        resampled residuals, the residuals with random signs, or errors from a fitted normal or
        t distribution. The default is "cluster" if there are clusters, and otherwise "cases".
    b : int
        The number of replicates.
    statistic : callable, optional
        A function of a fit that returns a number, or an array, Series or dict of numbers. The
        default is the coefficients.
    seed : int or Generator, optional
    indices : array of int, optional
        The resamples to use, one to a row, for "cases", "cluster" or "residuals". They count
        from 0 among the fit's rows of positive weight, or its clusters as they first appear.
    cluster : str or array, optional
        Each row's cluster, for "cluster" and "wild". The default is the model's own.

    Returns
    -------
    Bootstrap

    Examples
    --------
    >>> from lmpy import bootstrap, datasets, lm
    >>> cats = datasets.load("cats")
    >>> boot = bootstrap(lm("Hwt ~ Sex * Bwt", data=cats), "cases", 10_000, seed=1)
    >>> boot.confint("SexM:Bwt").round(1)
              2.5 %  97.5 %
    SexM:Bwt    0.1     3.2
    """
    check_typed_ways(model.frame.source, cluster)
    if cluster is None and method in (None, "cluster", "wild"):
        cluster = own_cluster(model)
    method = ("cases" if cluster is None else "cluster") if method is None else method
    check_choice("method", method, METHODS)
    check_count("b", b, 2)
    scheme = build_scheme(model, method, cluster)
    if indices is not None:
        scheme.indices = _read_indices(indices, method, scheme.units.count, b)
        b = len(scheme.indices)
    coefficients = model.coef_array
    target = (
        LinearTarget(coefficients, coefficients)
        if statistic is None
        else Statistic.of(statistic, model)
    )
    run = Run(scheme, target, int(b), Seed.of(seed))
    result = Bootstrap(method, run, run.replicates())
    if (result.found.status == FAILED).all():
        _raise_first_failure(run)
    for doubt in doubts(result):
        warn(doubt)
    return result


def build_scheme(model: Any, method: str, cluster: Any) -> Scheme:
    """The scheme of one of `METHODS`."""
    if offers(model, HasCovariance) and model.df_residual == 0:
        raise LmpyError("The fit has no residual degrees of freedom, so it shows no variation.")
    if method == "cluster" and cluster is None:
        raise LmpyError('method="cluster" needs cluster=, such as the name of a column.')
    if cluster is not None and method not in ("cluster", "wild"):
        raise LmpyError(f'cluster= is for the methods "cluster" and "wild", not "{method}".')
    units = Units.of(model.frame, cluster)
    if method in NOISE_METHODS:
        return NoiseScheme(model, units, method)
    if model.is_correlated:
        raise LmpyError(
            "Resampling rows would break up the correlation of the errors. Use "
            'method="residuals" or "gaussian", which draw errors with the fitted correlation.'
        )
    return RowScheme(model, units)


def _read_indices(given: Any, method: str, n: int, b: int) -> Array:
    if method not in ("cases", "cluster", "residuals"):
        raise LmpyError(f'method="{method}" draws no indices, so it takes no indices=.')
    try:
        indices = np.array(given)
    except ValueError:
        raise LmpyError("The rows of indices differ in length.") from None
    if indices.dtype.kind not in "iu":
        raise LmpyError(f"indices must be whole numbers, not {indices.dtype}.")
    if indices.ndim != 2 or indices.shape[1] != n or len(indices) < 2:
        raise LmpyError(
            f"indices needs a row for each of at least 2 resamples, and {n:,} columns; "
            f"its shape is {indices.shape}."
        )
    if indices.min() < 0 or indices.max() >= n:
        raise LmpyError(
            f"indices must be from 0 to {n - 1:,}, but are from {indices.min()} to "
            f"{indices.max()}. R counts from 1, Python from 0."
        )
    if b not in (_USUAL_B, len(indices)):
        raise LmpyError(f"b is {b:,}, but indices has {len(indices):,} rows.")
    return indices


def _raise_first_failure(run: Run) -> None:
    """Nothing worked, so let the error of one replicate say why."""
    try:
        run.evaluate(run.scheme.draw(run.batches()[0])[0])
    except LmpyError as error:
        raise LmpyError(f"Every resample failed. The first: {error}") from error


@needs(OneResponse)
def simulate(
    model: Model,
    /,
    nsim: int = 1,
    seed: SeedLike = None,
    *,
    method: Literal["gaussian", "t", "residuals", "wild"] = "gaussian",
) -> pd.DataFrame:
    """Draw new responses for the rows of the fit: the fitted values plus new errors.

    Parameters
    ----------
    model : fitted model
    nsim : int
        The number of responses.
    seed : int or Generator, optional
    method : {"gaussian", "t", "residuals", "wild"}
        How the errors are drawn, as in `bootstrap`. Their variance is inverse to the weights.

    Returns
    -------
    DataFrame
        Columns sim_1, sim_2 and so on, on the scale of the formula's response. A row of zero
        weight has no finite variance, and is NaN.

    Examples
    --------
    >>> from lmpy import datasets, lm, simulate
    >>> cats = datasets.load("cats")
    >>> simulate(lm("Hwt ~ Bwt", data=cats), nsim=3, seed=1).shape
    (144, 3)
    """
    check_choice("method", method, NOISE_METHODS)
    check_count("nsim", nsim, 1)
    scheme, frame = build_scheme(model, method, None), model.frame
    assert isinstance(scheme, NoiseScheme)
    values = np.empty((nsim, len(frame.y)))
    parts = batches(nsim, len(frame.y), 1, Seed.of(seed))
    responses = ordered_map(lambda batch: scheme.response(scheme.draw(batch)), parts, "simulate")
    for response, batch in zip(responses, parts):
        values[batch.start : batch.stop] = response
    values[:, frame.every_weight == 0] = np.nan
    return frame.labelled(values.T, label_index([f"sim_{j + 1}" for j in range(nsim)]))
