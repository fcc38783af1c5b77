"""The manual's examples run, its links lead somewhere, and its reference is complete."""

import doctest
import inspect
import re
import runpy
from functools import cache
from pathlib import Path

import pytest
from matplotlib import pyplot

import lmpy
from lmpy.expressions.functions.table import FUNCTIONS

ROOT = Path(__file__).parents[1]
GUIDES = [ROOT / "docs" / name for name in ("from-r.md", "from-statsmodels.md")]
EXAMPLES = runpy.run_path(str(ROOT / "docs" / "examples.py"))
PAGES = EXAMPLES["PAGES"]
PUBLIC = {
    **{name: getattr(lmpy, name) for name in lmpy.__all__},
    **{f"plots.{name}": getattr(lmpy.plots, name) for name in lmpy.plots.__all__},
    "datasets.load": lmpy.datasets.load,
}
FUNCTIONS_OF_LMPY = {name: value for name, value in PUBLIC.items() if inspect.isfunction(value)}


@cache
def anchors(page):
    """The anchor that GitHub gives each heading."""
    prose = re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.S)
    headings = re.findall(r"(?m)^#+ (.*)", prose)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def translations(page):
    """The second cell of each row, in the tables whose second column is headed "lmpy"."""
    for table in re.findall(r"(?m)(?:^\|.*\n)+", page.read_text(encoding="utf-8")):
        heading, _, *cells = (re.split(r"(?<!\\)\|", row)[2] for row in table.splitlines())
        if heading.strip() == "lmpy":
            yield from (cell.replace(r"\|", "|") for cell in cells)


@pytest.mark.filterwarnings("ignore::lmpy.LmpyWarning")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_and_print_what_is_shown(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for example, printed, figure in EXAMPLES["run"](page):
        if example["output"] is not None:
            assert printed.split() == example["output"].split(), "run: python docs/examples.py"
        assert figure is not None or not example["image"], example["image"]


@pytest.mark.parametrize("page", GUIDES, ids=lambda page: page.name)
def test_every_translated_call_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scope = {"__name__": "example"}
    for example in EXAMPLES["EXAMPLE"].finditer(page.read_text(encoding="utf-8")):
        exec(example["code"], scope)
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


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_to_headings(page):
    for target, anchor in re.findall(r"\]\(([\w/.-]*)#([^)]+)\)", page.read_text(encoding="utf-8")):
        assert anchors(page.parent / target if target else page).count(anchor) == 1, anchor


def test_the_api_reference_lists_every_public_name():
    listed = (ROOT / "docs" / "api.md").read_text(encoding="utf-8").split()
    assert [
        n for n, value in PUBLIC.items() if n not in listed and not inspect.ismodule(value)
    ] == []


@pytest.mark.parametrize("name", FUNCTIONS_OF_LMPY)
def test_a_public_function_has_a_numpydoc_docstring_with_an_example(name):
    function = FUNCTIONS_OF_LMPY[name]
    opening, *parts = re.split(r"(?m)^(\w[\w ]*)\n-{3,}\n", inspect.getdoc(function))
    sections, signature = dict(zip(parts[::2], parts[1::2])), inspect.signature(function)
    assert opening.strip()
    described = [
        line.partition(" : ")[0] for line in re.findall(r"(?m)^\S.*", sections["Parameters"])
    ]
    assert set(re.findall(r"\w+", " ".join(described))) == set(signature.parameters)
    assert ("Returns" in sections) == (signature.return_annotation is not None)
    shown = doctest.DocTestParser().get_examples(sections["Examples"])
    assert any(f"{function.__name__}(" in example.source for example in shown)


def test_every_formula_function_is_documented():
    page = (ROOT / "docs" / "formulas.md").read_text(encoding="utf-8")
    assert [name for name in FUNCTIONS if not re.search(rf"`{re.escape(name)}[`(]", page)] == []
