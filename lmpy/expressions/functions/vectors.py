"""Functions that build, choose from and rearrange vectors."""

from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd

from lmpy.data.values import (
    Factor,
    Logical,
    Matrix,
    Value,
    count,
    counted_like,
    first_time,
    flag,
    is_missing,
    label_of,
    length,
    number,
    numbers,
    string,
    take,
    vector,
)
from lmpy.expressions.functions.labels import as_labels, cross, strings_of
from lmpy.expressions.functions.maths import check_lengths
from lmpy.support.arrays import Array
from lmpy.support.checks import check_choice
from lmpy.support.errors import LmpyError, suggestion
from lmpy.support.memory import require_memory

MAX_SEQUENCE = 100_000_000


def combine(*values: Value, tags: tuple[str, ...] = ()) -> Value:
    """c(): the values end to end, as the most general of their types."""
    parts = [value for value in values if value is not None]
    if not parts:
        return None
    if any(isinstance(part, Factor) for part in parts):
        factors = [as_labels(part) for part in parts]
        levels = tuple(dict.fromkeys(level for f in factors for level in f.levels))
        return Factor(np.concatenate([f.recoded(levels).codes for f in factors]), levels, text=True)
    if time := first_time(parts):
        return replace(time, values=np.concatenate([vector(counted_like(p, time)) for p in parts]))
    flat = np.concatenate([numbers(part).ravel(order="F") for part in parts])
    return Logical(flat) if all(isinstance(part, Logical) for part in parts) else flat


def ifelse(test: Value, yes: Value, no: Value) -> Value:
    check_lengths(test, yes, no)
    truth = vector(test)
    if len(truth) == 1 and max(length(yes), length(no)) > 1:
        raise LmpyError("The test has one value, so R would give only one; test each row.")
    # The last entry of the pool is NA, for rows whose test is NA.
    pool = combine(yes, no, Logical(np.array([np.nan])))
    rows = np.arange(len(truth))
    from_yes = rows if length(yes) == len(truth) else 0
    from_no = length(yes) + (rows if length(no) == len(truth) else 0)
    return take(pool, np.where(np.isnan(truth), -1, np.where(truth != 0, from_yes, from_no)))


def cbind(*values: Value, tags: tuple[str, ...]) -> Value:
    if not values:
        raise LmpyError("There are no columns to bind.")
    check_lengths(*values)
    n = max(map(length, values), key=lambda size: size != 1)
    columns, names = [], list[str]()
    for tag, value in zip(tags, values):
        block = numbers(value)
        columns += [np.broadcast_to(c, n) for c in (block.T if block.ndim == 2 else [block])]
        names += value.names if isinstance(value, Matrix) else [tag]
    stacked = np.array(columns).T
    return Matrix(stacked, tuple(names)) if any(names) else Matrix.numbered(stacked)


def colon(start: Value, stop: Value) -> Value:
    """a:b, which for two factors is their interaction."""
    if isinstance(start, Factor) and isinstance(stop, Factor):
        if start.text or stop.text:
            raise LmpyError("To cross text columns, write interaction(a, b).")
        return cross([start, stop], ":", first_fastest=False)
    first, last = number(start, "The start of a:b"), number(stop, "The end of a:b")
    return _steps(first, last, 1.0 if last >= first else -1.0)


def _with_room(size: int) -> int:
    """The length of a sequence that there is memory to build."""
    require_memory(3 * size, f"A sequence of {size:,} values")
    return size


def _length_out(given: Value) -> int:
    return _with_room(count(given, "length.out", 0, MAX_SEQUENCE))


def _steps(first: float, last: float, step: float) -> Array:
    spans = (last - first) / step if step else 0.0 if first == last else -1.0
    if not 0 <= spans < MAX_SEQUENCE:
        raise LmpyError(f"The sequence must reach its end within {MAX_SEQUENCE:,} steps.")
    values = first + step * np.arange(_with_room(int(spans + 1e-10) + 1))
    return np.minimum(values, last) if step > 0 else np.maximum(values, last)


def seq(from_: Value = None, to: Value = None, by: Value = None, length_out: Value = None) -> Value:
    if to is None and by is None and length_out is None:
        return colon(numbers(1), from_) if length(from_) == 1 else seq_along(from_)
    first = 1.0 if from_ is None else number(from_, "from")
    if length_out is None:
        if by is None:
            return colon(numbers(first), to)
        return _steps(first, number(1 if to is None else to, "to"), number(by, "by"))
    size = _length_out(length_out)
    if from_ is not None and to is not None:
        if by is not None:
            raise LmpyError("Give only three of from, to, by and length.out.")
        return np.linspace(first, number(to, "to"), size)
    steps = np.arange(size) * (1.0 if by is None else number(by, "by"))
    return first + steps if to is None else number(to, "to") - steps[::-1]


def seq_len(length_out: Value) -> Value:
    return np.arange(1.0, _length_out(length_out) + 1)


def seq_along(along_with: Value) -> Value:
    return np.arange(1.0, length(along_with) + 1)


def rep(x: Value, times: Any = 1, length_out: Value = None, each: Any = 1) -> Value:
    repeats, copies = vector(times), count(each, "each", 0, MAX_SEQUENCE)
    size = length(x) * copies
    if len(repeats) not in (1, size) or not (repeats >= 0).all():
        raise LmpyError("times must be one count, or one for each value.")
    longest = max(size, repeats.sum() * (size if len(repeats) == 1 else 1))
    if longest > MAX_SEQUENCE:
        raise LmpyError(f"The result would have more than {MAX_SEQUENCE:,} values.")
    _with_room(int(longest))
    rows = np.repeat(np.arange(length(x)), copies)
    if length_out is not None:
        return take(x, np.resize(rows, _length_out(length_out)))
    whole = repeats.astype(int)
    return take(x, np.tile(rows, whole[0]) if len(whole) == 1 else np.repeat(rows, whole))


def rev(x: Value) -> Value:
    return take(x, slice(None, None, -1))


def _sort_keys(x: Value) -> Array:
    if not isinstance(x, Factor):
        return vector(x)
    return np.where(is_missing(x), np.nan, x.recoded(x.used_levels()).codes)


def sort(x: Value, decreasing: Any = False) -> Value:
    keys = _sort_keys(x)
    order = np.argsort(-keys if flag(decreasing, "decreasing") else keys, kind="stable")
    return take(x, order[: np.count_nonzero(~np.isnan(keys))])


def rank(x: Value, ties_method: Any = "average") -> Value:
    """Ranks. A missing value stays missing, where R would rank it last."""
    method = string(ties_method, "ties.method")
    check_choice("ties.method", method, ("average", "first", "min", "max"))
    return np.asarray(pd.Series(_sort_keys(x)).rank(method=method))


def matrix(data: Value, nrow: Value = None, ncol: Value = None, byrow: Any = False) -> Value:
    values = numbers(data).ravel(order="F")
    columns = -1 if ncol is None else count(ncol, "ncol")
    rows = count(nrow, "nrow", 1, MAX_SEQUENCE) if nrow is not None else -1
    shape = (rows, 1 if rows == columns == -1 else columns)
    size = abs(shape[0] * shape[1])
    if len(values) % size or (min(shape) > 0 and size != len(values)):
        raise LmpyError(f"{len(values)} values do not fill a matrix of that shape.")
    filled = values.reshape(shape, order="C" if flag(byrow, "byrow") else "F")
    return Matrix.numbered(filled)


def subscript(target: Value, subscripts: list[Value]) -> Value:
    """x[i] and m[i, j], counting from 1."""
    if len(subscripts) == 2 and isinstance(target, np.ndarray):  # as R's scale(x) has one column
        target = Matrix.numbered(vector(target)[:, None])
    if len(subscripts) != (2 if isinstance(target, Matrix) else 1):
        raise LmpyError("A vector takes one subscript and a matrix two.")
    if subscripts[0] is not None:
        target = take(target, _positions(subscripts[0], length(target)))
    if not isinstance(target, Matrix) or subscripts[1] is None:
        return target
    columns = positions_among(subscripts[1], target.names)
    if len(columns) == 1:
        return target.values[:, columns[0]]
    return Matrix(target.values[:, columns], tuple(target.names[j] for j in columns))


def positions_among(chosen: Value, labels: Collection[Any]) -> Array:
    """The places, from zero, of the labels that a subscript names or counts to. None is all."""
    if chosen is None:
        return np.arange(len(labels))
    if not isinstance(chosen, Factor):
        return _positions(chosen, len(labels))
    places = {
        normalize("NFC", label_of(label)): i for i, label in reversed(list(enumerate(labels)))
    }
    names = strings_of(chosen, label_of)
    if absent := [name for name in names if name not in places]:
        raise LmpyError(f'Nothing is named "{absent[0]}".{suggestion(absent[0], places)}')
    return np.array([places[name] for name in names], dtype=np.intp)


def which(x: Value) -> Value:
    if not isinstance(x, Logical):
        raise LmpyError("The argument must be TRUE or FALSE, as in which(x > 0).")
    return np.flatnonzero(x.values == 1) + 1.0


def which_extreme(find: Callable[[Array], Any], x: Value) -> Value:
    """which.max or which.min."""
    return np.zeros(0) if is_missing(x).all() else np.array([find(vector(x)) + 1.0])


def _positions(chosen: Value, size: int) -> Array:
    values = vector(chosen)
    if isinstance(chosen, Logical) and len(values) == size and not np.isnan(values).any():
        return np.flatnonzero(values)
    if not isinstance(chosen, Logical):
        if ((values >= 1) & (values <= size)).all():
            return values.astype(int) - 1
        if ((values <= -1) & (values >= -size)).all():
            return np.delete(np.arange(size), -values.astype(int) - 1)
    raise LmpyError(f"A subscript is missing, or does not fit the {size:,} values.")


def ave(x: Value, *values: Value) -> Value:
    """Each row's group mean."""
    codes = [as_labels(value).codes for value in values] or [np.zeros(1)]
    if any(len(group) not in (1, length(x)) for group in codes):
        raise LmpyError("x needs a value for each row of the groups.")
    groups = [pd.Series(np.broadcast_to(group, length(x))) for group in codes]
    column = pd.Series(vector(x))
    means = column.groupby(groups).transform("mean")
    incomplete = column.isna().groupby(groups).transform("any") | (np.min(groups, axis=0) < 0)
    return np.asarray(means.mask(incomplete))


def find_interval(x: Value, vec: Value) -> Value:
    values, edges = vector(x), vector(vec)
    if not (np.diff(edges) >= 0).all():
        raise LmpyError("vec must be sorted, with no missing values.")
    return np.where(np.isnan(values), np.nan, np.searchsorted(edges, values, side="right"))
