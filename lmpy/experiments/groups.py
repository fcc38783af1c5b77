"""levene_test() and oneway_test(): the spreads, and the means, of a response in groups."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from lmpy.data.source import Source
from lmpy.data.values import Factor, Logical
from lmpy.design.frame import ModelFrame, build_frame
from lmpy.design.grouping import Grouping, crossed
from lmpy.diagnostics.hypothesis_test import HypothesisTest, p_relation
from lmpy.experiments.units import groups_of
from lmpy.formula.terms import Terms, expand_formula, split_formula
from lmpy.printing.document import Part
from lmpy.printing.numbers import format_number, format_numbers
from lmpy.printing.r_tables import AnovaLayout, TableWithTest
from lmpy.protocol import Linear, Model, OneResponse, needs
from lmpy.support.argument_types import ColumnLike, DataLike
from lmpy.support.arrays import EPSILON, Array
from lmpy.support.calls import one_call
from lmpy.support.checks import check_choice
from lmpy.support.distributions import f_p_value
from lmpy.support.errors import LmpyError, listing


@needs(OneResponse, Linear, also=str)
def levene_test(
    model: Model | str,
    /,
    data: DataLike | None = None,
    *,
    center: Literal["median", "mean"] = "median",
) -> TableWithTest:
    """Levene's test that the response has one variance in every cell of the factors.

    Parameters
    ----------
    model : fitted model or str
        A model of factors alone, or such a formula.
    data : DataFrame, optional
        The data of a formula.
    center : {"median", "mean"}
        The default is Brown and Forsythe's form, which holds its level for skewed errors.

    Returns
    -------
    DataFrame
        It prints as in R's car, and has ``statistic``, ``df`` and ``p_value``.

    Examples
    --------
    >>> from lmpy import datasets, levene_test
    >>> test = levene_test("breaks ~ wool * tension", datasets.load("warpbreaks"))
    >>> round(test.statistic, 3), test.df, round(test.p_value, 4)
    (2.891, (5, 48), 0.0232)
    """
    if isinstance(model, str):
        return _levene(*_read(model, data, None, {}), center)
    if data is not None:
        raise LmpyError("data= goes with a formula; a model has its own.")
    if model.counts.weighted and not model.learns_weights:
        raise LmpyError("levene_test() needs a model without weights. Use ncv_test().")
    return _levene(model.spec.terms, model.frame, center)


def _levene(terms: Terms, frame: ModelFrame, center: str) -> TableWithTest:
    check_choice("center", center, ("median", "mean"))
    numeric = [v for v in terms.predictors if not isinstance(frame.values[v], Factor | Logical)]
    if numeric:
        name = terms.variables[numeric[0]].text
        raise LmpyError(
            f"levene_test() needs factors alone, but {name} is numeric. Write factor({name}), or "
            "use ncv_test() for a covariate of a fit by lm()."
        )
    groups, y = _cells(terms, frame), frame.target
    sizes, means, squares = _distance_moments(y, groups, center)
    f, df = _pooled_f(sizes, means, squares)
    notes = []
    if not squares.sum() > len(y) * _noise(y):
        f = math.nan
        notes.append(
            "There is no test: in each cell all rows are equally far from its centre, as two are."
        )
    columns = {"Df": df, "F value": [f, np.nan], "Pr(>F)": [f_p_value(f, *df), np.nan]}
    heading = [f"Levene's Test for Homogeneity of Variance (center = {center})"]
    table = TableWithTest.of(columns, ["group", " "], AnovaLayout(heading=heading), notes)
    return table.with_test(f, df[0], int(df[1]), f_p_value(f, *df))


@dataclass(frozen=True, eq=False, repr=False)
class OnewayTest(HypothesisTest):
    """An F test of equal means, whose denominator's degrees of freedom need not be whole."""

    def _parts(self) -> list[Part]:
        assert isinstance(self.df, tuple)
        top, bottom = format_numbers(self.df, 5)
        figures = f"F = {format_number(self.statistic, 5)}, num df = {top}, denom df = {bottom}"
        line = f"{figures}, p-value {p_relation(self.p_value, 4)}"
        return ["", f"\t{self.method}", "", f"data:  {self.data_name}", line, ""]


@one_call
def oneway_test(
    formula: str,
    data: DataLike | None = None,
    *,
    var_equal: bool = False,
    subset: ColumnLike | None = None,
    na_action: str = "omit",
    env: Mapping[str, Any] | None = None,
) -> OnewayTest:
    """Welch's test that groups have one mean, whatever their variances.

    Parameters
    ----------
    formula : str
        The response, and the variables whose combinations make the groups.
    data : DataFrame, optional
    var_equal : bool
        Assume one variance, which gives the usual F test.
    subset, na_action, env
        As for `lm`.

    Returns
    -------
    test
        It prints as in R, and has ``statistic``, ``df`` and ``p_value``.

    Examples
    --------
    >>> from lmpy import datasets, oneway_test
    >>> test = oneway_test("breaks ~ tension", datasets.load("warpbreaks"))
    >>> round(test.statistic, 4), round(test.p_value, 4)
    (5.8018, 0.007)
    """
    terms, frame = _read(formula, data, env, {"subset": subset, "na_action": na_action})
    groups, y = _cells(terms, frame), frame.target
    sizes, means, squares = _moments(y - y.mean(), groups)
    method = "One-way analysis of means"
    df: Any
    if var_equal:
        f, df = _pooled_f(sizes, means, squares)
    else:
        flat = squares <= sizes * _noise(y)
        if flat.any():
            raise LmpyError(
                "Welch's test needs a variance in each group, but there is one row or one value "
                f"in {listing(groups.labels[flat].tolist(), quote=True)}."
            )
        f, df = _welch_f(sizes, means, squares)
        method += " (not assuming equal variances)"
    name = " and ".join(side.text for side in split_formula(terms.formula) if side is not None)
    return OnewayTest(method, name, "F", f, df, float(f_p_value(f, *df)))


def _read(
    formula: str, data: Any, env: Mapping[str, Any] | None, options: dict[str, Any]
) -> tuple[Terms, ModelFrame]:
    source = Source.of(data, env)
    terms = expand_formula(formula, source.positions)
    frame = build_frame(terms, source, **options)[0]
    if frame.y.ndim == 2:
        raise LmpyError(f"This test takes one response, not {frame.y.shape[1]}.")
    return terms, frame


def _cells(terms: Terms, frame: ModelFrame) -> Grouping:
    texts = [terms.variables[v].text for v in terms.predictors]
    ways = [groups_of(text, frame.values[v], frame) for text, v in zip(texts, terms.predictors)]
    if not ways or (groups := crossed(ways)).count < 2:
        raise LmpyError(f"{terms.formula} makes one group, so there is nothing to compare.")
    if groups.count == len(frame.y):
        raise LmpyError(f"Each group of {listing(texts)} has one row, so none has a variance.")
    return groups


def _moments(y: Array, groups: Grouping) -> tuple[Array, Array, Array]:
    """Each group's size, mean and sum of squares about it."""
    sizes = np.bincount(groups.codes)
    means = np.bincount(groups.codes, y) / sizes
    return sizes, means, np.bincount(groups.codes, (y - means[groups.codes]) ** 2)


def _distance_moments(y: Array, groups: Grouping, center: str) -> tuple[Array, Array, Array]:
    """The sizes, means and sums of squares of the rows' distances from their group's centre."""
    means, squares = np.empty((2, groups.count))
    for i, rows in enumerate(groups.members()):
        own = y[rows].astype(float, copy=False)
        own -= _median(own) if center == "median" else own.mean()
        means[i] = np.abs(own, out=own).mean()
        own -= means[i]
        squares[i] = own @ own
    return groups.sizes, means, squares


def _median(values: Array) -> float:
    """It reorders the values."""
    half = len(values) // 2
    values.partition(half)
    return float(values[half] if len(values) % 2 else (values[:half].max() + values[half]) / 2)


def _noise(y: Array) -> float:
    """The square of a deviation that rounding alone can give."""
    return float(4 * EPSILON * max(y.max(), -y.min())) ** 2


def _pooled_f(sizes: Array, means: Array, squares: Array) -> tuple[float, tuple[int, int]]:
    df = len(sizes) - 1, int(sizes.sum()) - len(sizes)
    between = sizes @ (means - np.average(means, weights=sizes)) ** 2
    with np.errstate(divide="ignore", invalid="ignore"):
        return float(between / df[0] / (squares.sum() / df[1])), df


def _welch_f(sizes: Array, means: Array, squares: Array) -> tuple[float, tuple[int, float]]:
    k, weights = len(sizes), sizes * (sizes - 1.0) / squares
    doubt = ((1 - weights / weights.sum()) ** 2 / (sizes - 1)).sum() / (k * k - 1)
    between = weights @ (means - np.average(means, weights=weights)) ** 2 / (k - 1)
    return float(between / (1 + 2 * (k - 2) * doubt)), (k - 1, float(1 / (3 * doubt)))
