"""Any model's coefficients, errors and tests, in one form."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from lmpy.arrays import Array
from lmpy.distributions import t_multiplier
from lmpy.errors import LmpyError
from lmpy.fit import Fit
from lmpy.inference.noted import with_notes
from lmpy.inference.summary import Summary, summary
from lmpy.model import Model

_COLUMNS = ("estimate", "std_error", "statistic", "p_value")


@dataclass(frozen=True)
class Estimates:
    """A model, its summary, and those of broom's columns that it has, NaN where aliased."""

    model: Any
    summary: Any
    terms: Array
    columns: dict[str, Array]
    from_summary: bool

    @classmethod
    def of(cls, given: Any, vcov: Any = None) -> "Estimates":
        """Read a model of one response, or its summary."""
        if vcov is not None and not isinstance(given, Fit):
            raise LmpyError(f"vcov= needs a model from lm(), not {type(given).__name__}.")
        model: Any = given if isinstance(given, Model) else given.model
        options = {} if vcov is None else {"vcov": vcov}
        found = summary(model, **options) if given is model else given
        table = found.coefficients
        names = model.spec.names if isinstance(model, Fit) else model.coefficients.index
        values = table.to_numpy(dtype=float) if len(table) == len(names) else table.reindex(names)
        columns = dict(zip(_COLUMNS, np.array(values, dtype=float).T))
        return cls(model, found, np.array(names, dtype=object), columns, given is not model)

    @property
    def notes(self) -> list[str]:
        """What a table must say about the covariance, if it is not the model's usual one."""
        kind = self.summary.vcov_kind if isinstance(self.summary, Summary) else None
        return [] if kind is None else [f"The covariance is {kind}."]

    def limits(self, level: float, seed: Any = None) -> tuple[Array, Array]:
        """The model's confidence limits, or those that go with the t tests of a given summary."""
        if isinstance(self.model, Fit) or (self.from_summary and "p_value" in self.columns):
            margins = t_multiplier(level, self.model.df_residual) * self.columns["std_error"]
            return self.columns["estimate"] - margins, self.columns["estimate"] + margins
        if not hasattr(self.model, "confint"):
            raise LmpyError(f"A fit by {self.model.call.name}() has no confidence intervals.")
        options = {} if seed is None else {"seed": seed}
        lower, upper = self.model.confint(level=level, **options).to_numpy().T
        return lower, upper


def has_estimates(x: Any) -> bool:
    """Whether this is a model or the summary of one."""
    if isinstance(x, Model):
        return True
    is_summary = isinstance(getattr(x, "model", None), Model)
    return is_summary and isinstance(getattr(x, "coefficients", None), pd.DataFrame)


def responses_of(x: Any) -> dict[str, Any] | None:
    """The models or summaries of several responses by name, and None for anything else."""
    found = getattr(x, "responses", None) if isinstance(x, Model) else x
    is_several = isinstance(found, dict) and found and all(map(has_estimates, found.values()))
    return found if is_several else None


def stacked(tables: dict[str, pd.DataFrame], name: str) -> pd.DataFrame:
    """The tables one below the other, after a first column `name` that holds their keys."""
    whole = pd.concat(tables.values(), ignore_index=True)
    whole.insert(0, name, [key for key, table in tables.items() for _ in range(len(table))])
    return with_notes(whole, getattr(next(iter(tables.values())), "notes", ()))
