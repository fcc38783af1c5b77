"""A model is what it was fitted to, whatever is later done to the caller's objects."""

import copy
import gc
import pickle
import warnings
import weakref

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import lmpy
from lmpy import LmpyError, lm
from lmpy.data import ownership
from lmpy.data.edits import checksum

N = 60
EDITS = {
    "one cell": lambda a: a.__setitem__(7, a[7] + 1),
    "two rows swapped": lambda a: a.__setitem__([0, 1], a[[1, 0]]),
    "reversed": lambda a: a.__setitem__(slice(None), a[::-1].copy()),
}


@pytest.fixture(params=["copied", "short", "borrowed"])
def size(request, monkeypatch):
    """Treat tiny data as small, as wide with few rows, and as large."""
    if request.param != "copied":
        monkeypatch.setattr(ownership, "MAX_COPIED_CELLS", 0)
    if request.param == "borrowed":
        monkeypatch.setattr(ownership, "MAX_COPIED_ROWS", 0)
    return request.param


def arrays():
    rng = np.random.default_rng(0)
    made = {name: rng.normal(size=N) for name in ("x", "z", "o")}
    made |= {"y": 9 + made["x"] + rng.normal(size=N), "w": rng.uniform(1, 2, N)}
    return made | {"k": np.arange(N) % 6, "g": (np.arange(N) % 3).astype("int8"), "i": np.arange(N)}


def over_pandas(a, wrap=lambda values: values):
    columns = {name: wrap(a[name]) for name in "yxzwok"}
    levels = pd.Categorical.from_codes(a["g"], list("abc"))
    return pd.DataFrame(columns | {"g": levels}, pd.Index(a["i"], copy=False), copy=False)


def over_arrow(a):
    levels = pa.DictionaryArray.from_arrays(a["g"], list("abc"))
    return pa.table({name: a[name] for name in "yxzwok"} | {"g": levels})


CONTAINERS = {
    "pandas": over_pandas,
    "pandas over Arrow": lambda a: over_pandas(
        a, lambda v: pd.arrays.ArrowExtensionArray(pa.array(v))
    ),
    "polars": lambda a: pl.DataFrame({n: a[n] for n in "yxzwok"} | {"g": ["a", "b", "c"] * 20}),
    "arrow": over_arrow,
    "dict of polars": lambda a: {n: pl.Series(a[n]) for n in "yxzwok"} | {"g": [*"abc"] * 20},
    "dict of arrow": lambda a: dict(zip("yxzwokg", over_arrow(a).columns)),
}
READERS = {
    "residuals": lambda m: m.residuals.reset_index(),
    "fitted": lambda m: m.fitted_values,
    "HC3": lambda m: lmpy.vcov(m, "HC3"),
    "own clusters": lmpy.vcov,
    "update": lambda m: m.update(". ~ . - g").coefficients,
    "step": lambda m: m.step(k=50).coefficients,
    "cv": lambda m: lmpy.cv(m, 3, seed=1).mse,
    "bootstrap": lambda m: lmpy.bootstrap(m.update(cluster=None), "cases", b=5, seed=1).replicates,
    "model_matrix": lmpy.model_matrix,
    "pickle": lambda m: pickle.loads(pickle.dumps(m)).residuals.reset_index(),
}


def assert_right_or_refused(read, model, right, may_refuse):
    try:
        found = read(model)
    except LmpyError as error:
        assert may_refuse and "has changed since the model was fitted" in str(error)
    else:
        np.testing.assert_allclose(np.asarray(found, float), np.asarray(right, float), rtol=1e-9)


@pytest.mark.parametrize("container", CONTAINERS)
def test_no_edit_in_place_reaches_a_result(container, size):
    def fit(a):
        return lm("y ~ x + g + offset(o)", CONTAINERS[container](a), weights="w", cluster="k")

    untouched = fit(arrays())
    right = {name: read(untouched) for name, read in READERS.items()}
    for column in arrays():
        model = fit(a := arrays())
        model.design, model.centred_design  # noqa: B018  cached before the edit
        EDITS["two rows swapped"](a[column])
        for name, read in READERS.items():
            assert_right_or_refused(read, model, right[name], size != "copied")


ESTIMATORS = {
    "rlm": lambda d: lmpy.rlm("y ~ x + g", d),
    "lad": lambda d: lmpy.lad("y ~ x + z", d),
    "ridge": lambda d: lmpy.ridge("y ~ x + z", d),
    "pcr": lambda d: lmpy.pcr("y ~ x + z", d, ncomp=1),
    "gls": lambda d: lmpy.gls("y ~ x", d, correlation="ar1", groups="k"),
    "nls": lambda d: lmpy.nls("y ~ a + b * x", d, start={"a": 1, "b": 1}),
    "iterative_wls": lambda d: lmpy.iterative_wls("y ~ x", d),
    "several responses": lambda d: lm("cbind(y, z) ~ x", d),
}


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("column", ["x", "y"])
@pytest.mark.parametrize("size", ["borrowed"], indirect=True)
def test_every_estimator_is_covered(estimator, column, size):
    readers = [READERS[name] for name in ("residuals", "fitted", "pickle")]
    readers += [lambda m: m.predict(), lambda m: m.update(". ~ .").coefficients]
    with warnings.catch_warnings(action="ignore"):
        untouched = ESTIMATORS[estimator](over_pandas(arrays()))
        for read in readers:
            model = ESTIMATORS[estimator](over_pandas(a := arrays()))
            a[column] *= 2
            assert_right_or_refused(read, model, read(untouched), True)


@pytest.mark.parametrize("size", ["borrowed"], indirect=True)
@pytest.mark.skipif(pd.__version__ < "3", reason="a pandas 2 frame is always copied")
class TestBorrowedData:
    def test_it_is_not_copied(self, size):
        a = arrays()
        for container in ("pandas", "polars", "arrow"):
            assert np.shares_memory(lm("y ~ x", CONTAINERS[container](a)).frame.values[1], a["x"])

    def test_every_call_checks_again_and_names_the_column(self, size):
        model = lm("y ~ x", over_pandas(a := arrays()))
        before, old = model.fitted_values, a["x"][3]
        a["x"][3] = 5
        with pytest.raises(LmpyError, match="x was edited in place"):
            model.predict()
        assert model.predict({"x": [0.0]}).item() == pytest.approx(model.coefficients.iloc[0])
        a["x"][3] = old
        assert model.fitted_values.equals(before)

    def test_the_librarys_own_edits_are_no_reason_to_refuse(self, size):
        d, p = pd.DataFrame(arrays()), pl.DataFrame(arrays())
        models, right = [lm("y ~ x + z", d), lm("y ~ x + z", p)], lm("y ~ x", arrays()).coefficients
        d.loc[3, ["x", "z"]], d["y"], p[3, "x"], p[3, "z"] = 5.0, 0.0, 5.0, 5.0
        for model in models:
            np.testing.assert_allclose(model.update(". ~ . - z").coefficients, right)

    def test_a_view_of_a_column_read_later_is_safe_from_assignments(self, size):
        d = pd.DataFrame(arrays())
        view = lm("y ~ x", d).frame.source.column("z")[:5]
        gc.collect()
        d.loc[3, "z"] = 5.0
        np.testing.assert_array_equal(view, arrays()["z"][:5])

    def test_an_assignment_to_a_wide_frame_passes_the_model_by(self, size):
        d = pd.DataFrame(np.random.default_rng(0).normal(size=(N, 30))).add_prefix("x")
        model = lm("x0 ~ .", d)
        before = model.fitted_values
        d.iloc[3, :] = 5.0
        assert model.fitted_values.equals(before)

    @pytest.mark.parametrize("container", ["pandas", "polars", "arrow"])
    def test_only_the_columns_used_are_checked_and_once_a_call(self, size, container, monkeypatch):
        checked = []
        monkeypatch.setattr(ownership, "checksum", lambda a: checked.append(a) or checksum(a))
        model = lm("y ~ x", CONTAINERS[container](arrays()))
        assert len(checked) == 2
        model.augment()
        assert len(checked) == 4

    def test_nothing_keeps_the_data_alive(self, size):
        def use():
            lm("y ~ x", over_pandas(a := arrays())).hatvalues()
            return weakref.ref(a["x"])

        alive = use()
        gc.collect()
        assert alive() is None


def test_arguments_and_env_are_owned(size):
    a, matrix = arrays(), np.array([[1.0, 0], [0, 1], [-1, -1]])
    data = {"y": a["y"], "g": [*"abc"] * 20}
    env = {"x": pl.Series(a["x"]), "z": a["z"], "d": pd.DataFrame({"o": a["o"]}, copy=False)}

    def fit():
        options = {"weights": pa.array(a["w"]), "contrasts": {"g": matrix}, "cluster": a["k"]}
        return lm("y ~ x + g + z + d$o", data, env=env, **options)

    readers = [lmpy.vcov, lambda m: m.update(". ~ . - x").coefficients]
    model, right = fit(), [read(fit()) for read in readers]
    for array in (*a.values(), matrix):
        EDITS["two rows swapped"](array)
    for read, expected in zip(readers, right):
        assert_right_or_refused(read, model, expected, False)


@pytest.mark.parametrize("dtype", ["f8", "f4", "f2", "i8", "u4", "i1", np.nan, 1e36])
@pytest.mark.parametrize("step", [1, 3])
def test_a_checksum_sees_each_kind_of_edit(dtype, step):
    values = (np.arange(70_001 * step) * 7 % 101 + 1).astype(
        "f8" if type(dtype) is float else dtype
    )
    values = values[::step]
    if type(dtype) is float:
        values[5::9] = dtype
    edits = [*EDITS.values(), lambda a: a.__setitem__(-1, a[-2])]
    if values.dtype.kind in "fi":
        edits.append(lambda a: a.__setitem__([2, 3], -a[[2, 3]]))
    for edit in edits:
        before = checksum(values).sums
        assert checksum(values).sums == before
        edit(values)
        assert checksum(values).sums != before


class TestPickles:
    @staticmethod
    def data(kind):
        who = [f"p{i // 6}x" for i in range(N)]
        d = pd.DataFrame(arrays()).assign(who=who, note="secret")
        d = d.astype({"who": "category"}) if kind == "categorical" else d
        return {"polars": pl.from_pandas, "arrow": pa.table}.get(kind, pd.DataFrame)(d)

    @pytest.mark.parametrize("kind", ["text", "categorical", "polars", "arrow"])
    @pytest.mark.parametrize("term", ["who", "factor(who)"])
    @pytest.mark.parametrize("subset", ["i < 18", 'who < "p3"', '!startsWith(who, "p8")'])
    def test_unused_columns_and_excluded_levels_are_left_out(self, kind, term, subset, size):
        subset = subset.replace("who <", "as.character(who) <")
        model = lm(f"y ~ scale(x) + {term}", self.data(kind), subset=subset, cluster="k")
        stored = pickle.dumps(model)
        assert not [s for s in (b"secret", b"p8x", arrays()["z"][:2].tobytes()) if s in stored]
        loaded = pickle.loads(stored)
        assert str(loaded.summary()) == str(model.summary())
        pd.testing.assert_series_equal(loaded.update(". ~ .").coefficients, model.coefficients)

    def test_a_live_model_and_its_copies_reach_unused_columns(self, size):
        model = lm("y ~ x", self.data("text"), env={"other": arrays()["o"]})
        loaded = pickle.loads(pickle.dumps(model))
        for one in (model, copy.copy(model), copy.deepcopy(model)):
            assert one.update(". ~ . + z + other").rank == 4
        with pytest.raises(LmpyError, match="z is not a column"):
            loaded.update(". ~ . + z")

    def test_vectors_that_are_summarized_or_no_longer_used_are_left_out(self):
        env = {"short": np.array([1.25e9, 3.5]), "o": arrays()["o"]}
        data = self.data("text")[["y", "x", "z"]]
        model = lm("y ~ I(x - mean(short)) + z + o", data, env=env).update(". ~ . - z - o")
        stored = pickle.dumps(model)
        assert not [v for v in (*env.values(), arrays()["z"]) if v[:2].tobytes() in stored]
        np.testing.assert_allclose(pickle.loads(stored).predict(data), model.fitted_values)

    def test_a_frame_outside_a_model_keeps_only_the_columns_that_were_read(self, size):
        stored = pickle.dumps(lm("y ~ x", self.data("text")).frame)
        assert b"secret" not in stored
        assert list(pickle.loads(stored).source.positions) == ["x", "y"]
