"""The rules of the public interface."""

import builtins
import doctest
import inspect
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest
from support import base_frame

import lmpy
from lmpy import LmResult, lm

NAMES = {
    "fit": "lm lm_chunked LmResult save load",
    "extract": "coef residuals fitted vcov sigma nobs df_residual deviance log_lik aic bic "
    "model_matrix model_frame effects update",
    "core": "summary confint predict anova",
    "influence": "hatvalues rstandard rstudent cooks_distance dffits dfbeta dfbetas covratio "
    "influence influence_measures outlier_test",
    "checks": "vif alias collinearity bptest ncv_test dwtest bgtest resettest normality_test "
    "boxcox lowess smooth_spline diagnose",
    "inference": "linear_hypothesis lrtest delta_method ellipse emmeans emtrends tukey_hsd",
    "reporting": "tidy glance augment model_table plot plots datasets",
    "selection": "extract_aic add1 drop1 step regsubsets mallows_cp cv compare select_then_infer",
    "resampling": "simulate bootstrap",
    "estimators": "rlm lad ridge lasso pcr gls iterative_wls nls",
    "errors": "LmpyError LmpyWarning",
}
KEYWORDS = {
    "lm": "formula data subset weights offset na_action contrasts tol singular_ok env",
    "lm_chunked": "formula source",
    "confint": "parm level adjust vcov",
    "predict": "newdata interval level se_fit type weights offset vcov scale",
    "anova": "test type vcov",
    "vcov": "type cluster lag",
    "plot": "which ax axes",
    "bootstrap": "method b statistic seed indices",
    **dict.fromkeys(("simulate", "cv", "compare", "select_then_infer", "lasso", "pcr"), "seed"),
}
MEMBERS = {
    "m": "coefficients residuals fitted_values rank df_residual formula",
    "summary(m)": "coefficients sigma r_squared adj_r_squared fstatistic format",
    "influence(m)": "hat sigma coefficients",
    "boxcox(m)": "lambda_ profile confint",
    "emmeans(m, 'g')": "table pairs contrast",
    "model_table(m)": "to_latex to_html to_markdown",
    "regsubsets(m)": "table",
    "cv(m, 'loo')": "mse",
    "bootstrap(m, 'gaussian', 20, seed=1)": "replicates se bias confint",
    **dict.fromkeys(
        (
            *(f"{test}(m)" for test in ("bptest", "ncv_test", "dwtest", "bgtest", "resettest")),
            *("normality_test(m)", "lrtest(m)", "linear_hypothesis(m, 'x = 1')"),
        ),
        "statistic df p_value",
    ),
}
METHODS = ("summary", "confint", "predict", "anova", "vcov", "update", "influence", "plot", "save")
FUNCTIONS = [
    pytest.param(module, name, id=f"{module.__name__}.{name}")
    for module in (lmpy, lmpy.plots, lmpy.datasets)
    for name in getattr(module, "__all__", ["load"])
    if inspect.isfunction(getattr(module, name))
]


def starred():
    scope = {}
    exec("from lmpy import *", scope)
    del scope["__builtins__"]
    return scope


def evaluate(code):
    return eval(code, {**starred(), "m": lm("y ~ x + g", base_frame()), "d": base_frame()})


@pytest.mark.parametrize("area", NAMES)
def test_every_name_exists(area):
    assert set(NAMES[area].split()) <= set(starred())


@pytest.mark.parametrize("name", KEYWORDS)
def test_every_keyword_exists(name):
    assert set(KEYWORDS[name].split()) <= set(inspect.signature(getattr(lmpy, name)).parameters)


@pytest.mark.parametrize("code", MEMBERS)
def test_every_member_exists(code, capsys):
    result = evaluate(code)
    assert [name for name in MEMBERS[code].split() if not hasattr(result, name)] == []
    assert capsys.readouterr().out == ""


def test_no_builtin_is_shadowed():
    assert set(starred()) & set(dir(builtins)) == set()


@pytest.mark.parametrize(("module", "name"), FUNCTIONS)
def test_an_unknown_keyword_is_a_type_error(module, name, monkeypatch, tmp_path):
    """Run the docstring's example, a call that is otherwise valid, with one keyword more."""
    function = getattr(module, name)
    examples = doctest.DocTestParser().get_examples(inspect.getdoc(function))
    for home in (lmpy, module, inspect.getmodule(function)):
        if getattr(home, name, None) is function:
            monkeypatch.setattr(home, name, partial(function, misspelt=1))
    monkeypatch.chdir(tmp_path)
    with pytest.raises(TypeError, match="misspelt"):
        exec("".join(example.source for example in examples), {})


@pytest.mark.parametrize(
    "call",
    [
        "lm('cbind(y, z) ~ x', d).summary",
        "lm('cbind(y, z) ~ x', d).predict",
        "lm('cbind(y, z) ~ x', d).confint",
        "emmeans(m, 'g').pairs",
        "emmeans(m, 'g').contrast",
        "emmeans(m, 'g').confint",
        "emmeans(m, 'g').test",
        "rlm('y ~ x', d).update",
        "nls('y ~ a * x', d, {'a': 1}).update",
        "lm_chunked('y ~ x', lambda: [d]).update",
    ],
)
def test_methods_that_pass_keywords_on_refuse_unknown_ones(call):
    method = evaluate(call)
    with pytest.raises(TypeError, match="misspelt"):
        method(misspelt=1)


@pytest.mark.parametrize("name", METHODS)
def test_a_method_is_the_function(name):
    assert getattr(LmResult, name) is getattr(lmpy, name)


@pytest.mark.parametrize("name", lmpy.plots.__all__)
def test_a_plot_takes_the_users_axes(name):
    assert {"ax", "axes"} & set(inspect.signature(getattr(lmpy.plots, name)).parameters)


def test_errors_are_value_errors():
    assert issubclass(lmpy.LmpyError, ValueError) and issubclass(lmpy.LmpyWarning, Warning)
    assert issubclass(lmpy.FormulaError, lmpy.LmpyError)
    assert issubclass(lmpy.NewLevelError, lmpy.LmpyError)


def test_import_loads_nothing_slow():
    code = "import sys, lmpy; print(*sys.modules)"
    root = Path(lmpy.__file__).parents[1]
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True, cwd=root).split()
    assert "lmpy.plots" in loaded
    slow = {"matplotlib", "scipy.stats", "scipy.optimize", "scipy.interpolate", "sklearn"}
    assert slow & set(loaded) == set()
