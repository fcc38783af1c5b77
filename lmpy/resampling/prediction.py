"""Bootstrap intervals for the mean at new rows, and for new observations."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from lmpy.design.frame import ModelFrame
from lmpy.design.newdata import NewRows, new_rows
from lmpy.inference.predict import predict, relative_variance
from lmpy.resampling.intervals import Normal, Quantiles, build_rule, tails_of, warn_of_extremes
from lmpy.resampling.noise import NoiseScheme
from lmpy.resampling.run import Run, spread
from lmpy.resampling.targets import LinearTarget
from lmpy.resampling.units import Units
from lmpy.support.arrays import Array
from lmpy.support.errors import LmpyError
from lmpy.support.labels import label_index
from lmpy.support.threads import progress, row_slices

_MAX_CELLS = 1_000_000


def predict_limits(
    run: Run,
    coefficients: Array,
    newdata: Any,
    *,
    interval: str,
    level: float,
    type: str,
    inner: int | None,
    weights: Any,
    offset: Any,
) -> pd.DataFrame:
    """fit, lwr, upr and se_fit for each row, a block of rows at a time."""
    model, target = run.scheme.model, run.target
    if not isinstance(target, LinearTarget) or not model.is_linear:
        raise LmpyError(
            "predict() needs a bootstrap of the coefficients of a linear model. Otherwise, "
            "bootstrap statistic=lambda m: m.predict(newdata)."
        )
    mean = predict(model, newdata, offset=offset).to_numpy()
    rows: ModelFrame | NewRows
    if newdata is None:
        rows, design, mean = model.frame, model.design, model.fitted_array
    else:
        rows = new_rows(model.spec, newdata, offset)
        design, mean = rows.design, mean if rows.rows is None else mean[rows.rows]
    if interval == "prediction":
        noise = _new_errors(run, type)
        scales = np.sqrt(np.broadcast_to(relative_variance(model, rows, mean, weights), design.n))
    table, extreme = np.full((design.n, 4), np.nan), False
    parts = row_slices(design.n, max(1, _MAX_CELLS // max(run.b, design.p))) if design.n else []
    for part in progress(parts, len(parts), "predict"):
        block = LinearTarget(target.coefficients, mean[part], design.dense(part))
        values = block.from_changes(coefficients - target.coefficients)
        rule: Quantiles | Normal
        if interval == "prediction":
            rule = Quantiles(2 * mean[part] - values + noise[:, None] * scales[part])
        else:
            rule = build_rule(replace(run, target=block), values, type, inner)
        limits, ran_out = rule.limits(tails_of(level))
        table[part] = np.column_stack([mean[part], *limits, spread(values)])
        extreme |= bool(ran_out.any())
    warn_of_extremes(["the predictions"] if extreme else [])
    return rows.labelled(table, label_index(["fit", "lwr", "upr", "se_fit"]))


def _new_errors(run: Run, type: str) -> Array:
    """An error of a new observation for each replicate; every new row shares them."""
    scheme = run.scheme
    if type != "percentile":
        raise LmpyError("type= is for confidence intervals; prediction intervals have one type.")
    if scheme.model.is_correlated:
        raise LmpyError("A model with correlated errors has intervals only for the mean.")
    if not isinstance(scheme, NoiseScheme):
        scheme = NoiseScheme(scheme.model, Units.of(scheme.model.frame), "residuals")
    elif scheme.method == "wild":
        raise LmpyError(
            "The wild bootstrap gives each row its own variance, so it has none for a new "
            "observation. Use another method, with weights if the variance is not constant."
        )
    return scheme.new_errors(run.spare_seed.generator(), (run.b,))
