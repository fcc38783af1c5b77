"""The columns of a table of models: fits, bootstraps, average effects and delta-method results."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from lmpy.inference.inference import COLUMNS
from lmpy.inference.provenance import Provenance
from lmpy.inference.summary import Summaries, Summary
from lmpy.printing.numbers import format_number
from lmpy.printing.table import ResultTable, notes_of
from lmpy.protocol import (
    UNMEASURED,
    Model,
    ResampledCovariance,
    SeveralResponses,
    offers,
)
from lmpy.reporting.meanings import Meaning, coefficient_meanings, effect_meaning, named_meaning
from lmpy.reporting.several_fits import SeveralFits
from lmpy.reporting.tidy import limits_of, measures_of, summary_of
from lmpy.resampling.result import Bootstrap
from lmpy.resampling.targets import Statistic
from lmpy.support.cautions import Caution, Note
from lmpy.support.checks import as_list
from lmpy.support.errors import LmpyError

COEFFICIENTS = "Coefficients"
_OF_THE_F_TEST = {"statistic", "p_value", "df"}
_OF_LIKELIHOOD = {"log_lik", "aic", "bic", "deviance"}
_FIGURES = [*COLUMNS, "conf_low", "conf_high", "df"]
_UNTESTED = Caution(
    "no test", "These estimates have no stars, t or p, since delta_method() was not given rhs=0."
)


@dataclass(eq=False)
class Entry:
    """What one column shows. `position` is that of the argument which it came from."""

    position: int
    heading: str
    origin: Provenance
    meanings: list[Meaning]

    def figures(self, wanted: set[str]) -> dict[str, list[Any]]:
        """The estimates and their errors, and at least the `wanted` ones of the other statistics.

        They go by `tidy`'s names, and "conf_int" holds a pair of limits for each estimate.
        """
        raise NotImplementedError

    def measures(self, names: list[str]) -> dict[str, Any]:
        """The measures of fit that it has. Those that are not among the `names` may be left out."""
        return {"nobs": self.origin.n_obs}

    def notes(self, shown: list[int], wanted: set[str], measures: list[str]) -> list[Note]:
        """What must be said when it shows these estimates, statistics and measures.

        That leaves out the line which names the covariance, since the origin has that.
        """
        raise NotImplementedError

    def own_df(self, shown: list[int]) -> list[float]:
        """The degrees of freedom of these estimates, if the covariance's phrase lacks them."""
        return []


@dataclass(eq=False)
class FitEntry(Entry):
    """The coefficients of a fit."""

    fit: Summary

    def figures(self, wanted: set[str]) -> dict[str, list[Any]]:
        assert self.fit.inference is not None
        found = {name: values.tolist() for name, values in self.fit.inference.columns.items()}
        if "conf_int" in wanted:
            found["conf_int"] = limits_of(self.fit, self.origin.level).T.tolist()
        return found

    def measures(self, names: list[str]) -> dict[str, Any]:
        tested, fully = (not some.isdisjoint(names) for some in (_OF_THE_F_TEST, _OF_LIKELIHOOD))
        found = measures_of(self.fit, tested, fully)
        return found | _response_mean(self.fit.model, names)

    def notes(self, shown: list[int], wanted: set[str], measures: list[str]) -> list[Note]:
        inference = self.fit.inference
        assert inference is not None
        said = [*inference.cautions(rows=shown), *_model_lines(self.fit.model, measures)]
        if not _OF_THE_F_TEST.isdisjoint(measures) and self.fit.overall_test is not None:
            said += self.fit.overall_test.cautions
        if np.isnan(inference.values[shown]).any():
            said.append("NA marks an aliased coefficient.")
        return said

    def own_df(self, shown: list[int]) -> list[float]:
        inference = self.fit.inference
        if inference is None or not inference.estimates.covariance.shows_df:
            return []
        return list(np.asarray(inference.df)[shown])


@dataclass(eq=False)
class BootstrapEntry(Entry):
    """The values of a bootstrap, with its own errors, intervals and p-values."""

    boot: Bootstrap

    def figures(self, wanted: set[str]) -> dict[str, list[Any]]:
        estimates, errors = self.boot.estimate, self.boot.se
        found = {"estimate": estimates, "std_error": errors, "statistic": estimates / errors}
        if "p_value" in wanted:
            found["p_value"] = self.boot.p_values()
        if "conf_int" in wanted:
            found["conf_int"] = self.boot.confint(level=self.origin.level)
        return {name: values.to_numpy().tolist() for name, values in found.items()}

    def measures(self, names: list[str]) -> dict[str, Any]:
        """The model's F test is left out, since it does not come from the resamples."""
        model = self.boot.run.scheme.model
        found = measures_of(Summary(model, None, model.goodness, {}), tested=False)
        return found | _response_mean(model, names)

    def notes(self, shown: list[int], wanted: set[str], measures: list[str]) -> list[Note]:
        boot, model = self.boot, self.boot.run.scheme.model
        table = boot.summary()
        method = (
            f'The bootstrap has {boot.b:,} replicates by the method "{boot.method}". Its tests and '
            f'intervals are of the type "{boot.interval_type}".'
        )
        return [
            method,
            *(table.iloc[shown].cautions if shown else ()),
            *_model_lines(model, measures),
        ]


@dataclass(eq=False)
class TableEntry(Entry):
    """Average effects or delta-method results. `columns` has the table under `tidy`'s names."""

    table: ResultTable
    columns: pd.DataFrame

    def figures(self, wanted: set[str]) -> dict[str, list[Any]]:
        untested: list[Any] = [math.nan] * len(self.table)
        found = {"statistic": untested, "p_value": untested}
        found |= {str(name): values.tolist() for name, values in self.columns.items()}
        if "conf_low" in found and "conf_high" in found:
            found["conf_int"] = list(zip(found["conf_low"], found["conf_high"]))
        elif "conf_int" in wanted:
            raise LmpyError(f"The table for {self.heading} has lost the columns of its limits.")
        return found

    def notes(self, shown: list[int], wanted: set[str], measures: list[str]) -> list[Note]:
        held = self.table.iloc[shown]
        lines = [line for line in notes_of(held) if isinstance(line, str)]
        said: list[Note] = [line for line in lines if not self._is_in_foot(line)]
        said += held.cautions if shown else []
        if wanted & {"statistic", "p_value"} and shown:
            if "p_value" not in self.columns:
                said.append(_UNTESTED)
            elif "Hypothesis" in held and (null := held["Hypothesis"].iloc[0]):
                said.append(Caution("null value", f"The tests compare with {null:g}, not with 0."))
        return said

    def _is_in_foot(self, line: str) -> bool:
        covariance = self.origin.covariance
        return covariance is not None and covariance in line

    def own_df(self, shown: list[int]) -> list[float]:
        return self.columns["df"].iloc[shown].tolist() if "df" in self.columns else []


def _model_lines(model: Model, measures: list[str]) -> list[Note]:
    lines: list[Note] = [note for note in model.notes if isinstance(note, str)]
    has_r_squared = model.goodness is not UNMEASURED and any("r_squared" in m for m in measures)
    if has_r_squared and model.is_uncentred:
        lines.append("With no intercept, R-squared is uncentred.")
    return lines


def _response_mean(model: Model, names: list[str]) -> dict[str, float]:
    """The unweighted mean over the rows in the fit, as in fixest, if it is among the names."""
    if "mean_response" not in names:
        return {}
    if model.rows is None and not model.streams:
        raise LmpyError(
            "mean_response needs the rows of the data, which a model loaded from a file does not "
            "hold. Give the mean in add_rows=."
        )
    total = model.reduce_frames(_response_total, float.__add__)
    return {"mean_response": total / model.counts.n_obs}


def _response_total(model: Model) -> float:
    return float(model.frame.of_counted(model.frame.y).sum())


def read_entries(models: Any, names: Any, vcov: Any, cluster: Any, level: float) -> list[Entry]:
    """A column for each of `model_table`'s arguments, or for each of a fit's responses."""
    if len(models) == 1 and isinstance(models[0], Mapping):
        fits: Any = models[0]
        labels = fits.labels[fits.fitted_places] if isinstance(fits, SeveralFits) else fits
        models, names = [fits[label] for label in labels], names or list(labels)
    elif len(models) == 1 and isinstance(models[0], list | tuple):
        models = models[0]
    if not models:
        raise LmpyError("model_table() needs at least one model.")
    names = [f"({i + 1})" for i in range(len(models))] if names is None else as_list(names)
    covariances = vcov if isinstance(vcov, list | tuple) else [vcov] * len(models)
    for argument, given in (("names", names), ("vcov", covariances)):
        if len(given) != len(models):
            raise LmpyError(f"{argument} has {len(given)} entries for {len(models)} models.")
    return [
        entry
        for i, (model, name, covariance) in enumerate(zip(models, names, covariances))
        for entry in _entries_of(model, i, str(name), covariance, cluster, level)
    ]


def _entries_of(
    x: Any, i: int, name: str, vcov: Any, cluster: Any, level: float
) -> Iterator[Entry]:
    if isinstance(x, Summaries) or offers(x, SeveralResponses):
        for response, one in (x if isinstance(x, Summaries) else x.responses).items():
            entry = fit_entry(one, i, name, vcov, cluster, level)
            entry.origin = entry.origin._replace(response=response)
            yield entry
    elif isinstance(x, Model | Summary):
        yield fit_entry(x, i, name, vcov, cluster, level)
    elif isinstance(x, Bootstrap) or (isinstance(x, ResultTable) and x._layout.origin is not None):
        if vcov is not None or cluster is not None:
            raise LmpyError(
                f"{name} has its standard errors already, so vcov= and cluster= cannot apply to "
                "it. Give them to each fit, or give vcov= a list that has None for this column."
            )
        if isinstance(x, Bootstrap):
            yield _bootstrap_entry(x, i, name, level)
        else:
            yield _table_entry(x, i, name)
    else:
        raise LmpyError(
            f"Model {name} is a {type(x).__name__}, not a fitted model, a summary, a bootstrap, or "
            "what delta_method(), avg_slopes(), avg_comparisons() or avg_predictions() returned."
        )


def fit_entry(x: Any, i: int, name: str, vcov: Any, cluster: Any, level: float) -> FitEntry:
    """The column of a model or of its summary, or an error if it has no standard errors."""
    fit = summary_of(x, vcov, cluster, level)
    model = fit.model
    if fit.covariance is None:
        is_resampled = offers(model, ResampledCovariance)
        remedy = 'model.summary(se="boot")' if is_resampled else "bootstrap(model)"
        raise LmpyError(
            f"Model {name}, from {model.call.name}(), has no standard errors. "
            f"Pass {remedy} instead."
        )
    origin = Provenance.of(COEFFICIENTS, model, fit.covariance, level)
    return FitEntry(i, name, origin, coefficient_meanings(model), fit)


def _bootstrap_entry(boot: Bootstrap, i: int, name: str, level: float) -> BootstrapEntry:
    model = boot.run.scheme.model
    if isinstance(boot.run.target, Statistic):
        quantity, meanings = "Statistics", [named_meaning(str(n)) for n in boot.estimate.index]
    else:
        quantity, meanings = COEFFICIENTS, coefficient_meanings(model)
    return BootstrapEntry(i, name, Provenance.of(quantity, model, None, level), meanings, boot)


def _table_entry(table: ResultTable, i: int, name: str) -> TableEntry:
    origin, frame = table._layout.origin, pd.DataFrame(table)
    is_delta = "Estimate" in frame
    if is_delta:
        frame = table._layout.tidy(frame, None).set_axis(frame.index)
    if "estimate" not in frame or "std_error" not in frame:
        raise LmpyError(f"The table for {name} has lost its estimates or their standard errors.")
    # A nullable column would give pandas' NA, where NaN is expected.
    frame = frame.astype(dict.fromkeys(frame.columns.intersection(_FIGURES), float))
    if is_delta:
        meanings = [named_meaning(str(label), is_expression=True) for label in frame.index]
    else:
        meanings = _effect_meanings(frame.loc[:, :"estimate"].iloc[:, :-1], origin)
    if len({meaning.name for meaning in meanings}) < len(meanings):
        raise LmpyError(f"The table for {name} has rows that its labels do not tell apart.")
    return TableEntry(i, name, origin, meanings, table, frame)


def _effect_meanings(labels: pd.DataFrame, origin: Provenance) -> list[Meaning]:
    """The meaning of each average, from the columns that stand before the estimates."""
    texts = {str(name): list(map(_label, values)) for name, values in labels.items()}
    terms: Sequence[str | None] = [None] * len(labels)
    contrasts = [""] * len(labels)
    if "effects" in origin.quantity:
        if "term" not in texts or "contrast" not in texts:
            raise LmpyError("A table of average effects needs its columns term and contrast.")
        terms, contrasts = texts.pop("term"), texts.pop("contrast")
    return [
        effect_meaning(term, contrast, [(name, values[row]) for name, values in texts.items()])
        for row, (term, contrast) in enumerate(zip(terms, contrasts))
    ]


def _label(value: Any) -> str:
    return format_number(value) if isinstance(value, float) else str(value)
