"""simulate(): new responses from a fitted model."""

from typing import Literal

import numpy as np
import pandas as pd

from lmpy.protocol import Model, OneResponse, needs
from lmpy.resampling.bootstrap import build_scheme
from lmpy.resampling.draws import Seed, batches
from lmpy.resampling.noise import NOISE_METHODS, NoiseScheme
from lmpy.support.checks import SeedLike, check_choice, check_count
from lmpy.support.labels import label_index
from lmpy.support.threads import ordered_map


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
