"""Whatever pandas does to a table, it prints and exports what it holds, with its cautions."""

import io
import pickle
import re
import shutil
import subprocess
from functools import cache

import docx
import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from support import dataset

import lmpy
from lmpy import LmpyError, ResultTable, lm, result_table, tidy

pytestmark = pytest.mark.filterwarnings("ignore:The inplace keyword")
CARS, LOOMS = dataset("mtcars"), dataset("warpbreaks")
MARKUP = "<b>50% a_b & $x$</b>"


@cache
def chosen():
    """A fit whose caution concerns everything."""
    return lmpy.step(lm("breaks ~ wool * tension", LOOMS))


TABLES = {
    "anova": lambda m: m.anova(),
    "type 2": lambda m: m.anova(type=2, vcov="HC3"),
    "comparison": lambda m: lmpy.anova(m.update(". ~ wool"), m),
    "hypothesis": lambda m: m.linear_hypothesis("woolB = 0"),
    "drop1": lambda m: m.drop1(test="F"),
    "delta": lambda m: m.delta_method(["woolB / 1e7", "tensionM"], rhs=0),
    "confint": lambda m: m.confint(),
    "coefficients": lambda m: m.summary().coefficients,
    "tidy": lambda m: m.tidy(conf_int=True),
    "means": lambda m: m.emmeans("tension", by="wool"),
    "pairs": lambda m: m.emmeans("tension").pairs(),
    "letters": lambda m: m.emmeans("tension").cld(),
    "joint tests": lambda m: m.joint_tests(),
    "tukey": lambda m: m.tukey_hsd("tension"),
    "effect sizes": lmpy.eta_squared,
    "slopes": lambda m: m.avg_slopes(),
    "predictions": lambda m: m.predict(LOOMS.iloc[::20], interval="confidence"),
    "augment": lambda m: m.augment(newdata=LOOMS.iloc[::20], interval="confidence"),
}


def last_number(table):
    return table.select_dtypes("float").columns[-1]


def in_place(change):
    def changed(table):
        change(table)
        return table

    return changed


CHANGES = {
    "none": lambda t: t,
    "first row": lambda t: t.iloc[:1],
    "reversed": lambda t: t.iloc[::-1],
    "no rows": lambda t: t.iloc[:0],
    "one column": lambda t: t[[last_number(t)]],
    "rounded": lambda t: t.round(2),
    "nullable": lambda t: t.convert_dtypes(),
    "arrow": lambda t: t.convert_dtypes(dtype_backend="pyarrow"),
    "renumbered": lambda t: t.reset_index(),
    "transposed": lambda t: t.T,
    "twice": lambda t: pd.concat([t, t]),
    "merged": lambda t: t.assign(k=1).merge(pd.DataFrame({"k": [1], "more": [2]}), on="k"),
    "pivoted": lambda t: t.assign(k=range(len(t))).pivot(columns="k", values=last_number(t)),
    "pickled": lambda t: pickle.loads(pickle.dumps(t)),
    "sorted in place": in_place(lambda t: t.sort_values(last_number(t), inplace=True)),
    "dropped in place": in_place(lambda t: t.drop(columns=last_number(t), inplace=True)),
    "as text": in_place(lambda t: t.__setitem__(last_number(t), t[last_number(t)].map(str))),
    "relabelled": in_place(lambda t: setattr(t, "index", [f"r{i}" for i in range(len(t))])),
}


def in_word(table, **options):
    table.to_docx(file := io.BytesIO(), **options)
    return " ".join(docx.Document(file).element.body.itertext())


def in_excel(table, **options):
    table.to_excel(file := io.BytesIO(), **options)
    sheets = openpyxl.load_workbook(file)
    return " ".join(str(value) for sheet in sheets for row in sheet.values for value in row)


OUTLETS = {
    "text": repr,
    "notebook": lambda t: t._repr_html_(),
    "quarto": lambda t: t._repr_markdown_(),
    "marimo": lambda t: t._display_()._mime_()[1],
    "latex": lambda t: t.to_latex(),
    "html": lambda t: t.to_html(),
    "markdown": lambda t: t.to_markdown(),
    "string": lambda t: t.to_string(),
}
FILES = {"word": in_word, "excel": in_excel}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("name", TABLES)
def test_a_caution_survives_every_change_in_every_format(name, change):
    table = CHANGES[change](TABLES[name](chosen()))
    assert "selection" in [caution.cause for caution in table.cautions]
    for outlet, shown in (OUTLETS | (FILES if change in ("none", "as text") else {})).items():
        assert "A search chose" in shown(table), outlet


@pytest.mark.parametrize("name", TABLES)
def test_an_added_column_is_shown_and_escaped(name):
    table = TABLES[name](chosen())
    table["mine"] = MARKUP
    for outlet, shown in (OUTLETS | FILES).items():
        assert "mine" in (text := shown(table)), outlet
        assert (MARKUP in text) == (outlet in ("text", "string", "word", "excel")), outlet


@pytest.mark.parametrize("name", TABLES)
def test_an_edited_cell_is_shown(name):
    table = TABLES[name](chosen())
    table.iloc[0, table.columns.get_loc(last_number(table))] = 777.0
    assert all("777" in shown(table) for shown in OUTLETS.values())


def test_rows_keep_rs_layout_and_other_values_do_not():
    table = lm("mpg ~ wt + hp", CARS).anova()
    assert "***" in repr(table.iloc[::-1]) and "***" in repr(table.query("Df == 1"))
    assert "e-16" not in repr(table.round(3)) and "Response: mpg" in repr(table.round(3))
    assert "<0.0001" not in repr(chosen().emmeans("tension").pairs().round(2))
    assert "Response" not in repr(table.T)


def test_the_tidy_form_follows_the_rows():
    fits = [lm(formula, CARS) for formula in ("mpg ~ wt", "mpg ~ wt + hp")]
    table = lmpy.anova(*fits)
    table.sort_values("RSS", inplace=True)
    assert tidy(table).set_index("term").rss.to_dict() == {m.formula: m.deviance() for m in fits}
    means = chosen().emmeans("tension")
    means.drop(index=0, inplace=True)
    assert tidy(means)["tension"].tolist() == ["M", "H"]
    strata = lmpy.aov("Y ~ V + N + Error(B/V)", dataset("oats")).anova()
    assert tidy(strata.iloc[::-1]).set_index("term").stratum["V"] == "B:V"


@pytest.mark.parametrize(
    "select",
    [
        lambda t, term: t.query("term == @term"),
        lambda t, term: t.set_index("term").loc[[term]],
        lambda t, term: t.iloc[::-1].reset_index(drop=True).query("term == @term"),
        lambda t, term: pd.concat([t, t]).query("term == @term"),
    ],
)
def test_a_caution_leaves_with_its_rows_and_never_before(select):
    table = tidy(lm("mpg ~ wt + gear", CARS.assign(gear=pd.Categorical(CARS.gear, ordered=True))))
    assert not select(table, "wt").notes
    assert [c.coefficients for c in select(table, "gear.L").cautions] == [("gear.L", "gear.Q")]
    assert table.iloc[2:].assign(term="renamed").cautions
    assert table.iloc[2:, 1:].reset_index(drop=True).iloc[:1].cautions


@pytest.mark.parametrize(
    "options",
    [
        {"index": False},
        {"float_format": "%.2e", "columns": ["term", "p_value"]},
        {"float_format": "{:.3g}".format, "na_rep": "-"},
        {"formatters": {"estimate": "{:.1f}".format}},
        {"header": False, "index": False},
        {"longtable": True},
        {"column_format": "lrrrr", "caption": "50% of it", "columns": ["term", "p_value"]},
    ],
)
def test_latex_with_pandas_options_is_escaped_and_keeps_digits_and_notes(options, tmp_path):
    table = tidy(lm("mpg ~ `a_b%`", CARS.assign(**{"a_b%": CARS.wt}), vcov="HC3"))
    text = table.to_latex(**options)
    assert "HC3" in text and "0.000000" not in text and not re.search(r"(?<!\\)_", text)
    if shutil.which("pdflatex"):
        start = r"\documentclass{article}\usepackage{booktabs,longtable}\begin{document}"
        (tmp_path / "t.tex").write_text(f"{start}\n{text}\\end{{document}}")
        command = ["pdflatex", "-halt-on-error", "t.tex"]
        subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, input=b"")


def test_pandas_options_change_every_format():
    table = lm("mpg ~ wt", CARS, vcov="HC3").confint()
    options = {"index": False, "float_format": "%.1f"}
    texts = [table.to_html(**options), table.to_markdown(**options), in_word(table, **options)]
    assert all("-6.9" in text and "wt" not in text and "HC3" in text for text in texts)


@pytest.mark.parametrize("engine", ["xlsxwriter", "openpyxl"])
def test_text_is_no_formula_in_pandas_layout(engine):
    result_table({"a": ["=1+1"]}).to_excel(file := io.BytesIO(), index=False, engine=engine)
    cell = openpyxl.load_workbook(file).active["A2"]
    assert (cell.value, cell.data_type) == ("=1+1", "s")


@pytest.mark.parametrize("kind", [pl.DataFrame, pa.table])
def test_other_frames_keep_their_names(kind):
    columns = {"a": [1.0, 2.0], "b": ["u", "v"]}
    assert result_table(kind(columns)).to_dict("list") == columns


def test_a_long_table_is_cut_on_display_but_exported_whole():
    table = lm("mpg ~ wt", CARS).predict({"wt": np.linspace(1, 5, 3000)}, interval="confidence")
    assert len(table._repr_markdown_().splitlines()) < 20 < 3000 < len(table.to_markdown())
    assert "3000 rows" in table._repr_markdown_()


def test_quarto_gets_every_line_and_no_typography():
    text = lm("mpg ~ `@a--b`", CARS.assign(**{"@a--b": CARS.wt})).summary()._repr_markdown_()
    assert "R-squared" in text and r"\@a\--b" in text


def test_quarto_wraps_a_long_label_and_leaves_the_numbers_their_room():
    name = "the weight of the car " * 4
    table = lm(f"mpg ~ `{name}`", CARS.assign(**{name: CARS.wt})).summary().coefficients
    _, rule, *rows = (line.split("|")[1:-1] for line in table._repr_markdown_().splitlines())
    assert len(rule) == 5 and len(rows) == 2
    # Pandoc gives each column the share of Word's 6.5 inches that it has of the dashes.
    dashes = np.array([len(cell.strip()) for cell in rule])
    digits = np.array([[len(cell.strip()) for cell in row] for row in rows]).max(axis=0)
    assert (468 * dashes / dashes.sum() > 6 * digits + 10.8)[1:].all()


def test_in_html_only_long_labels_wrap():
    name = "the weight of the car " * 4
    m = lm(f"mpg ~ `{name}`", CARS.assign(**{name: CARS.wt}))
    wrapping = re.findall(r"white-space:normal[^>]*>([^<]*)", m.anova()._repr_html_())
    assert [text.strip("`") for text in wrapping] == ["", name, "Residuals"]
    assert 'nowrap">1.293959e-10<' in m.glance()._repr_html_()


def test_to_string_writes_what_it_returns(tmp_path):
    table = chosen().tidy()
    table.to_string(tmp_path / "table.txt", encoding="utf-16")
    assert (tmp_path / "table.txt").read_text("utf-16") == table.to_string()


def test_a_set_of_fits_counts_the_cautions_that_it_leaves_out():
    rows = np.arange(100)
    d = pd.DataFrame({"y": np.sin(rows), "x": rows % 5 == 0, "g": rows // 5})
    with pytest.warns(lmpy.LmpyWarning, match="HC3 is NaN"):
        cautions = lmpy.lm_list("y ~ x | g", d).tidy(vcov="HC3").cautions
    assert [caution.cause for caution in cautions] == ["leverage one"] * 11 + ["more cautions"]


@pytest.mark.parametrize("name", ["tukey", "letters"])
def test_estimates_with_limits_plot_as_the_intervals_that_they_hold(name):
    table = TABLES[name](chosen()).iloc[1:]
    limits = table.filter(regex="lwr|upr|CL").to_numpy()
    for figure in (table.plot(), lmpy.plot(table)):
        bars = figure.axes[0].collections[0].get_segments()
        np.testing.assert_allclose([bar[:, 0] for bar in bars], limits)
        assert "A search chose" in figure.get_supxlabel()


def test_other_plots_are_pandas_own():
    table = TABLES["tukey"](chosen())
    assert (
        len(table.plot.bar(y="diff").patches) == len(table.plot(y="diff", kind="bar").patches) == 3
    )
    assert len(chosen().confint().plot().lines) == 2
    with pytest.raises(LmpyError, match="estimates with limits"):
        lmpy.plot(chosen().confint())


def test_every_table_is_of_the_one_class():
    assert all(isinstance(make(chosen()), ResultTable) for make in TABLES.values())


def test_limits_are_known_by_their_percentages_in_any_order():
    table = lm("mpg ~ wt", CARS).delta_method("2 * wt")
    turned = table.iloc[:, ::-1]
    assert tidy(turned)["conf_low"].item() == table["2.5 %"].item()
    assert tidy(table[["97.5 %"]]).columns[-1] == "conf_high"
    shown = [str(lmpy.model_table(t, statistic="conf_int")) for t in (table, turned)]
    assert shown[0] == shown[1]


def test_pandas_na_is_missing_in_a_table_of_models_and_in_a_plot():
    m = lm("breaks ~ wool * tension", LOOMS.iloc[9:])  # one cell is empty
    slopes, pairs = m.avg_slopes(by="tension"), m.emmeans("tension").pairs().confint()
    assert str(lmpy.model_table(slopes.convert_dtypes())) == str(lmpy.model_table(slopes))
    assert pairs.isna().any(axis=None) and pairs.convert_dtypes().plot().axes
