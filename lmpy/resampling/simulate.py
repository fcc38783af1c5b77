"""simulate(): new responses from a fitted model."""

from typing import Any

import numpy as np
import pandas as pd

from lmpy.errors import check_choice, check_count
from lmpy.parallel import ordered_map
from lmpy.quick import label_index
from lmpy.resampling.bootstrap import build_scheme, check_model
from lmpy.resampling.draws import Seed, batches
from lmpy.resampling.noise import NOISE_METHODS, NoiseScheme


def simulate(
    model: Any, /, nsim: int = 1, seed: Any = None, *, method: str = "gaussian"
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
    check_model("simulate", model)
    scheme, frame = build_scheme(model, method, None), model.frame
    assert isinstance(scheme, NoiseScheme)
    values = np.empty((nsim, len(frame.y)))
    parts = batches(nsim, len(frame.y), 1, Seed.of(seed))
    responses = ordered_map(lambda batch: scheme.response(scheme.draw(batch)), parts, "simulate")
    for response, batch in zip(responses, parts):
        values[batch.start : batch.stop] = response
    if frame.weights is not None:
        values[:, frame.weights == 0] = np.nan
    return frame.labelled(values.T, label_index([f"sim_{j + 1}" for j in range(nsim)]))
