"""Spotting text that a badly read file has left where numbers or missing values belong."""

import re
from collections.abc import Sequence

from lmpy.support.errors import LmpyError, listing, warn

_PLAIN_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
_DRESSED_NUMBER = re.compile(
    r"\s*[-+\u2212(']?\s*[$\u20ac\u00a3\u00a5]?\s*[-\u2212]?"
    r"(\d{1,3}([ ,.'\u00a0\u202f]\d{3})+([.,]\d*)?|\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?"
    r"\s*[%$\u20ac\u00a3\u00a5)]?\s*"
)
_SURELY_MISSING = {"?", "#n/a", "#value!", "#div/0!", "#ref!", "#num!", "#null!"}
_MAYBE_MISSING = {"", ".", "-", "--", "na", "n/a", "n.a.", "nan", "null", "<na>", "missing"}
_SAMPLE = 2000
_READ_HINT = "Read the file with the right decimal=, thousands= or na_values="


def _in_the_way(levels: Sequence[str]) -> str:
    """The values that most plainly stop a column from being numeric."""
    words = [level for level in levels if not _DRESSED_NUMBER.fullmatch(level)]
    dressed = [level for level in levels[:_SAMPLE] if not _PLAIN_NUMBER.fullmatch(level)]
    return listing(list(dict.fromkeys(words + dressed)) or levels, 5, quote=True)


def _mostly_numbers(levels: Sequence[str]) -> bool:
    numeric = sum(1 for level in levels[:_SAMPLE] if _DRESSED_NUMBER.fullmatch(level))
    if not numeric:
        return False
    markers = sum(s.strip().lower() in _SURELY_MISSING | _MAYBE_MISSING for s in levels[:_SAMPLE])
    return 2 * numeric > len(levels[:_SAMPLE]) - markers


def why_not_numeric(levels: Sequence[str], text: bool) -> str:
    """The message for a factor or text met where numbers are needed."""
    kind = "text" if text else "a factor"
    hint = f" {_READ_HINT}." if _mostly_numbers(levels) else ""
    return (
        f"Numbers are needed, but this is {kind}, with values such as {_in_the_way(levels)}.{hint}"
    )


def check_text_predictor(name: str, levels: Sequence[str]) -> None:
    """Refuse text that R would silently fit as a factor, when that cannot be what was meant."""
    advice = f"{_READ_HINT}, or write factor({name}) if these are categories."
    if _mostly_numbers(levels) and not all(map(str.isdecimal, levels)):
        raise LmpyError(f"{name} is text that looks numeric: {_in_the_way(levels)}. {advice}")
    folded = [level.strip().lower() for level in levels[:_SAMPLE]]
    if not _SURELY_MISSING.isdisjoint(folded):
        found = [s for s, key in zip(levels, folded) if key in _SURELY_MISSING]
        raise LmpyError(f"{name} holds {listing(found, quote=True)}, a mark for missing. {advice}")
    if not _MAYBE_MISSING.isdisjoint(folded):
        found = [s for s, key in zip(levels, folded) if key in _MAYBE_MISSING]
        warn(f"{name} has the level {listing(found, quote=True)}, which may mean missing. {advice}")


def check_similar_levels(name: str, levels: Sequence[str]) -> None:
    """Warn of levels that are probably one category typed in two ways."""
    groups: dict[str, list[str]] = {}
    for level in levels:
        groups.setdefault(level.strip().casefold(), []).append(level)
    if len(groups) < len(levels):
        similar = [level for group in groups.values() if len(group) > 1 for level in group]
        shown = listing(similar, quote=True)
        warn(f"Levels of {name} differ only by case or outer spaces, and are kept apart: {shown}.")


def misread_header_hint(name: str, columns: Sequence[str]) -> str:
    """A sentence on why a column may be absent, when the header shows signs of a misread file."""
    for column in columns[:50]:
        for separator in ";\t|,":
            if separator in column and name in [s.strip(' "') for s in column.split(separator)]:
                return f" The column {column!r} suggests reading the file with sep={separator!r}."
    if len(columns) == 1 or (len(columns) > 1 and columns[-1].startswith("Unnamed:")):
        return f" The columns are {listing(columns, quote=True)}; is a title above the header?"
    return ""
