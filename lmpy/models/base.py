"""What the results of the estimators other than least squares share.

None of them is a `Fit`, so a function that is valid only for least squares refuses them.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import pandas as pd

from lmpy.arrays import Array
from lmpy.caching import cached_property
from lmpy.design.frame import ModelFrame
from lmpy.design.matrix import DesignMatrix, design_of
from lmpy.design.newdata import rows_to_predict
from lmpy.design.spec import DesignSpec
from lmpy.errors import LmpyError
from lmpy.fit import Counts, Fit
from lmpy.inference.predict import predict
from lmpy.inference.summary import dropped_lines
from lmpy.inference.update import update
from lmpy.linalg.factorization import Factorization
from lmpy.model import Invocation, Model, prepare
from lmpy.store.files import save


@dataclass(frozen=True, eq=False, repr=False)
class Estimate(Model):
    """A model that predicts and can be fitted again. A subclass supplies `coef_array`."""

    counts: Counts

    update = update
    save = save

    def predict(self, newdata: Any = None, *, offset: Any = None) -> pd.Series:
        """Predict the response, for new rows or for those of the fit."""
        rows, design = rows_to_predict(self, newdata, offset)
        mean = self.linear_predictor(design)
        return rows.labelled(mean if rows.offset is None else mean + rows.offset)

    def _dropped_lines(self) -> list[str]:
        """R's line on incomplete rows, if there were any."""
        return dropped_lines(self.counts.n_dropped)


@dataclass(frozen=True, eq=False, repr=False)
class FactoredEstimate(Estimate):
    """An estimate that drops aliased columns as `lm` does.

    `factorization` holds the estimator's own coefficients. Where they have a covariance of
    the least-squares form, `rss / df_residual` times the inverse of r'r is that covariance.
    """

    factorization: Factorization
    tol: float

    @cached_property
    def _as_fit(self) -> Fit:
        """The same numbers as a `Fit`, to borrow those of its functions that stay valid."""
        return Fit(self.call, self.spec, self.rows, self.factorization, self.counts, self.tol)

    @property
    def coef_array(self) -> Array:
        return self.factorization.coef

    @property
    def rank(self) -> int:
        """The number of coefficients that could be estimated."""
        return self.factorization.rank

    @property
    def df_residual(self) -> int:
        """The residual degrees of freedom."""
        return self._as_fit.df_residual

    def linear_predictor(self, design: DesignMatrix) -> Array:
        return self._as_fit.linear_predictor(design)

    @cached_property
    def residual_array(self) -> Array:
        return self._as_fit.residual_array

    def predict(self, newdata: Any = None, *, offset: Any = None) -> pd.Series:
        """Predict the response, with NaN where a rank-deficient fit cannot."""
        return predict(self._as_fit, newdata, offset=offset)


def prepare_design(
    function: Callable[..., Any],
    formula: str,
    data: Any,
    env: Mapping[str, Any] | None,
    options: dict[str, Any],
) -> tuple[Invocation, DesignSpec, ModelFrame, DesignMatrix]:
    """`prepare` for an estimator of a single response, with the design matrix."""
    call, spec, frame = prepare(function, formula, data, env, options)
    if frame.y.ndim == 2:
        raise LmpyError(f"{call.name}() takes one response, not {frame.y.shape[1]}.")
    return call, spec, frame, design_of(spec, frame)


def lm_options(
    subset: Any, weights: Any, offset: Any, na_action: str, contrasts: Mapping[str, Any] | None
) -> dict[str, Any]:
    """The arguments that every estimator shares with `lm`, by name."""
    rows = {"subset": subset, "weights": weights, "offset": offset}
    return rows | {"na_action": na_action, "contrasts": contrasts}


def check_positive(name: str, value: Any) -> None:
    """Refuse a value that is not a finite number above zero."""
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise LmpyError(f"{name} must be a positive number, not {value!r}.")
