"""Every core result of ten kinds of model, against R."""

import pytest
from support import assert_matches, dataset, reference

import lmpy
from lmpy import anova, lm

pytestmark = pytest.mark.usefixtures("solver")
R = reference("core")

MODELS = {
    "additive": ("Hwt ~ Sex + Bwt", "cats", {}),
    "crossed": ("breaks ~ wool * tension", "warpbreaks", {}),
    "weighted": ("mpg ~ wt + I(hp^2)", "mtcars", {"weights": "qsec"}),
    "zero_weights": ("mpg ~ wt", "mtcars", {"weights": "carb - 1"}),
    "subset": ("mpg ~ wt * factor(cyl)", "mtcars", {"subset": "hp > 70"}),
    "aliased": ("mpg ~ wt + I(2 * wt) + hp", "mtcars", {}),
    "no_intercept": ("mpg ~ 0 + wt", "mtcars", {}),
    "missing": ("Ozone ~ Solar.R + Wind * Temp", "airquality", {}),
    "offset": ("log(prestige) ~ poly(education, 2) + type + offset(women/100)", "Prestige", {}),
    "few_rows": ("y ~ x + g", "d", {}),
}
RESULTS = {
    "coef": lambda m, new: lmpy.coef(m),
    "table": lambda m, new: m.summary().coefficients,
    "print": lambda m, new: m,
    "summary": lambda m, new: lmpy.summary(m),
    "short summary": lambda m, new: m.summary().format(digits=3, signif_stars=False),
    "confint": lambda m, new: m.confint(level=0.9),
    "vcov": lambda m, new: m.vcov(),
    "fitted": lambda m, new: lmpy.fitted(m).head(6),
    "residuals": lambda m, new: lmpy.residuals(m).head(6),
    "pearson": lambda m, new: lmpy.residuals(m, "pearson").head(6),
    "effects": lambda m, new: lmpy.effects(m).head(10),
    "matrix": lambda m, new: lmpy.model_matrix(m).head(6),
    "scalars": lambda m, new: [
        *(f(m) for f in (lmpy.nobs, lmpy.df_residual, lmpy.deviance, lmpy.sigma, lmpy.log_lik)),
        *(lmpy.log_lik(m, reml=True), lmpy.aic(m), lmpy.bic(m)),
    ],
    "anova": lambda m, new: m.anova(),
    "anova text": lambda m, new: anova(m),
    "confidence": lambda m, new: m.predict(new, interval="confidence"),
    "prediction": lambda m, new: m.predict(new, interval="prediction", level=0.8, weights=2),
    "se": lambda m, new: m.predict(new, se_fit=True)["se_fit"],
}


@pytest.mark.parametrize("name", MODELS)
def test_results_equal_r(name):
    formula, data, options = MODELS[name]
    frame = dataset(data)
    model = lm(formula, frame, **options)
    for what, result in RESULTS.items():
        assert_matches(result(model, frame.head(6)), R[f"{name} {what}"])


@pytest.mark.parametrize("test", ["F", "Chisq", "Cp"])
def test_nested_models(test):
    small = lm("mpg ~ wt", dataset("mtcars"))
    large = small.update(". ~ . + hp + qsec + drat + disp + factor(cyl) + factor(gear) + vs + am")
    table = anova(small.update(". ~ 1"), small, large, test=test)
    assert_matches(table, R[f"nested {test}"])
    assert_matches(table, R[f"nested text {test}"])


def test_saturated_and_empty_models_print():
    d = dataset("d")
    assert_matches(lm("y ~ x", d.head(2)).summary(), R["saturated"])
    assert_matches(lm("y ~ x + z + w", d.head(3)).anova(), R["saturated anova"])
    assert_matches(lm("y ~ 0", d).summary(), R["empty"])
    assert_matches(lm("y ~ 0", d), R["empty print"])
    assert_matches(lm("y ~ 0", d).anova(), R["empty anova"])


def test_several_responses():
    cars = dataset("mtcars")
    model = lm("cbind(mpg, qsec) ~ wt + factor(cyl)", cars)
    assert_matches(lmpy.coef(model), R["mlm coef"])
    assert_matches(model, R["mlm print"])
    assert_matches(lmpy.summary(model), R["mlm summary"])
    assert_matches(lmpy.residuals(model).head(6), R["mlm residuals"])
    assert_matches(lmpy.predict(model, cars.head(6)), R["mlm predict"])
    assert_matches(lmpy.vcov(model), R["mlm vcov"])
    assert_matches(lmpy.confint(model), R["mlm confint"])
