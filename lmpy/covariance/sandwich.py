"""Sandwich covariances: for independent rows here, and the way to the other kinds.

For the effects of least squares the bread is I, so the covariance is the meat: a sum of products of
scores, each a row of Q times its weighted residual. `row_meat` gives that sum for one frame of
rows, and the sums of consecutive frames merge with `+`. Data in memory is a single frame.
"""

from dataclasses import dataclass, replace
from functools import partial
from operator import add

import numpy as np

from lmpy.covariance.clusters import clustered
from lmpy.covariance.combinations import Covariance
from lmpy.covariance.freedom import DegreesOfFreedom
from lmpy.covariance.scores import Scores
from lmpy.covariance.serial import serial
from lmpy.design.grouping import Way
from lmpy.design.sandwich_request import Sandwich
from lmpy.protocol import HasScores
from lmpy.support.arrays import Array
from lmpy.support.cautions import Caution, Note
from lmpy.support.errors import LmpyError, warn

_EACH_ROW = Way("", ())


@dataclass
class RowMeat:
    """The meat of independent rows. `exact` names the first rows that have leverage 1."""

    total: Array
    exact: str | None = None

    def __add__(self, other: "RowMeat") -> "RowMeat":
        return RowMeat(self.total + other.total, self.exact or other.exact)


def sandwich_covariance(model: HasScores, sandwich: Sandwich) -> Covariance:
    """The covariance that a request asks for."""
    type = sandwich.type
    if sandwich.ways:
        return clustered(model, sandwich)
    if type == "HAC":
        return serial(model, sandwich)
    if type == "CR2":
        if model.streams:
            raise LmpyError('"CR2" without cluster= needs the rows in memory. Use "HC2".')
        return clustered(model, replace(sandwich, ways=(_EACH_ROW,)))
    meat = model.reduce_frames(partial(row_meat, type=str(type)), add)
    cautions: tuple[Note, ...] = ()
    if meat.exact:  # a default is computed once, so later printouts say it too
        warn(text := f'{type} is NaN: the leverage is 1 in {meat.exact}. "HC1" is still defined.')
        cautions = (Caution("leverage one", text),)
    size = model.sample_size(())
    rows, df = (model.counts.n_obs, model.df_residual) if size is None else size[:2]
    middle = meat.total * (np.nan if df <= 0 else rows / df if type == "HC1" else 1.0)
    freedom, kind = DegreesOfFreedom(model.df_residual), f"heteroskedasticity-consistent, {type}"
    return Covariance(model, freedom, middle, kind, False, model.bread, cautions, sandwich)


def row_meat(model: HasScores, type: str) -> RowMeat:
    """The meat of the rows that the model holds."""
    if type in ("HC0", "HC1"):
        return RowMeat(Scores.of(model).squares())
    # The leverage comes first, since its pass over the rows also gives the residuals.
    hat, scores = model.frame.of_counted(model.leverage), Scores.of(model)
    if len(exact := np.flatnonzero(hat == 1)):
        where = model.frame.name_rows(model.frame.counted[exact])
        return RowMeat(np.full((model.rank, model.rank), np.nan), where)
    if type == "HC4":
        power = np.minimum(4, hat * (model.counts.n_obs / max(model.rank, 1)))
        return RowMeat(scores.squares((1 - hat) ** power))
    return RowMeat(scores.squares(1 - hat if type == "HC2" else np.square(1 - hat)))
