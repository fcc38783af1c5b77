"""A table on the page: spanning headings, TeX in labels, odd characters, and what fits."""

import io
import pickle
import re
import shutil
import subprocess
import sys
import unicodedata
import warnings
from xml.etree import ElementTree

import docx
import numpy as np
import openpyxl
import pytest
from support import dataset

from lmpy import LmpyError, LmpyWarning, TeX, feols, lm, model_table, tukey_hsd
from lmpy.printing.tex import latex_text, with_font_warning

CARS = dataset("mtcars")
M = lm("mpg ~ wt * factor(am)", CARS)
needs_latex = pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")


def compiled(body, folder):
    """pdflatex's log of a document with this body."""
    preamble = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    (folder / "t.tex").write_text(preamble + body + r"\end{document}", "utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "t.tex"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-1500:]
    assert "too large" not in done.stdout and "Overfull" not in done.stdout, done.stdout
    return done.stdout


def in_word(table):
    table.to_docx(file := io.BytesIO())
    return docx.Document(file)


def traffic_deaths(**options):
    """Stock and Watson's Table 10.1, from those of its variables that are bundled."""
    d = dataset("Fatalities").eval("rate = 1e4 * fatal / pop")
    d = d.assign(age=np.floor(d.drinkage))
    laws, economy = "beertax + factor(age) + jail", "unemp + log(income)"
    both = ["beertax", f"{laws} + {economy}", laws, f"beertax + drinkage + jail + {economy}"]
    fits = [feols(f"rate ~ {x} | state + year", d, cluster="state") for x in both]
    fits.append(fits[1].update(subset="year %in% c(1982, 1988)"))
    within = feols("rate ~ beertax | state", d, cluster="state")
    return model_table(lm("rate ~ beertax", d), within, *fits, **options)


TITLED = {
    "rename": {
        "rate": "Traffic deaths per 10,000 residents",
        "jail": "Mandatory jail for a first conviction",
        "log(income)": "Real income per capita (logarithm)",
    },
    "spans": {"Pooled": 1, "Fixed effects": range(2, 8)},
    "reference_levels": True,
    "caption": "The effect of drunk driving laws on traffic deaths",
}


@needs_latex
@pytest.mark.parametrize("options", [{}, TITLED])
def test_seven_columns_fit_between_the_margins_of_one_page(options, tmp_path):
    table = traffic_deaths(**options)
    assert len(table.notes) <= 6
    text = table.to_latex()
    assert text.count(r"\begin{table}") == text.count(r"\begin{tabular}") == 1
    # Without the box that hides its width, a table that passes the margins is overfull.
    assert "(1 page" in compiled(text.replace(r"\makebox[\linewidth]{%", r"\mbox{%"), tmp_path)


@pytest.mark.parametrize("options", [{}, TITLED])
def test_seven_columns_are_one_upright_table_in_word(options, tmp_path):
    table = traffic_deaths(**options)
    document = in_word(table)
    page, (whole,) = document.sections[0], document.tables
    assert page.page_width < page.page_height and len(whole.columns) == 8
    assert sum(c.width for c in whole.columns) <= page.page_width - 2 * page.left_margin
    if shutil.which("soffice"):
        table.to_docx(tmp_path / "t.docx")
        own_profile = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
        command = ["soffice", own_profile, "--headless", "--convert-to", "pdf", "t.docx"]
        subprocess.run(command, cwd=tmp_path, capture_output=True, check=True)
        assert len(re.findall(rb"/Type ?/Page\b", (tmp_path / "t.pdf").read_bytes())) == 1


@needs_latex
def test_tables_of_any_shape_fit_their_pages_in_one_size(tmp_path):
    rng, texts = np.random.default_rng(0), []
    for levels, columns, words in [(18, 2, 1), (24, 6, 3), (29, 1, 1), (45, 3, 12), (8, 13, 2)]:
        data = {"y": rng.normal(size=3 * levels), "g": np.arange(3 * levels) % levels}
        title = " ".join(["Wordy"] * words)
        fits, rename = [lm("y ~ factor(g)", data)] * columns, {"g": title, "y": title}
        table = model_table(fits, rename=rename, caption=title * 3, notes=[title] * 2)
        texts.append(table.to_latex())
        assert len(set(re.findall(r"\\smallskip\{(\\\w+)", texts[-1]))) == 1
    assert [text.count(r"\begin{table}") for text in texts[:2]] == [1, 1]
    compiled(r"\clearpage".join(texts), tmp_path)


@needs_latex
def test_a_label_without_spaces_does_not_push_the_numbers_off_the_page(tmp_path):
    text = model_table(M, rename={"wt": "long_name" * 15}).to_latex()
    compiled(text.replace(r"\makebox[\linewidth]{%", r"\mbox{%"), tmp_path)


def test_a_span_covers_its_columns_in_every_format():
    table = model_table({"A": M, "B": M, "C": M}, spans={"Left & co": ["A", 2]})
    assert r"\multicolumn{2}{c}{Left \& co}" in table.to_latex()
    assert r"\cmidrule(lr){2-3}" in table.to_latex()
    top = ElementTree.fromstring(table.to_html()).find(".//tr")
    assert [("".join(c.itertext()), c.get("colspan")) for c in top][1] == ("Left & co", "2")
    assert [c.text for c in in_word(table).tables[0].rows[0].cells] == ["", *["Left & co"] * 2, ""]
    assert list(table.to_frame()["Left & co"]) == ["A", "B"]
    assert str(table).splitlines()[1].strip() == "Left & co"
    wide = model_table(M, M, layout="wide", spans={"Both": [1, 2]})
    assert r"\multicolumn{8}{c}{Both}" in wide.to_latex()


def test_a_long_response_stands_once_above_its_columns():
    table = model_table(M, M, lm("hp ~ wt", CARS), rename={"mpg": "Miles per gallon"})
    for text in (str(table), table.to_latex(), table.to_html()):
        assert text.count("Miles per gallon") == 1
    table.to_excel(file := io.BytesIO())
    wanted = ["Miles per gallon", "Miles per gallon", "hp"]
    assert list(list(openpyxl.load_workbook(file).active.values)[1][1:]) == wanted
    assert list(table.to_frame().iloc[0]) == wanted
    assert table.to_markdown().count(wanted[0]) == table._repr_markdown_().count(wanted[0]) == 2


@needs_latex
def test_a_bare_tabular_goes_into_the_users_float(tmp_path):
    text = model_table(M, vcov="HC3", caption="Unused").to_latex(bare=True)
    assert text.startswith(r"\begin{tabular}") and text.endswith("\\end{tabular}\n")
    assert "heteroskedasticity" in text and "Unused" not in text
    assert "multicolumn" not in model_table(M, notes=False).to_latex(bare=True)
    others = M.anova().to_latex(bare=True), M.confint().to_latex(bare=True, index=False)
    compiled("".join(rf"\begin{{table}}{one}\end{{table}}" for one in (text, *others)), tmp_path)
    with pytest.raises(LmpyError, match="your own float"):
        M.anova().to_latex(bare=True, caption="C")
    with pytest.raises(LmpyError, match="one table, not 2"):
        tukey_hsd(lm("breaks ~ wool + tension", dataset("warpbreaks"))).to_latex(bare=True)


def with_tex_everywhere():
    beta = TeX(r"$\beta_{12}$")
    rename = {"wt": beta, "am": beta, "mpg": beta, "nobs": beta}
    m = lm("log(mpg) ~ wt * factor(am)", CARS)
    everywhere = {"names": [beta], "spans": {beta: 1}, "add_rows": {beta + "%": [beta]}}
    return model_table(m, rename=rename, caption=beta, notes=beta, **everywhere)


def test_tex_reaches_latex_and_is_text_elsewhere():
    table = pickle.loads(pickle.dumps(with_tex_everywhere()))
    latex = table.to_latex()
    assert latex.count(r"$\beta_{12}$") == 12 and r"$\beta_{12}$\% &" in latex
    assert r"log($\beta_{12}$)" in latex
    word = "".join(in_word(table).element.body.itertext())
    for text in (str(table), table.to_html(), table.to_markdown(), word):
        assert "β₁₂ × β₁₂: 1" in text and "beta" not in text
    table.to_excel(io.BytesIO())
    assert r"\$\textbackslash{}beta\$" in model_table(M, caption=r"$\beta$").to_latex()


def test_the_text_of_tex():
    sources = r"$\hat{\lambda}^2$", r"\textbf{Size} (\%)", r"$\Delta \log y$", r"$\bar R^2$"
    assert list(map(TeX, sources)) == ["λ\u0302²", "Size (%)", "Δ log y", "R\u0304²"]
    assert TeX(r"$\frac12$", "half") == "half"


@pytest.mark.parametrize("source", ["$x", "x}{", "5%", "a & b", "$\beta$", 3])
def test_tex_that_would_break_the_table_is_refused(source):
    with pytest.raises(LmpyError, match="TeX"):
        TeX(source)


def test_accents_become_commands_and_invisible_characters_go():
    found = map(latex_text, ["x\u0304", "β\u0302", "ế", "a\u200b\u200e\ufeff\ufe0fb", "e\u0301"])
    assert list(found) == [
        r"\={x}",
        r"\ensuremath{\hat{\ensuremath{\beta}}}",
        r"\'{\^{e}}",
        "ab",
        "é",
    ]
    with pytest.raises(LmpyError, match=r"U\+0336 COMBINING LONG STROKE OVERLAY on 'x'"):
        model_table(M, rename={"wt": "x\u0336"}).to_latex()
    with pytest.warns(LmpyWarning, match=r"U\+0416 CYRILLIC.*xelatex"):
        assert "Ж" in model_table(M, rename={"wt": "Ж"}).to_latex()


@needs_latex
def test_every_character_compiles_or_is_named(tmp_path):
    characters = [chr(code) for code in range(sys.maxunicode + 1)]
    unseen = [c for c in characters if unicodedata.category(c) in ("Cc", "Cf", "Zs", "Zl", "Zp")]
    marks = [*characters[0x300:0x370], *characters[0x20D0:0x20F1], *characters[0xFE00:0xFE10]]
    labels = [base + mark for base in ("", "x", "i", "β", "Δ", "1", "%", "é") for mark in marks]
    labels += [*characters[0xA0:0x2C00], *characters[0x1D400:0x1D800:7], *characters[0xFF01:0xFF5F]]
    lines = [latex_text(f"a{c}b") for c in unseen]
    assert all(with_font_warning(line) for line in lines)
    for label in labels:
        with warnings.catch_warnings():
            warnings.simplefilter("error", LmpyWarning)
            try:
                lines.append(with_font_warning(latex_text(label)))
            except (LmpyError, LmpyWarning) as named:
                assert re.search(r"U\+[0-9A-F]{4}", str(named))
    assert len(lines) > 1200
    compiled("\n\n".join([*lines, with_tex_everywhere().to_latex()]), tmp_path)
