"""A file holds nothing that the model does not use, and still predicts as the model does."""

import pickle

import numpy as np
import pandas as pd
import pytest
from chunked_support import assert_close

import lmpy
from lmpy import lm, lm_chunked, load

RNG = np.random.default_rng(0)
WHO = ["zeta", "left-out", "alpha", "mid", "also-out"]
D = pd.DataFrame({"y": RNG.normal(size=90), "x": RNG.uniform(1, 2, 90), "h": ["u", "v"] * 45})
D = D.assign(
    text=WHO * 18, who=pd.Categorical(WHO * 18, WHO), kept=lambda d: ~d.text.str.endswith("out")
)
D = D.assign(rank=D.who.cat.as_ordered(), code=pd.Categorical([7, 987654, 3, 5, 987655] * 18))
KEPT = D[D.kept]
FITS = {"lm": lm, "chunked": lambda f, d, **o: lm_chunked(f, lambda: [d[:31], d[31:]], **o)}


@pytest.mark.parametrize("fit", FITS)
@pytest.mark.parametrize(
    "right",
    [
        "who",
        "rank * x",
        "code",
        "x + who - who",
        "factor(text)",
        "factor(who, labels = 'L')",
        "droplevels(who) + h",
        "relevel(who, 'mid')",
        "relevel(factor(text), ref = 2)",
        "C(text, Treatment('mid'))",
        "C(who, sum):h",
        "interaction(who, h)",
        "interaction(text, h, drop = TRUE, sep = '_')",
        "I(who == 'mid') + I(code %in% c(3))",
        "paste(who, h)",
        "x",
    ],
)
def test_levels_that_the_fit_left_out(right, fit, tmp_path):
    model = FITS[fit](f"y ~ {right}", D, subset="kept & !is.na(factor(who))")
    model.save(path := tmp_path / "m.json")
    assert not [word for word in ("left-out", "also-out", "98765") if word in path.read_text()]
    assert fit == "lm" or b"also-out" not in pickle.dumps(model)
    for new in (KEPT, KEPT.astype({"who": str, "rank": str, "code": int})):
        assert_close(load(path).predict(new), model.predict(KEPT))
    assert str(load(path).summary()) == str(model.summary())


@pytest.mark.parametrize(
    "right",
    [
        "as.numeric(who)",
        "I(rank > 'left-out')",
        "factor(text) + x:as.numeric(factor(text))",
        "relevel(who, 'left-out')",
        "relevel(who, 4)",
        "factor(text, levels = c('mid', 'left-out', 'zeta', 'alpha'))",
    ],
)
def test_levels_that_give_the_others_their_meaning(right, tmp_path):
    model = lm(f"y ~ {right}", D, subset="kept")
    model.save(tmp_path / "m.json")
    assert_close(load(tmp_path / "m.json").predict(KEPT), model.predict(KEPT))


@pytest.mark.parametrize(
    ("right", "weights"),
    [
        ("as.numeric(factor(text))", None),
        ("as.Date(day)", None),
        ("scale(as.numeric(as.character(code)))", None),
        ("x", "as.numeric(factor(text))"),
    ],
)
def test_a_pickle_keeps_the_labels_that_a_refit_needs(right, weights):
    days = dict(zip(WHO, pd.date_range("2024-01-01", periods=5).astype(str)))
    d = D.assign(day=D.text.map(days), secret=np.where(D.kept, D.h, "classified"))
    model = lm(f"y ~ {right} + secret", d, subset="kept", weights=weights)
    assert b"classified" not in (pickled := pickle.dumps(model))
    assert_close(pickle.loads(pickled).update().coefficients, model.coefficients)


@pytest.mark.parametrize("fit", FITS)
def test_outside_vectors_that_prediction_does_not_read(fit, tmp_path):
    env = {"pay": np.array([31337.0, 2, 8]), "banned": ["nobody", "left-out"], "k": 2}
    options = {"subset": "!(text %in% banned)", "env": env}
    model = FITS[fit]("y ~ I(x^k / mean(pay)) + I(x > sd(pay) / 12000)", D, **options)
    model.save(path := tmp_path / "m.json")
    assert "31337" not in path.read_text() and "nobody" not in path.read_text()
    assert_close(load(path).predict(D), model.predict(D))


def test_a_curve_keeps_its_constants_through_two_saves(tmp_path):
    start = {"a": [0, 0, 0], "b": 1}
    model = lmpy.nls("y ~ a[who] + b * (x - mean(x))^k", D, start, subset="kept", env={"k": 2})
    model.save(path := tmp_path / "m.json")
    assert "left-out" not in path.read_text()
    load(path).save(path)
    assert_close(load(path).predict(KEPT), model.predict(KEPT))
