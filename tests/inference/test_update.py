"""What is typed now is read now, and the fit's own terms keep their values."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import lmpy
from lmpy import LmpyError, lm
from lmpy.data import ownership

CONFLICT = "has changed since the fit.*data="
MOVED = "cannot be matched to the rows of the fit.*data="


@pytest.fixture(params=["copied", "borrowed"], autouse=True)
def size(request, monkeypatch):
    if request.param == "borrowed":
        monkeypatch.setattr(ownership, "MAX_COPIED_CELLS", 0)
        monkeypatch.setattr(ownership, "MAX_COPIED_ROWS", 0)


@pytest.fixture
def cars():
    return lmpy.datasets.load("mtcars").reset_index(drop=True)


def assert_same(model, right):
    pd.testing.assert_series_equal(model.coefficients, right.coefficients, rtol=1e-9)


@pytest.mark.parametrize("chunked", [False, True])
def test_a_loop_follows_its_variable(cars, chunked):
    model = lmpy.lm_chunked("mpg ~ 1", lambda: [cars]) if chunked else lm("mpg ~ 1", cars)
    for k in (1, 2, 3):
        model = model.update(". ~ poly(hp, k)")
        assert model.rank == k + 1


def test_env_is_read_as_it_is_now(cars):
    env = {"k": 1}
    model = lm("mpg ~ poly(hp, k)", cars, env=env)
    env["k"] = 3
    assert model.update(". ~ poly(hp, k)").rank == 4
    assert model.update(". ~ . + wt").rank == 3


@pytest.mark.parametrize("container", ["pandas", "polars", "dict"])
def test_changed_and_new_columns_are_read_now(cars, container):
    data = {"pandas": pd.DataFrame.copy, "polars": pl.from_pandas, "dict": dict}[container](cars)
    model = lm("mpg ~ wt", data)
    now = cars.assign(cyl=cars.cyl.map("c{}".format), pw=cars.hp / cars.wt)
    if container == "polars":
        data.replace_column(data.columns.index("cyl"), pl.Series("cyl", now.cyl.tolist()))
        data.insert_column(0, pl.from_pandas(now.pw))
    else:
        data["cyl"], data["pw"] = now.cyl, now.pw
    right = lm("mpg ~ wt + cyl + pw", now)
    assert_same(model.update(". ~ . + cyl + pw"), right)
    assert_same(model.step("~ . + cyl + pw", k=0), lm("mpg ~ wt", now).step("~ . + cyl + pw", k=0))
    assert model.add1(["cyl", "pw"])["Df"].tolist()[1:] == [2, 1]
    assert_same(model.update(weights="pw"), lm("mpg ~ wt", now, weights="pw"))


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_a_frame_that_has_taken_the_datas_name_is_not_ignored(cars, library):
    convert = pl.from_pandas if library == "polars" else pd.DataFrame.copy
    d = convert(cars)
    model, right = lm("mpg ~ wt", d), lm("mpg ~ wt + hp", cars)
    d = convert(cars.assign(cyl=cars.cyl.map("c{}".format), pw=cars.hp / cars.wt, wt=cars.wt * 2))
    assert_same(model.update(". ~ . + hp"), right)
    for term in ("cyl", "pw"):
        with pytest.raises(LmpyError, match=r"now called d\b.*update\(model, data=d\)"):
            model.update(f". ~ . + {term}")
    with pytest.raises(LmpyError, match=CONFLICT):
        model.update(". ~ . + I(wt^2)")
    assert model.update(". ~ . + cyl + pw", data=d).rank == 5
    d = convert(cars[::-1].assign(hp=0))  # other rows, as in a loop over data sets
    assert_same(model.update(". ~ . + hp"), right)


def test_clusters_are_read_each_time_they_are_named(cars):
    model = lm("mpg ~ wt", cars)
    for count in (4, 8):
        cars["a b"] = np.arange(32) % count
        np.testing.assert_allclose(
            model.vcov(cluster="a b"), lm("mpg ~ wt", cars, cluster="a b").vcov()
        )


def test_own_terms_keep_their_values(cars):
    model, right = lm("mpg ~ wt", cars), lm("mpg ~ wt + hp", cars.assign(hp=np.log(cars.hp)))
    cars["wt"], cars["hp"] = cars.wt * 1000, np.log(cars.hp)
    assert_same(model.update(". ~ . + hp"), right)
    assert_same(model.update(". ~ wt"), lm("mpg ~ wt", cars))
    assert_same(right.update(". ~ . - hp"), model)


def test_a_term_that_left_is_read_again(cars):
    model = lm("mpg ~ wt + hp", cars).update(". ~ . - hp")
    cars["hp"] = cars.hp // 50
    right = lm("mpg ~ wt", cars)
    assert_same(model.update(". ~ . + hp"), right.update(". ~ . + hp"))
    np.testing.assert_allclose(model.vcov(cluster="hp"), right.vcov(cluster="hp"))


@pytest.mark.parametrize(
    "use",
    [
        lambda m: m.update(". ~ . + I(wt^2)"),
        lambda m: m.update("log(mpg) ~ . + wt:hp"),
        lambda m: m.update(weights="1/wt"),
        lambda m: m.update(". ~ . + gear"),
        lambda m: m.add1("~ . + I(wt^2)"),
        lambda m: m.step({"upper": "~ wt * hp"}),
        lambda m: m.summary(cluster="gear"),
        lambda m: m.bootstrap(cluster="gear", b=5),
    ],
)
def test_a_column_with_two_values_is_refused(cars, use):
    model = lm("mpg ~ wt", cars, cluster="gear")
    use(model)
    cars["wt"], cars["gear"] = cars.wt * 2, cars.carb
    with pytest.raises(LmpyError, match=CONFLICT):
        use(model)
    use(model.update(data=cars))


def test_an_outside_value_with_two_values_is_refused(cars):
    k, other = 2, cars.copy()
    model = lm("mpg ~ I(wt^k) + other$hp", cars)
    assert model.update(". ~ . + I(qsec^k) + log(other$hp)").rank == 5
    k, other["hp"] = 3, other.hp + 1
    for change in (". ~ . + I(qsec^k)", ". ~ . + log(other$hp)"):
        with pytest.raises(LmpyError, match=CONFLICT):
            model.update(change)
    assert model.update(". ~ . + other$qsec").rank == 4
    again = model.update(". ~ . + I(qsec^k)", data=cars)
    assert_same(
        again, lm("mpg ~ I(wt^k) + other$hp + I(qsec^k)", cars, env={"k": k, "other": other})
    )


def _sort_and_rescale(d):
    d.sort_values("hp", inplace=True, ignore_index=True)
    d["wt"], d["mpg"] = d.wt * 2, d.mpg * 2


MOVES = {
    "sorted": lambda d: d.sort_values("hp", inplace=True),
    "sorted and numbered again": lambda d: d.sort_values("hp", inplace=True, ignore_index=True),
    "sorted and rescaled": _sort_and_rescale,
    "cut": lambda d: d.drop(index=3, inplace=True),
    "reversed by assignment": lambda d: d.__setitem__(list(d), d[::-1].to_numpy()),
}


@pytest.mark.filterwarnings("ignore:The inplace keyword")
@pytest.mark.parametrize("move", MOVES)
def test_rows_that_have_moved_are_refused(cars, move):
    model, smaller = lm("mpg ~ wt", cars), lm("mpg ~ 1", cars)
    MOVES[move](cars)
    for use in (lambda: model.update(". ~ . + hp"), lambda: model.add1(["hp"])):
        with pytest.raises(LmpyError, match=MOVED):
            use()
    with pytest.raises(LmpyError, match=MOVED):
        model.vcov(cluster="carb")
    assert_same(model.update(". ~ . - wt"), smaller)
    assert_same(model.update(". ~ . + hp", data=cars), lm("mpg ~ wt + hp", cars))


ESTIMATORS = {
    "lm": lambda d: lm("mpg ~ poly(wt, 2) + I(hp * T)", d, weights="qsec", subset="disp > 75"),
    "step": lambda d: lm("mpg ~ wt", d).step("~ . + hp + qsec + drat"),
    "regsubsets": lambda d: lmpy.regsubsets("mpg ~ wt + hp + qsec", d).model(2),
    "clustered": lambda d: lm("mpg ~ .", d[["mpg", "wt", "carb"]], cluster="carb"),
    "dot": lambda d: lm("mpg ~ .", d),
    "gls": lambda d: lmpy.gls("mpg ~ wt", d, correlation="ar1", groups="carb"),
    "iterative_wls": lambda d: lmpy.iterative_wls("mpg ~ wt", d, variance="~ disp"),
    "feols": lambda d: lmpy.feols("mpg ~ wt | am", d, cluster="carb"),
    "nls": lambda d: lmpy.nls("mpg ~ a + b / wt", d, start={"a": 1, "b": 10}),
}


@pytest.mark.filterwarnings("ignore::lmpy.LmpyWarning")
@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_lmpys_own_refits_use_the_rows_of_the_fit(cars, estimator):
    def results(model):
        return [*model.update().coefficients, model.cv(4, seed=1).mse]

    right = results(ESTIMATORS[estimator](cars.copy()))
    model = ESTIMATORS[estimator](cars)
    cars[list(cars)] = np.sqrt(cars[::-1].to_numpy())
    cars["T"] = cars["a"] = np.arange(32)
    np.testing.assert_allclose(results(model), right, rtol=1e-9)


def test_a_column_that_is_gone_says_so(cars):
    model = lm("mpg ~ wt", cars)
    del cars["hp"], cars["wt"]
    assert model.update(". ~ log(wt)").rank == 2
    with pytest.raises(LmpyError, match="hp is no longer a column"):
        model.update(". ~ . + hp")


@pytest.mark.parametrize("name", ["subset", "weights", "offset", "cluster"])
def test_an_array_follows_its_rows_or_is_asked_for_again(cars, name):
    cars = cars.reset_index(drop=True).assign(
        given=lambda d: d.hp > 70 if name == "subset" else d.carb
    )
    model = lm("mpg ~ wt + qsec", cars, **{name: cars.given.to_numpy()})
    part = cars.sort_values("wt")[:25]
    shuffled = cars.assign(mpg=cars.mpg.to_numpy()[::-1])
    for other in (part, shuffled):
        assert_same(model.update(data=other), lm(model.formula, other, **{name: "given"}))
    for other in (part.reset_index(drop=True), pl.from_pandas(part), part.set_index("hp")):
        with pytest.raises(LmpyError, match=f"Give {name}= again, or {name}=None"):
            model.update(data=other)
        assert_same(model.update(data=other, **{name: None}), lm(model.formula, other))


def test_the_rows_that_a_search_kept_do_not_choose_among_other_data(cars):
    train, test = (part.reset_index(drop=True) for part in (cars[::2], cars[1::2]))
    model = lmpy.select_then_infer(lm("mpg ~ wt + hp", train), seed=1)
    with pytest.raises(LmpyError, match="subset=None"):
        model.update(data=test)


def test_terms_are_found_and_shown_as_they_were_typed(cars):
    cars["car weight"] = cars.wt
    term = "ifelse(am == 1, 'stick', 'auto')"
    model = lm(f"mpg ~ `car weight` + {term}", cars).update(contrasts={term: "contr.sum"})
    assert model.emmeans(term)["emmean"].mean() == pytest.approx(
        model.coefficients.iloc[:2] @ [1, cars.wt.mean()]
    )
    assert list(model.delta_method("`car weight` * 2").index) == ["`car weight` * 2"]


def test_an_update_keeps_the_caution_and_the_missing_rows_of_a_search():
    air = lmpy.datasets.load("airquality")
    with pytest.warns(lmpy.LmpyWarning, match="stay out"):
        chosen = lm("Ozone ~ Temp + Wind + Solar.R", air, na_action="exclude").step(k=10)
    for again in (chosen.update(vcov="HC3"), chosen.update(". ~ . + Day").update(". ~ . - Day")):
        pd.testing.assert_series_equal(again.residuals, chosen.residuals)
        text = str(again.summary())
        assert "A search chose" in text and "(42 observations deleted" in text
    for other in (chosen.update(". ~ Day"), chosen.update(subset="Month > 7")):
        assert not other.confint().cautions


def test_giving_the_same_rows_again_keeps_the_caution_of_a_search():
    cats = lmpy.datasets.load("cats")
    chosen = lm("Hwt ~ Sex + Bwt", cats).step()
    assert chosen.update(". ~ . + z", data=cats.assign(z=cats.Bwt**2)).confint().cautions
    assert not chosen.update(data=cats.assign(Hwt=cats.Bwt**2, Bwt=cats.Hwt)).confint().cautions
