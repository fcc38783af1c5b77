"""The results of emmeans and emtrends, and their contrasts: DataFrames that print as in R."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from lmpy.covariance.request import vcov
from lmpy.design.layout import make_unique
from lmpy.inference.intervals import confint
from lmpy.inference.summary import summary
from lmpy.marginal.contrasts import contrast_family, interaction_family
from lmpy.marginal.family import Family
from lmpy.marginal.layout import printable, table_parts
from lmpy.marginal.report import Report, Settings
from lmpy.marginal.scale import gives_ratios
from lmpy.marginal.schemes import USUAL_ADJUSTMENT, scheme_name
from lmpy.printing.document import Part, Printed, note_lines
from lmpy.protocol import extend
from lmpy.support.drawing import draw_result
from lmpy.support.errors import LmpyError, suggestion
from lmpy.support.labels import label_index

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class EstimateTable(Printed, pd.DataFrame):
    """What tables of means and of contrasts share. Anything derived from one is a plain frame."""

    _metadata = ["_report"]
    _report: Report

    @classmethod
    def build(cls, family: Family, settings: Settings) -> Self:
        """The table of a family."""
        report = Report(family, settings)
        labels: list[Any] = [np.array(cells, dtype=object) for cells in family.contrasts.values()]
        labels += [axis.column(family.codes[name]) for name, axis in family.axes.items()]
        names = make_unique([*report.columns, *family.contrasts, *family.axes])
        keys = dict(zip(names[len(report.columns) :], labels)) or {"1": ["overall"]}
        table = cls(keys | report.columns, copy=True)
        table._report = report
        return table

    @property
    def table(self) -> pd.DataFrame:
        """The same as a plain DataFrame."""
        return pd.DataFrame(self, copy=True)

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
        """The same estimates, reported otherwise. What is not given stays as it is.

        Parameters
        ----------
        infer : bool or (bool, bool), optional
            Whether to give intervals, and whether to give tests.
        level : float, optional
        adjust : str, optional
            "tukey", "dunnettx", "scheffe", "bonferroni", "sidak", "holm", "hochberg", "fdr",
            "BY" or "none". Each `by` group is adjusted by itself.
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

    def vcov(self) -> pd.DataFrame:
        """The covariance matrix of the estimates, on the scale of the fit."""
        family = self._report.family
        labels = label_index(family.row_labels())
        return pd.DataFrame(family.combinations.joint_covariance(), labels, labels)

    def _parts(self) -> list[Part]:
        report = self._report
        shown, omitted = printable(self)
        body = table_parts(shown, next(iter(report.columns)), report.family.by)
        below = [*report.lines, *note_lines(omitted + report.notes)]
        return [*body, *below] if below else body[:-1]


class Contrasts(EstimateTable):
    """Contrasts of marginal means, with ``summary``, ``confint``, ``test`` and ``plot``."""

    def plot(self, ax: Axes | None = None) -> Figure:
        """Draw each contrast with its confidence interval."""
        return draw_result(self, ax)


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

    def contrast(
        self,
        method: Any = "eff",
        *,
        ref: Any = None,
        interaction: Any = None,
        by: Any = ...,
        adjust: str | None = None,
        **options: Any,
    ) -> Contrasts:
        """Contrasts among the means of each `by` group.

        Parameters
        ----------
        method : str or dict
            "pairwise", "revpairwise", "trt.vs.ctrl", "trt.vs.ctrlk", "consec", "poly", "eff"
            or "del.eff"; or coefficients by label, each a list or a dict by level.
        ref : label, optional
            The control of "trt.vs.ctrl", which is the first level by default.
        interaction : str or list, optional
            Give contrasts of contrasts instead: one method, or a method for each factor.
        by : str, list of str or None, optional
            Other groups than those that the means have. None compares all the means.
        adjust : str, optional
            By default "tukey" for pairs, "dunnettx" against a control, "sidak" for "consec",
            "fdr" for effects, and otherwise "none".
        **options
            `infer`, `level`, `type`, `null` and `side`, as in `summary`.
        """
        means, settings = self._report.family, self._report.settings
        if by is not ...:
            means = replace(means, by=self._own_names(by))
        scale = options.pop("type", None) or settings.type
        minus = "/" if scale == "response" and gives_ratios(means) else "-"
        usual = "none"
        if interaction is not None:
            family = interaction_family(
                means, method if interaction is True else interaction, minus
            )
        else:
            family = contrast_family(means, method, ref, minus)
            usual = USUAL_ADJUSTMENT[scheme_name(method)] if isinstance(method, str) else usual
        chosen = usual if adjust is None else adjust
        contrasts = Contrasts.build(family, Settings(False, True, settings.level, chosen, scale))
        return contrasts.summary(**options) if options else contrasts

    def pairs(self, adjust: str = "tukey", *, reverse: bool = False, **options: Any) -> Contrasts:
        """Every pairwise difference within each `by` group. Options go to `contrast`."""
        return self.contrast("revpairwise" if reverse else "pairwise", adjust=adjust, **options)

    def plot(self, ax: Axes | None = None) -> Figure:
        """Draw the means against the first predictor, with a line for each level of the others."""
        return draw_result(self, ax)

    def _own_names(self, by: Any) -> list[str]:
        names = [] if by is None else list(by) if isinstance(by, list | tuple) else [by]
        known = self._report.family.axes
        for name in names:
            if name not in known:
                hint = suggestion(str(name), known)
                raise LmpyError(f"by names {name!r}, which these means are not split by.{hint}")
        return list(dict.fromkeys(names))


@dataclass(frozen=True, eq=False, repr=False)
class MeansAndContrasts(Printed):
    """What a two-sided formula such as "pairwise ~ g" gives: `emmeans` and their `contrasts`."""

    emmeans: MarginalMeans
    contrasts: Contrasts
    _heading = "$emmeans"

    def _parts(self) -> list[Part]:
        return [self._heading, *self.emmeans._parts(), "", "$contrasts", *self.contrasts._parts()]


class TrendsAndContrasts(MeansAndContrasts):
    """What `emtrends` gives for a two-sided formula: `emtrends` and their `contrasts`."""

    _heading = "$emtrends"

    @property
    def emtrends(self) -> MarginalMeans:
        """The slopes."""
        return self.emmeans


def means_table(
    family: Family,
    settings: Settings,
    method: str | None,
    adjust: str | None,
    both: type[MeansAndContrasts] = MeansAndContrasts,
) -> Any:
    """The means, with a method's contrasts if there is one. `adjust` is then for the contrasts."""
    if method is None:
        return MarginalMeans.build(family, settings.changed(adjust=adjust))
    means = MarginalMeans.build(family, settings)
    return both(means, means.contrast(method, adjust=adjust))


extend(summary, EstimateTable, EstimateTable.summary)
extend(confint, EstimateTable, EstimateTable.confint)
extend(vcov, EstimateTable, EstimateTable.vcov)
