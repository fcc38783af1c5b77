"""The models of tests/reference/inference.R, which several test files use."""

from support import base_frame, dataset

from lmpy import lm

MODELS = {
    "weighted": ("mpg ~ wt * factor(am) + hp", "mtcars", {"weights": "qsec"}),
    "missing": ("Ozone ~ Wind + Temp", "airquality", {"na_action": "exclude"}),
    "aliased": ("mpg ~ wt + I(2 * wt) + hp", "mtcars", {"subset": "hp > 70"}),
    "no_intercept": ("mpg ~ 0 + wt + offset(qsec)", "mtcars", {}),
    "wide": ("Temp ~ Wind + factor(Day %% 6)", "airquality", {}),
}


def fitted_model(name):
    """The model and its data."""
    formula, data, options = MODELS[name]
    return lm(formula, dataset(data), **options), dataset(data)


def ill_conditioned_pair():
    """One cubic, in calendar years and in orthogonal polynomials."""
    d = base_frame(t=range(2016, 2024))
    return lm("y ~ t + I(t^2) + I(t^3)", d), lm("y ~ poly(x, 3)", d)
