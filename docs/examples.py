"""Run the manual's examples, and write what they print and draw into its pages.

    python docs/examples.py [PAGE ...]

The Python blocks of a page run in turn, as the cells of a notebook do. An `output` block directly
below one holds what it prints, its last expression included. An image directly below that, or
below the code, holds the last figure that it draws.
"""

import ast
import io
import re
import sys
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import chdir, redirect_stdout
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib
from matplotlib import pyplot
from matplotlib.figure import Figure
from PIL import Image

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE = re.compile(
    r"```python\n(?P<code>.*?)```"
    r"(?:\s*```output\n(?P<output>.*?)```)?"
    r"(?:\s*!\[[^\]]*\]\((?P<image>[^)]+)\))?",
    re.S,
)
_WIDEST, _DPI, _COLOURS = 800, 90, 64


class Outcome(NamedTuple):
    """An example as its page has it, with what it printed and the last figure that it drew."""

    example: re.Match[str]
    printed: str
    figure: Figure | None


def run(page: Path) -> Iterator[Outcome]:
    """Run a page's examples. Any files that they write go to the working directory."""
    scope: dict[str, Any] = {"__name__": "example"}
    for example in EXAMPLE.finditer(page.read_text(encoding="utf-8")):
        with redirect_stdout(io.StringIO()) as printed:
            value = _execute(example["code"], page.name, scope)
            if value is not None and not isinstance(value, Figure):
                print(repr(value))
        lines = (line.rstrip() for line in printed.getvalue().strip("\n").splitlines())
        yield Outcome(example, "\n".join(lines), pyplot.gcf() if pyplot.get_fignums() else None)
        pyplot.close("all")


def _execute(code: str, name: str, scope: dict[str, Any]) -> Any:
    """Run the code, and return the value of its last line if that is an expression."""
    *body, last = ast.parse(code).body
    if not isinstance(last, ast.Expr):
        return exec(compile(code, name, "exec"), scope)
    exec(compile(ast.Module(body, []), name, "exec"), scope)
    return eval(compile(ast.Expression(last.value), name, "eval"), scope)


def _save_small(figure: Figure, path: Path) -> None:
    figure.savefig(png := io.BytesIO(), dpi=min(_DPI, _WIDEST / figure.get_figwidth()))
    Image.open(png).convert("RGB").quantize(_COLOURS).save(path, optimize=True)


def refresh(page: Path) -> None:
    """Rewrite a page's outputs and pictures."""
    text, pieces, end = page.read_text(encoding="utf-8"), [], 0
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for example, printed, figure in run(page):
            if example["output"] is not None:
                pieces += [text[end : example.start("output")], printed, "\n"]
                end = example.end("output")
            if example["image"] and figure is not None:
                _save_small(figure, page.parent / example["image"])
    page.write_text("".join([*pieces, text[end:]]), encoding="utf-8")


if __name__ == "__main__":
    matplotlib.use("Agg")
    warnings.simplefilter("ignore")
    for one in [Path(name).resolve() for name in sys.argv[1:]] or PAGES:
        refresh(one)
