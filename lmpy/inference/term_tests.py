"""The hypotheses that analysis of variance of types I, II and III makes about each term."""

from collections.abc import Iterator
from functools import reduce
from typing import Any, Literal, NamedTuple, TypeAlias, get_args

import numpy as np

from lmpy.covariance.estimable import non_estimable_combinations
from lmpy.data.contrasts import Coding
from lmpy.design.layout import Piece, term_width
from lmpy.design.spec import DesignSpec
from lmpy.inference.held_covariates import Held, hold_covariates
from lmpy.inference.wald import Hypothesis, columns_add_nothing, effects_are_zero
from lmpy.protocol import HasCovariance, WholeMean, offers
from lmpy.support.arrays import Array
from lmpy.support.checks import check_choice
from lmpy.support.errors import LmpyError, listing

INTERCEPT = "(Intercept)"
AnovaType: TypeAlias = Literal[1, 2, 3, "I", "II", "III", "sequential", "marginal"]
_NUMERALS: dict[int | str, str] = {1: "I", 2: "II", 3: "III", "sequential": "I", "marginal": "III"}


class TermTests(NamedTuple):
    """A type's Roman numeral, its hypothesis about each term, and what a table must say of them."""

    numeral: str
    hypotheses: Iterator[tuple[str, Hypothesis]]
    notes: list[str]


def read_type(type: AnovaType, at: Any) -> str:
    """The type as a Roman numeral."""
    check_choice("type", type, get_args(AnovaType))
    numeral = _NUMERALS.get(type, str(type))
    if at is not None and numeral != "III":
        raise LmpyError("at= is for type=3; no other type depends on where a covariate is held.")
    return numeral


def term_tests(model: HasCovariance, type: AnovaType, at: Any = None) -> TermTests:
    """The tests that `type` and `at` ask for."""
    numeral = read_type(type, at)
    if numeral == "I":
        return TermTests(numeral, sequential(model), [])
    if numeral == "II" and model.spec.terms.terms:  # else, as in car, the intercept is tested
        return TermTests(numeral, hierarchical(model), [])
    held, notes = hold_covariates(model, at)
    return TermTests("III", marginal(model, held), notes)


def untestable(labels: list[str], df: Any) -> list[str]:
    """The note on terms that have no degrees of freedom."""
    lost = [label for label, count in zip(labels, df) if not count]
    return [f"No test for {listing(lost)}: the other terms span the same columns."] if lost else []


def sequential(model: HasCovariance) -> Iterator[tuple[str, Hypothesis]]:
    """Type I: each term after those before it. A term that is wholly aliased is left out."""
    assign = model.spec.assign[model.factorization.kept]
    labels = list(enumerate([INTERCEPT, *model.spec.terms.labels]))
    for number, label in labels[not model.tests_intercept :]:
        if len(effects := np.flatnonzero(assign == number)):
            yield label, effects_are_zero(model, effects)


def hierarchical(model: HasCovariance) -> Iterator[tuple[str, Hypothesis]]:
    """Type II: each term after all others, but for those that contain it."""
    spec, sets = model.spec, model.spec.terms.term_sets
    for t, label in enumerate(spec.terms.labels):
        above = [c for u, other in enumerate(sets) if sets[t] < other for c in spec.columns_of(u)]
        yield label, columns_add_nothing(model, spec.columns_of(t), np.array(above, dtype=np.intp))


def marginal(model: HasCovariance, held: Held) -> Iterator[tuple[str, Hypothesis]]:
    """Type III: that a term's coefficients would be zero if every contrast summed to zero, and
    the `held` covariates were measured from where they are held."""
    spec = model.spec
    labels, terms = list(spec.terms.labels), list(spec.pieces)
    if spec.terms.intercept:
        labels, terms = [INTERCEPT, *labels], [[], *terms]
    # Absorbed factors stand in for the intercept, and for any term whose columns they span.
    absorbs = not offers(model, WholeMean)
    if model.rank < spec.p and not absorbs:
        _refuse_aliased(model, labels, terms, held)
    for label, term in zip(labels, terms):
        _check_margins(spec, label, term, [[], *terms] if absorbs else terms)
        matrix = _averaged_coefficients(term, terms, held)
        lost = absorbs and non_estimable_combinations(model, matrix).any()
        yield label, Hypothesis.zero(matrix[:0] if lost else matrix)


def _refuse_aliased(
    model: HasCovariance, labels: list[str], terms: list[list[Piece]], held: Held
) -> None:
    matrices = (_averaged_coefficients(term, terms, held) for term in terms)
    broken = [a for a, m in zip(labels, matrices) if non_estimable_combinations(model, m).any()]
    aliased = listing(model.spec.names[model.factorization.aliased])
    raise LmpyError(
        f"The type III hypotheses for {listing(broken or labels)} are not estimable: {aliased} "
        "is aliased, through an empty cell or a redundant column. Use type=2."
    )


def _numeric_part(term: list[Piece]) -> set[int]:
    return {piece.variable for piece in term if piece.coding is None}


def _has_contrasts(piece: Piece) -> bool:
    return piece.coding is not None and piece.coding.width < piece.coding.size


def _check_margins(
    spec: DesignSpec, label: str, term: list[Piece], terms: list[list[Piece]]
) -> None:
    """Contrasts that do not sum to zero spill into a lower term, which must be in the model."""
    for piece in term:
        if piece.coding is None or not _has_contrasts(piece):
            continue
        margin = [other for other in term if other is not piece]
        if not any(_holds(other, margin) for other in terms) and _means(piece.coding).any():
            missing = ":".join(spec.terms.variables[p.variable].text for p in margin)
            raise LmpyError(
                f"The model has {label} without {missing or 'an intercept'}, so what it fits "
                "depends on its contrasts, and there is no type III test. Add that term."
            )


def _holds(term: list[Piece], margin: list[Piece]) -> bool:
    """Whether the term is the margin, perhaps crossed with factors that have all their dummies."""
    wanted = {piece.variable for piece in margin}
    extra = [piece for piece in term if piece.variable not in wanted]
    dummies = all(piece.coding is not None and not _has_contrasts(piece) for piece in extra)
    return dummies and len(term) - len(extra) == len(wanted)


def _means(coding: Coding) -> Array:
    """Each column's unweighted mean over the levels."""
    means = coding.reduce(np.full(coding.size, 1 / coding.size))
    return (
        means if coding.matrix is None else means * (abs(means) > 1e-12 * abs(coding.matrix).max(0))
    )


def _averaged_coefficients(term: list[Piece], terms: list[list[Piece]], held: Held) -> Array:
    """The term's coefficients under centred contrasts and covariates, in terms of the model's.

    A contrast is its centred self plus its mean, and a held covariate likewise. So every term
    that has this one's variables gives it a share, which is a Kronecker product with a factor
    for each variable.
    """
    ours = {piece.variable: piece for piece in term}
    numeric, contrasted = _numeric_part(term), {v for v in ours if _has_contrasts(ours[v])}
    matrix, start = np.zeros((term_width(term), sum(map(term_width, terms)))), 0
    for other in terms:
        theirs, stop = {piece.variable: piece for piece in other}, start + term_width(other)
        further = _numeric_part(other) - numeric
        if further <= held.keys() and numeric | contrasted <= theirs.keys():
            slowest_first = sorted(ours.keys() | theirs.keys(), reverse=True)
            shares = [
                held[v][None] if v in further else _share(ours.get(v), theirs.get(v))
                for v in slowest_first
            ]
            matrix[:, start:stop] = reduce(np.kron, shares) if shares else 1.0
        start = stop
    return matrix


def _share(ours: Piece | None, theirs: Piece | None) -> Array:
    """How one variable's columns in another term enter its columns in this one."""
    if ours is None or theirs is None:
        coding = next(piece.coding for piece in (ours, theirs) if piece and piece.coding)
        return _means(coding)[None] if ours is None else np.ones((coding.size, 1))
    if ours.coding is None or theirs.coding is None or ours.coding is theirs.coding:
        return np.eye(len(ours.suffixes))
    if not _has_contrasts(ours):
        return theirs.coding.dense()
    return np.linalg.pinv(ours.coding.dense() - _means(ours.coding))
