"""load(): a saved model of any estimator."""

import os
from collections.abc import Mapping
from typing import Any

from lmpy.model import Model
from lmpy.models.gls.result import GlsResult
from lmpy.models.multivariate import MlmResult
from lmpy.models.nls.result import NlsResult
from lmpy.models.penalized.lasso import LassoResult
from lmpy.models.penalized.pcr import PcrResult
from lmpy.models.penalized.ridge import RidgeResult
from lmpy.models.robust.lad import LadResult
from lmpy.models.robust.rlm import RlmResult
from lmpy.models.variance.function import Index
from lmpy.models.variance.iterative_wls import IterativeWlsResult
from lmpy.result import LmResult
from lmpy.store.files import read_model

# A class's name and fields are part of the file format.
_CLASSES: tuple[type[Model], ...] = (
    LmResult,
    MlmResult,
    RlmResult,
    LadResult,
    RidgeResult,
    LassoResult,
    PcrResult,
    IterativeWlsResult,
    Index,
    GlsResult,
    NlsResult,
)


def load(path: str | os.PathLike[str], *, env: Mapping[str, Any] | None = None) -> Any:
    """Read a model written by `save`. No code is run.

    Parameters
    ----------
    path : str or Path
    env : dict, optional
        The functions that the formula took from ``env`` when it was fitted.

    Returns
    -------
    fitted model
        It has no rows: summary, confint, anova and predict work, and whatever needs the rows
        says so.

    Examples
    --------
    >>> import tempfile
    >>> from lmpy import datasets, lm, load
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     lm("Hwt ~ Bwt", data=datasets.load("cats")).save(f"{folder}/cats.json")
    ...     load(f"{folder}/cats.json").predict({"Bwt": [3.0]}).round(2).tolist()
    [11.75]
    """
    return read_model(path, {kind.__name__: kind for kind in _CLASSES}, env or {})
