"""R's short forms of names."""

from collections import Counter
from collections.abc import Sequence

_VOWELS = "aeiou"


def abbreviate(names: Sequence[str], length: int = 4) -> list[str]:
    """Distinct names cut to `length` characters, or to more where they would then collide."""
    short = [_shorten(name, length) for name in names]
    longest = max(map(len, names), default=0)
    while length < longest and len(counts := Counter(short)) < len(short):
        length += 1
        short = [_shorten(n, length) if counts[s] > 1 else s for n, s in zip(names, short)]
    return short


def _shorten(name: str, length: int) -> str:
    """From the right go vowels, then other small letters, then anything; initials stay."""
    if len(name) <= length:
        return name
    words = [list(word) for word in name.split()]
    excess = sum(map(len, words)) - length
    passes = [
        (test, last) for test in (_VOWELS.__contains__, str.islower) for last in (True, False)
    ]
    for goes, only_last in (*passes, (bool, False)):
        for word in reversed(words):
            for i in range(len(word) - 1, 0, -1):
                if excess > 0 and goes(word[i]) and (not only_last or i == len(word) - 1):
                    del word[i]
                    excess -= 1
    spaces = max(0, -excess)
    return "".join((" " if 0 < i <= spaces else "") + "".join(w) for i, w in enumerate(words))
