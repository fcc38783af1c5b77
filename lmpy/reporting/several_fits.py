"""A set of fits with the same coefficients: one for each response, or one for each group."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from lmpy.design.layout import make_unique
from lmpy.design.spec import DesignSpec
from lmpy.inference.extractors import deviance, sigma
from lmpy.inference.intervals import coefficient_positions, confint
from lmpy.printing.table import ResultTable, notes_of, result_table
from lmpy.protocol import Model, OwnMethods, usual
from lmpy.reporting.tidy import glance, said_once, tidy
from lmpy.support.argument_types import Names
from lmpy.support.arrays import Array
from lmpy.support.cautions import Note, at_most
from lmpy.support.errors import LmpyError, collected_warnings, listing, warn
from lmpy.support.threads import progress

_MOST_WARNINGS, _MOST_NOTES = 3, 12


class SeveralFits(OwnMethods):
    """The functions of a model, applied to each fit of a set and gathered under the fits' labels.

    A subclass supplies `labels` and `fit_of`.
    """

    key: ClassVar[str]
    """What one fit is of, which also heads the column of labels."""
    labels: pd.Index
    spec: DesignSpec

    def fit_of(self, place: int) -> Model:
        """The fit at this place among the labels."""
        raise NotImplementedError

    @property
    def fitted_places(self) -> Array:
        """The places of the fits that have any rows."""
        return np.arange(len(self.labels))

    def _named(self, places: Sequence[int]) -> str:
        """Some of the fits, in the words of a message."""
        return f"{self.key} {listing(self.labels[list(places)], quote=True)}"

    def each(self, work: Callable[[int, Any], Any], places: Any = None) -> dict[int, Any]:
        """`work` of each place and its fit. A fit that fails is named, and stops nothing."""
        places = self.fitted_places if places is None else places
        results, failed = {}, {}
        with collected_warnings() as messages:
            for place in progress(places.tolist(), len(places), f"each {self.key}"):
                try:
                    results[place] = work(place, self.fit_of(place))
                except LmpyError as error:
                    failed[place] = error
        if failed and not results:
            raise next(iter(failed.values()))
        if failed:
            warn(
                f"The result is NaN for {self._named(list(failed))}. {next(iter(failed.values()))}"
            )
        for message in list(dict.fromkeys(messages))[:_MOST_WARNINGS]:
            warn(f"In a {self.key}: {message}")
        return results

    def _gathered(self, work: Callable[[Any], Any]) -> tuple[pd.DataFrame, list[Note]]:
        """Each fit's table of numbers, one below the other, with NaN for a fit that gives none."""
        tables = self.each(lambda _, fit: work(fit))
        first = next(iter(tables.values()))
        values = np.full((len(self.labels), *first.shape), np.nan)
        for place, table in tables.items():
            values[place] = table.to_numpy(dtype=float)
        notes = said_once([(self.labels[i], notes_of(table)) for i, table in tables.items()])
        notes = at_most(notes, _MOST_NOTES)
        return pd.DataFrame(values.reshape(-1, first.shape[1]), columns=first.columns), notes

    def _labelled(self, columns: Any, notes: Sequence[Note], **keys: Any) -> ResultTable:
        """Columns that have the same number of rows for each fit, after the fits' labels."""
        columns = keys | dict(columns.items())
        repeats = len(next(iter(columns.values()))) // len(self.labels)
        labels = self.labels.to_flat_index().repeat(repeats).array
        return result_table({self.key: labels} | columns, notes=notes, by_row=True)

    def _by_term(self, columns: Any, notes: Sequence[Note]) -> ResultTable:
        names = pd.Index(self.spec.names.tolist()).array
        terms = names.take(np.tile(np.arange(len(names)), len(self.labels)))
        return self._labelled(columns, notes, term=terms)

    def _limit_rows(self, names: pd.Index) -> pd.Index:
        """The labels of the rows of `confint`."""
        levels = [self.labels.get_level_values(i) for i in range(self.labels.nlevels)]
        arrays = [*(level.repeat(len(names)) for level in levels), np.tile(names, len(self.labels))]
        return pd.MultiIndex.from_arrays(arrays, names=make_unique([*self.labels.names, "term"]))

    def _measure(self, function: Callable[[Any], Any]) -> pd.Series:
        """A number for each fit."""
        found = pd.Series(self.each(lambda _, fit: function(fit)))
        return found.reindex(range(len(self.labels))).set_axis(self.labels)

    def tidy(self, conf_int: bool = False, conf_level: float = 0.95, **options: Any) -> ResultTable:
        """A row for each fit and term. The options are those of `lmpy.tidy`."""

        def numbers(fit: Model) -> pd.DataFrame:
            return usual(tidy)(fit, conf_int, conf_level, **options).iloc[:, 1:]

        return self._by_term(*self._gathered(numbers))

    def glance(self, **options: Any) -> ResultTable:
        """A row for each fit. The options are those of `lmpy.glance`."""
        columns, notes = self._gathered(lambda fit: glance(fit, **options))
        counts = [name for name in ("df", "df_residual", "nobs") if not columns[name].hasnans]
        return self._labelled(columns.astype(dict.fromkeys(counts, int)), notes)

    def confint(
        self,
        parm: Names | None = None,
        level: float = 0.95,
        type: str | None = None,
        **options: Any,
    ) -> ResultTable:
        """The limits for each fit and term. The options are those of `lmpy.confint`."""
        limits, notes = self._gathered(lambda fit: confint(fit, parm, level, type, **options))
        names = self.spec.names[coefficient_positions(self.spec.names, parm)]
        return result_table(limits.set_axis(self._limit_rows(names)), notes=notes, by_row=True)

    def sigma(self) -> pd.Series:
        """Each fit's residual standard error."""
        return self._measure(sigma)

    def deviance(self) -> pd.Series:
        """Each fit's weighted residual sum of squares."""
        return self._measure(deviance)
