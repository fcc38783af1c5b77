"""The one class of table: a DataFrame with a layout and notes, from which every format is made."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import TYPE_CHECKING, Any, Self

import narwhals as nw
import numpy as np
import pandas as pd

from lmpy.printing.display import (
    MOST_ROWS,
    frame_grid,
    frame_html,
    frame_text,
    shown_grid,
    with_values,
)
from lmpy.printing.document import Part, Printed, as_text, note_lines
from lmpy.printing.exports.frame_options import FrameExports
from lmpy.printing.html import as_html
from lmpy.printing.layout import TableLayout
from lmpy.support.arrays import Array
from lmpy.support.cautions import Caution, Note, cautions_among, note_texts
from lmpy.support.labels import label_index

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PLAIN, BY_ROW = TableLayout(), TableLayout(by_row=True)
# As R's max.print, in cells.
_MOST_CELLS = 99_999


@dataclass(frozen=True, kw_only=True)
class RowCaution(Caution):
    """A caution with the labels of the rows that it spares, in the column `key` or the index.

    It concerns only some rows of a table, and leaves when those rows do. Rows are known by their
    labels and never by position, since pandas can reorder and renumber them in many ways. Whenever
    the labels cannot be recognized, the caution stays.
    """

    key: Hashable
    spared: frozenset[Hashable]

    def applies_to(self, table: pd.DataFrame) -> bool:
        """Whether the table may still hold a row that this concerns."""
        columns = [values for name, values in table.items() if name == self.key]
        if self.key in table.index.names:
            columns.append(table.index.get_level_values(table.index.names.index(self.key)))
        elif self.key is None:  # beside the labels of several fits, a fit's own come last
            columns.append(table.index.get_level_values(-1))
        return len(columns) != 1 or not len(table) or not columns[0].isin(self.spared).all()


def on_rows(caution: Caution, concerned: Array, labels: Sequence[Any], key: Hashable) -> Caution:
    """The caution as a table holds it, given a mask of the rows that it concerns."""
    spared = frozenset(labels) - frozenset(compress(labels, concerned))
    if not spared:
        return caution
    return RowCaution(caution.cause, caution.text, caution.coefficients, key=key, spared=spared)


class ResultTable(FrameExports, Printed, pd.DataFrame):
    """A DataFrame that prints and exports what it holds, together with its notes.

    It has R's layout while it keeps R's columns and values, in any selection or order of the rows.
    After any other change it is laid out as in pandas, with the digits of its small numbers.

    Attributes
    ----------
    notes : list of str
        The lines below it: how it was computed, and the cautions about its rows.
    cautions : list of Caution
        Those cautions as records.

    Examples
    --------
    >>> from lmpy import datasets, lm
    >>> m = lm("mpg ~ wt", data=datasets.load("mtcars"), vcov="HC3")
    >>> m.tidy().query("term == 'wt'").notes
    ['Covariance of the coefficients: heteroskedasticity-consistent, HC3.']
    """

    _metadata = ["_layout", "_notes", "_built"]
    _layout: TableLayout = PLAIN
    _notes: Sequence[Note] = ()
    _built: Mapping[Any, Any] = {}
    """The values of each column as lmpy made it, or None where they are not kept."""

    @classmethod
    def of(
        cls,
        columns: Mapping[str, Any],
        labels: Any,
        layout: TableLayout,
        notes: Sequence[Note] = (),
    ) -> Self:
        """A table in a layout. With row `labels`, all its columns are numbers."""
        if labels is None:
            table = cls(dict(columns), copy=True)
        else:
            index = labels.view() if isinstance(labels, pd.Index) else label_index(labels)
            values = np.array(list(columns.values()), dtype=float).T
            table = cls(values, index, label_index(list(columns)), copy=False)
        table._layout, table._notes, table._built = layout, notes, columns
        return table

    @property
    def _constructor(self) -> type[ResultTable]:
        return ResultTable

    def __finalize__(self, other: Any, method: str | None = None, **options: Any) -> Self:
        """Let a table that is joined from several keep the notes of all of them."""
        super().__finalize__(other, method, **options)
        if method in ("concat", "merge") and not isinstance(other, pd.DataFrame):
            # pandas 2 and 3 name the inputs differently.
            known = getattr(other, "input_objs", None) or getattr(other, "objs", None)
            inputs = known or (other.left, other.right)
            parts = [one for one in inputs if isinstance(one, ResultTable)]
            self._notes = [note for part in parts for note in part._held_notes()]
            self._layout = BY_ROW if any(part._layout.by_row for part in parts) else PLAIN
        return self

    def pivot(self, **options: Any) -> ResultTable:
        """pandas' pivot, with the notes. It goes through a Series, which would lose them."""
        return result_table(pd.DataFrame(self).pivot(**options), notes=self._held_notes())

    # The notes

    def _held_notes(self) -> list[Note]:
        return [n for n in self._notes if not isinstance(n, RowCaution) or n.applies_to(self)]

    @property
    def notes(self) -> list[str]:
        return note_texts(self._held_notes())

    @notes.setter
    def notes(self, notes: Note | Iterable[Note]) -> None:
        self._notes = [notes] if isinstance(notes, Note) else list(notes)

    @property
    def cautions(self) -> list[Caution]:
        held = cautions_among(self._held_notes())
        return list(dict.fromkeys(Caution(c.cause, c.text, c.coefficients) for c in held))

    @property
    def table(self) -> ResultTable:
        """A copy that is laid out as in pandas."""
        return result_table(pd.DataFrame(self, copy=True), notes=self._notes)

    # The printout

    def _follows_r(self) -> bool:
        """R's formats would misstate other values: a p-value rounded to 0 is not below 2e-16."""
        if not (self._layout.follows_r and len(self) and list(self.columns) == list(self._built)):
            return False
        # R's layouts of means have no row labels, so they could not show the user's.
        is_keyed = self._layout.label == ""
        if is_keyed and (self.index.dtype.kind != "i" or self.index.name is not None):
            return False
        columns = zip(self.to_numpy().T, self._built.values())
        return all(_is_drawn_from(values, built) for values, built in columns)

    def _margins(self) -> tuple[list[Part], list[Part]]:
        """What stands above and below. The heading and the footer go when all their columns do."""
        layout = self._layout if any(name in self._built for name in self.columns) else PLAIN
        notes = [line for line in note_lines(self._held_notes()) if line not in layout.heading]
        return [*layout.heading], [*layout.footer, *notes]

    def _around(self, body: Sequence[Part]) -> list[Part]:
        above, below = self._margins()
        return [*above, *body, *below]

    def _parts(self, digits: int | None = None, stars: bool = True) -> list[Part]:
        layout = self._layout
        if layout.empty and not len(self):
            return self._around([layout.empty])
        if not self._follows_r():
            return self._around(shown_grid(self, layout.by_row))
        most = MOST_ROWS if layout.by_row else _MOST_CELLS // self.shape[1]
        shown = self if len(self) <= most else self.iloc[:most]
        cut = [f"Only the first {most:,} of {len(self):,} rows are shown."] * (shown is not self)
        body = layout.body(pd.DataFrame(shown), layout.digits if digits is None else digits, stars)
        return [*self._around(body), *note_lines(cut)]

    def _exported(self) -> list[Part]:
        if not self._follows_r():
            return self._around([frame_grid(self)])
        body = self._layout.body(pd.DataFrame(self), self._layout.digits, True)
        return self._around(with_values(body, self))

    def __repr__(self) -> str:
        if self._follows_r() or (self._layout.empty and not len(self)):
            return as_text(self._parts())
        return as_text(self._around([frame_text(self, self._layout.by_row)]))

    def _repr_html_(self) -> str:
        if self._follows_r():
            return as_html(self._parts())
        above, below = (as_html(lines) if lines else "" for lines in self._margins())
        return f"<div>{above}{frame_html(self, self._layout.by_row)}{below}</div>"

    def format(self, digits: int | None = None, signif_stars: bool = True) -> str:
        """The printout with other digits, or without significance stars."""
        return as_text(self._parts(digits, signif_stars)) if self._follows_r() else repr(self)

    # Other forms

    def _tidy(self, level: float | None) -> ResultTable:
        layout = self._layout
        notes = [
            replace(n, key=layout.label) if isinstance(n, RowCaution) and n.key is None else n
            for n in self._notes
        ]
        return result_table(layout.tidy(pd.DataFrame(self), level), notes=notes)

    @property
    def plot(self) -> Any:
        """Draw the rows as intervals if they are estimates with limits, and else as pandas does."""
        wanted = self._layout.intervals
        has_limits = wanted is not None and all(name in self for name in wanted.columns)
        return (_IntervalPlots if has_limits else pd.plotting.PlotAccessor)(self)


class _IntervalPlots(pd.plotting.PlotAccessor):
    """pandas' plots of a table, of which the default one is replaced by its intervals."""

    def __init__(self, table: ResultTable) -> None:
        super().__init__(table)
        self.table = table

    def __call__(self, ax: Any = None, *arguments: Any, **options: Any) -> Figure | Any:
        from lmpy.plots.emmip import draw_tables

        if arguments or options or isinstance(ax, str):
            first = {"ax": ax} if not (arguments or isinstance(ax, str)) else {"x": ax}
            return super().__call__(**dict(zip(("y", "kind"), arguments)), **first, **options)
        return draw_tables([self.table], ax)


def _is_drawn_from(values: Any, built: Any) -> bool:
    """Whether a column holds only numbers that it was built with. Labels may be anything."""
    if built is None:
        return bool(values.dtype.kind == "f")
    if (built := np.asarray(built)).dtype.kind not in "fi":
        return True
    # R's layouts have no place for pandas' NA, which makes a column "mixed".
    if pd.api.types.infer_dtype(values, skipna=False) not in ("floating", "integer"):
        return False
    values = values.astype(float)
    return np.array_equal(values, built, equal_nan=True) or bool(
        np.isin(values[~np.isnan(values)], built).all()
    )


def result_table(
    data: Any,
    index: Any = None,
    columns: Any = None,
    *,
    notes: Note | Sequence[Note] = (),
    by_row: bool = False,
) -> ResultTable:
    """Any DataFrame as one of lmpy's tables, which keeps small digits and has every export.

    Parameters
    ----------
    data, index, columns
        As for a DataFrame. Arrays are not copied. `data` may also be a polars frame or a pyarrow
        Table.
    notes : list of str, optional
        Lines for below the table. By default, one of lmpy's tables keeps those that it has.
    by_row : bool
        Whether it has a row for each row of the data, so that a long one prints only its ends.

    Returns
    -------
    ResultTable
        A DataFrame.

    Examples
    --------
    >>> from lmpy import datasets, result_table
    >>> means = datasets.load("cats").groupby("Sex", observed=True).mean()
    >>> print(result_table(means).to_markdown())
    | Sex  |   Bwt |    Hwt |
    | :--- | ----: | -----: |
    | F    | 2.360 |  9.202 |
    | M    | 2.900 | 11.323 |
    """
    notes = [notes] if isinstance(notes, Note) else notes
    if isinstance(data, ResultTable):
        notes = [*cautions_among(data._notes), *notes] if notes else data._notes
    elif not isinstance(data, np.ndarray | dict | list | pd.DataFrame):
        frame = nw.from_native(data, eager_only=True, pass_through=True)
        if isinstance(frame, nw.DataFrame):
            data = {column.name: column.to_numpy() for column in frame.iter_columns()}
    # Each table has axes of its own, so that naming them changes no other.
    axes = (axis.view() if isinstance(axis, pd.Index) else axis for axis in (index, columns))
    table = ResultTable(data, *axes, copy=False)
    if notes:
        table._notes = notes
    if by_row:
        table._layout = BY_ROW
    return table


def notes_of(table: Any) -> Sequence[Note]:
    """The notes of a table as records, and none for anything else."""
    return table._held_notes() if isinstance(table, ResultTable) else ()
