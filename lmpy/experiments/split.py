"""`split=`: a term's sum of squares divided among groups of its contrasts."""

from collections.abc import Mapping
from itertools import product
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np

from lmpy.design.spec import DesignSpec
from lmpy.design.variables import find_variable
from lmpy.support.arrays import Array
from lmpy.support.errors import LmpyError, listing, suggestion

Split: TypeAlias = dict[str, dict[str, Array]]
"""For each term, the design's columns in each named piece."""


def read_split(spec: DesignSpec, given: Any, expand: bool) -> Split:
    """The pieces that the user names and, with `expand`, those of their interactions."""
    if given is None:
        return {}
    if not isinstance(given, Mapping):
        raise LmpyError('split must be a dict by term, such as {"dose": {"L": 1, "rest": [2, 3]}}.')
    labels, chosen = spec.terms.labels, {}
    for name, pieces in given.items():
        if (label := find_variable(str(name), labels)) is None:
            hint = suggestion(str(name), labels)
            raise LmpyError(f"split names {name}, which is not a term of the model.{hint}")
        chosen[labels.index(label)] = _pieces(spec, labels.index(label), pieces)
    mains = {spec.terms.terms[t][0]: p for t, p in chosen.items() if len(spec.terms.terms[t]) == 1}
    for t, term in enumerate(spec.terms.terms):
        if expand and t not in chosen and mains.keys() & set(term):
            chosen[t] = _crossed(spec, t, mains)
    return {
        labels[t]: {name: spec.starts[t] + places for name, places in pieces.items()}
        for t, pieces in chosen.items()
    }


def _pieces(spec: DesignSpec, t: int, given: Any) -> dict[str, Array]:
    label, names = spec.terms.labels[t], spec.names[spec.columns_of(t)].tolist()
    if isinstance(given, list | tuple):
        given = {f"C{i}": piece for i, piece in enumerate(given, 1)}
    if not isinstance(given, Mapping):
        raise LmpyError(f'split[{label!r}] must be a dict, such as {{"L": 1, "rest": [2, 3]}}.')

    def place(contrast: Any) -> int:
        if isinstance(contrast, Integral) and 1 <= int(contrast) <= len(names):
            return int(contrast) - 1
        if isinstance(contrast, str) and contrast in names:
            return int(names.index(contrast))
        raise LmpyError(
            f"{label} has no contrast {contrast!r}. Count from 1 to {len(names)}, as in R, or "
            f"give names: {listing(names)}."
        )

    return {
        str(name): np.array([place(c) for c in np.atleast_1d(np.array(piece, dtype=object))], int)
        for name, piece in given.items()
    }


def _crossed(spec: DesignSpec, t: int, mains: dict[int, dict[str, Array]]) -> dict[str, Array]:
    """An interaction's columns for each combination of its factors' pieces."""
    slow_first = spec.pieces[t][::-1]
    columns = np.arange(len(spec.columns_of(t))).reshape([len(p.suffixes) for p in slow_first])
    choices = []
    for piece in slow_first:
        every = {"": np.arange(len(piece.suffixes))}
        if piece.variable in mains:
            main = spec.pieces[spec.terms.terms.index((piece.variable,))][0]
            every = mains[piece.variable] if main.suffixes == piece.suffixes else every
        choices.append(every.items())
    found = {}
    for choice in product(*choices):
        if name := ".".join(name for name, _ in choice[::-1] if name):
            found[name] = columns[np.ix_(*(places for _, places in choice))].ravel()
    return found
