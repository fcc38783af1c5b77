"""What R prints of an aov fit itself: each term's sums of squares."""

import numpy as np

from lmpy.design.spec import DesignSpec
from lmpy.experiments.aov_table import effects_by_term
from lmpy.linalg.factorization import Factorization
from lmpy.printing.document import Part
from lmpy.printing.grid import Column, Grid
from lmpy.printing.numbers import format_number, format_numbers, zap_small
from lmpy.printing.r_tables import RESIDUALS
from lmpy.support.arrays import EPSILON


def term_parts(
    spec: DesignSpec, fits: dict[str, Factorization], df: int, columns: int
) -> list[Part]:
    """The fits of one or more responses to `columns` of the design, with `df` left over."""
    first = next(iter(fits.values()))
    places = effects_by_term(spec, first, False)
    headers, counts = [*places, RESIDUALS], [*map(len, places.values()), df]
    shown = len(places) + bool(df)
    sums = np.array(
        [[*(f.effects[p] @ f.effects[p] for p in places.values()), f.rss] for f in fits.values()]
    )
    cells = format_numbers(zap_small(sums[:, :shown].T.ravel(), 7))
    width, k = max(map(len, cells), default=0), len(fits)
    grid = Grid(
        [
            Column(
                headers[j], [*(c.rjust(width) for c in cells[j * k : j * k + k]), str(counts[j])]
            )
            for j in range(shown)
        ],
        [*(fits if k > 1 else ["Sum of Squares"]), "Deg. of Freedom"],
    )
    lines = []
    if df:
        errors = " ".join(map(format_number, np.sqrt(sums[:, -1] / df)))
        lines.append(f"Residual standard error{'s' * (k > 1)}: {errors}")
    if places:
        lines += [f"{columns - first.rank} out of {columns} effects not estimable"] * (
            columns > first.rank
        )
        lines.append(
            f"Estimated effects {'are balanced' if _balanced(first) else 'may be unbalanced'}"
        )
    return ["Terms:", grid, "", *lines]


def _balanced(fit: Factorization) -> bool:
    """Whether the columns are orthogonal as they are coded."""
    r = np.abs(fit.raw_r[:, fit.kept])
    return bool(np.triu(r, 1).sum() <= np.sqrt(EPSILON) * r.trace())
