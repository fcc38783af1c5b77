"""Which terms a search may add or drop, given its bounds and marginality."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import Any, TypeAlias

from lmpy.design.typed_names import check_no_conflict, expressions_in, names_of, variables_in
from lmpy.formula.terms import Terms, expand_formula, update_formula
from lmpy.protocol import Model
from lmpy.support.errors import LmpyError, listing, suggestion

Term: TypeAlias = frozenset[str]
"""A term as the set of its variables' texts, which is the same in any formula."""

Labelled: TypeAlias = dict[Term, str]
"""Terms in order, each with the label under which it is shown."""


def labelled(terms: Terms) -> Labelled:
    """The terms of a formula."""
    return dict(zip(terms.term_sets, terms.labels))


def read_terms(model: Model, given: Any, name: str = "scope") -> Labelled:
    """The terms of a formula, in which a dot is the model's own; of a model; or of labels."""
    if isinstance(given, Model):
        return labelled(given.spec.terms)
    if is_formula(given):
        return labelled(expand_formula(update_formula(model.formula, given)))
    labels = [given] if isinstance(given, str) else given
    is_list = isinstance(labels, Collection) and not isinstance(labels, Mapping)
    if not (is_list and all(isinstance(label, str) for label in labels)):
        kind = type(given).__name__
        raise LmpyError(f"{name} must be a formula, a model or a list of terms, not {kind}.")
    parts = (labelled(expand_formula(f"~ {label}")) for label in labels)
    terms = {term: label for part in parts for term, label in part.items()}
    if frozenset([response := model.spec.terms.variables[0].text]) in terms:
        raise LmpyError(f"{name} has {response}, which is the response.")
    return terms


def check_typed_scope(model: Model, given: Any) -> None:
    """Refuse a scope that names a value which has changed since a fit that uses it."""
    if isinstance(given, Mapping):
        for bound in given.values():
            check_typed_scope(model, bound)
    elif isinstance(given, Model):  # the terms that it adds are read now
        own = {node.text for node in model.spec.terms.variables}
        if given.rows is not None:
            new = [node for node in given.spec.terms.variables if node.text not in own]
            check_no_conflict(given.rows.source, new, names_of(new))
    elif model.rows is not None:
        texts = expressions_in(given, model.rows.source.positions)
        typed = [node for text in texts for node in variables_in(text, removed=False)]
        check_no_conflict(model.rows.source, typed, names_of(typed))


def is_formula(given: Any) -> bool:
    """Whether a scope is the text of a formula, rather than a term's label."""
    return isinstance(given, str) and "~" in given


def check_within(inner: Labelled, outer: Labelled, problem: str, advice: str = "") -> None:
    """Refuse terms of `inner` that `outer` lacks. `problem` has a {} for their labels."""
    if absent := [label for term, label in inner.items() if term not in outer]:
        raise LmpyError(
            problem.format(listing(absent)) + (advice or suggestion(absent[0], outer.values()))
        )


@dataclass
class Scope:
    """The terms that every model must have, and those that a model may have."""

    lower: Labelled
    upper: Labelled

    @classmethod
    def read(cls, model: Model, given: Any) -> "Scope":
        """From an upper bound, or a dict of "lower" and "upper". None means the model itself."""
        own = labelled(model.spec.terms)
        if isinstance(given, Scope):
            return given
        if given is None:
            return cls({}, own)
        bounds = given if isinstance(given, Mapping) else {"upper": given}
        if unknown := [key for key in bounds if key not in ("lower", "upper")]:
            raise LmpyError(f'scope has the keys "lower" and "upper" only, not {unknown[0]!r}.')
        lower, upper = (
            {} if bounds.get(key) is None else read_terms(model, bounds[key], f"The {key} scope")
            for key in ("lower", "upper")
        )
        check_within(lower, own, "The lower scope has {}, which the model lacks.")
        if bounds.get("upper") is not None:
            advice = ' A dot stands for the model\'s terms, as in "~ . + x".'
            check_within(own, upper, "The model has {}, which the upper scope lacks.", advice)
        return cls(lower, upper)

    def droppable(self, current: Labelled) -> Labelled:
        """The optional terms that no other optional term contains."""
        optional = {term: label for term, label in current.items() if term not in self.lower}
        interactions = (term for term in optional if len(term) > 1)
        held = {margin for term in interactions for margin in _margins(term, optional)}
        return {term: label for term, label in optional.items() if term not in held}

    def addable(self, current: Labelled) -> Labelled:
        """The absent terms that contain no other absent term."""
        absent = {term: label for term, label in self.upper.items() if term not in current}
        return {term: label for term, label in absent.items() if not any(_margins(term, absent))}


def _margins(term: Term, among: Collection[Term]) -> Iterator[Term]:
    """The terms in `among` that lie strictly within a term, found by the shorter of two walks."""
    if 2 ** len(term) > len(among):
        return (other for other in among if other < term)
    parts = (frozenset(c) for size in range(1, len(term)) for c in combinations(term, size))
    return (part for part in parts if part in among)
