"""Fitting a model again with something changed."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar, cast

import numpy as np
import pandas as pd

from lmpy.data.source import Source
from lmpy.design.call import PER_ROW_OPTIONS
from lmpy.design.sandwich_request import SingleClusterError
from lmpy.design.typed_names import check_no_conflict, expressions_in, names_of, variables_in
from lmpy.design.variables import find_variable
from lmpy.expressions.derived import mark
from lmpy.formula.nodes import Chain, Node
from lmpy.formula.parser import parse_any_length
from lmpy.formula.terms import is_dot
from lmpy.protocol import LeastSquares, Model, needs, offers
from lmpy.support.arrays import Array
from lmpy.support.cautions import cautions_among
from lmpy.support.errors import LmpyError, listing

M = TypeVar("M", bound=Model)

# Arguments whose strings are labels, paths or the names of settings.
_NO_EXPRESSIONS = ("data", "source", "env", "drop", "contrasts", "na_action", "vcov")


@needs(Model)
def update(model: M, /, formula: str | None = None, **changes: Any) -> M:
    """Fit again with another formula or other arguments.

    What is typed now is read now: a name in the new formula or arguments has its present value,
    in the frame that the model was fitted to or outside it. The terms that a dot stands for keep
    the values of the fit. If one name would need both, or the frame's rows have moved, that is an
    error; ``data=`` then fits everything to the present data. A model fitted in chunks reads its
    source again.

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
    text = model.spec.terms.source if formula is None else model.changed_formula(formula)
    source, options = _source_and_options(model, formula and text, changes)
    if model.streams:
        outside = _reading_now(model, source.outside, source.names, formula, text, changes)
        source = replace(source, outside=outside)
    else:
        source = _reading_now(model, source, source.positions, formula, text, changes)
    fit = _fit_again(model, text, source, options)
    return _after_search(model, fit, changes)


def _after_search(model: Model, fit: Any, changes: Collection[str]) -> Any:
    """The fit with the caution of a search that chose its terms, and the rows that it left out."""
    cautions = [caution for caution in cautions_among(model.notes) if caution.cause == "selection"]
    if not (cautions and offers(fit, LeastSquares)) or "subset" in changes or "source" in changes:
        return fit
    if "data" in changes and not _is_same_data(model, fit):
        return fit
    if isinstance(mask := fit.call.options.get("subset"), np.ndarray):
        held_out = model.frame.dropped[mask[model.frame.dropped] == 0]
        fit = with_dropped(fit, np.union1d(fit.frame.dropped, held_out))
    is_chosen = not set(fit.spec.terms.term_sets).isdisjoint(model.spec.terms.term_sets)
    return replace(fit, notes=(*fit.notes, *cautions)) if is_chosen else fit


def _is_same_data(model: Model, fit: Model) -> bool:
    """Whether the data that was given again has the rows that it had, in their order."""
    if model.rows is None or not model.rows.source.index.equals(fit.frame.source.index):
        return False
    names = names_of(model.spec.terms.variables)
    return model.rows.source.has_rows_of(fit.frame.source, names)


def with_dropped(model: LeastSquares, dropped: Array) -> LeastSquares:
    """Rows left out by a mask still count as missing, in the summary and in padded results."""
    counts = replace(model.counts, n_dropped=len(dropped))
    return replace(model, rows=replace(model.frame, dropped=dropped), counts=counts)


def refit_with(model: M, formula: str | None = None, **changes: Any) -> M:
    """`update` for text that lmpy wrote itself: every name keeps the value that the fit holds."""
    text = model.spec.terms.source if formula is None else model.changed_formula(formula)
    return _fit_again(model, text, *_source_and_options(model, formula and text, changes))


def _source_and_options(
    model: Model, formula: str | None, changes: dict[str, Any]
) -> tuple[Any, dict[str, Any]]:
    """The estimator's data and keyword arguments, for a new formula if there is one."""
    source, options, changes = model.source, dict(model.call.options), dict(changes)
    is_other_data = "data" in changes and model.rows is not None
    for argument in ("data", "source") if model.streams else ("data",):
        if argument in changes:
            source = source.with_data(changes.pop(argument))
    if is_other_data:
        options |= _arrays_for(model, source, changes)
    if formula is not None and isinstance(options.get("contrasts"), Mapping):
        names = [node.text for node in variables_in(parse_any_length(formula))]
        still_used = {k: v for k, v in options["contrasts"].items() if find_variable(k, names)}
        options["contrasts"] = still_used or None
    return source, options | changes


def _arrays_for(model: Model, other: Source, changes: dict[str, Any]) -> dict[str, Any]:
    """The options that are still arrays for the fit's rows, labelled so as to follow those rows."""
    own, kept = model.source, {k: v for k, v in model.call.options.items() if k not in changes}
    names = [name for name in PER_ROW_OPTIONS if not isinstance(kept.get(name, ""), str)]
    arrays = {name: pd.Series(kept[name], index=own.index) for name in names}
    if any(isinstance(way, pd.Series) for way in kept.get("cluster") or ()):
        names.append("cluster")
    if names and not _has_same_rows(own, other, names_of([parse_any_length(model.formula)])):
        raise LmpyError(
            f"The model holds {listing(names)} as a value for each of its own rows, and this data "
            f"has other rows, or has renumbered them. Give {names[0]}= again, or {names[0]}=None."
        )
    return arrays


def _has_same_rows(own: Source, other: Source, names: Collection[str]) -> bool:
    """Whether each label of `other` names the row that it did, judging by these columns."""
    if other.labels is not None and not own.index.equals(other.labels):
        if not own.index.is_unique or ((rows := own.index.get_indexer(other.labels)) < 0).any():
            return False
        own = own.take(rows)
    return own.has_rows_of(other, names)


def _reading_now(
    model: Model,
    source: Source,
    columns: Collection[str],
    change: str | None,
    formula: str,
    changes: dict[str, Any],
) -> Source:
    """The source without the values of what is typed now, or of what leaves the model."""

    def expressions(options: dict[str, Any]) -> list[Node]:
        return expressions_in([v for k, v in options.items() if k not in _NO_EXPRESSIONS], columns)

    typed = expressions(changes)
    if change is not None:
        typed += variables_in(parse_any_length(change), removed=False)
    options = model.call.options
    replaced = expressions({k: v for k, v in options.items() if k in changes})
    if not (typed or replaced):
        return source
    old = parse_any_length(model.formula)
    new = old if change is None else parse_any_length(formula)
    kept = expressions({k: v for k, v in options.items() if k not in changes})
    own = names_of([*kept, *_kept_variables(old, change, new)])
    leaving = names_of([old, *replaced]) - names_of([new, *kept])
    if "data" in changes or "source" in changes:
        own.clear()
    settled = [*(changes.get("env") or ()), *(columns if model.streams else ())]
    check_no_conflict(source, typed, own.difference(settled))
    return source.reading_anew((names_of(typed) - own) | leaving)


def _kept_variables(old: Node, change: str | None, new: Node) -> list[Node]:
    """The old formula's variables that reach the new one through a dot, or an omitted part."""
    if change is None:
        return [old]
    given = parse_any_length(change)
    typed = {node.text for node in variables_in(given, removed=False)}
    anywhere = {node.text for node in new.walk()}
    untyped = {node.text for node in variables_in(new)} - typed
    kept = []
    for side, changed in zip(_sides(old), _sides(given)):
        has_dot = not changed or any(is_dot(node) for part in changed for node in part.walk())
        staying = anywhere if has_dot else untyped
        kept += [node for part in side for node in variables_in(part) if node.text in staying]
    return kept


def _sides(formula: Node) -> tuple[Sequence[Node], Sequence[Node]]:
    """What stands before the first ~, and what stands after it."""
    if isinstance(formula, Chain) and formula.operators[0] == "~":
        return formula.operands[:1], formula.operands[1:]
    return (), (formula,)


def refit_on_rows(model: Model, positions: Array) -> Any:
    """A true refit on some rows of the model's source: all but the response is learned afresh."""
    options, source = model.call.options_on(positions), _with_response(model).take(positions)
    if "drop" in options:
        options["drop"] = [label for label in options["drop"] if label in source.index]
    try:
        return _fit_again(model, model.spec.terms.source, source, options)
    except SingleClusterError:  # such a fit can still predict
        unclustered = options | {"vcov": None, "cluster": None}
        return _fit_again(model, model.spec.terms.source, source, unclustered)


def _with_response(model: Model) -> Source:
    """The source, holding the values of a response such as rank(y), which set its scale."""
    source, response = Source.of(model.frame.source), model.spec.terms.variables[0]
    if any(node.text in model.spec.learned.expressions for node in response.walk()):
        source.vectors[response.text] = model.frame.values[0]
        mark(source, response)
    return source


def _fit_again(model: M, formula: str, source: Any, options: dict[str, Any]) -> M:
    if model.call.function is None:
        raise LmpyError("A model loaded from a file cannot be fitted again.")
    return cast(M, model.call.function(formula, source, **options))
