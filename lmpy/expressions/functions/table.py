"""The function table: each name that a formula may call, and what kind of function it is."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from lmpy.expressions.functions import (
    bases,
    codings,
    cohorts,
    factors,
    indicators,
    labels,
    maths,
    panel,
    splines,
    summaries,
    transforms,
    vectors,
)
from lmpy.expressions.functions.calling import Function, Kind
from lmpy.support.errors import LmpyError
from lmpy.support.guesses import misspelling

_PACKAGES = ("base", "stats", "splines", "MASS", "mgcv", "dplyr", "car", "fixest")

_BY_KIND: dict[Kind, dict[str, Callable[..., Any]]] = {
    Kind.ROW_BY_ROW: {
        **{name: partial(maths.of_one, function) for name, function in maths.PLAIN.items()},
        "pnorm": partial(maths.gaussian, False),
        "dnorm": partial(maths.gaussian, True),
        "I": maths.identity,
        "offset": maths.identity,
        "log": maths.log,
        "atan2": partial(maths.of_several, np.arctan2, 2),
        "round": maths.round_,
        "signif": maths.signif,
        "pmin": partial(maths.extreme, np.minimum, np.fmin),
        "pmax": partial(maths.extreme, np.maximum, np.fmax),
        "is.na": maths.is_na,
        "is.nan": maths.is_na,
        "xor": maths.xor,
        "as.logical": maths.as_logical,
        "rowSums": maths.row_sums,
        "rowMeans": maths.row_means,
        "ifelse": vectors.ifelse,
        "np.where": vectors.ifelse,
        "np.clip": partial(maths.of_several, np.clip, 3),
        "np.round": maths.round_,
        "cbind": vectors.cbind,
        "as.matrix": maths.identity,
        "as.character": labels.as_character,
        "tolower": partial(labels.on_labels, str.lower),
        "toupper": partial(labels.on_labels, str.upper),
        "trimws": partial(labels.on_labels, str.strip),
        "paste": labels.paste,
        "paste0": partial(labels.paste, sep=""),
        "nchar": labels.nchar,
        "startsWith": labels.starts_with,
        "as.Date": labels.as_date,
        "format": labels.format_date,
        "weekdays": partial(labels.named_part, "%A"),
        "months": partial(labels.named_part, "%B"),
    },
    Kind.CONFIGURED: {
        "substr": labels.substr,
        "findInterval": vectors.find_interval,
        "basicPower": transforms.basic_power,
        "contr.treatment": partial(codings.treatment, "treatment"),
        "contr.Treatment": partial(codings.treatment, "Treatment"),
        "contr.Sum": partial(codings.of_size, "Sum"),
        "contr.Helmert": partial(codings.of_size, "Helmert"),
        "contr.SAS": partial(codings.of_size, "SAS"),
        "contr.sum": partial(codings.of_size, "sum"),
        "contr.helmert": partial(codings.of_size, "helmert"),
        "contr.sdif": partial(codings.of_size, "sdif"),
        "contr.poly": codings.contr_poly,
        "Treatment": codings.patsy_treatment,
        "Sum": codings.patsy_sum,
        "Helmert": partial(codings.of_size, "helmert"),
        "Diff": partial(codings.of_size, "sdif"),
        "Poly": codings.patsy_poly,
    },
    Kind.LEARNS: {
        "factor": factors.factor,
        "as.factor": factors.as_factor,
        "droplevels": factors.drop_levels,
        "ordered": factors.ordered,
        "as.ordered": factors.ordered,
        "interaction": factors.interaction,
        "addNA": factors.add_na,
        "relevel": factors.relevel,
        "cut": factors.cut,
        "as.numeric": factors.as_numeric,
        "as.double": factors.as_numeric,
        "as.integer": factors.as_integer,
        "C": codings.with_contrast,
        "scale": bases.scale,
        "center": bases.center,
        "standardize": bases.standardize,
        "poly": bases.poly,
        "polym": bases.poly,
        "bs": splines.bs,
        "ns": splines.ns,
        "cr": partial(splines.cubic_regression, False),
        "cc": partial(splines.cubic_regression, True),
        "te": splines.te,
        "bcPower": transforms.bc_power,
        "yjPower": transforms.yj_power,
        "logit": transforms.logit,
        "i": indicators.indicators,
        "sunab": cohorts.sunab,
        **{operator: partial(panel.shifted, operator) for operator in ("l", "f", "d")},
    },
    Kind.SUMMARY: {
        "mean": summaries.mean,
        "median": partial(summaries.of_values, summaries.median),
        "sd": partial(summaries.of_values, summaries.sd),
        "var": partial(summaries.of_x_alone, summaries.var),
        "IQR": partial(summaries.of_values, summaries.iqr),
        "mad": partial(summaries.of_x_alone, summaries.mad),
        "min": partial(summaries.of_all, summaries.least),
        "max": partial(summaries.of_all, summaries.greatest),
        "sum": partial(summaries.of_all, summaries.total),
        "range": partial(summaries.of_all, summaries.extremes),
        "quantile": summaries.quantile,
        "weighted.mean": summaries.weighted_mean,
        "length": summaries.size,
        "unique": summaries.unique,
        "levels": summaries.levels,
        "np.mean": summaries.mean,
        "np.median": partial(summaries.of_values, summaries.median),
        "np.std": partial(summaries.of_values, summaries.std),
        "np.min": partial(summaries.of_all, summaries.least),
        "np.max": partial(summaries.of_all, summaries.greatest),
    },
    Kind.POSITIONAL: {
        "c": vectors.combine,
        **dict.fromkeys(("list", "."), indicators.list_of_bins),
        "seq": vectors.seq,
        "seq_len": vectors.seq_len,
        "seq_along": vectors.seq_along,
        "rep": vectors.rep,
        "rev": vectors.rev,
        "sort": vectors.sort,
        "rank": vectors.rank,
        "ave": vectors.ave,
        "cumsum": partial(maths.of_one, np.cumsum),
        "diff": partial(maths.of_one, np.diff),
        "matrix": vectors.matrix,
        "which": vectors.which,
        "which.max": partial(vectors.which_extreme, np.nanargmax),
        "which.min": partial(vectors.which_extreme, np.nanargmin),
    },
}
FUNCTIONS = {
    name: Function(code, kind) for kind, group in _BY_KIND.items() for name, code in group.items()
}

_REFUSED = {
    "lag": (
        "R's lag() does not shift a column. Shift it in the data first, with .shift(); "
        "in a panel, feols(..., panel=(id, time)) has l(x)."
    ),
    **dict.fromkeys(
        ("sw", "sw0", "csw", "csw0", "mvsw"),
        'A call fits one model. Write a loop: [lm(f"y ~ x + {v}", data) for v in ["a", "b"]].',
    ),
    "Error": 'Error() strata need aov, as in aov("y ~ a * b + Error(subject/b)", data).',
    "s": "Penalized smooths are not supported; use ns() or bs().",
}


@cache
def find_function(name: str, package: str | None = None) -> Function:
    """The table's entry for a name, or an error that says why there is none."""
    if package is not None and package not in _PACKAGES:
        raise LmpyError(f"The R package {package} is not available in formulas.")
    if name in FUNCTIONS:
        return FUNCTIONS[name]
    prefix, _, short = name.partition(".")
    if prefix == "numpy":
        return find_function(f"np.{short}")
    ufunc = vars(np).get(short) if prefix == "np" else None
    if isinstance(ufunc, np.ufunc) and ufunc.nout == 1 and ufunc.signature is None:
        return Function(partial(maths.of_several, ufunc, ufunc.nin), Kind.ROW_BY_ROW)
    advice = f' To use your own, pass env={{"{name}": ...}}.{misspelling(name, FUNCTIONS)}'
    raise LmpyError(_REFUSED.get(name, f"{name} is not a function that formulas can call.{advice}"))
