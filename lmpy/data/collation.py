"""The order of factor levels: Unicode collation, as R with ICU, whatever the machine's locale."""

from collections.abc import Callable
from functools import cache
from typing import Any

# Unicode's order for ASCII. Knowing it saves loading the full table, which takes 0.2 s.
_ASCII_ORDER = "\t\n\v\f\r _-,;:!?.'\"()[]{}@*/\\&#%`^+<=>|~$0123456789abcdefghijklmnopqrstuvwxyz"
_RANKS = {ord(character): rank for rank, character in enumerate(_ASCII_ORDER, 1)}


def collation_order(strings: list[str]) -> list[str]:
    """The strings sorted by letters first, then by accents, then with lower case before upper."""
    return sorted(strings, key=_ascii_key if all(map(str.isascii, strings)) else _unicode_key())


def _ascii_key(text: str) -> tuple[Any, ...]:
    return text.lower().translate(_RANKS), text.swapcase()


@cache
def _unicode_key() -> Callable[[str], tuple[Any, ...]]:
    from pyuca.collator import Collator_10_0_0

    collator = Collator_10_0_0()
    return lambda text: (collator.sort_key(text), text)
