"""Sandwich covariances: which one was asked for, its meat, and its small-sample factors.

For the effects of least squares the bread is I, so the covariance is the meat: a sum of products of
scores, each a row of Q times its weighted residual. `meat_of` gives that sum for one frame of
rows, and the sums of consecutive frames merge with `+`. Data in memory is a single frame.
"""

from dataclasses import dataclass
from functools import partial
from operator import add
from typing import Any, TypeAlias

import numpy as np

from lmpy.covariance.clusters import LEVERAGE_POWERS, ClusterMeat, Way, cluster_meat, read_ways
from lmpy.covariance.newey_west import SerialMeat, automatic_lag, serial_meat
from lmpy.covariance.scores import Scores
from lmpy.protocol import HasScores
from lmpy.support.arrays import Array
from lmpy.support.checks import check_choice, check_count
from lmpy.support.errors import LmpyError, warn

TYPES = ("const", "HC0", "HC1", "HC2", "HC3", "HC4", "HAC")


@dataclass(frozen=True)
class Sandwich:
    """A request for a sandwich covariance."""

    type: str
    ways: tuple[Way, ...] = ()
    lag: int | None = None


@dataclass
class RowMeat:
    """The meat of independent rows. `exact` names the first rows that have leverage 1."""

    total: Array
    exact: str | None = None

    def __add__(self, other: "RowMeat") -> "RowMeat":
        return RowMeat(self.total + other.total, self.exact or other.exact)


Meat: TypeAlias = RowMeat | ClusterMeat | SerialMeat


def read_sandwich(
    type: str | None, cluster: Any = None, lag: int | None = None, argument: str = "type"
) -> Sandwich | None:
    """Check the arguments of `vcov`. None stands for the classical covariance."""
    if type is None:
        type = "HC1" if cluster is not None else "const" if lag is None else "HAC"
    check_choice(argument, type, TYPES)
    if lag is not None:
        if cluster is not None or type != "HAC":
            raise LmpyError('lag= is for the type "HAC" alone, without cluster=.')
        check_count("lag", lag, 0)
        return Sandwich(type, lag=int(lag))
    if cluster is None:
        return None if type == "const" else Sandwich(type)
    if type not in ("HC0", "HC1", "HC2", "HC3"):
        raise LmpyError(f'With cluster=, the type must be "HC0" to "HC3", not "{type}".')
    return Sandwich(type, read_ways(cluster))


def sandwich_covariance(model: HasScores, sandwich: Sandwich) -> tuple[Array, str]:
    """The covariance of the effects, and a phrase that says what kind it is."""
    if sandwich.type == "HAC" and sandwich.lag is None:
        if model.rows is None:
            raise LmpyError("Give lag=: it can be chosen from the data only if that is in memory.")
        sandwich = Sandwich("HAC", lag=automatic_lag(Scores.of(model)))
    if sandwich.lag is not None and sandwich.lag >= model.counts.n_obs:
        raise LmpyError(f"lag must be below the number of rows, {model.counts.n_obs:,}.")
    if model.bread is not None and sandwich.ways and sandwich.type in LEVERAGE_POWERS:
        raise LmpyError(f'Clustered {sandwich.type} needs a fit by least squares. Use "HC1".')
    work = partial(meat_of, sandwich=sandwich, whole=not model.streams)
    meat = model.reduce_frames(work, add, [way.given for way in sandwich.ways])
    middle, kind = finish(model, sandwich, meat)
    return middle if (bread := model.bread) is None else bread @ middle @ bread.T, kind


def meat_of(model: HasScores, sandwich: Sandwich, whole: bool = False) -> Meat:
    """The meat of the rows that the model holds. With `whole`, no other will be added to it."""
    scores = Scores.of(model)
    if sandwich.ways:
        return cluster_meat(scores, sandwich.ways, sandwich.type, whole)
    if sandwich.lag is not None:
        return serial_meat(scores, sandwich.lag)
    if sandwich.type in ("HC0", "HC1"):
        return RowMeat(scores.squares())
    hat = model.frame.of_counted(model.leverage)
    if len(exact := np.flatnonzero(hat == 1)):
        where = model.frame.name_rows(model.frame.counted[exact])
        return RowMeat(np.full((model.rank, model.rank), np.nan), where)
    if sandwich.type == "HC4":
        power = np.minimum(4, hat * (model.counts.n_obs / max(model.rank, 1)))
        return RowMeat(scores.squares((1 - hat) ** power))
    return RowMeat(scores.squares(1 - hat if sandwich.type == "HC2" else np.square(1 - hat)))


def finish(model: HasScores, sandwich: Sandwich, meat: Meat) -> tuple[Array, str]:
    """From the meat of all the rows to the covariance of the effects, and its description."""
    n, df = model.counts.n_obs, model.df_residual
    factor = 1.0 if df else np.nan
    if isinstance(meat, SerialMeat):
        return factor * meat.total, f"Newey-West with lag {sandwich.lag}"
    if sandwich.type == "HC1" and df:
        factor = (n - 1 if sandwich.ways else n) / df
    if isinstance(meat, ClusterMeat):
        total, description = meat.combined(sandwich.type)
        return factor * total, f"clustered by {description}, {sandwich.type}"
    if meat.exact:
        warn(f'{sandwich.type} is NaN: the leverage is 1 in {meat.exact}. "HC1" is still defined.')
    return factor * meat.total, f"heteroskedasticity-consistent, {sandwich.type}"
