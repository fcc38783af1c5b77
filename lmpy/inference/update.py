"""Fitting a model again with something changed."""

from collections.abc import Iterator, Mapping
from typing import Any, TypeVar

import pandas as pd

from lmpy.data.tables import take_raw
from lmpy.design.call import PER_ROW_OPTIONS
from lmpy.design.sandwich_request import SingleClusterError
from lmpy.design.variables import find_variable
from lmpy.expressions.arguments import reading_anew
from lmpy.formula.nodes import Chain, Node, Unary
from lmpy.formula.parser import parse
from lmpy.protocol import Model, needs
from lmpy.support.arrays import Array
from lmpy.support.errors import LmpyError

M = TypeVar("M", bound=Model)

_FORMULA_OPERATORS = {"~", "+", "-", "*", "/", ":", "^", "|", "%in%"}


@needs(Model)
def update(model: M, /, formula: str | None = None, **changes: Any) -> M:
    """Fit again with another formula or other arguments.

    The data is the copy kept by the model, so later edits to the original do not enter. A model
    fitted in chunks reads its source again.

    Parameters
    ----------
    model : fitted model
    formula : str, optional
        A dot stands for that side of the old formula, as in ``". ~ . - x"``.
    **changes
        Any argument of the function that fitted the model; None removes one.

    Returns
    -------
    fitted model

    Examples
    --------
    >>> from lmpy import datasets, lm, update
    >>> cats = datasets.load("cats")
    >>> update(lm("Hwt ~ Sex * Bwt", data=cats), ". ~ . - Sex:Bwt").formula
    'Hwt ~ Sex + Bwt'
    """
    source = model.source
    options = dict(model.call.options)
    if "data" in changes and model.rows is not None:
        # The other data may hold the rows in another order.
        for name in PER_ROW_OPTIONS:
            if name in options and not isinstance(options[name], str):
                options[name] = pd.Series(options[name], index=model.rows.source.index)
    for argument in ("data", "source") if model.streams else ("data",):
        if argument in changes:
            source = source.with_data(changes.pop(argument))
    if not model.streams:
        given = [changes.get(name) for name in PER_ROW_OPTIONS]
        source = reading_anew(source, given, model.spec.terms.variables)
    text = model.spec.terms.source
    if formula is not None:
        text = model.changed_formula(formula)
        if isinstance(options.get("contrasts"), Mapping):
            names = list(_variables(parse(text)))
            still_used = {k: v for k, v in options["contrasts"].items() if find_variable(k, names)}
            options["contrasts"] = still_used or None
    return _fit_again(model, text, source, options | changes)


def _variables(node: Node) -> Iterator[str]:
    """The texts that a formula's own operators join, in any of its parts."""
    yield node.text
    is_group = isinstance(node, Unary) and node.operator != "!"
    if is_group or (isinstance(node, Chain) and set(node.operators) <= _FORMULA_OPERATORS):
        for child in node.children:
            yield from _variables(child)


def refit_on_rows(model: Model, positions: Array) -> Any:
    """A true refit on some rows of the model's source: everything is learned afresh."""
    options = {
        name: take_raw(value, positions)
        if name in PER_ROW_OPTIONS and not isinstance(value, str)
        else value
        for name, value in model.call.options.items()
    }
    source = model.frame.source.take(positions)
    if isinstance(ways := options.get("cluster"), list):
        options["cluster"] = [way if isinstance(way, str) else way.take(positions) for way in ways]
    if "drop" in options:
        options["drop"] = [label for label in options["drop"] if label in source.index]
    try:
        return _fit_again(model, model.spec.terms.source, source, options)
    except SingleClusterError:  # such a fit can still predict
        unclustered = options | {"vcov": None, "cluster": None}
        return _fit_again(model, model.spec.terms.source, source, unclustered)


def _fit_again(model: Model, formula: str, source: Any, options: dict[str, Any]) -> Any:
    if model.call.function is None:
        raise LmpyError("A model loaded from a file cannot be fitted again.")
    return model.call.function(formula, source, **options)
