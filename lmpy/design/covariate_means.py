"""The means of the covariates that interact, at which type III tests hold them."""

import numpy as np

from lmpy.data.values import cells
from lmpy.design.frame import ModelFrame
from lmpy.design.spec import DesignSpec
from lmpy.support.arrays import Array


def interacting_covariates(spec: DesignSpec) -> list[int]:
    """The numeric variables that are part of some interaction."""
    crossed = {v for term in spec.terms.terms if len(term) > 1 for v in term}
    return sorted(v for v in crossed if not spec.variables[v].levels)


def covariate_shares(spec: DesignSpec, frame: ModelFrame, n: int) -> dict[str, Array]:
    """A frame's share of their columns' means over n rows, by each variable's text."""
    shares = {}
    for v in interacting_covariates(spec):
        values = cells(frame.values[v])
        kept = frame.of_counted(values if frame.rows is None else values[frame.rows])
        shares[spec.terms.variables[v].text] = np.atleast_1d(kept.sum(axis=0, dtype=float) / n)
    return shares
