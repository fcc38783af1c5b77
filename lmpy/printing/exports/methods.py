"""The export methods that every result has."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any, TypeAlias, overload

import pandas as pd

from lmpy.printing.exports.latex import latex
from lmpy.printing.exports.markdown import markdown
from lmpy.printing.exports.report import Report
from lmpy.printing.frames import frame_grid
from lmpy.printing.grid import Grid
from lmpy.printing.html import as_html
from lmpy.support.errors import LmpyError

Target: TypeAlias = str | os.PathLike[str] | IO[Any]
Notes: TypeAlias = str | Sequence[str] | None

_LABEL = re.compile(r"[\w:./+-]+", re.ASCII)


def check_caption(caption: Any, label: Any) -> None:
    """Refuse a caption that is not text, and a label that LaTeX would not take as a key."""
    if not isinstance(caption, str | None):
        raise LmpyError(f"caption must be text, not {caption!r}.")
    if not (label is None or isinstance(label, str) and _LABEL.fullmatch(label)):
        raise LmpyError(f'label must be a key such as "tab:models", not {label!r}.')


class Exportable:
    """An object that can be written as LaTeX, HTML, Markdown, Word and Excel.

    One that is also a DataFrame leaves an export to pandas when it is given any of pandas' options.
    """

    def _exported(self) -> list[str | Grid]:
        """The lines and grids that a document has."""
        raise NotImplementedError

    def _figures(self) -> dict[str, float]:
        """Numbers that the printout gives only in sentences. A worksheet gives them cells too."""
        return {}

    def _as_report(self, caption: str | None, label: str | None, notes: Notes) -> Report:
        check_caption(caption, label)
        return Report.of([*self._exported(), *_as_lines(notes)], caption, label)

    @overload
    def to_latex(self, buf: None = None, **options: Any) -> str: ...
    @overload
    def to_latex(self, buf: Target, **options: Any) -> None: ...
    def to_latex(
        self,
        buf: Target | None = None,
        *,
        caption: str | None = None,
        label: str | None = None,
        notes: Notes = None,
        **options: Any,
    ) -> Any:
        """A LaTeX float, which needs the booktabs package. With a path, it is written there."""
        if options or isinstance(caption, tuple) and isinstance(self, pd.DataFrame):
            frame = self._for_pandas("to_latex", options, notes=notes)
            return frame.to_latex(buf, caption=caption, label=label, **options)
        return _deliver(latex(self._as_report(caption, label, notes)), buf)

    @overload
    def to_html(self, buf: None = None, **options: Any) -> str: ...
    @overload
    def to_html(self, buf: Target, **options: Any) -> None: ...
    def to_html(
        self,
        buf: Target | None = None,
        *,
        caption: str | None = None,
        notes: Notes = None,
        **options: Any,
    ) -> Any:
        """An HTML fragment that needs no style sheet. With a path, it is written there."""
        if options:
            frame = self._for_pandas("to_html", options, caption=caption, notes=notes)
            return frame.to_html(buf, **options)
        report = self._as_report(caption, None, notes)
        html = as_html(report.blocks, report.caption)
        # A fragment cannot declare its encoding, so a file of it is plain ASCII.
        return _deliver(html.encode("ascii", "xmlcharrefreplace").decode() if buf else html, buf)

    @overload
    def to_markdown(self, buf: None = None, **options: Any) -> str: ...
    @overload
    def to_markdown(self, buf: Target, **options: Any) -> None: ...
    def to_markdown(
        self,
        buf: Target | None = None,
        *,
        caption: str | None = None,
        notes: Notes = None,
        **options: Any,
    ) -> Any:
        """Markdown with pipe tables. With a path, it is written there."""
        if options:
            frame = self._for_pandas("to_markdown", options, caption=caption, notes=notes)
            return frame.to_markdown(buf, **options)
        return _deliver(markdown(self._as_report(caption, None, notes)), buf)

    def to_docx(self, path: Target, *, caption: str | None = None, notes: Notes = None) -> None:
        """Write a Word document. It needs the `office` extra."""
        from lmpy.printing.exports.word import write_word

        write_word(self._as_report(caption, None, notes), _expanded(path))

    def to_excel(
        self,
        excel_writer: Target | pd.ExcelWriter,
        sheet_name: str = "Sheet1",
        *,
        caption: str | None = None,
        notes: Notes = None,
        **options: Any,
    ) -> None:
        """Write a workbook, or a sheet of an open one. It needs the `office` extra."""
        target = _expanded(excel_writer)
        if options or isinstance(self, pd.DataFrame) and not _is_for_xlsxwriter(target):
            frame = self._for_pandas("to_excel", options, caption=caption, notes=notes)
            return self._pandas_excel(frame, target, sheet_name, options)
        from lmpy.printing.exports.excel import write_excel

        if not _is_for_xlsxwriter(target):
            raise LmpyError(
                'to_excel() needs a path that ends in ".xlsx", or '
                'pd.ExcelWriter(path, engine="xlsxwriter").'
            )
        report = self._as_report(caption, None, notes)
        if figures := self._figures():
            grid = frame_grid(pd.DataFrame({"Value": figures}, dtype=object))
            report = Report.of([*report.blocks, grid], report.caption or "", None)
        return write_excel(report, target, sheet_name)

    def _for_pandas(self, method: str, options: dict[str, Any], **own: Any) -> pd.DataFrame:
        """The plain DataFrame, if this is one and none of lmpy's `own` options were given."""
        if not isinstance(self, pd.DataFrame):
            raise TypeError(f"{method}() got an unexpected keyword argument {min(options)!r}")
        if given := [name for name, value in own.items() if value is not None]:
            reason = f"{min(options)}=" if options else "this kind of workbook"
            raise LmpyError(f"With {reason}, {method}() is pandas' own, which has no {given[0]}=.")
        return pd.DataFrame(self)

    def _pandas_excel(
        self, frame: pd.DataFrame, target: Any, sheet_name: str, options: dict[str, Any]
    ) -> None:
        """pandas' layout. Where the workbook is ours to make, it keeps its text and its notes."""
        is_theirs = isinstance(target, pd.ExcelWriter) or not _is_for_xlsxwriter(target)
        if is_theirs or options.keys() & {"engine", "engine_kwargs", "storage_options"}:
            frame.to_excel(target, sheet_name=sheet_name, **options)
            return
        from lmpy.printing.exports.excel import text_safe_writer

        lines = [line for line in self._as_report("", None, None).blocks if isinstance(line, str)]
        with text_safe_writer(target, sheet_name, lines) as writer:
            frame.to_excel(writer, sheet_name=sheet_name, **options)


def _as_lines(notes: Notes) -> list[str]:
    return [] if notes is None else [notes] if isinstance(notes, str) else list(map(str, notes))


def _expanded(target: Any) -> Any:
    is_path = isinstance(target, str | os.PathLike) and not isinstance(target, pd.ExcelWriter)
    return os.path.expanduser(target) if is_path else target


def _is_for_xlsxwriter(target: Any) -> bool:
    if isinstance(target, pd.ExcelWriter):
        return bool(target.engine == "xlsxwriter")
    return not isinstance(target, str) or target.lower().endswith(".xlsx")


def _deliver(text: str, target: Target | None) -> str | None:
    if target is None:
        return text
    if isinstance(target, str | os.PathLike):
        Path(target).expanduser().write_text(text, encoding="utf-8")
    else:
        target.write(text)
    return None
