"""The functions of a fitted model that a formula may call, as in abs(resid(m)) ~ fitted(m)."""

import inspect
from collections.abc import Callable, Collection
from typing import Any

import numpy as np
import pandas as pd

from lmpy.diagnostics.influence import (
    cooks_distance,
    covratio,
    dfbeta,
    dfbetas,
    dffits,
    hatvalues,
    influence,
    rstandard,
    rstudent,
)
from lmpy.estimators.lm import lm
from lmpy.expressions.derived import Deriver
from lmpy.inference.extractors import coef, deviance, df_residual, fitted, nobs, residuals, sigma
from lmpy.inference.model_matrices import model_frame, model_matrix
from lmpy.inference.predict import predict
from lmpy.inference.summary import summary
from lmpy.printing.document import Printed
from lmpy.protocol import Model, needs, offers
from lmpy.support.errors import LmpyError, suggestion


@needs(Model)
def weights(model: Model, /) -> Any:
    """The weights of a fit."""
    if model.frame.weights is None:
        raise LmpyError("The model has no weights.")
    return model.frame.labelled(model.frame.weights)


_OWN_NAMES: list[Callable[..., Any]] = [
    *(lm, fitted, residuals, predict, weights, summary, model_matrix, model_frame),
    *(sigma, deviance, nobs, df_residual),
    *(hatvalues, rstandard, rstudent, cooks_distance, dffits, dfbeta, dfbetas, covratio, influence),
]
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{function.__name__: function for function in _OWN_NAMES},
    **{function.__name__.replace("_", "."): function for function in _OWN_NAMES},
    "coef": coef,
    "coefficients": coef,
    "fitted.values": fitted,
    "resid": residuals,
    "stdres": rstandard,
    "studres": rstudent,
    "lm.influence": influence,
}
_OF_MODELS: dict[str, Callable[..., Any]] = {
    "coefficients": coef,
    "residuals": residuals,
    "fitted.values": fitted,
    "weights": weights,
    "df.residual": df_residual,
    "model": model_frame,
    "rank": lambda model: model.rank,
}
# Of a summary or of influence(). No other attribute can be reached.
_OF_RESULTS = (
    *("coefficients", "sigma", "r.squared", "adj.r.squared", "residuals", "cov.unscaled"),
    *("hat", "wt.res"),
)


class _Models:
    @property
    def functions(self) -> Collection[str]:
        return _FUNCTIONS

    def is_model(self, x: Any) -> bool:
        return offers(x, Model)

    def call(self, function: str, arguments: list[Any], options: dict[str, Any]) -> Any:
        try:
            inspect.signature(_FUNCTIONS[function]).bind(*arguments, **options)
        except TypeError as error:
            raise LmpyError(f"The arguments do not suit {function}(): {error}.") from None
        return _FUNCTIONS[function](*arguments, **options)

    def member(self, x: Any, name: str) -> Any:
        if offers(x, Model):
            return _OF_MODELS[_completed(name, _OF_MODELS)](x)
        attribute = _completed(name, _OF_RESULTS).replace(".", "_")
        if not (isinstance(x, Printed) and hasattr(x, attribute)):
            raise LmpyError(f"A {type(x).__name__} has no {name}.")
        return getattr(x, attribute)

    def on_rows(self, model: Model, values: Any, labels: pd.Index | None) -> Any:
        if model.rows is None or not isinstance(values, pd.Series | pd.DataFrame):
            return None
        frame, own = model.rows, model.rows.source.index
        positions = frame.positions
        if len(values) > len(positions):
            positions = np.union1d(positions, frame.dropped)
        if not values.index.equals(own[positions]):
            return None
        if labels is None or len(values) == len(labels):
            return values
        if own.equals(labels):
            return values.set_axis(positions).reindex(range(len(own))).set_axis(labels)
        # Labels 0, 1, 2, ... may have been reset, so they say nothing of another frame's rows.
        telling = own.is_unique and labels.is_unique and not own.equals(pd.RangeIndex(len(own)))
        return values.reindex(labels) if telling and values.index.isin(labels).all() else values


def _completed(name: str, names: Collection[str]) -> str:
    """The one name that begins so, as R's $ finds it."""
    dotted = name.replace("_", ".")
    begun = [full for full in names if full.startswith(dotted)]
    if len(begun) != 1:
        raise LmpyError(f"${name} is not available in a formula.{suggestion(name, names)}")
    return begun[0]


def open_models_to_formulas() -> None:
    """Give the interpreter, which lies below the models, the means to read them."""
    Deriver.models = _Models()
