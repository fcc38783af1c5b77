"""Each export, read back: its cells, caption, legend and notes."""

import io
import re
import shutil
import subprocess
from xml.etree import ElementTree

import docx
import numpy as np
import openpyxl
import pandas as pd
import pytest
from markdown_it import MarkdownIt
from support import base_frame, dataset

import lmpy
from lmpy import LmpyError, anova, lm, model_table, result_table, tidy

CARS = dataset("mtcars")
M = lm("mpg ~ wt * hp + factor(cyl)", CARS)
BREAKS = lm("breaks ~ wool * tension", dataset("warpbreaks"))
LEVELS = ["a", "=1+1", "{=A1}", "001", "http://x.y", "*β ≥ 5% <b>_$|", "[x\x0by"]
AWKWARD = lm("y ~ g", base_frame(g=pd.Categorical([*LEVELS, "a"], LEVELS)))


def many_levels(n=52):
    rng = np.random.default_rng(1)
    return lm("y ~ factor(g)", {"y": rng.normal(size=3 * n), "g": np.arange(3 * n) % n})


def numbers_of(table):
    return table.select_dtypes("number").to_numpy().ravel()


def of_summary(found):
    return found, numbers_of(found.coefficients)


def of_frame(table):
    return table, numbers_of(table)


def of_test(test):
    return test, [test.statistic, test.p_value]


def of_parts(whole, parts):
    return whole, np.concatenate([numbers_of(part) for part in parts(whole)])


def of_models(**options):
    columns = ["estimate", "std_error", "p_value", "conf_low", "conf_high"]
    table = model_table(M, statistic=["std_error", "p_value", "conf_int"], **options)
    return table, [*tidy(M, conf_int=True)[columns].to_numpy().ravel(), M.r_squared]


# Each result, and numbers that a worksheet must hold in full.
RESULTS = {
    "summary": lambda: of_summary(M.summary(vcov="HC3")),
    "measures": lambda: (M.summary(), [M.sigma(), M.r_squared, M.summary().fstatistic.value]),
    "gls": lambda: of_summary(lmpy.gls("mpg ~ wt + hp", CARS).summary()),
    "rlm": lambda: of_summary(lmpy.rlm("mpg ~ wt", CARS).summary()),
    "nls": lambda: of_summary(lmpy.nls("mpg ~ a + b / wt", CARS, start={"a": 1, "b": 9}).summary()),
    "anova": lambda: of_frame(anova(M)),
    "hypothesis": lambda: of_frame(M.linear_hypothesis("wt = 0")),
    "means": lambda: of_frame(BREAKS.emmeans("~ tension | wool")),
    "pairs": lambda: of_parts(
        BREAKS.emmeans("pairwise ~ tension | wool"), lambda x: (x.emmeans, x.contrasts)
    ),
    "tukey": lambda: of_parts(BREAKS.tukey_hsd(), dict.values),
    "outliers": lambda: of_frame(M.outlier_test()),
    "test": lambda: of_test(M.bptest()),
    "confint": lambda: of_frame(M.confint()),
    "vcov": lambda: of_frame(M.vcov()),
    "tidy": lambda: of_frame(tidy(M, conf_int=True)),
    "glance": lambda: of_frame(M.glance()),
    "compare": lambda: of_frame(lmpy.compare(M, lm("mpg ~ wt", CARS))),
    "long": of_models,
    "wide": lambda: of_models(layout="wide"),
}


def sheet_of(result, **options):
    file = io.BytesIO()
    result.to_excel(file, **options)
    return openpyxl.load_workbook(file).active


def word_of(result, **options):
    file = io.BytesIO()
    result.to_docx(file, **options)
    return docx.Document(file)


def from_page(html):
    page = ElementTree.fromstring(f"<div>{html}</div>".replace("\x0b", " "))
    rows = [["".join(cell.itertext()) for cell in row] for row in page.iter("tr")]
    return rows, " ".join(page.itertext())


def from_html(result, **options):
    return from_page(result.to_html(**options))


def from_markdown(result, **options):
    return from_page(MarkdownIt().enable("table").render(result.to_markdown(**options)))


def from_word(result, **options):
    document = word_of(result, **options)
    rows = [[cell.text for cell in row.cells] for table in document.tables for row in table.rows]
    return rows, " ".join(line.text for line in document.paragraphs)


def from_latex(result, **options):
    text = re.sub(
        r"\\times 10\^\{(-?\d+)\}", lambda e: f"e{int(e[1]):+03}", result.to_latex(**options)
    )
    lines = [line[:-2] for line in text.splitlines() if line.endswith(r"\\")]
    plain = [re.sub(r"\\kern-[\d.]+em|\\enspace|\\rlap|[$^{}]", "", line) for line in lines]
    return [[cell.strip() for cell in line.split(" & ")] for line in plain], text


def from_excel(result, **options):
    rows = [["" if v is None else v for v in row] for row in sheet_of(result, **options).values]
    return rows, " ".join(str(row[0]) for row in rows)


TEXTS = [from_html, from_markdown, from_word, from_latex]


@pytest.mark.parametrize("name", RESULTS)
def test_a_worksheet_holds_the_numbers_in_full(name):
    result, wanted = RESULTS[name]()
    held = np.array([v for row in sheet_of(result).values for v in row if type(v) in (int, float)])
    for value in np.array(wanted)[np.isfinite(wanted)]:
        assert np.isclose(held, value, rtol=1e-15, atol=0).any(), value


@pytest.mark.parametrize("name", RESULTS)
def test_every_format_has_the_same_numbers(name):
    result, _ = RESULTS[name]()
    found = [
        {cell for row in read(result)[0] for cell in row if re.fullmatch(r"\(?-?\d+\.\d\S*", cell)}
        for read in TEXTS
    ]
    assert found[0] and all(cells == found[0] for cells in found)


@pytest.mark.parametrize("read", TEXTS)
def test_an_anova_table_reads_as_it_prints(read):
    rows, text = read(anova(lm("mpg ~ wt", CARS)))
    assert rows[1:] == [
        ["wt", "1", "847.73", "847.73", "91.375", "1.294e-10", "***"],
        ["Residuals", "30", "278.32", "9.28", "", "", ""],
    ]
    assert all(line in text for line in ("Analysis of Variance", "Response: mpg", "Signif. codes"))


@pytest.mark.parametrize("read", [*TEXTS, from_excel])
def test_caption_and_notes_reach_every_format(read):
    robust = {"vcov": "HC3"}
    for result in (M.summary(**robust), tidy(M, **robust), model_table(M, **robust)):
        _, text = read(result, caption="Fuel use", notes=["Motor Trend.", "1974."])
        assert re.search("Fuel use.*HC3.*Motor Trend.*1974", text, re.DOTALL)


@pytest.mark.parametrize("read", [from_html, from_markdown, from_word, from_excel])
def test_users_text_stays_text(read):
    rows, text = read(AWKWARD.emmeans("g"), caption="=2+2", notes="1. not a list")
    labels = [row[0].replace("_x000B_", " ").replace("\x0b", " ") for row in rows]
    assert {level.replace("\x0b", " ") for level in LEVELS} <= set(labels)
    assert "=2+2" in text and "1. not a list" in text


@pytest.mark.parametrize("options", [{}, {"index": False}])
def test_no_cell_is_a_formula_or_a_link(options):
    cells = [cell for row in sheet_of(tidy(AWKWARD.emmeans("g")), **options) for cell in row]
    assert {cell.data_type for cell in cells} == {"n", "s"}
    assert not any(cell.hyperlink for cell in cells)


def test_a_worksheet_shows_stars_and_brackets_on_numbers():
    sheet = sheet_of(model_table(lm("mpg ~ wt", CARS), add_rows={"Year": "1974"}))
    assert sheet["B5"].number_format == '0.000"***"'
    assert sheet["B6"].number_format.startswith(r"\(0.000\)")
    assert (sheet["B7"].value, sheet["B8"].value) == ("1974", 32)


def test_a_worksheet_keeps_the_kinds_of_the_data():
    day = pd.Timestamp("2024-03-01")
    columns = {"day": [day], "flag": [True], "n": [3], "far": [np.inf], "gap": [np.nan]}
    _, row = sheet_of(result_table(columns | {"zoned": [day.tz_localize("UTC")]})).values
    assert row == (day, True, 3, "Inf", None, "2024-03-01 00:00:00+00:00")


def test_an_export_has_the_rows_that_a_printout_cuts():
    x = np.random.default_rng(0).normal(size=(2, 1100))
    table = lm("y ~ x", {"y": x[0], "x": x[1]}).influence_measures()
    rows, text = from_html(table)
    assert "Only the first" in str(table) and "Only the first" not in text
    assert len(rows) == 1101


def test_a_column_added_in_place_is_exported():
    table = anova(lm("mpg ~ wt", CARS))
    table["remark"] = ["heavy", "rest"]
    assert [row[-1] for row in from_html(table)[0]] == ["remark", "heavy", "rest"]


@pytest.mark.parametrize("read", [*TEXTS, from_excel])
def test_an_empty_table_keeps_its_notes(read):
    assert "Nothing" in read(result_table(None, notes="Nothing."))[1]


def test_tables_share_a_workbook(tmp_path):
    with pd.ExcelWriter(tmp_path / "all.xlsx", engine="xlsxwriter") as book:
        M.summary().to_excel(book, sheet_name="Fit")
        anova(M).to_excel(book, "Tests")
        CARS.to_excel(book, sheet_name="Data")
    sheets = openpyxl.load_workbook(tmp_path / "all.xlsx")
    assert sheets.sheetnames == ["Fit", "Tests", "Data"]
    assert sheets["Tests"]["A1"].value == "Analysis of Variance Table"


def test_text_formats_are_written_to_a_path(tmp_path):
    table, path = model_table(M, caption="β"), tmp_path / "table"
    for write in (table.to_latex, table.to_markdown):
        assert write(path) is None and path.read_text("utf-8") == write()
    table.to_html(str(path))
    assert from_page(path.read_text("ascii")) == from_html(table)


def test_pandas_options_keep_the_notes(tmp_path):
    table = tidy(M, vcov="HC3")
    plain, options = pd.DataFrame(table), {"index": False, "float_format": "%.2f"}
    assert "HC3" in table.to_latex(caption="C", **options)
    assert 'class="dataframe x"' in table.to_html(classes="x")
    assert "HC3" in table.to_html(classes="x")
    table.to_excel(path := tmp_path / "t.xlsx", index=False)
    sheets = pd.read_excel(path, sheet_name=None)
    pd.testing.assert_frame_equal(sheets["Sheet1"], plain, check_dtype=False)
    assert "HC3" in sheets["Notes"].columns[0]
    with pd.ExcelWriter(path, engine="openpyxl") as book:
        table.to_excel(book)
    pd.testing.assert_frame_equal(pd.read_excel(path, index_col=0), plain, check_dtype=False)


def test_bad_input_is_named(tmp_path):
    with pytest.raises(TypeError, match="unexpected keyword argument 'index'"):
        M.summary().to_latex(index=False)
    with pytest.raises(LmpyError, match="caption must be text"):
        tidy(M).to_markdown(caption=1)
    with pytest.raises(LmpyError, match="sheet_name cannot be 'a/b'"):
        tidy(M).to_excel(tmp_path / "t.xlsx", "a/b")
    with pytest.raises(LmpyError, match="xlsx"):
        M.summary().to_excel(tmp_path / "t.xls")
    with pytest.raises(LmpyError, match="16,384 columns"):
        result_table(np.zeros((0, 16_385))).to_excel(tmp_path / "t.xlsx")
    assert not list(tmp_path.iterdir())


def test_a_long_or_wide_table_continues_without_loss():
    long = model_table(many_levels())
    rows, text = from_latex(long)
    assert text.count(r"\begin{table}") == 3
    assert [row for row in rows if row[1] != "(1)"] == from_html(long)[0][1:]
    wide = model_table([M] * 14)
    assert sum(len(table.columns) - 1 for table in word_of(wide).tables) == 14
    assert len(word_of(wide).tables) > 1


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles_and_fits_the_page(tmp_path):
    symbols = "≥ ≤ β Δ Α µ × ± − ² ₁ → ∞ √ ° € é ü ñ ł ę þ « – — “a” ’ ½ …"
    results = [make()[0] for make in RESULTS.values()]
    results += [
        AWKWARD.emmeans("g"),
        many_levels().summary(),
        model_table([M] * 9, caption=symbols),
    ]
    body = r"\clearpage".join(result.to_latex() for result in results)
    preamble = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    (tmp_path / "t.tex").write_text(preamble + body + r"\end{document}", "utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-draftmode", "t.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout
    assert "too large" not in done.stdout and "Overfull" not in done.stdout
