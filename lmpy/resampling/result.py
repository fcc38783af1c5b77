"""What bootstrap() returns, with its printout and its cautions."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from lmpy.covariance.request import resolve_vcov
from lmpy.inference.dependence import coding_cautions
from lmpy.inference.estimates import Coefficients
from lmpy.inference.inference import Inference
from lmpy.inference.intervals import coefficient_positions, interval_table, named_cautions
from lmpy.inference.nested_units import nested_unit_cautions
from lmpy.printing.display import keep_digits
from lmpy.printing.document import Part, Printed, note_lines
from lmpy.printing.numbers import format_number
from lmpy.printing.r_tables import matrix_grid
from lmpy.printing.table import ResultTable, result_table
from lmpy.protocol import HasCovariance, LeastSquares, OwnMethods, offers
from lmpy.resampling.intervals import (
    IntervalType,
    Rule,
    build_rule,
    default_type,
    tails_of,
    type_name,
    warn_of_limits,
)
from lmpy.resampling.prediction import predict_limits
from lmpy.resampling.run import DEFICIENT, FAILED, Replicates, Run, centre, spread
from lmpy.resampling.schemes import FEW_CLUSTERS, NoiseScheme
from lmpy.resampling.targets import LinearTarget, Statistic
from lmpy.support.argument_types import ColumnLike, DataLike, Names, SeveralAxes
from lmpy.support.arrays import Array
from lmpy.support.calls import one_call
from lmpy.support.cautions import Caution, Note, cautions_among
from lmpy.support.checks import check_choice, check_level
from lmpy.support.errors import LmpyError, listing, warn

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_TITLES = {
    "cases": "ORDINARY NONPARAMETRIC BOOTSTRAP",
    "cluster": "CLUSTER BOOTSTRAP",
    "residuals": "RESIDUAL BOOTSTRAP",
    "wild": "WILD BOOTSTRAP",
    "gaussian": "PARAMETRIC BOOTSTRAP",
    "t": "PARAMETRIC BOOTSTRAP",
}


@dataclass(frozen=True, eq=False, repr=False)
class Bootstrap(Printed, OwnMethods):
    """The replicates of a bootstrap, and what follows from them.

    Attributes
    ----------
    replicates : DataFrame
        A row for each replicate; NaN where a resample could not give the value.
    estimate, bias, se : Series
    method : str
    interval_type : str
        The type that `confint`, `p_values`, `predict` and `plot` use by default.
    b, n_deficient, n_failed : int
        The numbers of resamples: in all, rank-deficient, and for which the fit failed.
    df : float or None
        The fitted degrees of freedom of the method "t".

    Examples
    --------
    >>> from lmpy import bootstrap, datasets, lm
    >>> cats = datasets.load("cats")
    >>> boot = bootstrap(lm("Hwt ~ Bwt", data=cats), "residuals", seed=1)
    >>> boot.replicates.shape, boot.n_deficient
    ((1000, 2), 0)
    """

    method: str
    run: Run
    found: Replicates
    _rules: dict[tuple[Any, ...], Rule] = field(default_factory=dict)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_rules": {}}

    @property
    def _names(self) -> pd.Index:
        target = self.run.target
        if isinstance(target, Statistic):
            return target.names.view()
        return self.run.scheme.model.coefficients.index

    def _series(self, values: Array, name: str) -> pd.Series:
        return keep_digits(pd.Series(values, index=self._names, name=name, copy=True))

    @property
    def b(self) -> int:
        return self.run.b

    @property
    def interval_type(self) -> str:
        return default_type(self.run)

    @property
    def replicates(self) -> pd.DataFrame:
        return pd.DataFrame(self.found.values, columns=self._names, copy=True)

    @property
    def estimate(self) -> pd.Series:
        return self._series(self.run.target.estimate, "original")

    @property
    def bias(self) -> pd.Series:
        return self._series(centre(self.found.values - self.run.target.estimate), "bias")

    @property
    def se(self) -> pd.Series:
        return self._series(spread(self.found.values), "std. error")

    @property
    def n_deficient(self) -> int:
        return int(np.count_nonzero(self.found.status == DEFICIENT))

    @property
    def n_failed(self) -> int:
        return int(np.count_nonzero(self.found.status == FAILED))

    @property
    def df(self) -> float | None:
        scheme = self.run.scheme
        return scheme.student[0] if isinstance(scheme, NoiseScheme) and self.method == "t" else None

    def vcov(self) -> ResultTable:
        """The covariance of the replicates, each entry from those that have both values."""
        values, names = self.found.values, self._names
        if np.isfinite(values).all():
            centred = values - values.mean(axis=0)
            return result_table(centred.T @ centred / (self.b - 1), names, names)
        known = pd.DataFrame(np.where(np.isfinite(values), values, np.nan), columns=names)
        return result_table(known.cov())

    def _rule(self, type: str | None, inner: int | None, chosen: Array | None = None) -> Rule:
        key = (type_name(type, self.run), inner, None if chosen is None else chosen.tobytes())
        if key not in self._rules:
            run, values = self.run, self.found.values
            if chosen is not None and isinstance(run.target, LinearTarget):
                run, values = replace(run, target=run.target.only(chosen)), values[:, chosen]
            self._rules[key] = build_rule(run, values, key[0], inner)
        return self._rules[key]

    @one_call
    def confint(
        self,
        parm: Names | None = None,
        level: float = 0.95,
        type: IntervalType | None = None,
        *,
        inner: int | None = None,
    ) -> ResultTable:
        """Confidence intervals.

        Parameters
        ----------
        parm : str or list of str, optional
            The names of the values. All by default.
        level : float
        type : str, optional
            The default is one that holds its level in small samples: "symmetric", which is
            studentized, for least-squares coefficients; "restricted" for those under the wild
            method, with clusters or up to 2,000 rows; and "expanded" for resampled clusters, a
            statistic and most other estimators.
            "percentile", "basic" (or "pivotal"), "normal", "studentized" and "bca" are R's,
            and "double" calibrates the first.
        inner : int, optional
            The size of each inner bootstrap: 250 for "double", and 50 for "studentized" and
            "symmetric" where the standard error has no formula.
        """
        check_level(level)
        chosen = coefficient_positions(self._names, parm)
        names = self._names[chosen]
        if parm is not None and isinstance(self.run.target, LinearTarget):  # the rest may be costly
            limits, extreme = self._rule(type, inner, chosen).limits(tails_of(level))
        else:
            limits, extreme = self._rule(type, inner).limits(tails_of(level))
            limits, extreme = limits[:, chosen], extreme[chosen]
        warn_of_limits(names, limits, extreme)
        if (undefined := np.isnan(limits[0]) & (spread(self.found.values[:, chosen]) > 0)).any():
            warn(
                f"The {type_name(type, self.run)} interval of {listing(names[undefined])} is "
                "undefined: all replicates lie on one side of the estimate, or there is no "
                "standard error."
            )
        return interval_table(limits, names, level, self._cautions(names))

    @one_call
    def p_values(
        self, null: Any = 0.0, type: IntervalType | None = None, *, inner: int | None = None
    ) -> pd.Series:
        """Two-sided p-values: one less the level at which the interval just reaches `null`.

        Parameters
        ----------
        null : float, or array or Series with an entry for each value
        type, inner
            As for `confint`.
        """
        names = self._names
        given = null.reindex(names) if isinstance(null, pd.Series) else null
        points = np.asarray(given)
        if (
            points.dtype.kind not in "iuf"
            or points.shape not in ((), names.shape)
            or np.isnan(points).any()
        ):
            raise LmpyError(f"null must be a number, or one for each of {listing(names)}.")
        return self._series(np.minimum(2 * self._rule(type, inner).tail(points), 1.0), "p_value")

    @one_call
    def predict(
        self,
        newdata: DataLike | None = None,
        *,
        interval: Literal["confidence", "prediction"] = "confidence",
        level: float = 0.95,
        type: IntervalType | None = None,
        inner: int | None = None,
        se_fit: bool = False,
        weights: ColumnLike | float | None = None,
        offset: ColumnLike | float | None = None,
    ) -> ResultTable:
        """Predictions with bootstrap intervals, in the columns fit, lwr and upr.

        Parameters
        ----------
        newdata, level, se_fit, weights, offset
            As for `lmpy.predict`.
        interval : {"confidence", "prediction"}
            For the mean, or for a new observation.
        type, inner
            As for `confint`; for intervals for the mean.
        """
        check_choice("interval", interval, ("confidence", "prediction"))
        check_level(level)
        table = predict_limits(
            self.run,
            self.found.values,
            newdata,
            interval=interval,
            level=level,
            type=type,
            inner=inner,
            weights=weights,
            offset=offset,
        )
        return result_table(
            table if se_fit else table.iloc[:, :3], notes=cautions(self), by_row=True
        )

    def summary(self) -> ResultTable:
        """The original values with their bias and standard error."""
        table = pd.concat([self.estimate, self.bias, self.se], axis=1)
        return result_table(table, notes=self._cautions(self._names))

    def _cautions(self, names: pd.Index, key: str | None = None) -> list[Note]:
        """The cautions of a table of these values. A statistic may draw on any coefficient."""
        if isinstance(self.run.target, Statistic):
            return [*cautions(self)]
        model = self.run.scheme.model
        of_coding = coding_cautions(model) if offers(model, HasCovariance) else []
        return named_cautions([*cautions(self), *of_coding], names, key)

    def _tidy(self, level: float | None) -> ResultTable:
        table = pd.DataFrame({"statistic": self.estimate, "bias": self.bias, "std_error": self.se})
        if level is not None:
            table[["conf_low", "conf_high"]] = self.confint(level=level).to_numpy()
        notes = self._cautions(self._names, "term")
        return result_table(table.reset_index(names="term"), notes=notes)

    @one_call
    def plot(
        self,
        parm: Names | None = None,
        *,
        level: float = 0.95,
        type: IntervalType | None = None,
        ax: Any = None,
        axes: SeveralAxes | None = None,
    ) -> Figure:
        """A histogram of each value's replicates, with its estimate and interval.

        Parameters
        ----------
        parm, level, type
            As for `confint`. By default, the first 12 values that have replicates are shown.
        ax, axes : Axes or list of Axes, optional
        """
        from lmpy.plots.result_plots import draw_replicates

        return draw_replicates(self, parm, level=level, type=type, ax=ax, axes=axes)

    def _parts(self) -> list[Part]:
        """The layout of R's boot, with the values under their own names."""
        model, units = self.run.scheme.model, self.run.scheme.units
        what = f'{self.b:,} replicates by the method "{self.method}"'
        if self.df is not None:
            what += f", with {format_number(self.df, 4)} degrees of freedom"
        if units.are_clusters:
            what += f", of {units.count:,} clusters"
            what += " with Webb's weights" * (self.method == "wild" and units.count <= FEW_CLUSTERS)
        what += f'. Intervals are of the type "{self.interval_type}"'
        return [
            *("", _TITLES[self.method], "", "", "Call:", model.call.text, "", ""),
            "Bootstrap Statistics :",
            matrix_grid(self.summary()),
            *note_lines([f"{what}.", *self._cautions(self._names)]),
        ]


def own_cluster(model: Any) -> Any:
    """The clusters that the model's covariance has by default, if any."""
    return model.covariance_request[1] if offers(model, HasCovariance) else None


def cautions(boot: Bootstrap) -> list[Caution]:
    """The cautions of the resampling itself, and those of the fit that resampling cannot mend."""
    model = boot.run.scheme.model
    found = [Caution("resampling", text) for text in doubts(boot)] + cautions_among(model.notes)
    if offers(model, HasCovariance) and not boot.run.scheme.units.are_clusters:
        found += nested_unit_cautions(model)
    if offers(model, HasCovariance) and model.has_own_method:
        wald = Inference(Coefficients(resolve_vcov(model)), type="wald")
        found += [
            replace(note, coefficients=tuple(model.coef_names[concerned]))
            for note, concerned in wald.concerns.items()
            if isinstance(note, Caution) and note.cause == "weak instruments"
        ]
    return found


def doubts(boot: Bootstrap) -> list[str]:
    """Why the replicates may say less than they seem to."""
    model, found = boot.run.scheme.model, []
    if losses := _losses(boot):
        found.append(" ".join(losses))
    if boot.method not in ("cluster", "wild") and own_cluster(model) is not None:
        found.append(
            f'The model\'s errors are clustered, but "{boot.method}" takes the rows as '
            'independent; "cluster" and "wild" do not.'
        )
    if offers(model, HasCovariance) and "HAC" in str(model.covariance_request[0]):
        found.append(
            "The model's covariance allows for serial correlation, but resampling does not. "
            'A fit by gls(correlation="ar1") is resampled with its correlation.'
        )
    keeps_errors = boot.method == "wild" or boot.n_deficient
    if keeps_errors and offers(model, LeastSquares) and (model.leverage == 1).any():
        rows = model.frame.name_rows(np.flatnonzero(model.leverage == 1))
        found.append(
            f"The fit passes through {rows} whatever the response, so this method understates "
            'the spread of a coefficient that rests on that; "residuals" does not.'
        )
    if boot.df is not None and boot.df <= 2:
        found.append("The fitted t errors have no variance; use intervals, not se.")
    return found


def _losses(boot: Bootstrap) -> list[str]:
    counts = {"were rank-deficient": boot.n_deficient, "could not be fitted": boot.n_failed}
    lines = [f"{n:,} of {boot.b:,} resamples {what}." for what, n in counts.items() if n]
    lost = (~np.isfinite(boot.found.values) & np.isfinite(boot.run.target.estimate)).sum(axis=0)
    if lost.any():
        names = [f"{name} ({n:,})" for name, n in zip(boot.estimate.index, lost) if n]
        lines.append(f"Replicates without a value are left out for {listing(names)}.")
    return lines
