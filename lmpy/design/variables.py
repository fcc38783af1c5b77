"""Settling each predictor's levels and contrasts, which completes the specification."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any
from unicodedata import normalize

import numpy as np

from lmpy.data.contrasts import SCHEMES, Contrast, ContrastsLike
from lmpy.data.source import Source
from lmpy.data.text import check_labelled_numbers, check_similar_levels, check_text_predictor
from lmpy.data.values import Factor, Logical, Matrix, Value
from lmpy.design.frame import ModelFrame
from lmpy.design.layout import NUMERIC, Variable, too_wide
from lmpy.design.spec import DesignSpec, check_fit_memory
from lmpy.expressions.evaluate import Evaluator, Learned
from lmpy.expressions.functions.codings import as_contrast, from_numbers, with_reference
from lmpy.expressions.functions.indicators import Indicators
from lmpy.expressions.functions.labels import MAX_LEVELS
from lmpy.formula.algebra import MAX_COLUMNS
from lmpy.formula.nodes import quote_name
from lmpy.formula.parser import parse
from lmpy.formula.terms import Terms
from lmpy.support.arrays import Array
from lmpy.support.errors import LmpyError, listing, suggestion

_TREATMENT, _POLYNOMIAL = Contrast("treatment"), Contrast("poly", implied=True)


def build_spec(
    terms: Terms,
    frame: ModelFrame,
    learned: Learned,
    contrasts: ContrastsLike | None = None,
    offset: Any = None,
) -> DesignSpec:
    """The specification of a fit, which is refused if there is no memory for it."""
    spec = settle_variables(terms, frame.values, frame.rows, learned, contrasts, offset)
    check_fit_memory(spec, len(frame.y))
    return spec


def settle_variables(
    terms: Terms,
    values: list[Value],
    rows: Array | None,
    learned: Learned,
    contrasts: ContrastsLike | None,
    offset: Any = None,
) -> DesignSpec:
    """Settle each predictor's levels and contrasts from the rows that are kept."""
    chosen = read_contrasts(contrasts, terms, values) if contrasts is not None else {}
    variables = {
        v: describe_variable(terms.variables[v].text, values[v], rows, chosen.get(v))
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
    elif name == quote_name(name.strip("`")):  # a column, and not an expression such as factor(x)
        check_labelled_numbers(name, value.levels, value.ordered)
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
    contrasts: ContrastsLike, terms: Terms, values: list[Value]
) -> dict[int, Contrast]:
    """The `contrasts` argument, keyed by variable."""
    factors = {
        node.text: v
        for v, node in enumerate(terms.variables)
        if isinstance(values[v], Factor | Logical)
    }
    if not isinstance(contrasts, Mapping):
        return _for_all(contrasts, {v: values[v] for v in factors.values()})
    chosen = {}
    for name, given in contrasts.items():
        if (text := find_variable(str(name), factors)) is None:
            hint = suggestion(str(name), factors)
            raise LmpyError(f"contrasts names {name}, which is not a factor of the model.{hint}")
        chosen[factors[text]] = with_reference(_read(name, given), values[factors[text]])
    return chosen


def find_variable(name: str, texts: Iterable[str]) -> str | None:
    """Which of the variables' texts a user's name means, whatever its spaces and quotes."""
    name = normalize("NFC", name)
    wanted = {text.replace(" ", "") for text in (name, quote_name(name), name.replace("'", '"'))}
    matches = [text for text in texts if text.replace(" ", "") in wanted]
    return next((t for t in matches if t in (name, quote_name(name))), next(iter(matches), None))


def _for_all(given: Any, factors: dict[int, Value]) -> dict[int, Contrast]:
    """One scheme, or R's pair for unordered and ordered factors. C(g, ...) keeps its own."""
    pair = [given, given] if isinstance(given, str) else given
    if not (isinstance(pair, list | tuple) and [type(name) for name in pair] == [str, str]):
        raise LmpyError(
            'contrasts must be a scheme such as "contr.sum", a pair of them for unordered and '
            'ordered factors, or a dict such as {"g": "contr.sum"}.'
        )
    schemes = [_read("all factors", name) for name in pair]
    return {
        v: with_reference(schemes[isinstance(value, Factor) and value.ordered], value)
        for v, value in factors.items()
        if not (isinstance(value, Factor) and value.contrast)
    }


def _read(name: str, given: Any) -> Contrast:
    if not isinstance(given, str):
        contrast, is_matrix = from_numbers(name, given)
    elif given in SCHEMES:
        return Contrast(SCHEMES[given])
    elif "(" in given or "::" in given:
        value = Evaluator(Source(None, {})).constant(parse(given), given)
        contrast, is_matrix = as_contrast(value), isinstance(value, Matrix)
    else:
        raise LmpyError(f"{given!r} is not a contrast scheme.{suggestion(given, SCHEMES)}")
    # R takes a matrix here as it is, but completes a vector.
    if is_matrix and contrast.matrix is not None:
        return replace(contrast, keep=contrast.matrix.shape[1])
    return contrast
