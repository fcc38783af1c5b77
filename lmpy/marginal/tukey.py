"""tukey_hsd(): Tukey's honest significant differences, laid out as R's TukeyHSD."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from lmpy.covariance.combinations import Covariance
from lmpy.covariance.request import Vcov, resolve_vcov
from lmpy.design.variables import find_variable
from lmpy.formula.nodes import quote_name
from lmpy.inference.degenerate import warn_if_degenerate
from lmpy.marginal.adjust import Adjustment
from lmpy.marginal.estimates import Combinations
from lmpy.marginal.grid import ReferenceGrid
from lmpy.marginal.layout import printable
from lmpy.marginal.means import marginal_means
from lmpy.marginal.schemes import pairs_of
from lmpy.marginal.specs import as_list
from lmpy.printing.document import Part, Printed, note_lines
from lmpy.printing.numbers import format_number, format_numbers, round_decimals
from lmpy.printing.tables import matrix_grid
from lmpy.protocol import HasCovariance, Linear, WholeMean, needs
from lmpy.support.checks import check_level
from lmpy.support.drawing import draw_result
from lmpy.support.errors import LmpyError, listing, suggestion
from lmpy.support.labels import label_index

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_COLUMNS = label_index(["diff", "lwr", "upr", "p adj"])


class TukeyTable(Printed, pd.DataFrame):
    """One term's differences. It prints as in R; anything derived from it is a plain frame."""

    _metadata = ["term", "conf_level", "heading", "notes"]
    term: str
    conf_level: float
    heading: Sequence[str]
    notes: Sequence[str]

    def plot(self, ax: Axes | None = None) -> Figure:
        """Draw each difference with its interval."""
        return draw_result(self, ax)

    def _body(self) -> list[Part]:
        shown, omitted = printable(self.select_dtypes("number"))
        grid = matrix_grid(shown)
        if "p adj" in shown:
            p = format_numbers(round_decimals(shown["p adj"].to_numpy(), 7), nan="NA")
            columns = [replace(c, cells=p) if c.header == "p adj" else c for c in grid.columns]
            grid = replace(grid, columns=columns)
        name = self.term if self.term.replace(".", "_").isidentifier() else f"`{self.term}`"
        return [f"${name}", grid, *note_lines([*omitted, *self.notes]), ""]

    def _parts(self) -> list[Part]:
        return [*self.heading, *self._body()]


class TukeyTables(Printed, dict[str, TukeyTable]):
    """Several terms' differences, by term."""

    def _parts(self) -> list[Part]:
        heading = next(iter(self.values())).heading
        return [*heading, *(part for table in self.values() for part in table._body())]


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
    cluster: Any = None,
) -> TukeyTable:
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
    >>> tukey_hsd(m, "tension").round(3)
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


def _table(covariance: Covariance, t: int, ordered: bool, level: float, at: Any) -> TukeyTable:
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
    differences = Combinations(covariance, matrix, (first, second))
    values, errors = differences.estimates
    adjustment = Adjustment("tukey", len(values), differences.df)
    margins = adjustment.multiplier(level) * errors
    with np.errstate(divide="ignore", invalid="ignore"):
        p = adjustment.p_values(values / errors)
    if model.goodness.constant:
        p[:] = np.nan
    rows = [f"{labels[i]}-{labels[j]}" for i, j in zip(first.tolist(), second.tolist())]
    cells = np.array([values, values - margins, values + margins, p]).T
    table = TukeyTable(cells, label_index(rows), _COLUMNS.view(), copy=False)
    others = [name for name in grid.axes if name not in names]
    notes = [f"The means are adjusted for {listing(others)}."] if others else []
    if np.ndim(df := differences.df) and np.isfinite(df).any():
        ends = dict.fromkeys(format_number(end(df), 4) for end in (np.nanmin, np.nanmax))
        notes.append(f"The differences have {' to '.join(ends)} degrees of freedom.")
    heading = [
        "  Tukey multiple comparisons of means",
        f"    {format_number(100 * level)}% family-wise confidence level",
        *(["    factor levels have been ordered"] if ordered else []),
        *("", f"Fit: {model.call.text}", ""),
    ]
    table.term, table.conf_level = terms.labels[t], level
    table.heading, table.notes = heading, notes + means.notes
    return table
