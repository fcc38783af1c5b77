"""The labels that R's cut gives to intervals."""

import itertools
import math
from collections.abc import Sequence

from lmpy.printing.numbers import format_g
from lmpy.support.arrays import Array


def end_labels(ends: Sequence[float], least_digits: int = 3) -> list[str]:
    """Distinct numbers, in the fewest digits that tell them apart."""
    for digits in range(least_digits, 23):
        # R pads Inf to the width of -Inf.
        labels = [" Inf" if end == math.inf else format_g(end, digits) for end in ends]
        if len(set(labels)) == len(labels):
            return labels
    return list(map(str, ends))


def interval_labels(edges: Array, right: bool, closed: bool, least_digits: int) -> list[str]:
    """The intervals between edges. With `closed`, the outermost includes both its ends."""
    pairs = itertools.pairwise(end_labels(edges.tolist(), least_digits))
    labels = [f"({a},{b}]" if right else f"[{a},{b})" for a, b in pairs]
    if closed and right:
        labels[0] = "[" + labels[0][1:]
    elif closed:
        labels[-1] = labels[-1][:-1] + "]"
    return labels
