"""lm_list(): one linear model for each group of the rows, and the mapping that holds them."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, fields, replace
from inspect import signature
from typing import Any, Self, cast

import numpy as np
import pandas as pd

from lmpy.covariance.request import own_covariance
from lmpy.data.contrasts import ContrastsLike
from lmpy.data.source import Source
from lmpy.design.call import Invocation, lm_options, prepare_design
from lmpy.design.grouping import Grouping
from lmpy.design.sandwich_request import VcovType
from lmpy.design.spec import DesignSpec
from lmpy.design.trimming import trimmed
from lmpy.estimators.by_group.fits import GroupCoefficients, GroupedRows, GroupFits
from lmpy.estimators.by_group.predictions import fitted_groups, predict_groups
from lmpy.estimators.lm import lm
from lmpy.estimators.lm_result import LmResult
from lmpy.estimators.panel.factors import (
    label_texts,
    places_among,
    source_factors,
    terms_of,
)
from lmpy.formula.parts import expander, update_parts
from lmpy.inference.inference import COLUMNS, Inference
from lmpy.inference.intervals import coefficient_positions, confint, limit_labels
from lmpy.inference.update import update
from lmpy.printing.document import Part, Printed, note_lines
from lmpy.printing.numbers import format_number
from lmpy.printing.r_tables import matrix_grid
from lmpy.printing.table import ResultTable, notes_of, result_table
from lmpy.protocol import usual
from lmpy.protocol.pickling import pickled_rows
from lmpy.reporting.several_fits import SeveralFits
from lmpy.reporting.tidy import glance, tidy
from lmpy.store.files import write_model
from lmpy.support.argument_types import ClusterLike, ColumnLike, DataLike, Names, RowLabels
from lmpy.support.arrays import Array
from lmpy.support.caching import cached_property
from lmpy.support.calls import one_call
from lmpy.support.cautions import Caution, Note
from lmpy.support.checks import check_level, check_tol
from lmpy.support.errors import LmpyError, listing, suggestion, warn
from lmpy.support.saveable import saveable

MAX_PRINTED_GROUPS = 60
_UNIDENTIFIED = "Some coefficients are NaN, and others may then change their meaning"
_TROUBLES = {
    "few rows": f"{_UNIDENTIFIED}, where there are fewer rows than columns",
    "aliased": f"{_UNIDENTIFIED}, where the design is singular",
    "exact fit": "Standard errors are NaN where the fit is exact",
    "constant response": "R-squared and the tests are undefined where the response is constant",
    "perfect fit": "Standard errors and tests are rounding noise where the fit is perfect",
}


class UnknownGroupError(LmpyError, KeyError):
    """A label that is not that of a fitted group."""

    __str__ = LmpyError.__str__


@saveable
@dataclass(frozen=True, eq=False, repr=False)
class LmList(SeveralFits, Printed, Mapping[Any, LmResult]):
    """One linear model for each group. ``fits[label]`` is that group's, as `lm` gives it.

    `coef`, `confint`, `tidy`, `glance`, `summary`, `predict`, `fitted`, `update`, `save` and the
    measures of fit take all the groups at once, as functions or as methods.

    Attributes
    ----------
    coefficients : DataFrame
        A row for each group.
    residuals, fitted_values : Series
    formula : str
    """

    call: Invocation
    spec: DesignSpec
    labels: pd.Index
    fits: GroupFits
    tol: float
    rows: GroupedRows | None = field(metadata={"per_row": True})
    saved: list[LmResult | None] | None = None
    """In a file, the fits that have a default covariance, which needs the rows."""

    streams = False

    key = "group"

    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def __len__(self) -> int:
        return len(self.fitted_places)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.labels[self.fitted_places])

    def __getitem__(self, label: Any) -> LmResult:
        try:
            place = self.labels.get_loc(label)
        except (KeyError, TypeError, pd.errors.InvalidIndexError):
            place = None
        if not isinstance(place, int | np.integer):
            place = self._place_by_text(label)
        if not self.fits.n_obs[place]:
            raise UnknownGroupError(
                f"There is no fit for {self._named([place])}, as none of its rows is complete and "
                "has a positive weight."
            )
        return self.fit_of(place)

    def _place_by_text(self, label: Any) -> int:
        given = pd.Index([label])
        if given.nlevels == self.labels.nlevels:
            place = int(places_among(self.labels, Grouping(np.zeros(1, dtype=int), given))[0])
            if place >= 0:
                return place
        texts = label_texts(self.labels)
        raise UnknownGroupError(
            f"{label!r} is not a group; they are {listing(texts)}.{suggestion(str(label), texts)}"
        )

    def fit_of(self, group: Any) -> LmResult:
        """The fit of the group at this place."""
        if self.saved is not None:
            return cast(LmResult, self.saved[group])
        spec, call, frame, options = self._plain_spec, self.call, None, {}
        name = f"{call.data_name or 'data'}[{self.group_name} == {self._quoted([group])}, ]"
        if self.rows is not None:
            frame, rows = self.rows.of_group(int(group))
            frame.source.name = name  # which a fit from update() echoes
            options = call.options_on(rows, without=("subset", "drop"))
        own = Invocation("lm", call.function and lm, spec.terms.formula, name, options)
        solved = self.fits.solved.of_group(int(group))
        solved = replace(solved, rss=float(self.fits.rss[group]))
        return LmResult(own, spec, frame, self.fits.counts(int(group)), solved, self.tol)

    @cached_property
    def fitted_places(self) -> Array:
        return np.flatnonzero(self.fits.n_obs)

    def _named(self, places: Any) -> str:
        return f"{self.group_name} {self._quoted(places)}"

    def _quoted(self, places: Any) -> str:
        return listing(label_texts(self.labels[places]), quote=True)

    @cached_property
    def _plain_spec(self) -> DesignSpec:
        spec = self.spec
        return DesignSpec(terms_of(spec).without_parts, spec.learned, spec.variables, spec.offset)

    @property
    def group_name(self) -> str:
        """The grouping as the formula has it."""
        return terms_of(self.spec).factor_labels[0]

    @property
    def has_own_covariance(self) -> bool:
        """Whether the fits' default covariance is not the classical one."""
        return self.saved is not None or bool(self.call.options.keys() & {"vcov", "cluster"})

    @property
    def grouped_rows(self) -> GroupedRows:
        """The rows, or an error if the fits came from a file."""
        if self.rows is None:
            raise LmpyError(
                "This needs the rows of the data, which fits loaded from a file do not hold. "
                "Fit them again on data in memory."
            )
        return self.rows

    @property
    def source(self) -> Source:
        """The data behind all the groups, which `update` fits again."""
        return self.grouped_rows.frame.source

    def changed_formula(self, change: str) -> str:
        """The formula that `update` fits when it is given `change`."""
        return update_parts(terms_of(self.spec).parts, change)

    def portable(self) -> "LmList":
        """The fits as a file keeps them."""
        if not self.has_own_covariance:
            return self
        sizes = enumerate(self.fits.n_obs)
        return replace(self, saved=[self.fit_of(group) if n else None for group, n in sizes])

    @property
    def formula(self) -> str:
        """The formula in R's spelling."""
        return self.spec.terms.formula

    @property
    def coefficients(self) -> ResultTable:
        """A row for each group, with NaN for what it cannot estimate."""
        return result_table(self.fits.solved.coef.T, self.labels, self.spec.names, by_row=True)

    @property
    def fitted_values(self) -> pd.Series:
        """Each row's fitted value from its own group, labelled by the data's index."""
        return fitted_groups(self)

    @property
    def residuals(self) -> pd.Series:
        """The response less the fitted values."""
        frame = self.grouped_rows.frame
        return frame.labelled(frame.y) - self.fitted_values.to_numpy()

    @property
    def df_residual(self) -> pd.Series:
        """Each group's residual degrees of freedom."""
        return self._together("df_residual")

    # The functions of a model. Under the classical covariance, all groups are computed together.

    def _is_classical(self, function: Callable[..., Any], options: dict[str, Any]) -> bool:
        """Whether no group needs a fit of its own. An unknown option is a TypeError."""
        signature(function).bind(self, **options)
        plain = all(value is None or value is False for value in options.values())
        return plain and not self.has_own_covariance

    def _inference(self, level: float) -> Inference:
        check_level(level)
        classical = own_covariance(self.fit_of(self.fitted_places[0]))
        return Inference(GroupCoefficients(classical, self.fits), level)

    def _gathered(self, work: Callable[[Any], Any]) -> tuple[pd.DataFrame, list[Note]]:
        columns, notes = super()._gathered(work)
        return columns, [*self.notes, *notes]

    def _together(self, name: str) -> pd.Series:
        return pd.Series(self.fits.measures()[name], self.labels, name=name)

    def _measure(self, function: Callable[[Any], Any]) -> pd.Series:
        return self._together(function.__name__)

    def tidy(self, conf_int: bool = False, conf_level: float = 0.95, **options: Any) -> ResultTable:
        if not self._is_classical(tidy, options):
            return super().tidy(conf_int, conf_level, **options)
        columns = (inference := self._inference(conf_level)).columns
        if conf_int:
            columns["conf_low"], columns["conf_high"] = inference.limits
        return self._by_term(columns, [*self.notes, *self.spec.notes])

    def glance(self, **options: Any) -> ResultTable:
        if not self._is_classical(glance, options):
            return super().glance(**options)
        return self._labelled(self.fits.measures(), self.notes)

    def confint(
        self,
        parm: Names | None = None,
        level: float = 0.95,
        type: str | None = None,
        **options: Any,
    ) -> ResultTable:
        if not self._is_classical(confint, options | {"type": type}):
            return super().confint(parm, level, type, **options)
        chosen = coefficient_positions(self.spec.names, parm)
        limits = self._inference(level).limits.reshape(2, len(self.labels), -1)[:, :, chosen]
        rows = self._limit_rows(self.spec.names[chosen])
        notes = [*self.notes, *self.spec.notes]
        return result_table(
            limits.reshape(2, -1).T, rows, limit_labels(level), notes=notes, by_row=True
        )

    def summary(self, *, vcov: Any = None, cluster: ClusterLike | None = None) -> "GroupSummary":
        """Each coefficient's table over the groups."""
        tidied = self.tidy(vcov=vcov, cluster=cluster)
        values, rows = tidied[list(COLUMNS)].to_numpy(), self._limit_rows(self.spec.names)
        headers, notes = list(LmResult.headers), notes_of(tidied)
        return GroupSummary(self, result_table(values, rows, headers, notes=notes, by_row=True))

    def coef(self) -> ResultTable:
        """A row of coefficients for each group."""
        return self.coefficients

    def fitted(self) -> pd.Series:
        """Each row's fitted value from its own group."""
        return self.fitted_values

    def log_lik(self) -> pd.Series:
        """Each group's log-likelihood."""
        return self._together("log_lik")

    def aic(self) -> pd.Series:
        """Each group's AIC."""
        return self._together("aic")

    def bic(self) -> pd.Series:
        """Each group's BIC."""
        return self._together("bic")

    def nobs(self) -> pd.Series:
        """The number of rows in each group's fit."""
        return self._together("nobs")

    def update(self, formula: str | None = None, **changes: Any) -> Self:
        """Fit all the groups again, with another formula or other arguments."""
        return cast(Self, usual(update)(cast(Any, self), formula, **changes))

    predict = predict_groups
    save = write_model

    @cached_property
    def notes(self) -> list[Caution]:
        """The groups that cannot estimate or test everything."""
        fits = self.fits
        small, short = fits.n_obs < self.spec.p, fits.rank < self.spec.p
        troubles = {
            "few rows": small,
            "aliased": short & ~small,
            "exact fit": ~short & (fits.df == 0),
            "constant response": fits.perfect & fits.constant,
            "perfect fit": fits.perfect & ~fits.constant,
        }
        return [
            Caution(cause, f"{_TROUBLES[cause]}: {self._named(groups)}.")
            for cause, groups in troubles.items()
            if groups.any()
        ]

    def head_parts(self) -> list[Part]:
        """The call, as nlme shows it."""
        return ["Call:", f"  Model: {self.formula} ", f"   Data: {self.call.data_name} ", ""]

    def shown(self, table: pd.DataFrame) -> list[Part]:
        """A table with a row for each group, or its first rows if the groups are many."""
        first = table.iloc[:MAX_PRINTED_GROUPS]
        grid = matrix_grid(first.set_axis(label_texts(self.labels[:MAX_PRINTED_GROUPS])))
        more = len(table) - len(first)
        return [grid, *([f" [ {more:,} more groups ]"] if more else [])]

    def pooled(self) -> tuple[float, int]:
        """The residual standard error of all the groups together, and its degrees of freedom."""
        df = int(self.fits.df.sum())
        return (float(np.sqrt(self.fits.rss.sum() / df)) if df else np.nan), df

    def _parts(self) -> list[Part]:
        pooled, df = self.pooled()
        return [
            *self.head_parts(),
            *("Coefficients:", *self.shown(self.coefficients), ""),
            f"Degrees of freedom: {self.fits.n_obs.sum()} total; {df} residual",
            f"Residual standard error: {format_number(pooled)}",
            *note_lines([*self.notes, *self.spec.notes]),
        ]

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the fields, without whatever the fits do not use."""
        state = {one.name: getattr(self, one.name) for one in fields(self)}
        if self.rows is not None:
            kept = pickled_rows(self.call, self.spec, self.rows.frame)
            state |= {"call": kept["call"], "rows": replace(self.rows, frame=kept["rows"])}
        return state | {"spec": trimmed(self.spec)}

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    def __dir__(self) -> list[str]:
        methods = "coef confint fitted glance predict save summary tidy update"
        measures = "aic bic deviance df_residual log_lik nobs sigma"
        attributes = "coefficients fitted_values formula residuals items keys values"
        return sorted(f"{methods} {measures} {attributes}".split())


@dataclass(frozen=True, eq=False, repr=False)
class GroupSummary(Printed):
    """The summary of an `LmList`.

    Attributes
    ----------
    coefficients : DataFrame
        Estimate, standard error, t and p, indexed by group and term.
    """

    fits: LmList
    coefficients: ResultTable

    def _parts(self) -> list[Part]:
        fits, parts = self.fits, list[Part]()
        for j, name in enumerate(fits.spec.names):
            parts += [f"   {name} ", *fits.shown(self.coefficients.iloc[j :: fits.spec.p])]
        own = "Each group's standard errors come from its own residuals, as in lm()."
        return [
            *fits.head_parts(),
            "Coefficients:",
            *parts,
            *note_lines([own, *self.coefficients.notes]),
        ]


@one_call
def lm_list(
    formula: str,
    data: DataLike | None = None,
    *,
    subset: ColumnLike | None = None,
    weights: ColumnLike | None = None,
    offset: ColumnLike | None = None,
    na_action: str = "omit",
    contrasts: ContrastsLike | None = None,
    tol: float = 1e-7,
    env: Mapping[str, Any] | None = None,
    drop: RowLabels | None = None,
    vcov: VcovType | None = None,
    cluster: ClusterLike | None = None,
) -> LmList:
    """Fit one linear model to each group of the rows.

    The groups share their columns: a factor's levels, and whatever `poly`, `scale` or a spline
    learns, come from all the rows. A group that is too small or singular has NaN for what it cannot
    estimate, and a warning names it.

    Parameters
    ----------
    formula : str
        ``"y ~ x | group"``. ``a^b`` groups by the combinations of two columns.
    data, subset, weights, offset, na_action, contrasts, tol, env, drop, vcov, cluster
        As for `lm`.

    Returns
    -------
    LmList
        A mapping from each label to that group's `LmResult`. `coef`, `confint`, `tidy`, `glance`
        and `predict` take all the groups at once.

    Examples
    --------
    >>> from lmpy import datasets, lm_list
    >>> fits = lm_list("Hwt ~ Bwt | Sex", datasets.load("cats"))
    >>> fits.coefficients["Bwt"].round(2).to_dict()
    {'F': 2.64, 'M': 4.31}
    >>> round(fits["F"].r_squared, 3)
    0.283
    """
    check_tol(tol)
    options = lm_options(subset, weights, offset, na_action, contrasts, drop)
    options |= {"tol": tol, "vcov": vcov, "cluster": cluster}
    expand = expander("lm_list")
    call, spec, frame, design = prepare_design(lm_list, formula, data, env, options, expand)
    terms = terms_of(spec)
    rows, labels = GroupedRows.of(frame, source_factors(terms, frame)[0])
    labels = labels.set_names([terms.variables[v].text for v in terms.factors[0]])
    found = GroupFits.of(design, rows, spec.rank_rule(tol))
    fits = LmList(call, spec, labels, found, tol, rows)
    for note in fits.notes:
        warn(note.text)
    return fits
