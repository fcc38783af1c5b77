"""A loaded model of any estimator answers as the model itself does."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

import lmpy
from lmpy import LmpyError

pytestmark = pytest.mark.filterwarnings("ignore::lmpy.LmpyWarning")

RNG = np.random.default_rng(5)
D = pd.DataFrame({"x": RNG.normal(size=96), "z": RNG.uniform(1, 3, 96), "id": np.arange(96) // 6})
D["g"], D["h"], D["t"] = list("abc") * 32, np.where(D.id % 2, "u", "v"), np.arange(96) % 6
D["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(D.id % 3, "D")
D["y"] = 9 + 2 * D.x + D.z + (D.g == "b") + RNG.standard_t(6, 96)
D["v"], D["u"] = D.y + RNG.normal(size=96), D.x + RNG.normal(size=96) / 2
F, BOTH = "y ~ x + poly(z, 2) + g", "cbind(y, v) ~ x + g"


def chunks():
    return [D[:40], D[40:]]


MODELS = {
    "lm": lambda: lmpy.lm(F, D, weights="z", offset="t / 9"),
    "robust errors": lambda: lmpy.lm(F, D, vcov="HC3"),
    "clusters": lambda: lmpy.lm(F, D, cluster="id"),
    "two ways": lambda: lmpy.lm(F, D, vcov="HC1", cluster="id + t"),
    "serial": lambda: lmpy.lm(F, D, vcov="HAC"),
    "step": lambda: lmpy.step(lmpy.lm(f"{F} + t + h", D)),
    "several": lambda: lmpy.lm(BOTH, D),
    "several, robust": lambda: lmpy.lm(BOTH, D, vcov="HC1"),
    "one of several": lambda: lmpy.lm(BOTH, D).responses["v"],
    "chunked": lambda: lmpy.lm_chunked(F, chunks),
    "chunked, clusters": lambda: lmpy.lm_chunked(F, chunks, cluster="id"),
    "chunked, weights": lambda: lmpy.lm_chunked("y ~ x * g + z:h", chunks, weights="z"),
    "chunked, several": lambda: lmpy.lm_chunked(BOTH, chunks),
    "iterative_wls": lambda: lmpy.iterative_wls(F, D),
    "iterative_wls by formula": lambda: lmpy.iterative_wls(F, D, variance="~ z + h"),
    "rlm": lambda: lmpy.rlm(F, D),
    "rlm, clusters": lambda: lmpy.rlm(F, D, cluster="id"),
    "lad": lambda: lmpy.lad(F, D),
    "gls": lambda: lmpy.gls(F, D, correlation="ar1"),
    "nls": lambda: lmpy.nls("y ~ a + b * x + exp(k * z)", D, {"a": 9, "b": 1, "k": 1}),
    "ridge": lambda: lmpy.ridge(F, D),
    "lasso": lambda: lmpy.lasso(F, D, lambda_=0.05),
    "pcr": lambda: lmpy.pcr(F, D, ncomp=2),
    "feols": lambda: lmpy.feols("y ~ x + i(t, ref = 0) | id + g^h", D),
    "feols with lags": lambda: lmpy.feols("y ~ l(x, 0:1) | id", D, panel=("id", "t")),
    "feols with an instrument": lambda: lmpy.feols("y ~ z | day | x ~ u", D, cluster="id"),
    "ivreg": lambda: lmpy.ivreg("y ~ x + g | u + z + g", D),
    "lm_list": lambda: lmpy.lm_list("y ~ x | day", D),
    "aov": lambda: lmpy.aov("y ~ g * h", D),
    "aov with strata": lambda: lmpy.aov("y ~ g * h + Error(factor(id))", D),
    "manova": lambda: lmpy.manova(BOTH, D),
}
NEW = D[:12]
QUESTIONS = {
    "print": lambda m: m,
    "coef": lmpy.coef,
    "summary": lmpy.summary,
    "confint": lmpy.confint,
    "vcov": lmpy.vcov,
    "anova": lmpy.anova,
    "type II": lambda m: lmpy.anova(m, type=2),
    "type III": lambda m: lmpy.anova(m, type=3),
    "predict": lambda m: lmpy.predict(m, NEW),
    "intervals": lambda m: lmpy.predict(m, NEW, interval="confidence"),
    "new observations": lambda m: lmpy.predict(m, NEW, interval="prediction"),
    "hypothesis": lambda m: lmpy.linear_hypothesis(m, "x = 1"),
    "tidy": lmpy.tidy,
    "glance": lmpy.glance,
    "aic": lmpy.aic,
    "nobs": lmpy.nobs,
}
BY_RESAMPLING = {"confint", "vcov", "anova", "type II", "type III", "intervals", "hypothesis"}


@cache
def fitted(name):
    return MODELS[name]()


@pytest.fixture(scope="module")
def loaded(tmp_path_factory):
    """Saved twice, since a loaded model must be whole enough to save again."""
    path = tmp_path_factory.mktemp("models") / "model.json"

    @cache
    def load(name):
        lmpy.save(fitted(name), path)
        lmpy.save(lmpy.load(path), path)
        return lmpy.load(path)

    return load


@pytest.mark.parametrize("question", QUESTIONS)
@pytest.mark.parametrize("name", MODELS)
def test_the_same_answer(name, question, loaded):
    ask = QUESTIONS[question]
    try:
        expected = ask(fitted(name))
    except LmpyError:
        with pytest.raises(LmpyError):
            ask(loaded(name))
        return
    if name == "lad" and question in BY_RESAMPLING:
        with pytest.raises(LmpyError, match="needs the rows"):
            ask(loaded(name))
        return
    found = ask(loaded(name))
    if isinstance(expected, pd.DataFrame):
        pd.testing.assert_frame_equal(pd.DataFrame(found), pd.DataFrame(expected), rtol=1e-9)
    else:
        assert str(found) == str(expected)
