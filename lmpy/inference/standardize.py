"""A model fitted again to columns of mean 0 and standard deviation 1, as effectsize refits it."""

from typing import Any, TypeVar

import numpy as np

from lmpy.data.columns import read_column
from lmpy.data.source import Source
from lmpy.data.values import numbers
from lmpy.expressions.arguments import read_numbers
from lmpy.expressions.evaluate import Evaluator
from lmpy.formula.nodes import Call, names_in
from lmpy.inference.update import update
from lmpy.protocol import Model
from lmpy.support.arrays import Array
from lmpy.support.errors import LmpyError, collected_warnings, listing

M = TypeVar("M", bound=Model)

# Where the least value is put, for a column under a function that needs positive numbers.
_LEAST = {"log": 1.0, "log2": 1.0, "log10": 1.0, "log1p": 1.0, "sqrt": 0.0}


def standardized(model: M) -> M:
    """The fit to the same rows and weights, with every numeric column standardized on them."""
    frame, spec = model.frame, model.spec
    source, options, positions = frame.source, model.call.options, frame.positions
    evaluator, kept = Evaluator(Source.of(source)), dict[str, Any]()
    for name in ("weights", "offset"):  # evaluated now, as their columns may be about to change
        if (values := read_numbers(evaluator, name, options.get(name))) is not None:
            kept[name] = values
    weights = kept["weights"][positions] if "weights" in kept else None
    changes = {}
    for name, least in _numeric_columns(model).items():
        values = numbers(read_column(name, source.column(name), spec.learned.columns[name]))
        changes[name] = z = _scores(values, positions, weights)
        if least is not None:
            z += least - np.nanmin(z[positions])
    if "offset" in kept:
        kept["offset"] = _scores(kept["offset"], positions, weights)
    if frame.rows is not None:
        kept["subset"] = np.isin(np.arange(len(source.index)), positions)
    with collected_warnings():  # the fit gave them
        return update(model, data=source.with_columns(changes), **kept)


def _scores(values: Array, rows: Array, weights: Array | None) -> Array:
    known = np.ma.masked_invalid(values[rows])
    centre = np.ma.average(known, axis=0, weights=weights)
    share = 1 / len(rows) if weights is None else (weights**2).sum() / weights.sum() ** 2
    spread = np.sqrt(np.ma.average((known - centre) ** 2, axis=0, weights=weights) / (1 - share))
    return np.asarray((values - centre) / np.where(spread > 0, spread, 1.0))


def _numeric_columns(model: Model) -> dict[str, float | None]:
    """The columns that enter only as numbers, each with where its least value must lie."""
    spec, found, labels = model.spec, dict[str, float | None](), set[str]()
    for v, node in enumerate(spec.terms.variables):
        names = [n for n in names_in(node) if n in spec.learned.columns]
        if v in spec.variables and spec.variables[v].levels:
            labels.update(names)
        found |= {name: found.get(name) for name in names}
        for part in node.walk():
            if isinstance(part, Call) and (function := part.function.removeprefix("np.")) in _LEAST:
                for name in found.keys() & names_in(part):
                    found[name] = max(_LEAST[function], found[name] or 0.0)
    if foreign := [name for name in spec.learned.columns if "$" in name]:
        raise LmpyError(
            f"standardize= needs the columns in data=, but the formula has {listing(foreign)}."
        )
    numeric = {n for n, kind in spec.learned.columns.items() if kind.kind in ("numeric", "matrix")}
    return {name: least for name, least in found.items() if name in numeric - labels}
