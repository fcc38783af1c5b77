"""plot(m) draws what R's plot.lm draws."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from drawn import labels, lines, points, rendered
from support import assert_matches, base_frame, dataset, reference

import lmpy
from lmpy import LmpyError, LmpyWarning, lm, plot

R = reference("plots")
FEW = dataset("mtcars").head(16)
BREAKS = dataset("warpbreaks")
MODELS = {
    "plain": lambda: lm("mpg ~ wt + hp", FEW),
    "zero_weights": lambda: lm("mpg ~ wt", FEW, weights="carb - 1"),
    "aliased": lambda: lm("mpg ~ wt + I(2 * wt) + hp + offset(drat)", FEW, subset="hp > 70"),
    "no_intercept": lambda: lm("y ~ 0 + x", base_frame(), weights="w"),
    "excluded": lambda: lm(
        "Ozone ~ Wind + Temp", dataset("airquality").head(16), na_action="exclude"
    ),
    "balanced": lambda: lm("breaks ~ wool * tension", BREAKS[(BREAKS.index % 9).isin([1, 2, 3])]),
}


@pytest.mark.parametrize("name", MODELS)
def test_points_lines_and_labels_are_rs(name, solver):
    m = MODELS[name]()
    for k, ax in enumerate(plot(m, which=range(1, 7)).axes, 1):
        # Rounding decides the ranks of equal residuals, so a Q-Q plot is compared in order.
        order = np.sort if k == 2 else lambda values, axis: values
        expected = order(R[f"{name} {k} points"]["values"], axis=0)
        if k == 4 and name in ("excluded", "balanced"):  # R counts rows; lmpy uses their labels
            expected = np.c_[m.residuals.dropna().index, np.array(expected)[:, 1]]
        assert_matches(order(points(ax), axis=0), {"values": expected})
        assert labels(ax) == R[f"{name} {k} labels"]["text"].split("\n")
        if k == 2:
            ends = lines(ax, "reference")[0]
            assert_matches(np.polyfit(*ends.T, 1)[::-1], R[f"{name} 2 line"])
        elif (name, k) == ("balanced", 6):  # R smooths the rounding noise in equal leverages
            assert not lines(ax, "smooth")
        elif k != 4:
            assert_matches(lines(ax, "smooth")[0], R[f"{name} {k} smooth"], 1e-6)


def test_cooks_contours_are_rs_and_do_not_widen_the_view():
    ax = plot(MODELS["plain"](), 5).axes[0]
    h, height = np.array(R["contour"]["values"]).T
    np.testing.assert_allclose(np.interp(h, *lines(ax, "contour")[0].T), height, rtol=1e-3)
    assert ax.get_ylim() == plot(MODELS["plain"](), 5, cook_levels=()).axes[0].get_ylim()


def test_the_sixth_panels_lines_are_where_their_labels_say():
    m = MODELS["plain"]()
    ax = plot(m, 6).axes[0]
    sizes = [np.sqrt(m.rank * y / x) for _, (x, y) in lines(ax, "contour")]
    np.testing.assert_allclose(sizes, np.arange(len(sizes)) / 2)
    for text in (t for t in ax.texts if t.get_gid() == "contour"):
        assert np.sqrt(m.rank * text.xy[1] / text.xy[0]) == pytest.approx(float(text.get_text()))
    h = np.array([float(tick.get_text()) for tick in ax.get_xticklabels()])
    np.testing.assert_allclose(ax.get_xticks(), h / (1 - h))


def test_default_panels_and_options():
    m = MODELS["plain"]()
    titles = ["Residuals vs Fitted", "Q-Q Residuals", "Scale-Location", "Residuals vs Leverage"]
    assert [ax.get_title() for ax in m.plot().axes] == titles
    bare = plot(m, (1, 2), id_n=0, add_smooth=False, qqline=False, sub_caption="")
    assert not any(labels(ax) or lines(ax, "smooth") or lines(ax, "reference") for ax in bare.axes)
    assert not bare.texts
    assert len(labels(plot(m, 2, id_n=99).axes[0])) == 16
    worst = lmpy.cooks_distance(m).idxmax()
    assert labels(plot(m, 4, id_n=1, labels_id="hp").axes[0]) == [str(FEW.loc[worst, "hp"])]


def test_labels_go_by_position_under_a_repeated_index():
    index = pd.MultiIndex.from_arrays([list("aabbccdd"), [0, 0, 1, 1, 2, 2, 3, 3]])
    d = base_frame(y=[3.1, 4.8, np.nan, 7.9, 6.5, 9.4, 8.1, 12.6]).set_axis(index)
    m = lm("y ~ x", d, na_action="exclude")
    ax = plot(m, 1, id_n=1).axes[0]
    assert labels(ax) == ["d, 3"]
    assert ax.texts[0].xy == pytest.approx((m.fitted_values.iloc[6], m.residuals.iloc[6]))


def test_a_row_of_leverage_one_is_omitted_and_named():
    m = lm("y ~ x + g", base_frame(g=[*"abcabca", "solo"]))
    with pytest.warns(LmpyWarning, match="leverage one: row 8") as caught:
        figure = plot(m, which=range(1, 7))
    assert len(caught) == 1 and caught[0].filename == __file__
    assert [len(points(ax)) for ax in figure.axes] == [8, 7, 7, 7, 7, 7]
    assert "leverage one: row 8" in figure.get_supxlabel()


@pytest.mark.parametrize("formula", ["y ~ 1", "y ~ 0"])
def test_models_without_predictors(formula):
    figure = plot(lm(formula, base_frame()), which=range(1, 7))
    assert len(points(figure.axes[1])) == 8 and rendered(figure)


def test_long_data_is_a_density_with_its_extremes_as_points():
    rng = np.random.default_rng(0)
    d = pd.DataFrame({"x": rng.normal(size=60_000), "y": rng.standard_t(5, 60_000)})
    m = lm("y ~ x", d)
    first, quantiles, stems = plot(m, (1, 2, 4)).axes
    assert len(first.images) == 1 and len(points(first)) < 3000
    assert np.isin(m.residuals[m.residuals.abs().nlargest(20).index], points(first)[:, 1]).all()
    assert labels(first) == [str(row) for row in m.residuals.abs().nlargest(3).index]
    exact = lmpy.lowess(m.fitted_values, m.residuals)
    x, y = lines(first, "smooth")[0].T
    np.testing.assert_allclose(y, np.interp(x, exact["x"], exact["y"]))
    ordered, shown = np.sort(lmpy.rstandard(m)), np.sort(points(quantiles)[:, 1])
    assert len(shown) < 8000
    np.testing.assert_allclose(shown[np.r_[:500, -500:0]], ordered[np.r_[:500, -500:0]])
    assert points(stems)[:, 1].max() == lmpy.cooks_distance(m).max()


def test_other_results_are_reached_through_plot():
    profile = lmpy.boxcox(MODELS["plain"]())
    np.testing.assert_array_equal(lines(plot(profile).axes[0], "profile")[0][:, 1], profile.profile)
    robust = lmpy.rlm("mpg ~ wt", FEW)
    first, second = plot(robust).axes
    np.testing.assert_allclose(points(first), np.c_[robust.fitted_values, robust.residuals])
    np.testing.assert_allclose(points(second)[:, 1], robust.residuals)
    with pytest.raises(LmpyError, match="from 1 to 2"):
        plot(robust, 5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"which": 7}, "from 1 to 6"),
        ({"which": []}, "from 1 to 6"),
        ({"which": "1"}, "from 1 to 6"),
        ({"id_n": -1}, "id_n"),
        ({"cook_levels": [0]}, "cook_levels"),
        ({"labels_id": "hpp"}, "Did you mean 'hp'"),
        ({"axes": [1, 2, 3, 4]}, "not on int"),
    ],
)
def test_bad_options_are_refused_before_a_figure_is_made(options, message):
    with pytest.raises(LmpyError, match=message):
        plot(MODELS["plain"](), **options)
    assert not plt.get_fignums()


def test_an_exact_fit_has_only_raw_residuals():
    m = lm("y ~ x", base_frame().head(2))
    assert points(plot(m, 1).axes[0])[:, 1].tolist() == [0, 0]
    with pytest.raises(LmpyError, match="exact"):
        plot(m)
