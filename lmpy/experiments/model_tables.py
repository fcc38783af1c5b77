"""model_tables(): the effects or the means of each term of factors, as R tabulates them."""

import math
from dataclasses import dataclass
from itertools import product
from typing import Literal

import numpy as np
import pandas as pd

from lmpy.covariance.request import resolve_vcov
from lmpy.data.values import take
from lmpy.experiments.aov_table import effects_by_term
from lmpy.experiments.experiment import HasStrata, require_orthogonal
from lmpy.expressions.functions.labels import as_labels
from lmpy.printing.document import Part, Printed, note_lines
from lmpy.printing.grid import Column, Grid
from lmpy.printing.numbers import cell_matrix, format_numbers, zap_small
from lmpy.printing.table import result_table
from lmpy.protocol import HasCovariance, LeastSquares, needs, offers, require
from lmpy.support.arrays import Array
from lmpy.support.checks import check_choice
from lmpy.support.errors import LmpyError, listing

_DIGITS = 4


@dataclass(frozen=True, eq=False, repr=False)
class ModelTables(Printed):
    """What `model_tables` returns.

    Attributes
    ----------
    tables, n : dict of Series
        For each term, its figures and its numbers of rows, indexed by its factors' levels.
    grand_mean : float
    se : Series or None
        By term, the standard error of an effect, or of a difference between two means.
    """

    type: str
    tables: dict[str, pd.Series]
    n: dict[str, pd.Series]
    grand_mean: float
    se: pd.Series | None
    notes: list[str]

    def _parts(self) -> list[Part]:
        parts: list[Part] = [f"Tables of {self.type}"]
        if self.type == "means":
            parts += ["Grand mean", Grid.vector([""], format_numbers([self.grand_mean]))]
        even = all(counts.nunique() == 1 for counts in self.n.values())
        for label, table in self.tables.items():
            parts += ["", f" {label} ", *_table_parts(table, None if even else self.n[label])]
        if self.se is not None:
            cells = cell_matrix(format_numbers(self.se.to_numpy(), _DIGITS), self.se.shape)
            counts = (str(self.n[label].iloc[0]) for label in self.se.index)
            columns = [Column(label, [*own]) for label, *own in zip(self.se.index, cells, counts)]
            what = "of effects" if self.type == "effects" else "for differences of means"
            parts += ["", f"Standard errors {what}", Grid(columns, ["", "replic."])]
        return [*parts, *note_lines(self.notes)]

    def _tidy(self, level: float | None) -> pd.DataFrame:
        if level is not None:
            raise LmpyError("model_tables() has no intervals; emmeans() gives them.")
        rows = [
            (label, cell if isinstance(cell, str) else ":".join(cell), value, n)
            for label, table in self.tables.items()
            for cell, value, n in zip(table.index, table, self.n[label])
        ]
        table = pd.DataFrame(rows, columns=["term", "level", "estimate", "n"])
        if self.se is not None:
            table["std_error"] = table["term"].map(self.se)
        return result_table(table, notes=self.notes)


def _table_parts(table: pd.Series, counts: pd.Series | None) -> list[Part]:
    names, values = list(table.index.names), table.to_numpy()
    levels = [list(table.index.unique(i)) for i in range(len(names))]
    if len(names) == 1 and counts is None:
        return [names[0], Grid.vector(levels[0], format_numbers(zap_small(values, _DIGITS)))]
    if len(names) == 1 and counts is not None:
        pairs = zip(levels[0], zip(values, counts))
        return [Grid([Column(s, format_numbers(pair, _DIGITS)) for s, pair in pairs], ["", "rep"])]
    array, rows = values.reshape([len(own) for own in levels]), levels[0]
    if counts is not None:
        both = np.stack([array, counts.to_numpy().reshape(array.shape)], axis=1)
        array, rows = both.reshape(-1, *array.shape[1:]), [s for r in rows for s in (r, "rep")]
    cells = cell_matrix(format_numbers(zap_small(array.ravel(), _DIGITS), nan=""), array.shape)
    stub = Column(names[0], [f"  {row}" for row in rows], left=True)
    parts: list[Part] = []
    for slow_first in product(*(range(len(own)) for own in levels[:1:-1])):
        place = [f"{n} = {own[i]}" for n, own, i in zip(names[2:], levels[2:], slow_first[::-1])]
        columns = [
            Column(s, list(own), left=True) for s, own in zip(levels[1], cells.T[slow_first])
        ]
        parts += [f", , {', '.join(place)}", ""] * bool(place)
        parts += [" " * stub.width() + names[1], Grid([stub, *columns]), *[""] * bool(place)]
    return parts


@needs(HasCovariance)
def model_tables(
    model: HasCovariance, /, type: Literal["effects", "means"] = "effects", *, se: bool = False
) -> ModelTables:
    """The effects or the means at the levels of each term of factors.

    Each term is adjusted for those before it, as in the sequential table. In an unbalanced
    design, `emmeans` gives means that do not depend on that order.

    Parameters
    ----------
    model : result of `aov` or `lm`
    type : {"effects", "means"}
    se : bool
        In a balanced design, add the standard errors of effects, or of differences of means.

    Returns
    -------
    ModelTables
        It prints as in R, and has ``tables``, ``n``, ``grand_mean`` and ``se``.

    Examples
    --------
    >>> from lmpy import aov, datasets, model_tables
    >>> m = aov("yield ~ block + N * P", datasets.load("npk"))
    >>> model_tables(m, "means").tables["N"].round(2).to_dict()
    {'0': 52.07, '1': 57.68}
    """
    check_choice("type", type, ("effects", "means"))
    if offers(model, HasStrata):
        require_orthogonal(model, "model_tables()")
        model = model.least_squares
    else:
        require(model, LeastSquares, "model_tables()")
    spec, frame = model.spec, model.frame
    terms = dict(zip(spec.terms.labels, spec.terms.terms))
    places = effects_by_term(spec, model.factorization, False)
    factors = [label for label in places if all(spec.variables[v].levels for v in terms[label])]
    if not factors:
        raise LmpyError("The model has no term of factors, so it has nothing to tabulate.")
    grand = float(np.average(frame.target, weights=frame.weights))
    tables, counts = {}, {}
    for label in factors:
        inside = [u for u in factors if set(terms[u]) <= set(terms[label])]
        summed = np.concatenate([places[u] for u in (inside if type == "means" else [label])])
        tables[label], counts[label] = _tabulate(model, terms[label], summed)
        tables[label] += grand * (type == "means" and spec.terms.intercept)
    ignored = [label for label in places if label not in factors]
    notes = [f"{listing(ignored)} is not made of factors, and has no table."] * bool(ignored)
    errors = _standard_errors(model, counts, type, notes) if se else None
    return ModelTables(type, tables, counts, grand, errors, notes)


def _tabulate(
    model: HasCovariance, term: tuple[int, ...], effects: Array
) -> tuple[pd.Series, pd.Series]:
    """The mean in each cell of the fit that some effects make, and the number of its rows."""
    spec, frame, solved = model.spec, model.frame, model.factorization
    fit = model.centred_design.dot(solved.to_orthonormal[:, effects] @ solved.effects[effects])
    levels = [spec.variables[v].levels for v in term]
    codes = [
        as_labels(take(frame.values[v], frame.positions)).recoded(own).codes
        for v, own in zip(term, levels)
    ]
    shape = [len(own) for own in levels]
    cell, size = np.ravel_multi_index(codes, shape), math.prod(shape)
    with np.errstate(invalid="ignore"):
        means = np.bincount(cell, frame.weighted(fit), size) / np.bincount(
            cell, frame.weights, size
        )
    index = pd.MultiIndex.from_product(levels, names=[spec.terms.variables[v].text for v in term])
    index = index if len(term) > 1 else index.get_level_values(0)
    return pd.Series(means, index), pd.Series(
        np.bincount(frame.of_counted(cell), None, size), index
    )


def _standard_errors(
    model: HasCovariance, counts: dict[str, pd.Series], type: str, notes: list[str]
) -> pd.Series | None:
    """The errors, or else None and a further note that says why."""
    variances = dict.fromkeys(counts, model.variance)
    if model.counts.weighted or any(own.nunique() > 1 for own in counts.values()):
        notes.append("The design is unbalanced, so the errors differ by level; emmeans() has them.")
        return None
    if not offers(model, HasStrata) and resolve_vcov(model).kind is not None:
        notes.append("Under the model's covariance the errors differ by level; emmeans() has them.")
        return None
    if offers(model, HasStrata) and type == "means":
        notes.append(
            "With strata, the error of a difference depends on the pair; emmeans() has it."
        )
        return None
    for one in model.experiment.strata if offers(model, HasStrata) else ():
        tested = effects_by_term(model.spec, one.fits[0], False)
        variances |= dict.fromkeys(tested, one.fits[0].rss / (one.df or math.nan))
    factor = 2 if type == "means" else 1
    return pd.Series(
        {k: math.sqrt(factor * variances[k] / own.iloc[0]) for k, own in counts.items()}
    )
