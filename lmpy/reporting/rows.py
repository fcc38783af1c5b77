"""The rows of a table of models: which estimates share one, and which are shown."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable
from dataclasses import dataclass, field
from typing import Any

from lmpy.reporting.columns import COEFFICIENTS, Entry, TableEntry
from lmpy.reporting.meanings import Comparison, Meaning, Term, reference_meanings
from lmpy.support.checks import as_list
from lmpy.support.errors import LmpyError, suggestion

REFERENCE = -1
"""The place of a reference level, which has no estimate."""
_INTERCEPT = "(Intercept)"


@dataclass(eq=False, slots=True)
class Row:
    """What a row measures, and the place of its estimate in each of the columns that have one."""

    meaning: Meaning
    places: dict[int, int] = field(default_factory=dict)
    is_reference: bool = False


def rows_of(entries: list[Entry]) -> list[Row]:
    """A row for each thing that some column measures, with the intercept first.

    The coefficient a:b of one model shares a row with b:a of another.
    """
    by_key: dict[Hashable, Row] = {}
    families: dict[Hashable, list[Row]] = defaultdict(list, {frozenset([_INTERCEPT]): []})
    # Effects come last, so that they find the rows of the coefficients.
    for j, entry in sorted(enumerate(entries), key=lambda pair: isinstance(pair[1], TableEntry)):
        for place, meaning in enumerate(entry.meanings):
            for key in meaning.keys:
                if (row := by_key.get(key)) is not None and j not in row.places:
                    row.places[j] = place
                    break
            else:
                row = by_key[meaning.keys[0]] = Row(meaning, {j: place})
                families[meaning.family].append(row)
    return [row for family in families.values() for row in family]


def chosen_rows(rows: list[Row], entries: list[Entry], keep: Any, omit: Any) -> list[Row]:
    """The rows that `keep` names, in its order, without those that `omit` names."""
    if keep is None and omit is None:
        return rows
    meant: dict[str, list[Row]] = defaultdict(list)
    for row in rows:
        for j, place in row.places.items():
            meaning = entries[j].meanings[place]
            meant[meaning.name].append(row)
            if (term := meaning.term) is not None:
                meant[term.label].append(row)
                meant[term.plain_label].append(row)

    def named(given: Any) -> dict[Row, None]:
        labels = (label for one in as_list(given) for label in _matching(one, meant))
        return dict.fromkeys(row for label in labels for row in meant[label])

    omitted = named(omit)
    return [row for row in (rows if keep is None else named(keep)) if row not in omitted]


def _matching(given: Any, labels: Collection[str]) -> list[str]:
    """The labels that a name stands for, or a text with wildcards, or a regular expression."""
    if isinstance(given, re.Pattern):
        found = [label for label in labels if given.search(label)]
    elif isinstance(given, str) and given not in labels and not set(given).isdisjoint("*?"):
        pattern = re.escape(given).replace(r"\*", ".*").replace(r"\?", ".")
        found = [label for label in labels if re.fullmatch(pattern, label, re.DOTALL)]
    else:
        check_known(given, labels, "coefficient or term")
        return [given]
    if not found:
        hint = " For a regular expression, pass re.compile(pattern)." * isinstance(given, str)
        raise LmpyError(f"The pattern {given!r} matches no coefficient or term.{hint}")
    return found


def with_references(shown: list[Row]) -> list[Row]:
    """The rows, with one for each reference level where it falls among its factor's levels."""
    references: dict[Hashable, Row] = {}
    codings: dict[Hashable, list[Row]] = {}
    for row in shown:
        if len(components := row.meaning.components) == 1 and components[0].comparison.references:
            codings.setdefault((row.meaning.family, components[0].comparison.key), []).append(row)
    before: dict[Row, list[Row]] = {}
    after: dict[Row, list[Row]] = {}
    for rows in codings.values():
        levels = rows[0].meaning.components[0].comparison.levels
        order = {level: i for i, level in enumerate(levels)}
        for meaning in reference_meanings(rows[0].meaning):
            if meaning.keys not in references:
                references[meaning.keys] = Row(meaning, is_reference=True)
                own = order[meaning.components[0].level]
                later = (r for r in rows if order.get(r.meaning.components[0].level, -1) > own)
                side, anchor = (before, r) if (r := next(later, None)) else (after, rows[-1])
                side.setdefault(anchor, []).append(references[meaning.keys])
            references[meaning.keys].places |= {j: REFERENCE for row in rows for j in row.places}
    return [one for row in shown for one in (*before.get(row, ()), row, *after.get(row, ()))]


def remarks_on(shown: list[Row]) -> list[list[str]]:
    """For each row, the words that tell its coding from others of the same variables."""
    codings: dict[Hashable, dict[Hashable, str]] = {}
    for row in shown:
        for variable, comparison in _comparisons(row):
            codings.setdefault(variable, {})[comparison.key] = comparison.remark
    names = Counter([row.meaning.name for row in shown])
    for remarks in codings.values():
        if len(set(remarks.values())) < len(remarks):  # words fail, as for two splines' knots
            remarks.update({key: f"coding {i}" for i, key in enumerate(remarks, 1)})
    levels = Counter(map(_levels, shown))

    def remark(row: Row, variable: Hashable, comparison: Comparison) -> str:
        """A title such as "b vs. mean" says what it compares, and needs no more if it is alone."""
        is_clear = not comparison.is_of_dummies and levels[_levels(row)] == 1
        return "" if is_clear else codings[variable][comparison.key]

    return [
        [
            remark(row, variable, comparison)
            for variable, comparison in _comparisons(row)
            if len(codings[variable]) > 1 or names[row.meaning.name] > 1
        ]
        for row in shown
    ]


def _levels(row: Row) -> Hashable:
    return frozenset([(c.owner, c.level) for c in row.meaning.components])


def _comparisons(row: Row) -> list[tuple[Hashable, Comparison]]:
    """Each coded variable of a row, known by its name within the row's family, with its coding."""
    family, components = row.meaning.family, row.meaning.components
    return [((family, c.owner), c.comparison) for c in components if c.comparison.key is not None]


def unseen_factors(entries: list[Entry], shown: list[Row]) -> dict[str, list[bool]]:
    """Each factor that some model absorbs or has no row for, and which models have it."""
    absorbed = [{_factor_key(a.replace("^", ":")): a for a in e.origin.absorbed} for e in entries]
    labels = {key: label for own in absorbed for key, label in own.items()}
    for j, entry in enumerate(entries):
        if entry.origin.factor_terms and entry.origin.quantity == COEFFICIENTS:
            terms_seen = (entry.meanings[row.places[j]].term for row in shown if j in row.places)
            seen = {term.label for term in terms_seen if term}
            for term in (Term.of(variables) for variables in entry.origin.factor_terms):
                if term.label not in seen:
                    labels.setdefault(_factor_key(term.plain_label), term.label)
    included = [
        {*own, *(_factor_key(Term.of(term).plain_label) for term in e.origin.factor_terms)}
        for own, e in zip(absorbed, entries)
        if labels
    ]
    return {label: [key in has for has in included] for key, label in labels.items()}


def _factor_key(label: str) -> frozenset[str]:
    return frozenset(label.split(":"))


def check_known(name: Any, known: Collection[str], what: str) -> None:
    """Refuse a name that none of the models has."""
    if not isinstance(name, str) or name not in known:
        raise LmpyError(f"{name!r} is not a {what} of these models.{suggestion(str(name), known)}")
