"""The covariance matrix of the coefficients."""

import numpy as np
import pandas as pd

from lmpy.fit import Fit, generic


@generic
def vcov(model: Fit, /) -> pd.DataFrame:
    """The covariance matrix of the coefficients.

    Parameters
    ----------
    model : LmResult

    Returns
    -------
    DataFrame
        An aliased coefficient has a row and a column of NaN.

    Examples
    --------
    >>> from lmpy import datasets, lm, vcov
    >>> cats = datasets.load("cats")
    >>> round(float(vcov(lm("Hwt ~ Bwt", data=cats)).loc["Bwt", "Bwt"]), 4)
    0.0626
    """
    solved, names = model.factorization, model.spec.names
    kept = model.variance * (solved.inverse @ solved.inverse.T)
    matrix = solved.spread(solved.spread(kept, np.nan).T, np.nan)
    return pd.DataFrame(matrix, index=names.view(), columns=names.view(), copy=False)
