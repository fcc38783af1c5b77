"""A report as a worksheet: numbers in full, shown as printed, and text that is never a formula."""

import math
import re
from datetime import date
from functools import lru_cache
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from lmpy.printing.exports.report import Report
from lmpy.printing.grid import Cell, Column, Grid, text_width
from lmpy.support.errors import LmpyError

try:
    import xlsxwriter
    from xlsxwriter.exceptions import XlsxInputError
except ImportError as error:
    raise LmpyError('to_excel() needs XlsxWriter: pip install "lmpy[office]".') from error

_ROWS, _COLUMNS = 1_048_576, 16_384
_WIDEST = 60
_PROPERTIES = ("num_format", "bold", "top", "bottom")
_PLAIN_NUMBER = re.compile(r"-?(?:0|[1-9]\d*)(?:\.\d+)?(?:e[-+]\d+)?", re.ASCII)
_SHAPE = re.compile(r"\d+(\.\d+)?(e)?")
_ZEROS = str.maketrans("123456789", "0" * 9)


def write_excel(report: Report, target: Any, sheet_name: str) -> None:
    """Write a workbook of one sheet, or add the sheet to an open ExcelWriter."""
    lines = sum(1 if isinstance(b, str) else b.height + 3 for b in report.blocks)
    if lines > _ROWS or any(len(grid.with_labels()) > _COLUMNS for grid in report.grids):
        raise LmpyError(
            f"A worksheet holds {_ROWS:,} rows and {_COLUMNS:,} columns, which is too few for "
            "this table. Use to_csv()."
        )
    if isinstance(target, pd.ExcelWriter):
        _Sheet(target.book, sheet_name).write(report)
        return
    book = xlsxwriter.Workbook(target)
    _Sheet(book, sheet_name).write(report)
    book.close()


class _Sheet:
    """A new worksheet, filled from the top."""

    def __init__(self, book: Any, name: str) -> None:
        try:
            self.cells = book.add_worksheet(name)
        except XlsxInputError as error:
            raise LmpyError(f"sheet_name cannot be {name!r}. {error}") from error
        self.look = lru_cache(None)(lambda **properties: book.add_format(properties))
        self.row = 0
        self.widths: dict[int, int] = {}

    def write(self, report: Report) -> None:
        if report.caption:
            self._line(report.caption, self.look(bold=True))
        for above, block in zip([None, *report.blocks], report.blocks):
            self.row += isinstance(above, Grid)
            if isinstance(block, str):
                self._line(block, None)
            else:
                self._table(block.without_outer())
        for j, width in self.widths.items():
            self.cells.set_column(j, j, min(width + 2, _WIDEST))

    def _line(self, text: str, look: Any) -> None:
        self.cells.write_string(self.row, 0, text, look)
        self.row += 1

    def _table(self, grid: Grid) -> None:
        columns = [half for column in grid.with_labels() for half in _halves(column)]
        for line in Grid(columns).spanning_lines():
            look = self.look(align="center_across", bold=True, top=1)
            for name, run in line:
                for j in run:
                    self._put(self.row, j, name if j == run.start else "", look)
            self.row += 1
        for j, column in enumerate(columns):
            self._column(j, column, grid)
        self.row += grid.height + 1

    def _column(self, j: int, column: Column, grid: Grid) -> None:
        align, alerted = "left" if column.left else "right", set(column.alerted())
        self._put(self.row, j, column.header, self.look(align=align, bold=True, top=1))
        marks, room = column.marks or [""] * grid.height, column.star_count
        last, looks = grid.height - 1, {}
        for i, (text, mark) in enumerate(zip(column.cells, marks)):
            value = _value(text, column.left)
            rules = int(i in grid.rules), int(i == last)
            key = _number_format(value, text, mark, room), i in alerted, *rules
            if key not in looks:
                looks[key] = self.look(align=align, **dict(zip(_PROPERTIES, key)))
            self._put(self.row + 1 + i, j, value, looks[key])
        longest = max(map(text_width, [column.header, *column.cells])) + room
        self.widths[j] = max(self.widths.get(j, 8), longest)

    def _put(self, row: int, j: int, value: Any, look: Any) -> None:
        if isinstance(value, float):
            self.cells.write_number(row, j, value, look)
        elif isinstance(value, str) and value:
            self.cells.write_string(row, j, value, look)
        else:
            self.cells.write(row, j, value, look)


def _halves(column: Column) -> list[Column]:
    """The column itself, or two if it holds intervals, so that each limit is a number."""
    pairs = [isinstance(c, Cell) and isinstance(c.value, tuple) for c in column.cells]
    if not any(pairs):
        return [column]
    lower, upper = list(column.cells), [""] * len(pairs)
    for i, cell in enumerate(column.cells):
        if pairs[i] and isinstance(cell, Cell):
            lower[i], upper[i] = map(Cell, cell.strip("[]").split(", "), cell.value)
    return [
        Column(column.header, lower, marks=column.marks, group=column.group),
        Column("", upper, group=column.group),
    ]


def _value(text: str, left: bool) -> Any:
    """What a cell holds: a finite number, a truth value or a date, or else its text."""
    if not isinstance(text, Cell):
        text = text.strip()
        return float(text) if not left and _PLAIN_NUMBER.fullmatch(text) else text
    value = text.value
    if not text or text.isspace():
        return ""
    if isinstance(value, float):
        return value if math.isfinite(value) else text.strip()
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, Real):  # a whole number of more digits, such as a key, would be changed
        return float(value) if abs(float(value)) < 1e15 else text.strip()
    if isinstance(value, date) and getattr(value, "tzinfo", None) is None and value.year >= 1900:
        return value
    return value if isinstance(value, str) else text.strip()


def _number_format(value: Any, text: str, mark: str, room: int) -> str:
    if isinstance(value, float):
        return _format_like(text.translate(_ZEROS), mark, room)
    if isinstance(value, date):
        return "yyyy-mm-dd hh:mm:ss" if ":" in text else "yyyy-mm-dd"
    return "General"


@lru_cache(1024)
def _format_like(text: str, mark: str, room: int) -> str:
    """The format that shows a number as it was printed, with its brackets and stars."""
    if not (shape := _SHAPE.search(text)):
        return "General"
    digits = "0.00E+00" if "<" in text else "0" + (shape[1] or "") + ("E+00" if shape[2] else "")
    if text.endswith(")"):
        space = "_*" * (room - 1)
        return rf"\({digits}\){space};\(-{digits}\){space}"
    return digits + (f'"{mark}"' if mark else "") + "_*" * (room - len(mark))
