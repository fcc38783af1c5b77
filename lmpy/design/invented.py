"""Made-up rows on which designs can be compared when the real ones are gone."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from lmpy.data.columns import ColumnType
from lmpy.data.source import Source
from lmpy.data.tables import DictTable
from lmpy.data.values import Factor, Logical, Matrix, Time
from lmpy.design.spec import DesignSpec
from lmpy.formula.nodes import Literal, Name, Node, names_in
from lmpy.support.arrays import Array

_USUAL_RANGE = (1.0, 10.0)
_LANDMARKS = ("knots", "boundary", "breaks")


def invented_rows(specs: Sequence[DesignSpec], ranges: Mapping[str, Array], n: int) -> Source:
    """Rows that vary every column of the designs independently, within `ranges` where known."""
    rng = np.random.default_rng(0)
    types = {name: kind for spec in specs for name, kind in spec.learned.columns.items()}
    columns = [_column(name, kind, specs, ranges.get(name), rng, n) for name, kind in types.items()]
    return Source(DictTable(list(types), columns, pd.RangeIndex(n)), {})


def _column(
    name: str, kind: ColumnType, specs: Sequence[DesignSpec], known: Any, rng: Any, n: int
) -> Any:
    if kind.kind == "logical":
        return Logical(rng.integers(2, size=n).astype(float))
    if kind.kind == "matrix":
        return Matrix(rng.uniform(*_USUAL_RANGE, (n, len(kind.levels))), kind.levels)
    levels = _levels(name, specs)
    if kind.kind in ("factor", "text"):
        levels = levels or kind.levels or ("",)
        return Factor(rng.integers(len(levels), size=n), levels, text=True)
    if levels and not (values := pd.to_numeric(pd.Index(levels), errors="coerce")).hasnans:
        return rng.choice(values.to_numpy(), n)
    # As many values fall between each two landmarks, however close those are.
    marks = np.unique([*_landmarks(name, specs), *(() if known is None else known)])
    marks = marks[np.isfinite(marks)]
    marks = marks if len(marks) > 1 else np.array(_USUAL_RANGE)
    values = np.interp(rng.uniform(0, len(marks) - 1, n), np.arange(len(marks)), marks)
    return Time(values, kind.unit, kind.kind == "duration", kind.zone) if kind.unit else values


def _made_of(name: str, specs: Sequence[DesignSpec]) -> Iterator[tuple[DesignSpec, int, Node]]:
    """The variables that use this column and no other."""
    for spec in specs:
        for v in spec.variables:
            node = spec.terms.variables[v]
            if spec.learned.columns.keys() & names_in(node) == {name}:
                yield spec, v, node


def _levels(name: str, specs: Sequence[DesignSpec]) -> tuple[str, ...]:
    """The column's own levels if it is a variable, or else the most that are made from it."""
    found = [
        (isinstance(node, Name), len(levels), levels)
        for spec, v, node in _made_of(name, specs)
        if (levels := spec.variables[v].levels) and levels != ("FALSE", "TRUE")
    ]
    return max(found)[2] if found else ()


def _landmarks(name: str, specs: Sequence[DesignSpec]) -> Iterator[float]:
    """Knots and breaks, and values on both sides of a threshold."""
    for spec, v, node in _made_of(name, specs):
        state = spec.learned.states.get(node.text, {})
        for key in _LANDMARKS:
            yield from np.ravel(state.get(key, ()))
        if spec.variables[v].levels:
            literals = (part.value for part in node.walk() if isinstance(part, Literal))
            yield from (x + side for x in literals if isinstance(x, float) for side in (-1, 0, 1))
