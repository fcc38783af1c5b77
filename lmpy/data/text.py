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
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    r"\s*(\d{4}([-/.])[01]?\d\2[0-3]?\d|[0-3]?\d([-/])[0-3]?\d\3(\d\d){1,2}"
    rf"|[0-3]?\d\.[01]?\d\.\d{{4}}|[0-3]?\d[- ]?{_MONTH}[- ]?(\d\d){{1,2}}"
    rf"|{_MONTH} [0-3]?\d,? \d{{4}})([T ,]+\d\d?:\d\d.*)?\s*",
    re.IGNORECASE,
)
# Months and times of day are fair categories, as long as they are few.
_PART_OF_DATE = re.compile(r"\d{4}[-/](0[1-9]|1[0-2])|[0-2]?\d:[0-5]\d(:[0-5]\d(\.\d+)?)?")
MAX_DIGIT_LEVELS, _MAX_DATE_PARTS = 10, 24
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
    if hint and all(map(_PLAIN_NUMBER.fullmatch, levels[:_SAMPLE])):
        hint = " To use them as numbers, write as.numeric(as.character(x))."
    return (
        f"Numbers are needed, but this is {kind}, with values such as {_in_the_way(levels)}.{hint}"
    )


def check_text_predictor(name: str, levels: Sequence[str]) -> None:
    """Refuse text that R would silently fit as a factor, when that cannot be what was meant."""
    advice = f"{_READ_HINT}, or write factor({name}) if these are categories."
    if _mostly_dates(levels):
        raise LmpyError(
            f"{name} is text that holds dates or times: {listing(levels, 3, quote=True)}. Convert "
            f"it with pd.to_datetime, or write factor({name}) if these are categories."
        )
    if all(map(str.isdecimal, levels)):
        _check_digits(name, levels)
    elif _mostly_numbers(levels):
        raise LmpyError(f"{name} is text that looks numeric: {_in_the_way(levels)}. {advice}")
    folded = [level.strip().lower() for level in levels[:_SAMPLE]]
    if not _SURELY_MISSING.isdisjoint(folded):
        found = [s for s, key in zip(levels, folded) if key in _SURELY_MISSING]
        raise LmpyError(f"{name} holds {listing(found, quote=True)}, a mark for missing. {advice}")
    if not _MAYBE_MISSING.isdisjoint(folded):
        found = [s for s, key in zip(levels, folded) if key in _MAYBE_MISSING]
        warn(f"{name} has the level {listing(found, quote=True)}, which may mean missing. {advice}")


def check_labelled_numbers(name: str, levels: Sequence[str], ordered: bool) -> None:
    """Stop a quantity that Stata's or SPSS's value labels have turned into a categorical."""
    words = [level for level in levels[:_SAMPLE] if not _PLAIN_NUMBER.fullmatch(level)]
    count = len(levels[:_SAMPLE]) - len(words)
    is_many = count > MAX_DIGIT_LEVELS
    if count < max(3, len(words) + 1) or not (words or (ordered and is_many)):
        return
    column = name.strip("`")
    labelled = f" beside the label {listing(words, 3, quote=True)}" if words else ""
    message = (
        f"{name} is a categorical of {count:,} numbers{labelled}, as value labels from Stata or "
        f'SPSS give. To use the numbers, convert it with pd.to_numeric(data["{column}"]'
        '.astype(object), errors="coerce"), which makes any label missing. '
        f"Write factor({name}) if these are categories."
    )
    if words and is_many:
        raise LmpyError(message)
    if is_many or not any(character.isdigit() for word in words for character in word):  # as "3+"
        warn(message)


def _mostly_dates(levels: Sequence[str]) -> bool:
    sample = [s for s in levels[:_SAMPLE] if s.strip().lower() not in _MAYBE_MISSING]
    if 2 * sum(1 for level in sample if _DATE.fullmatch(level)) > len(sample):
        return True
    return len(sample) > _MAX_DATE_PARTS and all(map(_PART_OF_DATE.fullmatch, sample))


def _check_digits(name: str, levels: Sequence[str]) -> None:
    """Digits alone are labels if they are few, or if leading zeros show them to be codes."""
    if len(levels) > MAX_DIGIT_LEVELS and not any(s[0] == "0" and len(s) > 1 for s in levels):
        raise LmpyError(
            f"{name} is text that looks numeric: {listing(levels, 5, quote=True)}. Convert it with "
            f"pd.to_numeric, or write factor({name}) if these are categories."
        )


def check_similar_levels(name: str, levels: Sequence[str]) -> None:
    """Warn of levels that are probably one category typed in two ways."""
    keys = list(map(str.casefold, map(str.strip, levels)))
    if len(set(keys)) < len(levels):
        groups: dict[str, list[str]] = {}
        for key, level in zip(keys, levels):
            groups.setdefault(key, []).append(level)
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
