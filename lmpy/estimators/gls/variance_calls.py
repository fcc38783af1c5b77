"""Reading one of nlme's variance functions from the text of `weights=`."""

import re
from typing import Any, NamedTuple

import numpy as np

from lmpy.design.frame import ModelFrame
from lmpy.design.grouping import one_way, read_grouping
from lmpy.estimators.gls.arguments import complete_values
from lmpy.estimators.gls.variances import FITTED, PARAMETERS, VarianceEstimates, VarianceFunction
from lmpy.expressions.arguments import read_numbers
from lmpy.expressions.evaluate import Evaluator
from lmpy.support.arrays import Array
from lmpy.support.errors import LmpyError, listing, suggestion
from lmpy.support.groups import Groups

_CALL = re.compile(r"\s*(?:nlme::)?(var[A-Z]\w*)\s*\((.*)\)\s*", re.DOTALL)
_NAMED = re.compile(r"""\s*([\w.]+|`[^`]*`|"[^"]*"|'[^']*')\s*=(?!=)(.*)""", re.DOTALL)
_TOKEN = re.compile(r"""`[^`]*`|"[^"]*"|'[^']*'|.""", re.DOTALL)


class VarianceCall(NamedTuple):
    """A call's kind, the two sides of the bar in its form, and the text of `fixed`."""

    kind: str
    covariate: str
    groups: str | None
    fixed: str | None

    @property
    def form(self) -> str:
        """The formula, as nlme shows it."""
        return f"~{self.covariate}" + (f" | {self.groups}" if self.groups else "")


def _split(text: str, separator: str) -> list[str]:
    """The pieces between the separators that stand outside all brackets and quotes."""
    pieces, depth = [""], 0
    for token in _TOKEN.findall(text):
        depth += (token in "([") - (token in ")]")
        if token == separator and not depth:
            pieces.append("")
        else:
            pieces[-1] += token
    return [piece.strip() for piece in pieces]


def _arguments(text: str) -> list[tuple[str | None, str]]:
    """Each argument's name, if it has one, and its text."""
    found = [(_NAMED.fullmatch(piece), piece) for piece in _split(text, ",") if piece]
    return [(m[1].strip("`\"'"), m[2].strip()) if m else (None, piece) for m, piece in found]


def read_variance_call(weights: Any) -> VarianceCall | None:
    """The variance function that `weights` names, or None if it holds or computes numbers."""
    if not isinstance(weights, str) or not (call := _CALL.fullmatch(weights)):
        return None
    if (kind := call[1]) not in PARAMETERS:
        raise LmpyError(
            f"weights= takes {listing(list(PARAMETERS))}, not {kind}.{suggestion(kind, PARAMETERS)}"
            ' For variances in proportion to x, give weights="1 / x".'
        )
    # nlme's starting values are accepted, but the search needs none.
    names = [*(PARAMETERS[kind] if kind == "varConstPower" else ["value"]), "form", "fixed"]
    given = {name: text for name, text in _arguments(call[2]) if name}
    if unknown := [name for name in given if name not in names]:
        raise LmpyError(f"{kind}() takes {listing(names)}, not {listing(unknown)}.")
    for text in (text for name, text in _arguments(call[2]) if name is None):
        left = [name for name in names if name not in given]
        if not left or (text.startswith("~") and "form" not in left):
            raise LmpyError(f"{kind}() has an argument too many: {text}.")
        given["form" if text.startswith("~") else left[0]] = text
    for name in names[:-2]:
        _named_numbers(given.get(name, "0"), f"{name} of {kind}()")
    form = given.get("form", "~1" if kind == "varIdent" else f"~{FITTED}")
    covariate, *groups = _split(form[1:], "|")
    if not form.startswith("~") or not covariate or len(groups) > 1 or "" in groups:
        raise LmpyError(f"form of {kind}() must be like ~ x, ~ x | g or ~ 1 | g, not {form}.")
    if kind == "varIdent" and not groups:
        raise LmpyError('varIdent needs groups after a bar, as in "varIdent(form = ~ 1 | g)".')
    covariate = FITTED if covariate.replace(" ", "") == FITTED else covariate
    return VarianceCall(kind, covariate, groups[0] if groups else None, given.get("fixed"))


def _named_numbers(text: str, what: str) -> dict[tuple[str, ...], float]:
    """The numbers in text such as 0.5 or list(power = c(a = 1)), by the names that lead to each."""
    if listed := re.fullmatch(r"(?:c|list)\s*\((.*)\)", text, re.DOTALL):
        return {
            path if name is None else (name, *path): number
            for name, inner in _arguments(listed[1])
            for path, number in _named_numbers(inner, what).items()
        }
    try:
        if np.isfinite(number := float(text)):
            return {(): number}
    except ValueError:
        pass
    raise LmpyError(f"{what} must hold plain numbers, as in 0.5 or c(a = 2), not {text}.")


def variance_function(call: VarianceCall, frame: ModelFrame, series: Any) -> VarianceFunction:
    """The function on the rows of a fit. `series` are the groups of the correlation, if any."""
    groups, labels = _read_groups(call, frame, series)
    values, free = _held_values(call, labels)
    if call.kind == "varIdent" and free.any():
        free[0, free[0].argmax()] = False  # the first group that is not held has the ratio 1
    estimates = VarianceEstimates(call.kind, call.form, labels, values, free)
    follows_fit = call.covariate == FITTED and call.kind != "varIdent"
    function = VarianceFunction(estimates, groups, np.ones(len(frame.y)), follows_fit)
    if follows_fit or call.kind == "varIdent":
        return function
    name = f"The covariate of {call.kind}"
    if re.search(r"\(\s*\.\s*[,)]", call.covariate):
        raise LmpyError(f"{name} must be {FITTED} alone, or else be made from the data.")
    covariate = read_numbers(Evaluator(frame.source), name, call.covariate)
    everywhere = np.broadcast_to(np.asarray(covariate), len(frame.source.index))
    return function.with_covariate(complete_values(frame, name, everywhere), frame)


def _read_groups(
    call: VarianceCall, frame: ModelFrame, series: Any
) -> tuple[Groups, tuple[str, ...]]:
    """The groups in nlme's order: as they first appear, once the rows are sorted by series."""
    if call.groups is None:
        return Groups(np.zeros(len(frame.y), dtype=np.intp)), ()
    text = ":".join(part for piece in _split(call.groups, "*") for part in _split(piece, "/"))
    found = read_grouping(frame, one_way(frame.source, text))
    order = np.arange(len(frame.y))
    if series is not None:
        order = read_grouping(frame, one_way(frame.source, series)).in_order().order()
    first = np.unique(found.codes[order], return_index=True)[1].argsort()
    parts = [one if isinstance(one, tuple) else (one,) for one in found.labels[first]]
    labels = tuple("*".join(map(_as_text, one)) for one in parts)
    return Groups(first.argsort()[found.codes], found.count), labels


def _as_text(label: Any) -> str:
    if isinstance(label, bool | np.bool_):
        return str(label).upper()
    return f"{label:.15g}" if isinstance(label, float) else str(label)


def _held_values(call: VarianceCall, labels: tuple[str, ...]) -> tuple[Array, Array]:
    """The values that `fixed` holds, with zeros for the others, and a mask of those others."""
    names = PARAMETERS[call.kind]
    values = np.zeros((len(names), max(len(labels), 1)))
    free, what = np.ones(values.shape, dtype=bool), f"fixed of {call.kind}()"
    for path, number in ({} if call.fixed is None else _named_numbers(call.fixed, what)).items():
        rows = [i for i, name in enumerate(names) if name in path[:1]]
        path = path[len(rows) :]
        if not rows and len(names) > 1:
            raise LmpyError(f"{what} must name const or power, as in list(power = 1).")
        if len(path) > 1 or (path and path[0] not in labels) or (labels and not path):
            choices = f"name groups among {listing(labels)}" if labels else "be one number"
            raise LmpyError(f"{what} must {choices}.")
        place = (rows[0] if rows else 0, labels.index(path[0]) if path else 0)
        is_logged = names[place[0]] in ("ratio", "const")
        if is_logged and number <= 0:
            raise LmpyError(f"{what} must give a positive {names[place[0]]}, not {number:g}.")
        values[place], free[place] = np.log(number) if is_logged else number, False
    return values, free
