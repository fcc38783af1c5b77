"""Some columns of a design as a formula of their own."""

import json

import numpy as np

from lmpy.design.layout import Piece
from lmpy.design.spec import DesignSpec
from lmpy.formula.terms import as_operand
from lmpy.support.arrays import Array


def formula_of_columns(spec: DesignSpec, columns: Array) -> str:
    """Whole terms keep their labels. Any other column is written out, as a term by itself."""
    terms = spec.terms
    chosen = [np.isin(spec.columns_of(t), columns) for t in range(len(terms.terms))]
    whole = {term for term, mask in zip(terms.terms, chosen) if mask.all()}
    whole |= {()} if terms.intercept else set()
    labels: list[str] = []
    for label, term, pieces, mask in zip(terms.written, terms.terms, spec.pieces, chosen):
        # Without its margin, a factor would be given a column for every level.
        contrasted = [p for p in pieces if p.coding and p.coding.width < p.coding.size]
        margins = {tuple(v for v in term if v != piece.variable) for piece in contrasted}
        if term in whole and margins <= whole:
            labels.append(label)
            continue
        whole.discard(term)
        for j in np.flatnonzero(mask):
            places = np.unravel_index(j, [len(piece.suffixes) for piece in pieces], order="F")
            labels.append(":".join(_column(spec, p, int(k)) for p, k in zip(pieces, places)))
    return terms.with_terms(labels)


def _column(spec: DesignSpec, piece: Piece, place: int) -> str:
    text = as_operand(spec.terms.variables[piece.variable].text)
    if piece.coding is None:
        return text if len(piece.suffixes) == 1 else f"{text}[, {place + 1}]"
    values = piece.coding.expand(np.eye(1, piece.coding.width, place)[0]).tolist()
    tests = [
        f"{text} == {json.dumps(level, ensure_ascii=False)}"
        for level in spec.variables[piece.variable].levels
    ]
    shares = [(value, test) for value, test in zip(values, tests) if value]
    if len(shares) == 1 and shares[0][0] == 1:
        return f"as.numeric({shares[0][1]})"
    return f"I({' + '.join(f'{value!r} * ({test})' for value, test in shares)})"
