"""pandas' options in the exports of a table.

The common ones change the grid that lmpy sets. With any other, pandas sets the table, and lmpy
sees to it that the text is escaped, that small numbers keep their digits, and that the notes
follow.
"""

import os
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import replace
from typing import Any, cast

import numpy as np
import pandas as pd

from lmpy.printing.display import digit_keepers, frame_grid
from lmpy.printing.exports.markdown import markdown_text
from lmpy.printing.exports.methods import (
    WRITERS,
    Exportable,
    Notes,
    Target,
    TextFormat,
    as_lines,
    check_caption,
    deliver,
    expanded,
    is_for_xlsxwriter,
)
from lmpy.printing.exports.report import Report
from lmpy.printing.grid import Cell, Column, Grid
from lmpy.printing.tex import latex_figure, latex_text
from lmpy.support.errors import LmpyError

_FORMATS = {"na_rep", "float_format", "formatters"}
_GRID_OPTIONS = {"index", "columns", "header", *_FORMATS}


class FrameExports(Exportable):
    """The exports of a table that is also a DataFrame."""

    def _margins(self) -> tuple[list[str | Grid], list[str | Grid]]:
        """What stands above the table, and what stands below it."""
        raise NotImplementedError

    def _as_report(
        self, caption: str | None, label: str | None, notes: Notes, **options: Any
    ) -> Report:
        if not options or not _is_for_grid(options):
            return super()._as_report(caption, label, notes, **options)
        check_caption(caption, label)
        above, below = self._margins()
        grid = _grid(pd.DataFrame(self), **options)
        return Report.of([*above, grid, *below, *as_lines(notes)], caption, label)

    def _lines(self, notes: Notes) -> list[str]:
        """Every line of text that goes with the table."""
        above, below = self._margins()
        report = Report.of([*above, *below, *as_lines(notes)], "", None)
        return [block for block in report.blocks if isinstance(block, str)]

    def _as_text(self, kind: TextFormat, *heading: Any, **options: Any) -> str:
        caption, label, notes = heading
        if _is_for_grid(options) and not isinstance(caption, tuple):
            return super()._as_text(kind, *heading, **options)
        frame, lines = pd.DataFrame(self), self._lines(notes)
        if kind == "latex":
            return _pandas_latex(frame, lines, caption, label, options)
        above = WRITERS[kind](Report(caption, None, [])) + "\n" if caption else ""
        below = "\n\n" + WRITERS[kind](Report(None, None, lines)) if lines else ""
        if kind == "html":
            return f"{above}{frame.to_html(**_with_digits(frame, options))}{below}"
        return f"{above}{_escaped(frame, markdown_text).to_markdown(**options)}{below}"

    def to_string(self, buf: Any = None, **options: Any) -> Any:
        """pandas' text of the whole table, with the digits of small numbers and the notes."""
        frame = pd.DataFrame(self)
        encoding = options.pop("encoding", None) or "utf-8"
        text = "\n".join([frame.to_string(**_with_digits(frame, options)), *self._lines(None)])
        return deliver(text, buf, encoding)

    def to_excel(
        self,
        excel_writer: Target | pd.ExcelWriter,
        sheet_name: str = "Sheet1",
        *,
        caption: str | None = None,
        notes: Notes = None,
        **options: Any,
    ) -> None:
        """Write a workbook, or a sheet of an open one. It needs the `office` extra.

        With pandas' options or another engine, the sheet has only the table, so that it can be
        read back as data. The caption and the notes then get a sheet of their own.
        """
        target = expanded(excel_writer)
        if not options and is_for_xlsxwriter(target):
            return super().to_excel(target, sheet_name, caption=caption, notes=notes)
        lines = [*as_lines(caption), *self._lines(notes)]
        with _workbook(target, options) as book:
            _write_as_text(pd.DataFrame(self), book, sheet_name, **options)
            if lines:
                name = "Notes" if len(book.sheets) == 1 else f"{sheet_name[:25]} notes"
                name = "Notes 2" if sheet_name.lower() == name.lower() else name
                _write_as_text(pd.DataFrame(lines), book, name, index=False, header=False)
        return None


def _is_for_grid(options: Mapping[str, Any]) -> bool:
    return options.keys() <= _GRID_OPTIONS and options.get("header") is not False


def _grid(
    frame: pd.DataFrame,
    index: bool = True,
    columns: Any = None,
    header: Any = True,
    na_rep: str = "",
    float_format: str | Callable[[float], str] | None = None,
    formatters: Any = None,
) -> Grid:
    """The frame as a grid, under the options that have these names in pandas."""
    frame = frame if columns is None else frame[list(columns)]
    grid = frame_grid(frame if index else frame.reset_index(drop=True))
    if isinstance(float_format, str):
        float_format = float_format.__mod__ if "{" not in float_format else float_format.format
    if not isinstance(formatters, Mapping):
        formatters = dict(zip(frame.columns, formatters or ()))
    stubs = len(grid.columns) - frame.shape[1]
    made = [
        _formatted(column, values, formatters.get(name), float_format, na_rep)
        for column, (name, values) in zip(grid.columns[stubs:], frame.items())
    ]
    if header is not True:
        if len(header) != len(made):
            raise LmpyError(f"header has {len(header)} names for {len(made)} columns.")
        made = [replace(column, header=str(name)) for column, name in zip(made, header)]
    return replace(grid, columns=[*grid.columns[:stubs], *made])


def _formatted(column: Column, values: pd.Series, own: Any, of_floats: Any, missing: str) -> Column:
    write = own or (of_floats if values.dtype.kind == "f" else None)
    cells = [
        missing if absent else cell if write is None else Cell(str(write(value)), value)
        for cell, value, absent in zip(column.cells, values.tolist(), values.isna())
    ]
    return replace(column, cells=cells)


def _with_digits(frame: pd.DataFrame, options: dict[str, Any]) -> dict[str, Any]:
    """The options, with formatters for small numbers unless the user formats them."""
    if options.get("float_format") or options.get("formatters"):
        return options
    keepers = zip(frame.columns, digit_keepers(frame))
    return options | {"formatters": {name: keeper for name, keeper in keepers if keeper}}


def _escaped(frame: pd.DataFrame, escape: Callable[[str], str]) -> pd.DataFrame:
    def text(value: Any) -> Any:
        return escape(value) if isinstance(value, str) else value

    names = {"index": [*map(text, frame.index.names)], "columns": [*map(text, frame.columns.names)]}
    return frame.map(text).rename(index=text, columns=text).rename_axis(**names)


def _pandas_latex(
    frame: pd.DataFrame, lines: list[str], caption: Any, label: Any, options: dict[str, Any]
) -> str:
    """pandas' LaTeX. `escape=False` is the user's way to say that the text is LaTeX already."""
    escapes, columns = options.pop("escape", True) is not False, options.pop("columns", None)
    frame = frame if columns is None else frame[list(columns)]
    formats = {name: options.pop(name) for name in options.keys() & _FORMATS}
    grid = _grid(frame, index=False, **formats)
    levels = frame.index.nlevels * options.get("index", True)
    options.setdefault("column_format", "l" * levels + "".join("rl"[c.left] for c in grid.columns))
    cells = np.array([column.cells for column in grid.columns], dtype=object).T
    frame = pd.DataFrame(cells.reshape(frame.shape), frame.index, frame.columns, dtype=object)
    if escapes:
        frame, parts = _escaped(frame, latex_figure), tuple(map(latex_text, as_lines(caption)))
        caption = parts if isinstance(caption, tuple) else next(iter(parts), None)
        if isinstance(header := options.get("header"), list | tuple):
            options["header"] = [latex_text(str(name)) for name in header]
    text = cast(str, frame.to_latex(caption=caption, label=label, escape=False, **options))
    below = "".join(f"\\par{{\\footnotesize {latex_text(line)}\\par}}\n" for line in lines)
    body, end, rest = text.rpartition("\\end{table}")
    return f"{body}{below}{end}{rest}" if end else text + below


def _workbook(target: Any, options: dict[str, Any]) -> Any:
    """The user's open ExcelWriter, or a new one, which takes its own arguments from `options`."""
    own = {
        k: options.pop(k) for k in options.keys() & {"engine", "engine_kwargs", "storage_options"}
    }
    if isinstance(target, pd.ExcelWriter):
        return nullcontext(target)
    is_path = isinstance(target, str | os.PathLike)
    return pd.ExcelWriter(target, **({} if is_path else {"engine": "xlsxwriter"}) | own)


def _write_as_text(frame: pd.DataFrame, book: pd.ExcelWriter, name: str, **options: Any) -> None:
    """pandas' sheet, in which text that starts with = is not taken for a formula."""
    if book.engine == "xlsxwriter":
        sheet = book.sheets.get(name) or book.book.add_worksheet(name)
        sheet.add_write_handler(str, _write_string)
    frame.to_excel(book, sheet_name=name, **options)
    if book.engine == "openpyxl":
        ours = {*frame.columns, *frame.index, *frame.select_dtypes(exclude="number").values.flat}
        for cell in (cell for row in book.sheets[name].iter_rows() for cell in row):
            if cell.data_type == "f" and cell.value in ours:
                cell.data_type = "s"


def _write_string(sheet: Any, row: int, column: int, text: str, *look: Any) -> Any:
    """None leaves a blank to XlsxWriter."""
    return sheet.write_string(row, column, text, *look) if text else None
