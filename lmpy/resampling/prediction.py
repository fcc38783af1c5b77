"""Bootstrap intervals for the mean at new rows, and for new observations."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from lmpy.design.frame import ModelFrame
from lmpy.design.newdata import NewRows, new_rows
from lmpy.inference.new_observations import relative_variance
from lmpy.inference.predict import predict
from lmpy.resampling.draws import Units
from lmpy.resampling.intervals import (
    Quantiles,
    Rule,
    build_rule,
    tails_of,
    type_name,
    warn_of_limits,
)
from lmpy.resampling.run import Run, spread
from lmpy.resampling.schemes import NoiseScheme
from lmpy.resampling.targets import LinearTarget
from lmpy.support.arrays import Array
from lmpy.support.errors import LmpyError
from lmpy.support.labels import label_index
from lmpy.support.threads import progress, row_slices
from lmpy.support.tuning import CHUNK_CELLS

_MAX_COVARIANCE_CELLS = 25_000_000


def predict_limits(
    run: Run,
    coefficients: Array,
    newdata: Any,
    *,
    interval: str,
    level: float,
    type: str | None,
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
    name = type_name(type, run)
    if interval == "prediction":
        if type is not None and name != "percentile":
            raise LmpyError(
                "type= is for confidence intervals; prediction intervals have one type."
            )
        noise, spreads = _new_errors(run)
        scales = np.sqrt(np.broadcast_to(relative_variance(model, rows, mean, weights), design.n))
    elif name in ("studentized", "symmetric") and _shares_covariances(run, design.n):
        run = replace(run, covariances=run.effect_covariances(name == "symmetric"))
    table, extreme = np.full((design.n, 4), np.nan), False
    parts = row_slices(design.n, max(1, CHUNK_CELLS // max(run.b, design.p))) if design.n else []
    for part in progress(parts, len(parts), "predict"):
        block = LinearTarget(target.coefficients, mean[part], design.dense(part))
        values = block.from_changes(coefficients - target.coefficients)
        rule: Rule
        if interval == "prediction":
            misses = mean[part] - values + noise[:, None] * scales[part]
            rule = Quantiles(mean[part] + misses / spreads[:, None])
        else:
            rule = build_rule(replace(run, target=block), values, name, inner)
        limits, ran_out = rule.limits(tails_of(level))
        table[part] = np.column_stack([mean[part], *limits, spread(values)])
        extreme |= bool(ran_out.any())
    warn_of_limits(np.array(["the predictions"]), table[:, 1:2], np.array([extreme]))
    return rows.labelled(table, label_index(["fit", "lwr", "upr", "se_fit"]))


def _shares_covariances(run: Run, rows: int) -> bool:
    """Whether one pass for the replicates' covariances costs less than one for each row."""
    rank = run.scheme.model.rank if run.has_formula else 0
    return 0 < rank < rows and run.b * rank**2 <= _MAX_COVARIANCE_CELLS


def _new_errors(run: Run) -> tuple[Array, Array]:
    """For each replicate: an error of a new observation, and how far off a sample's spread is.

    Dividing by the second allows for the errors' spread being an estimate, as t does.
    """
    scheme = run.scheme
    if scheme.model.is_correlated:
        raise LmpyError("A model with correlated errors has intervals only for the mean.")
    if not isinstance(scheme, NoiseScheme):
        scheme = NoiseScheme(scheme.model, Units.of(scheme.model.frame), "residuals")
    elif scheme.method == "wild":
        raise LmpyError(
            "The wild bootstrap gives each row its own variance, so it has none for a new "
            "observation. Use another method, with weights if the variance is not constant."
        )
    rng, df = run.spare_seed.generator(), scheme.df_residual
    return scheme.new_errors(rng, (run.b,)), np.sqrt(rng.chisquare(df, run.b) / df)
