"""The formula language: R's terms, names and functions, and patsy's spellings."""

from pathlib import Path

import numpy as np
import pandas as pd
import patsy
import pytest
from support import assert_matches, base_frame, dataset, reference

from lmpy import FormulaError, LmpyError, lm, model_frame, model_matrix
from lmpy.formula.parser import parse
from lmpy.formula.terms import update_formula

R = reference("formula")
LINES = (Path(__file__).parents[1] / "reference" / "formulas.txt").read_text().splitlines()
cars, d = dataset("mtcars"), base_frame()


def keys(prefix):
    return [key.removeprefix(prefix) for key in R if key.startswith(prefix)]


@pytest.mark.filterwarnings("ignore::lmpy.LmpyWarning")
@pytest.mark.parametrize("line", LINES)
def test_formulas_equal_r(line, solver):
    name, formula = line.split("\t")
    frame = dataset(name)
    model = lm(formula, frame)
    assert_matches(model.coefficients, R[formula], rtol=1e-7)
    assert_matches(model.predict(frame.iloc[1:5]), R[f"predict {formula}"])


def test_functions_of_all_rows():
    model = lm("mpg ~ rank(hp) + seq_along(mpg) + ave(wt, cyl, am)", cars)
    assert_matches(model.coefficients, R["by position"])


def test_contrasts_argument():
    contrasts = {"wool": "contr.sum", "tension": [[1], [2], [5]]}
    model = lm("breaks ~ wool * tension", dataset("warpbreaks"), contrasts=contrasts)
    assert_matches(model.coefficients, R["contrasts"])
    assert list(model.update(". ~ wool").coefficients.index) == ["(Intercept)", "wool1"]
    with pytest.raises(LmpyError, match="woll, which is not a factor.*'wool'"):
        model.update(contrasts={"woll": "contr.sum"})
    with pytest.raises(LmpyError, match="for 2 levels, but tension has 3"):
        model.update(contrasts={"tension": [[1], [2]]})


def test_polynomial_contrasts_stay_polynomials_with_many_levels():
    frame = pd.DataFrame({"y": np.arange(60.0), "k": np.arange(60)})
    x = model_matrix(lm("y ~ ordered(k)", frame)).to_numpy()[:, 1:]
    np.testing.assert_allclose(x.T @ x, np.eye(59), atol=1e-12)
    # Multiplying an orthogonal polynomial by its argument reaches only its two neighbours.
    np.testing.assert_allclose(np.triu(x.T @ (frame.k.to_numpy()[:, None] * x), 2), 0, atol=1e-10)


@pytest.mark.parametrize("change", keys("update "))
def test_update(change):
    assert update_formula("y ~ x * z + offset(w) - 1", change) == R[f"update {change}"]["text"]


def test_update_can_remove_an_offset_and_change_arguments():
    model = lm("y ~ x + offset(z)", d, weights="w")
    assert model.update(". ~ . - offset(z)").formula == "y ~ x"
    plain = model.update(data=d.head(6), weights=None)
    assert plain.coefficients.equals(lm("y ~ x + offset(z)", d.head(6)).coefficients)


def test_stored_weights_follow_their_rows_into_other_data():
    model = lm("y ~ x", d, weights=d.w)
    np.testing.assert_allclose(model.update(data=d[::-1]).coefficients, model.coefficients)


@pytest.mark.parametrize("text", keys("deparse "))
def test_deparse(text):
    assert parse(text).text == R[f"deparse {text}"]["text"]


@pytest.mark.parametrize(
    "term",
    [
        "np.log(hp) + np.maximum(wt, 3)",
        'Q("hp")',
        "C(cyl)",
        "C(cyl, Sum)",
        "C(cyl, Sum(omit=0))",
        "C(cyl, Helmert)",
        "C(cyl, Diff)",
        "C(cyl, Poly)",
        "C(cyl, Treatment(1))",
        "C(cyl, levels=[8, 4, 6])",
        'C(kind, Treatment(reference="b"))',
        "center(hp) + standardize(wt) + standardize(disp, center=False, ddof=1)",
        "cr(hp, df=4)",
        "cr(hp, knots=[100, 150], constraints='center')",
        "cr(hp, df=4, constraints='center')",
        "cc(hp, df=4)",
        "te(cr(hp, df=3), cc(wt, df=2), constraints='center')",
        "bs(hp, df=5, include_intercept=True)",
    ],
)
@pytest.mark.filterwarnings("ignore::lmpy.LmpyWarning")
def test_patsy_spellings_give_patsys_columns(term):
    frame = cars.assign(kind=list("abcd") * 8)
    model, want = lm(f"mpg ~ {term}", frame), patsy.dmatrix(term, frame)
    np.testing.assert_allclose(model_matrix(model), want, atol=1e-10)
    np.testing.assert_allclose(model.predict(frame[3:5]), model.fitted_values[3:5])


def test_cr_spans_mgcvs_basis():
    assert_matches(lm("mpg ~ 0 + cr(hp, df=5)", cars).fitted_values.to_numpy(), R["mgcv cr"])


def test_functions_from_env():
    def hinge(x, at):
        x -= at  # changes its argument, which must not reach the data
        return np.maximum(x, 0)

    model = lm("y ~ hinge(z, at = k)", d, env={"hinge": hinge, "k": 3})
    same = lm("y ~ pmax(z - 3, 0)", base_frame())
    np.testing.assert_allclose(model.predict({"z": [5]}), same.predict({"z": [5]}))
    assert d.equals(base_frame())
    with pytest.raises(LmpyError, match="hinge is not a function"):
        lm("y ~ hinge(z, 3)", d)


def test_errors_have_a_caret_and_the_nearest_name():
    with pytest.raises(FormulaError) as caught:
        lm("mpg ~ wt + log(hpp)", cars)
    message, shown, caret = str(caught.value).splitlines()
    assert message.endswith("Did you mean 'hp'?")
    assert (shown, caret) == ("    mpg ~ wt + log(hpp)", " " * 19 + "^^^")


def test_model_frame():
    frame = model_frame(lm("log(y) ~ g + poly(x, 2)", d, weights="w", subset="x > 1"))
    assert list(frame) == ["log(y)", "g", "poly(x, 2)1", "poly(x, 2)2", "(weights)"]
    assert list(frame.index) == list(range(2, 9))
    assert list(frame["g"]) == list("bcabcab")


def test_a_matrix_or_frame_in_scope():
    named, plain = d[["x", "z"]], d[["x", "z"]].to_numpy()
    want = lm("y ~ x + z", d).coefficients.to_numpy()
    for name, suffixes in (("named", "xz"), ("plain", "12")):
        model = lm(f"y ~ {name}", d)
        np.testing.assert_allclose(model.coefficients, want)
        assert list(model.coefficients.index[1:]) == [name + suffix for suffix in suffixes]
    np.testing.assert_allclose(model.predict({"plain": plain}), model.fitted_values)
    with pytest.raises(LmpyError, match="must be numeric, but has g"):
        lm("y ~ mixed", d, env={"mixed": named.assign(g=d.g)})
