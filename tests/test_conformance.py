"""Every estimator against every function of a model, and against the options that they share.

Each cell agrees with a second way to one of its numbers, or is one LmpyError that names what is
lacking.
A new estimator joins by one line in MODELS.
"""

import ast
import inspect
import tempfile
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from second_ways import SECOND_WAYS, Facts, of_each_fit

import lmpy
from lmpy import LmpyError
from lmpy.estimators.methods import METHODS

pytestmark = pytest.mark.filterwarnings("ignore::lmpy.LmpyWarning")
same = partial(np.testing.assert_allclose, rtol=1e-6, atol=1e-9)


def make_data(n=90):
    rng = np.random.default_rng(5)
    d = pd.DataFrame({"x": rng.normal(size=n), "z": rng.uniform(0, 3, n)})
    d["g"], d["id"] = rng.choice(list("abc"), n), np.arange(n) // 6
    d["y"] = 1 + 2 * d.x + d.z + (d.g == "b") + rng.standard_t(6, n)
    d["v"], d["u"] = d.y + rng.normal(size=n), d.x + rng.normal(size=n) / 2
    return d.assign(half=np.where(d.id < 7, "first", "second"))


def reloaded(model):
    with tempfile.TemporaryDirectory() as folder:
        model.save(f"{folder}/model.json")
        return lmpy.load(f"{folder}/model.json")


D, F = make_data(), "y ~ x + z + g"
# Each term falls in one stratum: z varies between the ids, and x and g within them.
BALANCED = D.assign(
    x=D.x - D.x.groupby(D.id).transform("mean"),
    z=D.z.groupby(D.id).transform("mean"),
    g=list("abc") * 30,
)
# Each model has a coefficient x. The words are its capabilities, as in NEEDS. Unless it
# "absorbs" factors, its coefficients also give the whole "mean". One that "tabulates" has a
# summary of terms, not of "estimates", and one with "strata" lacks "independent" rows.
ALL = "one linear rows scale covariance scores likelihood squares geometry"
MODELS = {
    "lm": (lambda: lmpy.lm(F, D), ALL),
    "weighted": (lambda: lmpy.lm(F, D, weights="z * (id > 0)"), ALL),
    "several": (lambda: lmpy.lm("cbind(y, v) ~ x + z + g", D), "several linear rows"),
    "chunked": (lambda: lmpy.lm_chunked(F, lambda: [D[:40], D[40:]]), ALL.replace("rows", "")),
    "loaded": (lambda: reloaded(lmpy.lm(F, D)), ALL.replace("rows", "").replace("scores", "")),
    "iterative_wls": (lambda: lmpy.iterative_wls(F, D, variance="~ z"), f"{ALL} sandwich"),
    "rlm": (lambda: lmpy.rlm(F, D), "one linear rows scale covariance scores"),
    "lad": (lambda: lmpy.lad(F, D), "one linear rows covariance"),
    "gls": (
        lambda: lmpy.gls(F, D, correlation="ar1", method="ML"),
        "one linear rows scale covariance likelihood",
    ),
    "nls": (
        lambda: lmpy.nls("y ~ a + x * u + exp(k * z)", D, {"a": 0, "x": 1, "k": 1}),
        "one rows scale covariance scores likelihood squares",
    ),
    "feols": (
        lambda: lmpy.feols("y ~ x + z + g | id", D),
        "one linear rows scale covariance scores likelihood squares absorbs",
    ),
    "feols with an instrument": (
        lambda: lmpy.feols("y ~ z + g | id | x ~ u", D),
        "one linear rows scale covariance scores absorbs",
    ),
    "ivreg": (lambda: lmpy.ivreg(f"{F} | u + z + g", D), "one linear rows scale covariance scores"),
    "aov": (lambda: lmpy.aov(F, D), f"{ALL} tabulates"),
    "aov with strata": (
        lambda: lmpy.aov(f"{F} + Error(id)", BALANCED),
        "one linear rows covariance strata tabulates",
    ),
    "manova": (lambda: lmpy.manova("cbind(y, v) ~ x + z + g", D), "several linear rows tabulates"),
    "lm_list": (lambda: lmpy.lm_list(f"{F} | half", D), "several"),
    "ridge": (lambda: lmpy.ridge(F, D, lambda_=2), "one linear rows"),
    "lasso": (lambda: lmpy.lasso(F, D, lambda_=0.05), "one linear rows"),
    "pcr": (lambda: lmpy.pcr(F, D, ncomp=2), "one linear rows"),
}
# With these capabilities, a function must work. Without them it may, or else must refuse.
NEEDS = {
    "": "coef nobs summary tidy glance save",
    "rows": "fitted residuals predict model_frame update",
    "one rows": "augment",
    "one rows independent": "bootstrap simulate cv plot",
    "one rows factors": "levene_test",
    "strata": "sphericity",
    "linear rows": "model_matrix",
    "scale": "sigma",
    "covariance": "confint vcov df_residual delta_method linear_hypothesis ellipse",
    "covariance linear": "anova emtrends joint_tests",
    "covariance linear mean": "emmeans emmip tukey_hsd",
    "covariance rows": "avg_slopes avg_comparisons",
    "covariance rows mean": "avg_predictions",
    "likelihood": "log_lik aic bic",
    "likelihood linear classical": "lrtest",
    "squares": "deviance",
    "geometry": "alias collinearity vif drop1 step extract_aic mallows_cp regsubsets",
    "geometry rows": "hatvalues rstandard rstudent cooks_distance dffits dfbeta dfbetas covratio "
    "influence influence_measures outlier_test most_influential effects bptest ncv_test dwtest "
    "bgtest resettest normality_test diagnose add1 select_then_infer model_tables",
    "geometry rows positive": "boxcox",
}
NEEDED = {name: set(key.split()) for key, names in NEEDS.items() for name in names.split()}
ARGUMENTS = {
    "add1": {"scope": "~ . + u"},
    "bootstrap": {"method": "residuals", "b": 5, "seed": 1},
    "cv": {"folds": 3, "seed": 1},
    "delta_method": {"expression": "x"},
    "emmeans": {"specs": "g"},
    "emmip": {"formula": "~ g"},
    "emtrends": {"specs": "g", "var": "x"},
    "linear_hypothesis": {"hypothesis": "x = 0"},
    "mallows_cp": {"scale": 1.0},
    "select_then_infer": {"seed": 1},
    "simulate": {"seed": 1},
}
OPTIONS = [
    ("predict", {"newdata": D.head(), "scale": "response"}, ""),
    ("predict", {"newdata": D.head(), "interval": "confidence", "se_fit": True}, "covariance mean"),
    ("predict", {"newdata": D.head(), "interval": "prediction"}, "squares mean"),
    ("predict", {"type": "terms"}, "covariance linear rows"),
    ("residuals", {"type": "pearson"}, "rows"),
    ("residuals", {"type": "normalized"}, "scale rows"),
    ("residuals", {"type": "partial"}, "covariance linear rows"),
    ("confint", {"adjust": "bonferroni"}, "covariance"),
    ("tidy", {"conf_int": True}, "covariance estimates"),
    ("anova", {"type": 2}, "covariance linear"),
    ("anova", {"type": 3}, "covariance linear"),
    ("vcov", {"type": "HC3"}, "scores"),
    ("vcov", {"cluster": "id"}, "scores"),
    ("vcov", {"type": "HAC", "lag": 2}, "scores"),
]
TAKES_VCOV = [n for n in NEEDED if "vcov" in inspect.signature(getattr(lmpy, n)).parameters]
LACKING = {
    "absorbs": "mean",
    "strata": "independent",
    "tabulates": "estimates",
    "sandwich": "classical",
}
REQUESTS = [{}, {"vcov": "HC3"}, {"cluster": "id"}]


@cache
def fitted(name):
    return MODELS[name][0]()


def capabilities_of(name):
    words = set(MODELS[name][1].split())
    return words | {*LACKING.values()} - {LACKING.get(word) for word in words}


def having(*capabilities):
    names = [name for name in MODELS if set(capabilities) <= capabilities_of(name)]
    return pytest.mark.parametrize("name", names)


# After Error(), these check the residuals of the last stratum.
WITHIN_UNITS = {"plot", "hatvalues", "rstandard", "rstudent", "cooks_distance"}
WITHIN_UNITS |= {"bptest", "ncv_test", "normality_test"}


def check_cell(name, function, options, needed):
    m, options = fitted(name), ARGUMENTS.get(function, {}) | options
    data = BALANCED if "strata" in capabilities_of(name) else D
    options |= {"newdata": data.head()} if "newdata" in options else {}
    try:
        result = getattr(lmpy, function)(m, **options)
    except LmpyError as error:
        assert not needed <= capabilities_of(name), error
        assert "positive" in needed or any(word in str(error) for word in ("needs", "not hold"))
        return
    assert function == "save" or repr(result)
    if "several" in capabilities_of(name):
        same(*both_ways_of_a_set(m, function, result, options))
    elif "strata" in capabilities_of(name) and function in WITHIN_UNITS:
        fixed = lmpy.lm(f"{F} + factor(id)", data)
        if function == "bptest":
            same(result.statistic, fixed.bptest(F).statistic)
        elif isinstance(result, pd.Series):
            same(result, getattr(fixed, function)())
        else:
            same(*SECOND_WAYS[function](Facts(fixed, fixed, data, options), result))
    else:
        twin = fitted("lm") if m.rows is None else m
        same(*SECOND_WAYS[function](Facts(m, twin, data, options), result))


def both_ways_of_a_set(m, function, result, options):
    """A set of fits gives what each of them does. Its own tests are those of Pillai's trace."""
    fits = getattr(m, "responses", m)
    if function in ("save", "update"):
        return (
            lmpy.load(options["path"]) if function == "save" else result
        ).coefficients, m.coefficients
    if function in ("model_frame", "model_matrix"):
        return result["x"], D["x"]
    is_joint = m.call.name == "manova" and function in ("summary", "tidy")
    if is_joint or function in ("anova", "linear_hypothesis"):
        term = "x" if function == "linear_hypothesis" else "g"
        smaller = m.update(f". ~ . - {term}").residuals
        whole, left = smaller.T @ smaller, m.residuals.T @ m.residuals
        table = result.set_index("term") if function == "tidy" else result
        trace = table.loc["Pillai" if term == "x" else term].iloc[1]
        return trace, np.trace(np.linalg.solve(whole, whole - left))
    if function == "predict" and "newdata" in options and fits is m:
        return result, lmpy.predict(m["first"], **options)
    return of_each_fit(function, result, fits, options)


@having()
@pytest.mark.parametrize("function", NEEDED)
def test_a_function_works_or_says_what_is_lacking(name, function, tmp_path):
    options = {"path": tmp_path / "m.json"} if function == "save" else {}
    check_cell(name, function, options, NEEDED[function])


@having()
@pytest.mark.parametrize(("function", "options", "needed"), OPTIONS)
def test_an_option_works_or_says_what_is_lacking(name, function, options, needed):
    check_cell(name, function, options, set(needed.split()))


@having()
@pytest.mark.parametrize("function", TAKES_VCOV)
@pytest.mark.parametrize("given", REQUESTS[1:], ids=str)
def test_cluster_is_taken_wherever_vcov_is(name, function, given):
    check_cell(name, function, given, NEEDED[function] | {"scores"})


@pytest.mark.parametrize("function", sorted({*dir(fitted("lm_list"))} & {*NEEDED} - {"save"}))
def test_a_list_of_fits_has_its_functions_as_methods(function):
    fits = fitted("lm_list")
    own = getattr(fits, function)
    assert str(own() if callable(own) else own) == str(getattr(lmpy, function)(fits))


@pytest.mark.parametrize("name", sorted(MODELS.keys() - {"chunked", "loaded"}))
def test_update_fits_other_data(name):
    m, data = fitted(name), BALANCED if "strata" in capabilities_of(name) else D
    other = m.update(data=data.assign(y=data.y + data.x**2))
    assert not np.allclose(other.coefficients, m.coefficients)
    same(other.update(data=data).coefficients, m.coefficients)


@having("covariance")
@pytest.mark.parametrize("given", REQUESTS, ids=str)
def test_every_route_to_a_coefficient_agrees(name, given):
    m = fitted(name)
    if given and "scores" not in MODELS[name][1]:
        with pytest.raises(LmpyError, match="needs"):
            m.summary(**given)
        return
    matrix = m.vcov(given.get("vcov"), cluster=given.get("cluster"))
    estimate, error = m.coefficients["x"], matrix.loc["x", "x"] ** 0.5
    limits = m.confint("x", type="wald", **given).iloc[0]
    same(limits.mean(), estimate)
    same(m.delta_method("x", **given).iloc[0, :4], [estimate, error, *limits])
    test = m.linear_hypothesis("x = 1.9", **given)
    same(test.statistic, ((estimate - 1.9) / error) ** 2)
    same(stats.t.ppf(0.975, test.df[1]) * error, limits.iloc[1] - estimate)
    if "tabulates" not in MODELS[name][1]:
        row = m.summary(vcov=matrix).coefficients.loc["x"]
        same(row.iloc[:3], [estimate, error, estimate / error])
        same(m.tidy(vcov=matrix).set_index("term").loc["x", "std_error"], error)
    if "linear" in MODELS[name][1]:
        same(
            m.anova(type=2, **given).loc["x"].filter(regex="F.value").item(),
            (estimate / error) ** 2,
        )
        same(
            m.emtrends("1", "x", **given).table[["x.trend", "SE", "lower.CL", "upper.CL"]].iloc[0],
            [estimate, error, *limits],
        )


@having("covariance", "rows", "mean")
def test_standard_errors_of_predictions_are_those_of_the_jacobian(name):
    m = fitted(name)
    table = m.predict(interval="confidence", se_fit=True)
    same(table["fit"], m.fitted_values)
    same(m.augment(se_fit=True)["se_fit"], table["se_fit"])
    same((table["lwr"] + table["upr"]) / 2, table["fit"])
    jacobian = m.points(None, None, True).jacobian.dense()
    same(np.einsum("ij,jk,ik->i", jacobian, m.vcov(), jacobian), table["se_fit"] ** 2)


@having("likelihood")
def test_criteria_agree(name):
    m = fitted(name)
    count = (m.aic() + 2 * m.log_lik()) / 2
    same(m.bic(), -2 * m.log_lik() + count * np.log(m.nobs()))
    same(m.glance()[["log_lik", "aic", "bic"]].iloc[0], [m.log_lik(), m.aic(), m.bic()])


@having("one", "rows")
def test_plots_draw_the_residuals_that_the_function_gives(name):
    m = fitted(name)
    drawn = lmpy.plots.residuals(m, "order", type="pearson").axes[0].collections[0].get_offsets()
    same(drawn[:, 1], m.frame.of_counted(lmpy.residuals(m, "pearson").to_numpy()))


@pytest.mark.parametrize("name", [name for name in MODELS if name != "lm_list"])
def test_tab_completion_shows_only_the_public_surface(name):
    m = fitted(name)
    attributes = "coefficients residuals fitted_values rank df_residual formula"
    assert set(dir(m)) <= {
        *METHODS,
        *attributes.split(),
        "r_squared",
        "adj_r_squared",
        *m.own_attributes,
    }
    assert {"summary", "tidy", "predict", "coefficients"} <= set(dir(m))
    shared = [name for name in METHODS if name != "regsubsets"]  # which also takes a formula
    assert all(getattr(lmpy.LmResult, name) is getattr(lmpy, name) for name in shared)


def test_every_function_of_one_model_is_a_method_and_is_in_the_matrix():
    functions = {n: f for n in lmpy.__all__ if inspect.isfunction(f := getattr(lmpy, n))}
    of_a_model = {n for n, f in functions.items() if "model" in inspect.signature(f).parameters}
    # The first two are attributes, and the others are methods of only the fits that have them.
    apart = {"residuals", "df_residual", "fixef", "first_stage"}
    assert of_a_model - apart <= set(METHODS) <= set(NEEDED)
    assert set(NEEDED) == set(SECOND_WAYS)


@pytest.mark.parametrize(
    ("guess", "word"),
    [
        ("params", "coefficients"),
        ("pvalues", "tidy"),
        ("fit", "already"),
        ("rsquared", "r_squared"),
    ],
)
def test_a_guessed_attribute_names_ours(guess, word):
    with pytest.raises(AttributeError, match=word):
        getattr(fitted("lm"), guess)


@pytest.mark.parametrize(
    ("guess", "word"), [("AIC", "aic"), ("resid", "residuals"), ("logLik", "log_lik")]
)
def test_a_guessed_function_names_ours(guess, word):
    with pytest.raises(AttributeError, match=word):
        getattr(lmpy, guess)


def test_the_package_uses_no_private_name_of_pandas():
    for path in Path(lmpy.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            module, name = getattr(node, "module", None) or "", getattr(node, "attr", "")
            assert not module.startswith(("pandas._", "pandas.core")), path
            assert name not in ("_mgr", "_from_mgr", "_simple_new"), path
