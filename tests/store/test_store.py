"""Pickling, and the saved-model file."""

import copy
import datetime
import decimal
import json
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from support import assert_digits, base_frame, dataset

import lmpy
from lmpy import LmpyError, anova, lm, load, save
from lmpy.store.codec import Decoder, encode
from lmpy.store.files import VERSION

FORMULAS = [
    "mpg ~ wt + I(2 * wt) + offset(hp/100)",
    "log(mpg) ~ poly(wt, 2) * factor(am) + ns(hp, 3)",
    "mpg ~ . - disp",
    "mpg ~ cut(hp, c(0, 100, Inf)) + I(wt - mean(wt)) + C(cyl, sum) + I(gear %in% keep)",
    "mpg ~ 0 + bs(wt, df = 4) + I(qsec * 0.12345678901234567)",
]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.json"


@pytest.mark.parametrize("formula", FORMULAS)
def test_a_loaded_model_gives_the_same_answers(formula, path, solver):
    cars = dataset("mtcars")
    model = lm(formula, cars, weights="drat", env={"keep": [3, 5]})
    model.save(path)
    for twin in (load(path), pickle.loads(pickle.dumps(model)), copy.deepcopy(model)):
        assert str(twin) == str(model)
        assert str(twin.summary()) == str(model.summary())
        assert_frame_equal(twin.confint(), model.confint())
        assert str(twin.anova()) == str(model.anova())
        options = {"interval": "prediction", "weights": 2}
        assert_frame_equal(twin.predict(cars, **options), model.predict(cars, **options))


def test_a_loaded_model_can_be_saved_and_compared(path):
    small, large = (lm(f, dataset("cats")) for f in ("Hwt ~ Bwt", "Hwt ~ Bwt * Sex"))
    save(small, path)
    text = path.read_text()
    save(load(path), path)
    assert path.read_text() == text
    assert_frame_equal(pd.DataFrame(anova(load(path), large)), pd.DataFrame(anova(small, large)))


def test_several_responses(path):
    model = lm("cbind(mpg, log(qsec)) ~ wt", dataset("mtcars"))
    save(model, path)
    assert str(load(path).summary()) == str(model.summary())
    assert_frame_equal(load(path).predict({"wt": [3]}), model.predict({"wt": [3]}))


def test_the_file_holds_no_rows(path):
    rng = np.random.default_rng(0)
    sizes = []
    for n in (100, 100_000):
        save(
            lm("y ~ x", {"x": rng.normal(size=n), "y": rng.normal(size=n)}, weights=np.ones(n)),
            path,
        )
        sizes.append(path.stat().st_size)
    assert sizes[1] < sizes[0] + 100
    for needs_rows in (lmpy.residuals, lmpy.fitted, lmpy.model_matrix, lmpy.update, lmpy.predict):
        with pytest.raises(LmpyError, match="needs the rows"):
            needs_rows(load(path))


def test_a_function_from_env_must_be_given_again(path):
    env = {"cube": lambda x: x**3}
    model = lm("y ~ cube(x)", base_frame(), env=env)
    save(model, path)
    with pytest.raises(LmpyError, match="cube.*env="):
        load(path)
    assert load(path, env=env).predict({"x": 2}).equals(model.predict({"x": 2}))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[: len(text) // 2], "damaged"),
        (lambda text: "", "damaged"),
        (lambda text: "[1, 2]", "not a saved lmpy model"),
        (lambda text: text.replace("1.157", "1.158"), "checksum"),
        (lambda text: json.dumps(json.loads(text) | {"version": 99}), "newer"),
        (lambda text: json.dumps(json.loads(text) | {"version": None}), "damaged"),
    ],
)
def test_a_bad_file_is_refused(path, damage, message):
    save(lm("y ~ x", base_frame()), path)
    path.write_text(damage(path.read_text()))
    with pytest.raises(LmpyError, match=message):
        load(path)


def test_a_reformatted_file_still_loads(path):
    save(lm("y ~ x", base_frame()), path)
    path.write_text(json.dumps(json.loads(path.read_text()), indent=2), newline="\r\n")
    assert_digits(load(path).coefficients, 1.867857, 1.157143)


def test_a_failed_save_leaves_the_old_file(path, monkeypatch):
    path.write_text("old")

    def full_disk(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(LmpyError, match="No space"):
        save(lm("y ~ x", base_frame()), path)
    assert path.read_text() == "old"
    assert list(path.parent.iterdir()) == [path]


def test_a_pickle_opens_in_a_new_process_and_holds_no_other_variables(tmp_path):
    secret = "unrelated-variable"
    for env in (None, {"secret": secret}):
        stored = pickle.dumps(lm("y ~ log(x)", base_frame(), env=env))
        assert secret.encode() not in stored
    code = "import pickle, sys; print(pickle.load(sys.stdin.buffer).predict({'x': 2}).item())"
    root = Path(lmpy.__file__).parents[1]
    done = subprocess.run([sys.executable, "-c", code], input=stored, capture_output=True, cwd=root)
    assert_digits(float(done.stdout), 4.67699)


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
@pytest.mark.parametrize("mode", [0o600, 0o664, 0o440])
def test_saving_again_keeps_the_permissions_and_any_link(path, mode):
    save(model := lm("y ~ x", base_frame()), path)
    path.chmod(mode)
    (link := path.with_name("link")).symlink_to(path)
    save(model, link)
    assert link.is_symlink() and path.stat().st_mode & 0o777 == mode


def test_a_dot_may_stand_for_more_text_than_can_be_typed(path):
    names = ["y", *(f"{i} {'x' * 400}" for i in range(300))]
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(310, 301)), columns=names)
    save(model := lm("y ~ .", frame), path)
    assert load(path).predict(frame).equals(model.predict(frame))


def test_a_profile_that_cannot_be_followed_does_not_stop_a_save(path):
    frame = {"x": [1, 2, 3, 4, 5], "y": [1.1, 1.9, 3.2, 3.8, 4.9]}
    save(model := lmpy.nls("y ~ a * x / (b + x)", frame, {"a": 50, "b": 50}), path)
    with pytest.warns(lmpy.LmpyWarning, match="NaN"):
        limits = model.confint()
    with pytest.warns(lmpy.LmpyWarning, match="NaN"):
        assert_frame_equal(load(path).confint(), limits)
    with pytest.raises(LmpyError, match="level 0.8 need the rows"):
        load(path).confint(level=0.8)


LABELS = [
    pd.MultiIndex.from_product([["a", "b"], [1, 2]], names=["g", None]),
    pd.date_range("2024-03-30", periods=3, tz="Europe/Paris", name="t"),
    pd.period_range("2024", periods=2, freq="Q"),
    pd.to_timedelta([1, None], "D"),
    pd.interval_range(0, 2),
    pd.Index([datetime.date(2024, 1, 1), decimal.Decimal("1.10"), 10**30, pd.NA]),
]


@pytest.mark.parametrize("labels", LABELS)
def test_labels_of_any_type(labels):
    stored = json.dumps(encode(pd.Series(1.5, labels)), allow_nan=False)
    found = Decoder({}, {}, VERSION).decode(json.loads(stored)).index
    assert (repr(found.tolist()), found.names) == (repr(labels.tolist()), labels.names)


SAVED = Path(__file__).parents[1] / "saved"
ANSWERS = json.loads((SAVED / "answers.json").read_text())
CARS = dataset("mtcars").head(3).assign(id=0, half=0, t=[0, 1, 2])
CARS["month"] = pd.date_range("2020-01-01", periods=3, freq="MS")
CARS["day"] = pd.bdate_range("2021-01-07", periods=3)
QUESTIONS = {
    "print": str,
    "summary": lambda m: str(lmpy.summary(m)),
    "anova": lambda m: str(anova(m)),
    "vcov": lmpy.vcov,
    "confint": lmpy.confint,
    "slope": lambda m: lmpy.confint(m, "wt"),
    "wald": lambda m: lmpy.confint(m, type="wald"),
    "predict": lambda m: lmpy.predict(m, CARS),
    "interval": lambda m: lmpy.predict(m, CARS, interval="confidence"),
}


def without_notes(text):
    return [line for line in text.splitlines() if line and not line.startswith("Note:")]


@pytest.mark.parametrize("name", ANSWERS)
def test_files_of_every_released_format_load_whole(name, path):
    """Neither the files nor the answers that their own release gave are ever regenerated.

    rlm's intervals are not among them, since they have moved from the normal to Student's t.
    """
    save(model := load(SAVED / name), path)
    for question, answer in ANSWERS[name].items():
        for found in map(QUESTIONS[question], (model, load(path))):
            if isinstance(answer, str):
                assert without_notes(found) == without_notes(answer)
            else:
                np.testing.assert_allclose(np.ravel(found), np.array(answer, float), rtol=1e-10)


@pytest.mark.parametrize("name", ["v1-step.json", "v2-step.json"])
def test_an_old_files_cautions_become_records(name):
    (caution,) = load(SAVED / name).confint().cautions
    assert caution.cause == "selection"
