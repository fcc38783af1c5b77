"""The manual's examples run, and its links lead somewhere."""

import re
from pathlib import Path

import pytest

from lmpy.design.functions.table import FUNCTIONS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.filterwarnings("ignore::lmpy.LmpyWarning")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_and_print_what_is_shown(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    scope = {"__name__": "example"}
    pattern = r"```python\n(.*?)```(?:\s*```output\n(.*?)```)?"
    for code, shown in re.findall(pattern, page.read_text(encoding="utf-8"), flags=re.S):
        capsys.readouterr()
        exec(compile(code, page.name, "exec"), scope)
        if shown:
            assert capsys.readouterr().out.split() == shown.split()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.S)
    targets = re.findall(r"\]\((?!http)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_every_formula_function_is_documented():
    page = (ROOT / "docs" / "formulas.md").read_text(encoding="utf-8")
    assert [name for name in FUNCTIONS if not re.search(rf"`{re.escape(name)}[`(]", page)] == []
