"""The rows of a table of models: which coefficients share one, and which are shown."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from lmpy.formula.nodes import Call, Name, Node
from lmpy.inference.summary import Summary
from lmpy.marginal.specs import as_list
from lmpy.protocol import absorbed_terms
from lmpy.support.errors import LmpyError, suggestion

_FACTOR_MAKERS = {"factor", "as.factor", "ordered", "as.ordered", "relevel", "C"}


class Term(NamedTuple):
    """The term that a coefficient belongs to."""

    variables: tuple[Node, ...]
    has_factor: bool

    @property
    def label(self) -> str:
        """R's label."""
        return ":".join(variable.text for variable in self.variables)

    @property
    def plain_label(self) -> str:
        """The label with each factor under its column's name."""
        return ":".join(bare(variable).text for variable in self.variables)


def bare(variable: Node) -> Node:
    """The column inside calls that only make a factor of it, or else the variable itself."""
    inner = variable
    while isinstance(inner, Call) and inner.function in _FACTOR_MAKERS and inner.arguments:
        inner = inner.arguments[0]
    return inner if isinstance(inner, Name) else variable


@dataclass(frozen=True)
class Rows:
    """Every coefficient's name. For each model, its position and its term in each of its rows."""

    names: list[str]
    places: list[dict[int, int]]
    terms: list[dict[int, Term]]

    @classmethod
    def of(cls, fits: list[Summary]) -> Self:
        """The coefficient a:b of one model shares a row with b:a of another."""
        names = (
            ["(Intercept)"] if any("(Intercept)" in f.model.coef_names[:1] for f in fits) else []
        )
        rows: dict[Any, int] = dict.fromkeys(names, 0)
        places, terms = [], []
        for fit in fits:
            place: dict[int, int] = {}
            own, by_name = list(fit.model.coef_names), dict(_terms_by_name(fit))
            taken = set(own)
            for position, name in enumerate(own):
                parts = tuple(sorted(name.split(":")))
                row = rows.get(name, rows.get(parts))
                if row is None or row in place or (names[row] != name and names[row] in taken):
                    row = len(names)
                    names.append(name)
                rows[name] = rows[parts] = row
                place[row] = position
            places.append(place)
            terms.append({row: by_name[own[i]] for row, i in place.items() if own[i] in by_name})
        return cls(names, places, terms)

    def choose(self, fits: list[Summary], keep: Any, omit: Any) -> list[int]:
        """The rows to show."""
        meant: dict[str, list[int]] = {}
        for fit, place, terms in zip(fits, self.places, self.terms):
            for row, name in zip(place, fit.model.coef_names):
                labels = [terms[row].label, terms[row].plain_label] if row in terms else []
                for label in (name, *labels):
                    meant.setdefault(label, []).append(row)

        def rows(names: Any) -> list[int]:
            for name in as_list(names):
                check_known(name, meant, "coefficient or term")
            return list(dict.fromkeys(row for name in as_list(names) for row in meant[name]))

        omitted = set(rows(omit))
        chosen = range(len(self.names)) if keep is None else rows(keep)
        return [row for row in chosen if row not in omitted]

    def unseen_factors(self, fits: list[Summary], shown: list[int]) -> dict[str, list[bool]]:
        """Each factor that some model absorbs or has no row for, and which models have it."""
        labels: dict[frozenset[str], str] = {}
        included: list[set[frozenset[str]]] = []
        for fit in fits:
            own = {
                _factor_key(label.replace("^", ":")): label for label in absorbed_terms(fit.model)
            }
            labels = labels | own
            included.append(set(own))
        visible = set(shown)
        for terms, has in zip(self.terms, included):
            factors = {row: term for row, term in terms.items() if term.has_factor}
            seen = {term for row, term in factors.items() if row in visible}
            for term in dict.fromkeys(factors.values()):
                has.add(key := _factor_key(term.plain_label))
                if term not in seen:
                    labels.setdefault(key, term.label)
        return {label: [key in has for has in included] for key, label in labels.items()}


def _factor_key(label: str) -> frozenset[str]:
    return frozenset(label.split(":"))


def _terms_by_name(fit: Summary) -> Iterator[tuple[str, Term]]:
    spec = fit.model.spec
    for t, members in enumerate(spec.terms.terms if fit.model.is_linear else ()):
        variables = tuple(spec.terms.variables[v] for v in members)
        term = Term(variables, any(spec.variables[v].levels for v in members))
        yield from ((name, term) for name in spec.names[spec.starts[t] : spec.starts[t + 1]])


def check_known(name: Any, known: Collection[str], what: str) -> None:
    """Refuse a name that none of the models has."""
    if not isinstance(name, str) or name not in known:
        raise LmpyError(f"{name!r} is not a {what} of these models.{suggestion(str(name), known)}")
