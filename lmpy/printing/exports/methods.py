"""The export methods that every result has."""

import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import IO, Any, Literal, TypeAlias, overload

import pandas as pd

from lmpy.printing.display import frame_grid
from lmpy.printing.exports.latex import bare_tabular, latex
from lmpy.printing.exports.markdown import markdown
from lmpy.printing.exports.report import Report
from lmpy.printing.grid import Grid
from lmpy.printing.html import as_html
from lmpy.support.errors import LmpyError

Target: TypeAlias = str | os.PathLike[str] | IO[Any]
Notes: TypeAlias = str | Sequence[str] | Literal[False] | None
TextFormat: TypeAlias = Literal["latex", "html", "markdown"]

WRITERS: dict[TextFormat, Callable[[Report], str]] = {
    "latex": latex,
    "html": lambda report: as_html(report.blocks, report.caption),
    "markdown": markdown,
}
_LABEL = re.compile(r"[\w:./+-]+", re.ASCII)


def check_caption(caption: Any, label: Any) -> None:
    """Refuse a caption that is not text, and a label that LaTeX would not take as a key."""
    if not isinstance(caption, str | None):
        raise LmpyError(f"caption must be text, not {caption!r}.")
    if not (label is None or isinstance(label, str) and _LABEL.fullmatch(label)):
        raise LmpyError(f'label must be a key such as "tab:models", not {label!r}.')


class Exportable:
    """An object that can be written as LaTeX, HTML, Markdown, Word and Excel."""

    def _exported(self) -> list[str | Grid]:
        """The lines and grids that a document has."""
        raise NotImplementedError

    def _figures(self) -> dict[str, float]:
        """Numbers that the printout gives only in sentences. A worksheet gives them cells too."""
        return {}

    def _as_report(
        self, caption: str | None, label: str | None, notes: Notes, **options: Any
    ) -> Report:
        if options:
            raise TypeError(f"The export got an unexpected keyword argument {min(options)!r}")
        check_caption(caption, label)
        return Report.of([*self._exported(), *as_lines(notes)], caption, label)

    def _as_text(self, kind: TextFormat, *heading: Any, **options: Any) -> str:
        """The export in a format of text. `heading` is the caption, the label and the notes."""
        return WRITERS[kind](self._as_report(*heading, **options))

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
        bare: bool = False,
        **options: Any,
    ) -> Any:
        """A LaTeX float, which needs the booktabs package. With a path, it is written there.

        With `bare`, it is only the tabular, for a float of your own. The notes are its last rows.
        """
        if not bare:
            return deliver(self._as_text("latex", caption, label, notes, **options), buf)
        if caption is not None or label is not None:
            raise LmpyError("A bare tabular has no caption or label. Put them in your own float.")
        return deliver(bare_tabular(self._as_report(None, None, notes, **options)), buf)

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
        html = self._as_text("html", caption, None, notes, **options)
        # A fragment cannot declare its encoding, so a file of it is plain ASCII.
        return deliver(html.encode("ascii", "xmlcharrefreplace").decode() if buf else html, buf)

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
        return deliver(self._as_text("markdown", caption, None, notes, **options), buf)

    def to_docx(
        self, path: Target, *, caption: str | None = None, notes: Notes = None, **options: Any
    ) -> None:
        """Write a Word document. It needs the `office` extra."""
        from lmpy.printing.exports.word import write_word

        write_word(self._as_report(caption, None, notes, **options), expanded(path))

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
        from lmpy.printing.exports.excel import write_excel

        if not is_for_xlsxwriter(target := expanded(excel_writer)):
            raise LmpyError(
                'to_excel() needs a path that ends in ".xlsx", or '
                'pd.ExcelWriter(path, engine="xlsxwriter").'
            )
        report = self._as_report(caption, None, notes, **options)
        if figures := self._figures():
            grid = frame_grid(pd.DataFrame({"Value": figures}, dtype=object))
            report = Report.of([*report.blocks, grid], report.caption or "", None)
        write_excel(report, target, sheet_name)


def as_lines(notes: Notes) -> list[str]:
    """The lines that `notes=` adds."""
    if isinstance(notes, bool):
        raise LmpyError(f"notes={notes} is for model_table(). Here it must be text to add.")
    return [] if notes is None else [notes] if isinstance(notes, str) else list(map(str, notes))


def expanded(target: Any) -> Any:
    """A path with its ~ written out. Anything else is left as it is."""
    is_path = isinstance(target, str | os.PathLike) and not isinstance(target, pd.ExcelWriter)
    return os.path.expanduser(target) if is_path else target


def is_for_xlsxwriter(target: Any) -> bool:
    """Whether XlsxWriter can write to this path, file or ExcelWriter."""
    if isinstance(target, pd.ExcelWriter):
        return bool(target.engine == "xlsxwriter")
    return not isinstance(target, str) or target.lower().endswith(".xlsx")


def deliver(text: str, target: Target | None, encoding: str = "utf-8") -> str | None:
    """Write the text to a path or an open file, or return it if there is none."""
    if target is None:
        return text
    if isinstance(target, str | os.PathLike):
        Path(target).expanduser().write_text(text, encoding)
    else:
        target.write(text)
    return None
