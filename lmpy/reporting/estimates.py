"""What the tables read from a model, or from its summary."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np
import pandas as pd

from lmpy.covariance.request import Vcov
from lmpy.inference.intervals import confint
from lmpy.inference.summary import Summary, summary
from lmpy.printing.table import ResultTable, notes_of, result_table
from lmpy.protocol import HasCovariance, Model, require, usual
from lmpy.support.arrays import Array
from lmpy.support.cautions import Note
from lmpy.support.checks import SeedLike
from lmpy.support.errors import LmpyError, listing


def has_estimates(x: Any) -> bool:
    """Whether this is a model or the summary of one."""
    return isinstance(x, Model | Summary)


def summary_of(x: Model | Summary, vcov: Vcov, cluster: Any, level: float = 0.95) -> Summary:
    """A model's summary, with intervals at a level. A summary stands for itself."""
    if isinstance(x, Model):
        x = usual(summary)(cast(Model, x), vcov=vcov, cluster=cluster)
    elif vcov is not None or cluster is not None:
        raise LmpyError("vcov= and cluster= need a model; a summary has its covariance already.")
    if x.inference is None or x.inference.level == level:
        return x
    return replace(x, inference=replace(x.inference, level=level))


def limits_of(found: Summary, level: float, seed: SeedLike = None) -> Array:
    """A row of lower and a row of upper limits: those of `confint` under the same covariance."""
    model = require(found.model, HasCovariance, "A confidence interval")
    if found.inference is None:
        return np.asarray(confint(model, level=level, seed=seed)).T
    # A classical covariance was asked for, where the model's own default is another.
    is_own = not found.vcov_kind and all(part is None for part in model.covariance_request)
    type = model.interval_types(None if is_own else found.covariance)[0]
    own = (
        None if type == "wald" else model.own_limits(type, np.arange(len(model.coef_array)), level)
    )
    return found.inference.limits if own is None else own


def said_once(notes: Sequence[tuple[Any, Iterable[Note]]]) -> list[Note]:
    """Each of some fits' notes once, with the labels of those that have it unless all do."""
    concerned: dict[Note, list[Any]] = {}
    for label, own in notes:
        for note in dict.fromkeys(own):
            concerned.setdefault(note, []).append(label)
    return [
        note if len(labels) == len(notes) else _with_labels(note, labels)
        for note, labels in concerned.items()
    ]


def _with_labels(note: Note, labels: list[Any]) -> Note:
    text = f"For {listing(list(dict.fromkeys(labels)), 12)}: {note}"
    return text if isinstance(note, str) else replace(note, text=text)


def stacked(tables: Mapping[Any, pd.DataFrame], name: str) -> ResultTable:
    """The tables one below the other, after a first column `name` that holds their keys."""
    whole = pd.concat(map(pd.DataFrame, tables.values()), ignore_index=True)
    whole.insert(0, name, [key for key, table in tables.items() for _ in range(len(table))])
    return result_table(whole, notes=said_once([(k, notes_of(t)) for k, t in tables.items()]))
