"""The manual's examples run, and its links lead somewhere."""

import re
from pathlib import Path

import pytest
from matplotlib import pyplot

from lmpy.design.functions.table import FUNCTIONS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
GUIDES = [ROOT / "docs" / name for name in ("from-r.md", "from-statsmodels.md")]


def examples(page):
    """Each Python block, and the output that is shown below it."""
    pattern = r"```python\n(.*?)```(?:\s*```output\n(.*?)```)?"
    return re.findall(pattern, page.read_text(encoding="utf-8"), flags=re.S)


def translations(page):
    """The second cell of each row, in the tables whose second column is headed "lmpy"."""
    for table in re.findall(r"(?m)(?:^\|.*\n)+", page.read_text(encoding="utf-8")):
        heading, _, *cells = (re.split(r"(?<!\\)\|", row)[2] for row in table.splitlines())
        if heading.strip() == "lmpy":
            yield from (cell.replace(r"\|", "|") for cell in cells)


@pytest.mark.filterwarnings("ignore::lmpy.LmpyWarning")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_and_print_what_is_shown(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    scope = {"__name__": "example"}
    for code, shown in examples(page):
        capsys.readouterr()
        exec(compile(code, page.name, "exec"), scope)
        if shown:
            assert capsys.readouterr().out.split() == shown.split()


@pytest.mark.parametrize("page", GUIDES, ids=lambda page: page.name)
def test_every_translated_call_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scope = {"__name__": "example"}
    for code, _ in examples(page):
        exec(code, scope)
    cells = list(translations(page))
    assert cells
    for cell in cells:
        calls = re.findall(r"`([^`]+)`", cell)
        assert calls, f"no call in {cell!r}"
        for call in calls:
            # As at a console, so that the result is printed too.
            exec(compile(call, call, "single"), scope)
            pyplot.close("all")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.S)
    targets = re.findall(r"\]\((?!http)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_every_formula_function_is_documented():
    page = (ROOT / "docs" / "formulas.md").read_text(encoding="utf-8")
    assert [name for name in FUNCTIONS if not re.search(rf"`{re.escape(name)}[`(]", page)] == []
