"""model_table: its cells, and their layout as text, LaTeX, HTML and Markdown."""

import re
import shutil
import subprocess
from xml.etree import ElementTree

import pandas as pd
import pytest
from support import base_frame, dataset

from lmpy import LmpyError, LmpyWarning, feols, ivreg, lm, model_table, rlm, tidy

CARS = dataset("mtcars")
SMALL, LARGE = lm("mpg ~ wt", CARS), lm("mpg ~ wt * hp + factor(cyl)", CARS)
AWKWARD = r"[<script>a_b & 5% $x$ | \# {~^} --"


def cells(*models, **options):
    return model_table(*models, **options).to_frame()


def awkward_table():
    m = lm("y ~ g", base_frame(g=pd.Categorical(["a", AWKWARD] * 4, ["a", AWKWARD])))
    renamed = {"(Intercept)": AWKWARD, "y": AWKWARD}
    return model_table(m, names=[AWKWARD], rename=renamed, caption=AWKWARD, notes=AWKWARD)


def test_cells_are_the_models_own_numbers():
    table = cells(SMALL, LARGE, vcov=[None, "HC3"])
    assert list(table["(1)"][:7]) == ["mpg", "37.285***", "(1.878)", "-5.344***", "(0.559)", "", ""]
    assert list(table["(1)"][-4:]) == ["32", "0.753", "0.745", "3.046"]
    robust = tidy(LARGE, vcov="HC3")
    assert list(table["(2)"][2:-5:2]) == [f"({error:.3f})" for error in robust["std_error"]]
    stars = [sum(p < bound for bound in (0.05, 0.01, 0.001)) for p in robust["p_value"]]
    assert [cell.count("*") for cell in table["(2)"][1:-5:2]] == stars
    assert list(table.loc["Standard errors"]) == ["Classical", "HC3"]


def test_what_goes_below_the_estimates():
    def below(statistic):
        return list(cells(SMALL, statistic=statistic, keep="wt", measures=[], stars=False)["(1)"])

    assert below("conf_int") == ["mpg", "-5.344", "[-6.486, -4.203]"]
    assert below("statistic")[2] == "(-9.559)"
    assert below("p_value")[2] == "(<0.001)"
    assert below(None) == ["mpg", "-5.344"]


def test_choosing_and_naming_rows():
    options = {"statistic": None, "measures": "aic", "rename": {"wt": "Weight"}}
    table = cells(
        {"A": SMALL, "B": LARGE}, keep=["factor(cyl)", "wt"], omit="factor(cyl)6", **options
    )
    assert list(table.index) == ["", "factor(cyl)8", "Weight", "AIC"]
    assert list(table.loc["AIC"].items())[0] == ("A", "166.029")


def test_an_interaction_has_one_row_in_either_order():
    table = cells([lm("mpg ~ 0 + wt * hp", CARS), lm("mpg ~ hp * wt", CARS)], statistic=None)
    assert list(table.index[1:5]) == ["(Intercept)", "wt", "hp", "wt:hp"]
    assert all(table.loc["wt:hp"]) and "hp:wt" not in table.index


def test_nothing_is_hidden():
    m = lm("mpg ~ 0 + I(1e6 * wt) + wt", CARS)
    assert list(cells(m)["(1)"][1:5]) == ["5.29e-06***", "(5.93e-07)", "NA", ""]
    assert "uncentred" in str(model_table(m)) and "aliased" in str(model_table(m))
    assert r"$5.29\times 10^{-6}$" in model_table(m).to_latex()
    assert cells(rlm("mpg ~ wt", CARS)).loc["Estimator", "(1)"] == "RLM"


def test_an_estimate_shares_its_decimals_with_its_error():
    def pair(scale, **options):
        return list(cells(lm(f"I(mpg * {scale}) ~ wt", CARS), keep="wt", **options)["(1)"][1:3])

    assert pair(5.3e-4) == ["-0.00283***", "(0.00030)"]
    assert pair(2.5e-3) == ["-0.0134***", "(0.0014)"]
    assert pair(2.5e-3, digits=3) == ["-0.013***", "(0.001)"]
    assert pair(5.3e-4, statistic="conf_int") == ["-0.00283***", "[-0.00344, -0.00223]"]
    assert pair(3e9) == ["-1.60e+10***", "(1.68e+09)"]
    level = lm("y ~ x", {"y": [1, 2, 2, 1], "x": [1, 2, 3, 4]})
    assert list(cells(level, keep="x")["(1)"][1:3]) == ["0.000", "(0.316)"]


def test_the_wide_layout():
    table = model_table({"A": SMALL, "B": lm("hp ~ qsec", CARS)}, layout="wide", conf_level=0.9)
    frame = table.to_frame()
    assert list(frame["A: mpg"].columns) == ["Estimate", "Std. error", "90% CI", "p"]
    assert list(frame.loc["wt"]) == ["-5.344***", "0.559", "[-6.293, -4.396]", "<0.001", *[""] * 4]
    assert list(frame.loc["Observations"][::4]) == ["32", "32"]
    assert r"\multicolumn{4}{c}{B: hp}" in table.to_latex() and 'colspan="4"' in table.to_html()
    assert "parentheses" not in str(table)


def test_rows_of_the_users_own():
    rows = {"Controls": [False, True], "Mean": [20.09, None], "Sample": "All", "Waves": (1, 2)}
    table = cells(SMALL, lm("cbind(mpg, hp) ~ wt", CARS), add_rows=rows)
    assert table.loc[list(rows)].to_numpy().tolist() == [
        ["No", "Yes", "Yes"],
        ["20.090", "", ""],
        ["All", "All", "All"],
        ["1", "2", "2"],
    ]


def titles(formula, rename, data=CARS):
    return list(cells(lm(formula, data), rename=rename, statistic=None, measures=[]).index[2:])


def test_a_title_is_carried_into_levels_transforms_and_interactions():
    wanted = ["Weight", "Cyl: 6", "Cyl: 8", "Weight × Cyl: 6", "Weight × Cyl: 8"]
    for key in ("cyl", "factor(cyl)"):
        assert titles("mpg ~ wt * factor(cyl)", {"wt": "Weight", key: "Cyl"}) == wanted
    assert titles("mpg ~ log(wt) + wt:hp", {"wt": "W"}) == ["log(W)", "W × hp"]
    assert titles("mpg ~ wt * factor(am)", {"factor(am)1": "Manual"})[2] == "wt × Manual"
    assert titles("mpg ~ wt * hp", {"wt": "W", "hp:wt": "Both"}) == ["W", "hp", "Both"]
    assert titles("mpg ~ wt + wt:factor(am)", {"wt:factor(am)": "Gap"}) == ["wt", "Gap: 1"]


def test_a_title_goes_only_to_its_own_variable():
    data = base_frame(g=["a", "x:b"] * 4, gx=[1, 5, 2, 2, 7, 1, 9, 4]).rename(columns={"z": "z z"})
    found = titles("y ~ g * x + gx + `z z`", {"g": "G", "x": "X", "z z": "Z"}, data)
    assert found == ["G: x:b", "X", "gx", "Z", "G: x:b × X"]


def test_a_factor_that_is_left_out_gets_a_row():
    table = cells(SMALL, LARGE, lm("mpg ~ wt + C(cyl)", CARS), keep="wt", measures=[])
    assert list(table.index) == ["", "wt", "", "factor(cyl)"]
    assert list(table.iloc[-1]) == ["No", "Yes", "Yes"]
    assert "Yes" not in str(model_table(SMALL, LARGE, omit="factor(cyl)6"))


def test_an_absorbed_factor_shares_a_row_with_its_dummies():
    absorbing = feols("mpg ~ wt | cyl + gear^am", CARS)
    table = cells(SMALL, LARGE, absorbing, omit="cyl", rename={"gear": "Gears"})
    assert list(table.loc["cyl"]) == ["No", "Yes", "Yes"]
    assert list(table.loc["Gears × am"]) == ["No", "No", "Yes"]
    assert list(map(bool, table.loc["Within R-squared"])) == [False, False, True]


def test_clustering_states_its_method_clusters_and_degrees_of_freedom():
    text = str(model_table(SMALL, LARGE, cluster="carb", keep="wt", methods=False))
    assert "carb (6 clusters), CR2" in text
    for heading, m in (("(1)", SMALL), ("(2)", LARGE)):
        df = m.summary(cluster="carb").coefficients.loc["wt", "df"]
        assert f"For {heading}: Degrees of freedom of t: {df:.1f}." in text
    text = str(model_table(SMALL, vcov="HC1", cluster="carb", methods=False))
    assert re.search(r"6 clusters.*HC1.* 5 degrees of freedom", text)


def test_a_classical_request_overrides_the_models_own_in_its_limits():
    clustered = lm("mpg ~ wt", CARS, cluster="carb")
    found = cells(clustered, vcov="const", statistic="conf_int")
    assert found.equals(cells(SMALL, statistic="conf_int"))


def test_a_dependence_is_named_though_its_aliased_row_is_left_out():
    text = str(model_table(lm("mpg ~ cyl + wt + factor(cyl)", CARS), omit="factor(cyl)"))
    assert re.search(r"Linearly dependent: .*cyl.*factor\(cyl\)", text)
    with pytest.warns(LmpyWarning, match="absorb"):
        absorbing = feols("mpg ~ I(2 * cyl) + wt | cyl", CARS)
    assert "absorb" in str(model_table(absorbing))


@pytest.mark.filterwarnings("ignore::lmpy.LmpyWarning")
def test_limits_bring_their_notes():
    weak = ivreg("mpg ~ wt | qsec", CARS)
    for table in (model_table(weak, layout="wide"), tidy(weak, conf_int=True)):
        assert "Anderson-Rubin set for wt" in str(table)
    assert str(tidy(SMALL, conf_int=True, cluster="carb")).count("CR2") == 1


def test_several_responses_take_a_column_each():
    assert list(cells(lm("cbind(mpg, hp) ~ wt", CARS)).iloc[0]) == ["mpg", "hp"]


def test_text_lines_up_the_decimal_points():
    lines = str(model_table(SMALL)).splitlines()[4:8]
    assert len({line.index(".") for line in lines}) == 1


def test_html_holds_the_same_cells_as_text():
    table = awkward_table()
    rows = ElementTree.fromstring(table.to_html()).iter("tr")
    found = [["".join(cell.itertext()) for cell in row] for row in rows]
    frame = table.to_frame()
    assert found == [["", AWKWARD], *map(list, zip(frame.index, frame[AWKWARD]))]


def test_markdown_escapes_users_text():
    text = awkward_table().to_markdown()
    rows = [line for line in text.splitlines() if line.startswith("|")]
    assert {len(re.split(r"(?<!\\)\|", row)) for row in rows} == {4}
    assert text.count(r"\[&lt;script&gt;a\_b &amp; 5% \$x\$ \| \\\# {\~\^} --") == 6


def test_latex_escapes_users_text():
    text = awkward_table().to_latex()
    assert text.count(r"{[}\textless{}script\textgreater{}a\_b \& 5\% \$x\$ \textbar{}") == 6
    assert re.findall(r"\\(\w+)rule", text) == ["top", "mid", "mid", "bottom"]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles(tmp_path):
    tables = awkward_table(), model_table(SMALL, LARGE, statistic="conf_int", label="tab:a_b")
    body = "".join(table.to_latex() for table in tables)
    preamble = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    (tmp_path / "t.tex").write_text(preamble + body + r"\end{document}")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-draftmode", "t.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


BAD = {
    "names has 2 entries for 1": {"names": ["a", "b"]},
    "vcov has 2 entries": {"vcov": ["HC1", "HC3"]},
    "'w' is not a coefficient or term": {"keep": "w"},
    "'hp' is not a coefficient or response": {"rename": {"hp": "Power"}},
    "Did you mean 'r_squared'": {"measures": "rsquared"},
    "statistic must be one of": {"statistic": "se"},
    "stars must be": {"stars": [5, 1]},
    "digits must be": {"digits": -1},
    "layout must be one of": {"layout": "across"},
    "add_rows must be a dict": {"add_rows": ["a"]},
    "add_rows has 2 entries in 'a' for 1": {"add_rows": {"a": [1, 2]}},
    "label must be a key": {"label": "a}b"},
}


@pytest.mark.parametrize("message", BAD)
def test_bad_input_is_named(message):
    with pytest.raises(LmpyError, match=message):
        model_table(SMALL, **BAD[message])


def test_it_needs_models():
    with pytest.raises(LmpyError, match="at least one"):
        model_table()
    with pytest.raises(LmpyError, match=r"Model \(2\) is a DataFrame"):
        model_table(SMALL, CARS)
