"""The compact letter display: means that do not differ share a symbol."""

import string

import numpy as np

from lmpy.marginal.contrasts import pairs_of
from lmpy.support.arrays import Array
from lmpy.support.errors import LmpyError

SYMBOLS = "1234567890" + string.ascii_uppercase + string.ascii_lowercase


def lettered(
    groups: list[Array], values: Array, p_values: Array, alpha: float, symbols: str
) -> tuple[Array, list[str]]:
    """The means' positions in order within each group, and their symbols in that order.

    `p_values` are those of each group's pairs in turn. A mean that is not estimable gets none.
    """
    order, marks, start = [], [], 0
    for members in groups:
        first, second = pairs_of("pairwise", len(members))
        p, start = p_values[start : start + len(first)], start + len(first)
        known = ~np.isnan(values[members])
        if np.isnan(p[known[first] & known[second]]).any():
            raise LmpyError(
                "Some of the means cannot be compared, so they cannot be given letters."
            )
        alike = np.diag(known)
        alike[first, second] = alike[second, first] = (p >= alpha) & known[first] & known[second]
        ranked = np.argsort(values[members], kind="stable")
        order.append(members[ranked])
        marks += _spelled(letter_groups(alike[np.ix_(ranked, ranked)]), symbols)
    return np.concatenate(order), marks


def letter_groups(alike: Array) -> Array:
    """Sets of means that are all `alike`, a row each, which between them hold every alike pair.

    The means are in order. Each set is as large as it can be, and none can be spared.
    """
    covered, sets = np.zeros(alike.shape, dtype=bool), []
    for first in range(len(alike)):
        while len(open_pairs := np.flatnonzero(alike[first] & ~covered[first])):
            members = _grown(alike, first, open_pairs[-1])
            covered[np.ix_(members, members)] = True
            sets.append(members)
    shared = np.array(sets, dtype=float).reshape(len(sets), len(alike))
    counts, kept = shared.T @ shared, []
    for members in sets:
        if (counts[np.ix_(members, members)] > 1).all():
            counts[np.ix_(members, members)] -= 1
        else:
            kept.append(members)
    kept.sort(key=lambda members: np.flatnonzero(members).tolist())
    return np.array(kept, dtype=bool).reshape(len(kept), len(alike))


def _grown(alike: Array, first: int, second: int) -> Array:
    """A largest set that holds a pair, taking the means from the first onwards before the rest."""
    possible = alike[first] & alike[second]
    for candidate in np.roll(np.arange(len(alike)), -first).tolist():
        if possible[candidate]:
            possible &= alike[candidate]
    return np.asarray(possible)


def _spelled(sets: Array, symbols: str) -> list[str]:
    """Each mean's symbols, with blanks for the others.

    If the given symbols run out, those of the same kind follow, and then the other letters and
    digits. If even these run out, they come round again with a number, and spaces part them.
    """
    last = symbols[-1]
    alike = (s for s in SYMBOLS if (s.islower(), s.isdigit()) == (last.islower(), last.isdigit()))
    names = list(dict.fromkeys([*symbols, *alike, *SYMBOLS[10:], *SYMBOLS[:10]]))
    if len(sets) > (count := len(names)):
        names = [f"{names[i % count]}{i // count or ''} " for i in range(len(sets))]
    return [
        " " + "".join(name if has else " " * len(name) for name, has in zip(names, column))
        for column in sets.T.tolist()
    ]
