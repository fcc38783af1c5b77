"""load(): a saved model of any estimator."""

import os
from collections.abc import Mapping
from typing import Any

from lmpy.protocol import Model
from lmpy.store.files import read_model


def _below(kind: type[Model]) -> dict[str, type[Model]]:
    """lmpy's own classes of model, by the names that files know them by."""
    found = {kind.__name__: kind} if kind.__module__.startswith("lmpy.estimators.") else {}
    for child in kind.__subclasses__():
        found |= _below(child)
    return found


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
    return read_model(path, _below(Model), env or {})
