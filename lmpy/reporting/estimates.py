"""What the tables read from a model, or from its summary."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lmpy.covariance.request import Vcov
from lmpy.inference.dependence import dependence_notes
from lmpy.inference.intervals import confint
from lmpy.inference.summary import Summaries, Summary, coefficient_summary
from lmpy.printing.annotated import notes_of, with_notes
from lmpy.protocol import HasCovariance, Model, SeveralResponses, offers, require
from lmpy.support.arrays import Array
from lmpy.support.checks import SeedLike
from lmpy.support.errors import LmpyError


def has_estimates(x: Any) -> bool:
    """Whether this is a model or the summary of one."""
    return isinstance(x, Model | Summary)


def responses_of(x: Any) -> dict[str, Any] | None:
    """The models or summaries of several responses by name, and None for anything else."""
    return x.responses if offers(x, SeveralResponses) else x if isinstance(x, Summaries) else None


def summary_of(x: Model | Summary, vcov: Vcov, cluster: Any) -> Summary:
    """A model's summary. A summary stands for itself."""
    if isinstance(x, Model):
        return coefficient_summary(x, vcov=vcov, cluster=cluster)
    if vcov is not None or cluster is not None:
        raise LmpyError("vcov= and cluster= need a model; a summary has its covariance already.")
    return x


def covariance_notes(found: Summary) -> list[str]:
    """What a table must say about the covariance, if it is not the classical one."""
    if found.covariance is None or found.vcov_kind is None:
        return []
    return [f"The covariance is {found.vcov_kind}.", *found.covariance.cautions]


def coefficient_notes(found: Summary, shown: Sequence[int] | None = None) -> list[str]:
    """What a table of the coefficients, or of those at the positions `shown`, must say."""
    notes = covariance_notes(found)
    if found.covariance is not None and found.covariance.freedom.by_coefficient:
        df = np.asarray(found.table.df)[slice(None) if shown is None else list(shown)]
        notes += found.covariance.df_notes(df)
    return notes + dependence_notes(found.model)


class Limits(NamedTuple):
    """A row of lower and a row of upper limits, and what must be said of them alone."""

    ends: Array
    notes: list[str]


def limits_of(found: Summary, level: float, seed: SeedLike = None) -> Limits:
    """The model's usual confidence limits, under the summary's covariance."""
    model = require(found.model, HasCovariance, "A confidence interval")
    # A classical covariance must be given too, where the model's own default is another.
    is_own = not found.vcov_kind and all(part is None for part in model.covariance_request)
    given = None if is_own else found.covariance
    drawn = seed if found.covariance is None else None
    table = confint(model, level=level, vcov=given, seed=drawn)
    said = []
    if (covariance := found.covariance) is not None:
        said = [*covariance.notes, *covariance.df_notes(found.table.df, found.table.names)]
    return Limits(np.asarray(table).T, [note for note in notes_of(table) if note not in said])


def stacked(tables: dict[str, pd.DataFrame], name: str) -> pd.DataFrame:
    """The tables one below the other, after a first column `name` that holds their keys."""
    whole = pd.concat(tables.values(), ignore_index=True)
    whole.insert(0, name, [key for key, table in tables.items() for _ in range(len(table))])
    notes = dict.fromkeys(note for table in tables.values() for note in notes_of(table))
    return with_notes(whole, list(notes))
