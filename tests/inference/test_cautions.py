"""A caution reaches every result that draws on its coefficients, and no other."""

from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text
from support import dataset

import lmpy
from lmpy import Caution, lm, plots

RNG = np.random.default_rng(1)
D = pd.DataFrame(RNG.normal(size=(60, 3)), columns=["x", "w", "y"]).assign(g=list("abc") * 20)
PLAIN = lm("y ~ x + w + g", D)
DOUBT = Caution("doubt", "The slope is in doubt.", ("x",))
DOUBTED = replace(PLAIN, notes=(DOUBT,))


def drawn(figure):
    return " ".join(text.get_text() for text in figure.findobj(Text))


def reloaded(m, folder):
    m.save(folder / "m.json")
    return lmpy.load(folder / "m.json")


ABOUT = {
    "confint": lambda m, v: m.confint(v),
    "a row of confint": lambda m, v: m.confint().loc[[v]],
    "a row of the summary": lambda m, v: m.summary().coefficients.loc[[v]],
    "a row of tidy": lambda m, v: m.tidy().query("term == @v"),
    "a row of anova": lambda m, v: m.anova().loc[[v]],
    "a row of a Wald anova": lambda m, v: m.anova(type=2, vcov="HC3").loc[[v]],
    "a tidy row of anova": lambda m, v: lmpy.tidy(m.anova(type=3)).query("term == @v"),
    "a row of joint_tests": lambda m, v: m.joint_tests().query("`model term` == @v"),
    "linear_hypothesis": lambda m, v: m.linear_hypothesis([f"{v} = 0", "gb = 0"]),
    "a comparison": lambda m, v: lmpy.anova(m.update(f". ~ . - {v}"), m, vcov="HC3"),
    "delta_method": lambda m, v: m.delta_method(f"exp({v}) + gb"),
    "emtrends": lambda m, v: m.emtrends("g", v),
    "a contrast of means": lambda m, v: m.emmeans(v, at={v: [0, 1]}).pairs(),
    "avg_slopes": lambda m, v: m.avg_slopes(v),
    "a row of avg_comparisons": lambda m, v: m.avg_comparisons().query("term == @v"),
    "predict": lambda m, v: m.predict({"x": [0], "w": [0], "g": ["a"]} | {v: [1]}, se_fit=True),
    "a term's share": lambda m, v: m.predict(type="terms", terms=v, interval="confidence"),
    "ellipse": lambda m, v: m.ellipse([v, "gb"]),
    "bootstrap": lambda m, v: m.bootstrap("cases", 200, seed=1).confint(v),
    "a tidy row of a bootstrap": lambda m, v: lmpy.tidy(m.bootstrap(b=99, seed=1)).query(
        "term == @v"
    ),
    "model_table": lambda m, v: lmpy.model_table(m, keep=v),
    "a plot": lambda m, v: drawn(plots.coefficients(m, v)),
    "a plot on given axes": lambda m, v: drawn(plots.coefficients(m, v, ax=plt.subplots()[1])),
    "a plot of trends": lambda m, v: drawn(m.emtrends("g", v).plot()),
}


@pytest.mark.parametrize("way", ABOUT)
def test_a_caution_goes_with_its_coefficient_only(way):
    assert DOUBT.text in str(ABOUT[way](DOUBTED, "x"))
    assert DOUBT.text not in str(ABOUT[way](DOUBTED, "w"))


def test_differences_in_which_the_coefficient_cancels_are_spared():
    assert DOUBTED.emmeans("g").cautions == [DOUBT]
    assert not DOUBTED.emmeans("g").pairs().cautions
    assert not DOUBTED.tukey_hsd("g").cautions


def test_a_caution_is_saved_as_a_record(tmp_path):
    m = reloaded(DOUBTED, tmp_path)
    assert (m.confint("x").cautions, m.confint("w").cautions) == ([DOUBT], [])


def test_nested_units_are_known_after_loading_and_to_a_bootstrap_of_rows(tmp_path):
    m = lm("y ~ g + id", D.assign(id=list("ABCDEF") * 10))
    for table in (m.confint("gb"), m.bootstrap("residuals", 99, seed=1).confint("gb")):
        assert {caution.cause for caution in table.cautions} == {"nested units", "not identified"}
    assert reloaded(m, tmp_path).confint().cautions == m.confint().cautions


def test_a_plot_counts_the_cautions_that_it_has_no_room_for():
    many = tuple(replace(DOUBT, text=f"Doubt {k}.") for k in range(9))
    text = drawn(plots.coefficients(replace(PLAIN, notes=many)))
    assert "Doubt 4." in text and "Doubt 5." not in text and "4 more notes" in text


def test_a_balanced_split_plot_has_no_notes():
    m = lmpy.aov("Y ~ V + N + Error(B/V)", dataset("oats"))
    means = m.emmeans("N")
    results = [m, m.summary(), m.anova(), m.anova(type=3), m.tukey_hsd(), lmpy.eta_squared(m)]
    for result in (*results, means, means.pairs(), means.cld(), m.joint_tests()):
        assert "Note:" not in str(result)


def test_a_path_that_is_not_identified_has_no_bars():
    d = D.assign(id=np.arange(60) // 6, t=np.arange(60) % 6).eval("since = t - 2 - id % 3")
    figure = plots.event_study(lmpy.feols("y ~ i(since, ref = -1) | id + t", d))
    assert "not identified" in " ".join(drawn(figure).split())
    assert not any(len(bar) for bar in figure.axes[0].collections[0].get_segments())


def test_an_unbounded_interval_runs_to_the_edges():
    d = D.eval("x = x + y").assign(z=RNG.normal(size=60))
    m = lmpy.ivreg("y ~ x | z", d)
    assert np.isinf(m.confint("x")).all(axis=None)
    arrows = [a for a in plots.coefficients(m, "x").axes[0].texts if a.get_gid() == "unbounded"]
    assert sorted(arrow.xy[0] for arrow in arrows) == [0, 1]
