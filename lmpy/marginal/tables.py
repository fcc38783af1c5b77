"""The results of emmeans and emtrends, and their contrasts: DataFrames that print as in R."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from lmpy.design.layout import make_unique
from lmpy.inference.estimates import Standardized
from lmpy.marginal.contrasts import (
    USUAL_ADJUSTMENT,
    as_means,
    contrast_family,
    interaction_family,
    scheme_name,
)
from lmpy.marginal.family import Family
from lmpy.marginal.joint_tests import joint_test, tests_table
from lmpy.marginal.layout import MeansLayout
from lmpy.marginal.letters import SYMBOLS, lettered
from lmpy.marginal.report import FamilyTable, Settings
from lmpy.printing.document import Part, Printed
from lmpy.printing.layout import IntervalPlot
from lmpy.printing.numbers import format_number
from lmpy.printing.table import ResultTable, result_table
from lmpy.protocol import HasScale, OwnMethods, require
from lmpy.support.checks import check_positive
from lmpy.support.errors import LmpyError, suggestion
from lmpy.support.labels import label_index

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class EstimateTable(ResultTable, OwnMethods):
    """What tables of means and of contrasts share. A table derived from one lacks these methods."""

    _metadata = [*ResultTable._metadata, "_report"]
    _report: FamilyTable

    @classmethod
    def build(cls, family: Family, settings: Settings) -> Self:
        """The table of a family."""
        report = FamilyTable(family, settings)
        labels: list[Any] = [np.array(cells, dtype=object) for cells in report.contrasts.values()]
        labels += [axis.column(family.codes[name]) for name, axis in family.axes.items()]
        names = make_unique([*report.columns, *family.contrasts, *family.axes])
        keys = dict(zip(names[len(report.columns) :], labels)) or {"1": ["overall"]}
        key, first = next(iter(keys.items()))
        table = cls.of(keys | report.columns, None, _layout(report, keys), report.notes(first, key))
        table._report = report
        return table

    def plot(self, ax: Axes | None = None) -> Figure:
        """Draw contrasts as a column of intervals, and means against their first predictor."""
        from lmpy.plots.emmip import draw_estimates

        return draw_estimates(self, ax)

    def _is_whole(self) -> bool:
        """Whether it still holds every row as it was computed, and in that order."""
        name, values = next(iter(self._report.columns.items()))
        return self._follows_r() and np.array_equal(self[name], values, equal_nan=True)

    def summary(
        self,
        infer: bool | tuple[bool, bool] | None = None,
        *,
        level: float | None = None,
        adjust: str | None = None,
        type: str | None = None,
        null: float | None = None,
        side: str | None = None,
    ) -> Self:
        """Report the estimates with other settings. What is not given stays as it is.

        Parameters
        ----------
        infer : bool or (bool, bool), optional
            Whether to give intervals, and whether to give tests.
        level : float, optional
        adjust : str, optional
            "tukey", "dunnett", "mvt", "dunnettx", "scheffe", "bonferroni", "sidak", "holm",
            "hochberg", "fdr", "BY" or "none". Each `by` group is adjusted by itself.
        type : {"link", "response"}, optional
        null : float, optional
            The value that is tested, on the scale of the fit.
        side : {"=", "<", ">"}, optional
        """
        both = tuple(infer) if isinstance(infer, list | tuple) else (infer, infer)
        if len(both) != 2 or not all(isinstance(flag, bool | None) for flag in both):
            raise LmpyError(f"infer must be True, False or a pair of them, not {infer!r}.")
        settings = self._report.settings.changed(intervals=both[0], tests=both[1], level=level)
        settings = settings.changed(adjust=adjust, type=type, null=null, side=side)
        return self.build(self._report.family, settings)

    def confint(self, level: float | None = None, **options: Any) -> Self:
        """The estimates with confidence intervals. Options go to `summary`."""
        return self.summary((True, False), level=level, **options)

    def test(self, null: float | None = None, **options: Any) -> Self:
        """The estimates with t tests. Options go to `summary`."""
        return self.summary((False, True), null=null, **options)

    def joint_test(self) -> ResultTable:
        """The F test that all the estimates of each `by` group are zero."""
        family = self._report.family
        covariance, leaders = family.combinations.covariance, [rows[0] for rows in family.groups]
        tests = [joint_test(covariance, family.combinations.rows(rows)) for rows in family.groups]
        labels = {n: family.axes[n].column(family.codes[n][leaders]) for n in family.by}
        return tests_table(covariance, labels, tests, (), ())

    def vcov(self) -> ResultTable:
        """The covariance matrix of the estimates, on the scale of the fit."""
        family = self._report.family
        labels = label_index(family.row_labels())
        return result_table(family.combinations.joint_covariance(), labels, labels)

    def contrast(
        self,
        method: Any = "eff",
        *,
        ref: Any = None,
        scores: Any = None,
        interaction: Any = None,
        by: Any = ...,
        adjust: str | None = None,
        **options: Any,
    ) -> Contrasts:
        """Contrasts among the means, or among the contrasts, of each `by` group.

        Parameters
        ----------
        method : str or dict
            "pairwise", "revpairwise", "dunnett" (or "trt.vs.ctrl"), "trt.vs.ctrlk", "consec",
            "poly", "opoly", "eff" or "del.eff"; or coefficients by label, each a list or a dict
            by level.
        ref : label, optional
            The control of "dunnett", which is the first level by default.
        scores : list of float, optional
            The levels' places for "poly". Levels that are numbers have their own, and any
            others are equally spaced.
        interaction : str or list, optional
            Give contrasts of contrasts instead: one method, or a method for each factor.
        by : str, list of str or None, optional
            Other groups than those that the means have. None compares all the means.
        adjust : str, optional
            By default "tukey" for pairs, "dunnett" against a control, "mvt" for "consec",
            "fdr" for effects, and otherwise "none".
        **options
            `infer`, `level`, `type`, `null` and `side`, as in `summary`.
        """
        means, settings = self._report.family, self._report.settings
        means = as_means(means, self._report.contrasts) if means.contrasts else means
        if by is not ...:
            means = replace(means, by=_own_names(means, by))
        if scores is not None and "poly" not in f"{method} {interaction}":
            raise LmpyError('scores= places the levels for the method "poly".')
        scale = options.pop("type", None) or settings.type
        usual = "none"
        if interaction is not None:
            methods = method if interaction is True else interaction
            family = interaction_family(means, methods, scores)
        else:
            family = contrast_family(means, method, ref, scores)
            usual = USUAL_ADJUSTMENT[scheme_name(method)] if isinstance(method, str) else usual
        chosen = usual if adjust is None else adjust
        contrasts = Contrasts.build(family, Settings(False, True, settings.level, chosen, scale))
        return contrasts.summary(**options) if options else contrasts

    def pairs(self, adjust: str = "tukey", *, reverse: bool = False, **options: Any) -> Contrasts:
        """Every pairwise difference within each `by` group. Options go to `contrast`."""
        return self.contrast("revpairwise" if reverse else "pairwise", adjust=adjust, **options)

    def eff_size(
        self,
        sigma: float | None = None,
        edf: float | None = None,
        method: Any = None,
        **options: Any,
    ) -> Contrasts:
        """Contrasts in units of a standard deviation, as Cohen's d is, with intervals.

        Parameters
        ----------
        sigma, edf : float, optional
            The standard deviation and its degrees of freedom: by default, the residuals'. After
            Error() it is that of one observation, with the variance of every stratum.
        method : str or dict, optional
            As in `contrast`. By default means are taken in pairs, and contrasts as they are.
        **options
            As in `contrast`.
        """
        family, level = self._report.family, self._report.settings.level
        if family.combinations.sigma is not None:
            raise LmpyError("These are effect sizes already.")
        if method is not None or not family.contrasts:
            layout = {
                k: options.pop(k) for k in ("ref", "interaction", "by", "scores") if k in options
            }
            contrasts = self.contrast(method or "pairwise", adjust="none", type="link", **layout)
            family = contrasts._report.family
        if sigma is None:
            model = family.model
            sigma, own_df = model.observation_scale or (
                require(model, HasScale, "eff_size() without sigma=").error_scale,
                model.df_residual,
            )
            edf = own_df if edf is None else edf
        elif edf is None:
            raise LmpyError(
                "sigma= needs edf=, its degrees of freedom; give math.inf if it is known."
            )
        check_positive("sigma", sigma)
        check_positive("edf", 1 if edf == np.inf else edf)
        plain = family.combinations
        scaled = Standardized(plain.covariance, plain.matrix, plain.pairs, sigma or 0.0, edf)
        family = replace(family, combinations=scaled, heading="effect.size", kind="other")
        sizes = Contrasts.build(family, Settings(True, False, level))
        return sizes.summary(**options) if options else sizes

    def _tidy(self, level: float | None) -> ResultTable:
        if not self._is_whole():
            return super()._tidy(level)
        return ResultTable._tidy(self.summary((level is not None, True), level=level), None)


def _layout(report: FamilyTable, keys: Iterable[str]) -> MeansLayout:
    family, estimate = report.family, next(iter(report.columns))
    names = {estimate: estimate.removesuffix(".trend") + "_trend"} if ".trend" in estimate else {}
    names |= {"p.value": "adj_p_value"} if report.is_adjusted else {}
    title = f"{format_number(100 * report.settings.level)}% confidence intervals"
    title += "" if report.method == "none" else f", {report.interval_method} adjustment"
    guide = None if not family.contrasts else 0.0 if report.scale is None else 1.0
    return MeansLayout.of(
        keys,
        report.lines,
        estimate=estimate,
        by=family.by,
        has_null=bool(family.contrasts),
        tidy_names=names,
        intervals=IntervalPlot((estimate, "lower.CL", "upper.CL"), [*keys], estimate, title, guide),
    )


class Contrasts(EstimateTable):
    """Contrasts of marginal means. They have the methods of `MarginalMeans`, but for ``cld``."""


class MarginalMeans(EstimateTable):
    """What `emmeans` and `emtrends` return: a DataFrame with a row for each mean.

    Attributes
    ----------
    table : DataFrame
        The predictors, then the estimate, SE, df, lower.CL and upper.CL.

    Examples
    --------
    >>> from lmpy import datasets, emmeans, lm
    >>> m = lm("breaks ~ wool + tension", data=datasets.load("warpbreaks"))
    >>> emmeans(m, "tension").contrast({"L against the rest": {"L": 1, "M": -0.5, "H": -0.5}})
     contrast           estimate   SE df t.ratio p.value
     L against the rest     12.4 3.35 50   3.686  0.0006
    <BLANKLINE>
    Results are averaged over the levels of: wool
    """

    def cld(
        self,
        alpha: float = 0.05,
        *,
        adjust: str = "tukey",
        letters: str = SYMBOLS,
        decreasing: bool = False,
    ) -> ResultTable:
        """The means in order, with a compact letter display in a last column, ".group".

        Means of one `by` group share a symbol unless their difference is significant.

        Parameters
        ----------
        alpha : float
        adjust : str
            The adjustment of the pairwise tests.
        letters : str
            The symbols, such as "abcdefgh". They are digits by default, as in R.
        decreasing : bool
            Put the largest mean first, and give it the first symbol.
        """
        if not (isinstance(alpha, float) and 0 < alpha < 1):
            raise LmpyError(f"alpha must be between 0 and 1, not {alpha!r}.")
        if not len(letters) or len(set(letters)) < len(letters):
            raise LmpyError('letters must be different symbols, such as "abcdefgh".')
        report, pairs = self._report, self.pairs(adjust)._report
        values = next(iter(report.columns.values())) * (-1 if decreasing else 1)
        order, marks = lettered(
            report.family.groups, values, pairs.columns["p.value"], alpha, letters
        )
        means = self.build(report.family, report.settings)
        columns = {name: column.array[order] for name, column in means.items()} | {".group": marks}
        lines = [
            *dict.fromkeys([*report.lines, *pairs.lines]),
            f"significance level used: alpha = {format_number(alpha)}",
            "Means that share a symbol are not shown to differ, nor to be equal.",
        ]
        layout, drawn = means._layout, means._layout.intervals
        drawn = drawn and drawn._replace(labels=[*drawn.labels, ".group"])
        layout = replace(layout, footer=["", *lines], intervals=drawn)
        table = ResultTable.of(columns, None, layout, [*means._notes, *pairs.notes()])
        table.index = order
        return table


@dataclass(frozen=True, eq=False, repr=False)
class MeansAndContrasts(Printed, OwnMethods):
    """What a two-sided formula such as "pairwise ~ g" gives: `emmeans` and their `contrasts`."""

    emmeans: MarginalMeans
    contrasts: Contrasts
    _heading = "$emmeans"

    def summary(self, infer: bool | tuple[bool, bool] | None = None, **options: Any) -> Self:
        """Both tables, reported otherwise. `adjust`, `null` and `side` are for the contrasts."""
        shared = {k: v for k, v in options.items() if k in ("level", "type")}
        return type(self)(
            self.emmeans.summary(infer, **shared), self.contrasts.summary(infer, **options)
        )

    def confint(self, level: float | None = None, **options: Any) -> Self:
        """Both tables with confidence intervals."""
        return self.summary((True, False), level=level, **options)

    def test(self, null: float | None = None, **options: Any) -> Self:
        """Both tables with t tests."""
        return self.summary((False, True), null=null, **options)

    def _tidy(self, level: float | None) -> ResultTable:
        """The means and then the contrasts, after a column that says which they are."""
        parts = {self._heading[1:]: self.emmeans, "contrasts": self.contrasts}
        tables, figures = [], ["estimate"]
        for name, part in parts.items():
            table = pd.DataFrame(part._tidy(level))
            place = table.columns.get_loc("std_error") - 1
            figures += list(table.columns[place + 1 :])
            table = table.rename(columns={table.columns[place]: "estimate"})
            table.insert(0, "component", name, allow_duplicates=True)
            tables.append(table)
        whole, figures = pd.concat(tables, ignore_index=True), list(dict.fromkeys(figures))
        order = [*(name for name in whole if name not in figures), *figures]
        return result_table(whole[order], notes=self.contrasts._report.notes())

    def _parts(self) -> list[Part]:
        return [self._heading, *self.emmeans._parts(), "", "$contrasts", *self.contrasts._parts()]


class TrendsAndContrasts(MeansAndContrasts):
    """What `emtrends` gives for a two-sided formula: `emtrends` and their `contrasts`."""

    _heading = "$emtrends"

    @property
    def emtrends(self) -> MarginalMeans:
        """The slopes."""
        return self.emmeans


def _own_names(means: Family, by: Any) -> list[str]:
    names = [] if by is None else list(by) if isinstance(by, list | tuple) else [by]
    for name in names:
        if name not in means.axes:
            hint = suggestion(str(name), means.axes)
            raise LmpyError(f"by names {name!r}, which these means are not split by.{hint}")
    return list(dict.fromkeys(names))


def means_table(
    family: Family,
    settings: Settings,
    method: str | None,
    adjust: str | None,
    both: type[MeansAndContrasts] = MeansAndContrasts,
) -> MarginalMeans:
    """The means, with a method's contrasts if there is one. `adjust` is then for the contrasts."""
    if method is None:
        return MarginalMeans.build(family, settings.changed(adjust=adjust))
    means = MarginalMeans.build(family, settings)
    pair: Any = both(means, means.contrast(method, adjust=adjust))
    return pair
