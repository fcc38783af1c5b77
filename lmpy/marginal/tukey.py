"""tukey_hsd(): Tukey's honest significant differences, laid out as R's TukeyHSD."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from lmpy.covariance.combinations import Covariance, whiten
from lmpy.covariance.request import Vcov, resolve_vcov
from lmpy.design.variables import find_variable
from lmpy.formula.nodes import quote_name
from lmpy.inference.estimates import Combinations
from lmpy.inference.inference import Inference
from lmpy.marginal.contrasts import pairs_of
from lmpy.marginal.family import marginal_means
from lmpy.marginal.grid import ReferenceGrid
from lmpy.printing.document import Part, Printed, note_lines
from lmpy.printing.layout import IntervalPlot, TableLayout
from lmpy.printing.numbers import format_number, format_numbers, round_decimals
from lmpy.printing.r_tables import matrix_grid
from lmpy.printing.table import ResultTable
from lmpy.protocol import HasCovariance, Linear, OwnMethods, WholeMean, needs, warn_if_degenerate
from lmpy.support.argument_types import ClusterLike, SeveralAxes
from lmpy.support.arrays import Array, column_squares
from lmpy.support.checks import as_list, check_level
from lmpy.support.errors import LmpyError, listing, suggestion

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, kw_only=True)
class TukeyLayout(TableLayout):
    """The layout of R's TukeyHSD for the differences of one term."""

    term: str
    label: str | None = "contrast"

    follows_r = True

    def body(self, table: pd.DataFrame, digits: int, stars: bool) -> list[Part]:
        grid = matrix_grid(table, digits)
        p = format_numbers(round_decimals(table["p adj"].to_numpy(), digits), nan="NA")
        columns = [*grid.columns[:-1], replace(grid.columns[-1], cells=p)]
        name = self.term if self.term.replace(".", "_").isidentifier() else f"`{self.term}`"
        return [f"${name}", replace(grid, columns=columns)]

    def keys(self, table: pd.DataFrame) -> dict[str, Any]:
        return {"term": self.term} | super().keys(table) | {"null_value": 0.0}


class TukeyTables(Printed, OwnMethods, dict[str, ResultTable]):
    """Several terms' differences, by term."""

    def plot(self, ax: Any = None, *, axes: SeveralAxes | None = None) -> Figure:
        """Draw each difference with its interval, in a panel for each term."""

        from lmpy.plots.emmip import draw_tables

        return draw_tables(list(self.values()), axes if ax is None else ax)

    def _joined(self, parts_of: Callable[[ResultTable], list[Part]]) -> list[Part]:
        heading = next(iter(self.values()))._layout.heading
        bodies = (parts_of(table) for table in self.values())
        own = (body[len(heading) * (body[:1] == heading[:1]) :] for body in bodies)
        notes = [note_lines(table.notes) for table in self.values()]
        common = [line for line in notes[0] if all(line in lines for lines in notes)]
        return [*heading, *(part for body in own for part in body if part not in common), *common]

    def _parts(self) -> list[Part]:
        return self._joined(ResultTable._parts)

    def _exported(self) -> list[Part]:
        return self._joined(ResultTable._exported)

    def _tidy(self, level: float | None) -> ResultTable:
        return pd.concat([table._tidy(level) for table in self.values()], ignore_index=True)


@needs(HasCovariance, Linear, WholeMean)
def tukey_hsd(
    model: HasCovariance,
    /,
    which: Any = None,
    *,
    ordered: bool = False,
    conf_level: float = 0.95,
    at: Any = None,
    vcov: Vcov = None,
    cluster: ClusterLike | None = None,
) -> ResultTable:
    """Every difference between a term's levels, with simultaneous intervals and p-values.

    The differences are between marginal means, so they allow for the model's other terms even
    where the design is not balanced.

    Parameters
    ----------
    model : fitted model
    which : str or list of str, optional
        A term of factors, such as "a" or "a:b". By default, every such term.
    ordered : bool
        Order the levels by their means, so that every difference is positive.
    conf_level : float
    at : dict, optional
        Values for the other predictors, as in `emmeans`.
    vcov : str or matrix, optional
        The covariance of the coefficients, such as "HC3".
    cluster : str, array or list, optional
        Cluster the errors, as in `vcov`.

    Returns
    -------
    DataFrame, or dict of DataFrames
        Columns diff, lwr, upr and p adj; a dict by term unless `which` is a single name.

    Examples
    --------
    >>> from lmpy import datasets, lm, tukey_hsd
    >>> m = lm("breaks ~ wool + tension", data=datasets.load("warpbreaks"))
    >>> tukey_hsd(m, "tension").table.round(3)
           diff     lwr    upr  p adj
    M-L -10.000 -19.353 -0.647  0.034
    H-L -14.722 -24.076 -5.369  0.001
    H-M  -4.722 -14.076  4.631  0.447
    """
    check_level(conf_level)
    covariance, chosen = resolve_vcov(model, vcov, cluster), _choose_terms(model, which)
    warn_if_degenerate(model)
    tables = {
        model.spec.terms.labels[t]: _table(covariance, t, ordered, conf_level, at) for t in chosen
    }
    several: Any = TukeyTables(tables)
    return next(iter(tables.values())) if isinstance(which, str) else several


def _choose_terms(model: HasCovariance, which: Any) -> list[int]:
    terms, variables = model.spec.terms, model.spec.variables
    factors = {
        terms.labels[t]: t
        for t, term in enumerate(terms.terms)
        if all(variables[v].levels for v in term)
    }
    if not factors:
        raise LmpyError("The model has no factor, so it has no levels to compare.")
    texts = [terms.variables[v].text for v in variables]

    def find(name: str) -> str | None:
        quoted = name if name.startswith("`") else quote_name(name)
        wrapped = (f"{call}({quoted})" for call in ("factor", "as.factor", "C"))
        spellings = (name, *wrapped, f'Q("{name}")', f'C(Q("{name}"))')
        return next(filter(None, (find_variable(s, texts) for s in spellings)), None)

    chosen = []
    for name in map(str, as_list(which) or factors):
        # A column's own name may hold a colon.
        readings = [{find(name)}, set(map(find, re.split(r":(?=(?:[^`]*`[^`]*`)*[^`]*$)", name)))]
        found = [t for wanted in readings for t in factors.values() if terms.term_sets[t] == wanted]
        if not found:
            hint = suggestion(name, factors) or f" Those are {listing(list(factors))}."
            raise LmpyError(f"{name!r} is not one of the model's terms of factors.{hint}")
        chosen.append(found[0])
    return chosen


def _table(covariance: Covariance, t: int, ordered: bool, level: float, at: Any) -> ResultTable:
    model = covariance.model
    terms = model.spec.terms
    texts = [terms.variables[v].text for v in terms.terms[t]]
    grid = ReferenceGrid.build(model, texts, at)
    names = list(dict.fromkeys(map(grid.find, texts)))
    means = marginal_means(grid, names, [], "equal", 0.0, covariance)
    if len(means.combinations) < 2:
        raise LmpyError(f"at= leaves {terms.labels[t]} one level, so there is nothing to compare.")
    labels, matrix = means.row_labels(names, ":"), means.combinations.matrix
    order = np.argsort(means.combinations.estimates[0]) if ordered else np.arange(len(labels))
    second, first = (order[side] for side in pairs_of("pairwise", len(labels)))
    inference = Inference(Combinations(covariance, matrix, (first, second)), level, "tukey")
    rows = [f"{labels[i]}-{labels[j]}" for i, j in zip(first.tolist(), second.tolist())]
    figures = inference.values, *inference.limits, inference.p_values
    others = [name for name in grid.axes if name not in names]
    is_adjusted = bool(others) and not _is_balanced(model, matrix)
    notes = [f"The means are adjusted for {listing(others)}."] * is_adjusted
    columns = dict(zip(("diff", "lwr", "upr", "p adj"), figures))
    layout = _layout(model, terms.labels[t], level, ordered)
    return ResultTable.of(columns, rows, layout, [*notes, *means.notes, *inference.notes(rows)])


def _is_balanced(model: HasCovariance, means: Array) -> bool:
    """Whether the means differ as the levels' plain averages do, so that nothing was adjusted.

    Only then is the variance of every difference as small as equal groups allow.
    """
    unscaled = column_squares(whiten(model.factorization, (means[1:] - means[0])[:, :-1]).T)
    return bool(np.allclose(unscaled, 2 * len(means) / model.counts.n_obs, rtol=1e-9, atol=0))


def _layout(model: HasCovariance, term: str, level: float, ordered: bool) -> TukeyLayout:
    confidence = f"{format_number(100 * level)}% family-wise confidence level"
    heading = [
        "  Tukey multiple comparisons of means",
        f"    {confidence}",
        *(["    factor levels have been ordered"] if ordered else []),
        *("", f"Fit: {model.call.text}", ""),
    ]
    axis = f"Differences in mean levels of {term}"
    drawn = IntervalPlot(("diff", "lwr", "upr"), (), axis, confidence, guide=0.0)
    return TukeyLayout(term=term, heading=heading, footer=[""], intervals=drawn)
