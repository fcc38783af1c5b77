"""Settling each predictor's levels and contrasts, which completes the specification."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from lmpy.data.contrasts import SCHEMES, Contrast
from lmpy.data.source import Source
from lmpy.data.text import check_similar_levels, check_text_predictor
from lmpy.data.values import Factor, Logical, Matrix, Value
from lmpy.design.frame import ModelFrame
from lmpy.design.layout import NUMERIC, Variable, too_wide
from lmpy.design.spec import DesignSpec
from lmpy.expressions.evaluate import Evaluator, Learned
from lmpy.expressions.functions.codings import as_contrast
from lmpy.expressions.functions.labels import MAX_LEVELS
from lmpy.expressions.functions.panel import Indicators
from lmpy.formula.algebra import MAX_COLUMNS
from lmpy.formula.nodes import quote_name
from lmpy.formula.parser import parse
from lmpy.formula.terms import Terms
from lmpy.support.arrays import Array
from lmpy.support.errors import LmpyError, listing, suggestion

_TREATMENT, _POLYNOMIAL = Contrast("treatment"), Contrast("poly")


def build_spec(
    terms: Terms,
    frame: ModelFrame,
    learned: Learned,
    contrasts: Mapping[str, Any] | None = None,
    offset: Any = None,
) -> DesignSpec:
    """Settle each predictor's levels and contrasts from the rows that are kept."""
    chosen = read_contrasts(contrasts, terms, frame.values) if contrasts is not None else {}
    variables = {
        v: describe_variable(terms.variables[v].text, frame.values[v], frame.rows, chosen.get(v))
        for v in terms.predictors
    }
    return DesignSpec(
        terms, learned, variables, offset if offset is None or isinstance(offset, str) else True
    )


def describe_variable(
    name: str, value: Value, rows: Array | None, contrast: Contrast | None
) -> Variable:
    """The predictor that a value makes, judged on the given rows."""
    if type(value) is np.ndarray:
        return NUMERIC
    if isinstance(value, Logical):
        return Variable(levels=("FALSE", "TRUE"), contrast=contrast or _TREATMENT)
    if isinstance(value, Indicators):
        return Variable(value.names, stem=False)
    if isinstance(value, Matrix) and len(value.names) > 1:
        return Variable(value.names)
    if not isinstance(value, Factor):
        return NUMERIC
    if value.text and len(value.levels) > MAX_LEVELS and rows is None:
        check_text_predictor(name, value.levels[:1000])
        raise too_wide(name, len(value.levels) - 1, 0, [name])
    levels = value.used_levels(rows)
    if value.text:
        check_text_predictor(name, levels)
    if len(levels) < 2:
        raise LmpyError(
            f"{name} has only one level in the rows used: {listing(levels, quote=True)}."
        )
    if len(levels) > MAX_COLUMNS:
        raise too_wide(name, len(levels) - 1, 0, [name])
    check_similar_levels(name, levels)
    usual = _POLYNOMIAL if value.ordered else _TREATMENT
    return Variable(levels=levels, contrast=contrast or value.contrast or usual)


def read_contrasts(
    contrasts: Mapping[str, Any], terms: Terms, values: list[Value]
) -> dict[int, Contrast]:
    """The `contrasts` argument, keyed by variable."""
    if not isinstance(contrasts, Mapping):
        raise LmpyError('contrasts must be a dict, such as {"g": "contr.sum"}.')
    factors = {
        node.text: v
        for v, node in enumerate(terms.variables)
        if isinstance(values[v], Factor | Logical)
    }
    chosen = {}
    for name, given in contrasts.items():
        if (v := find_variable(name, factors)) is None:
            hint = suggestion(name, factors)
            raise LmpyError(f"contrasts names {name}, which is not a factor of the model.{hint}")
        chosen[factors[v]] = _read_contrast(name, given, values[factors[v]])
    return chosen


def find_variable(name: str, texts: Iterable[str]) -> str | None:
    """Which of the variables' texts a user's name means, whatever its spaces and backticks."""
    wanted = {name.replace(" ", ""), quote_name(name).replace(" ", "")}
    matches = [text for text in texts if text.replace(" ", "") in wanted]
    return next((t for t in matches if t in (name, quote_name(name))), next(iter(matches), None))


def _read_contrast(name: str, given: Any, value: Value) -> Contrast:
    if isinstance(given, str):
        if given in SCHEMES:
            return Contrast(SCHEMES[given])
        if "(" not in given and "::" not in given:
            raise LmpyError(f"{given!r} is not a contrast scheme.{suggestion(given, SCHEMES)}")
        return as_contrast(Evaluator(Source(None, {})).constant(parse(given), given))
    names: tuple[str, ...] = ()
    if isinstance(given, pd.DataFrame):
        names = () if isinstance(given.columns, pd.RangeIndex) else tuple(map(str, given.columns))
        if isinstance(value, Factor) and set(given.index) == set(levels := value.used_levels()):
            given = given.loc[list(levels)]
    if np.ndim(given) not in (1, 2):
        raise LmpyError(f"The contrasts of {name} must be a scheme's name or a matrix.")
    matrix = np.array(given, dtype=float).reshape(len(given), -1)
    return Contrast("matrix", keep=matrix.shape[1], matrix=matrix, names=names)
