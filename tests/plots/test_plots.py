"""The data that each function of lmpy.plots draws."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from drawn import band, drawn_ticks, labels, lines, points, rendered
from scipy import special, stats
from support import assert_matches, base_frame, dataset, reference

import lmpy
from lmpy import LmpyError, LmpyWarning, ivreg, lm, plots
from lmpy.plots.distribution import envelope_scores

R = reference("plots")
CARS = dataset("mtcars")
FEW = CARS.head(16)


def weighted():
    return lm("mpg ~ wt + log(hp) + factor(cyl)", FEW, weights="qsec")


def ticks(axis):
    return [tick.get_text() for tick in axis.get_ticklabels()]


def test_residuals_against_each_predictor_once():
    m = lm("mpg ~ poly(hp, 2) + wt * factor(cyl)", CARS)
    axes = plots.residuals(m).axes
    assert [ax.get_xlabel() for ax in axes] == ["hp", "wt", "factor(cyl)", "Fitted values"]
    np.testing.assert_allclose(points(axes[0]), np.c_[CARS["hp"], m.residuals])
    np.testing.assert_allclose(lines(axes[1], "smooth")[0], lmpy.lowess(CARS["wt"], m.residuals))
    assert ticks(axes[2].xaxis) == ["4", "6", "8"]
    np.testing.assert_array_equal(points(axes[2])[:, 0].round(), CARS["cyl"] / 2 - 2)


def test_kinds_of_residual_omit_rows_of_zero_weight():
    m, used = lm("mpg ~ wt", CARS, weights="carb - 1"), CARS["carb"] > 1
    pearson = lmpy.residuals(m, "pearson")
    kinds = {"raw": m.residuals, "pearson": pearson, "squared": pearson**2}
    kinds |= {"absolute": pearson.abs(), "standardized": lmpy.rstandard(m)}
    for kind, expected in kinds.items():
        ax = plots.residuals(m, "sqrt(disp)", type=kind).axes[0]
        np.testing.assert_allclose(points(ax), np.c_[CARS["disp"] ** 0.5, expected][used])


def test_a_weighted_fit_shows_pearsons_residuals():
    m = weighted()
    ax, expected = plots.residuals(m, "wt").axes[0], lmpy.residuals(m, "pearson")
    assert ax.get_ylabel() == "Pearson residuals"
    np.testing.assert_allclose(points(ax)[:, 1], expected)
    dots = plots.residual_map(m, "wt", "hp").axes[0].collections[0]
    np.testing.assert_allclose(dots.get_array(), expected)


def test_a_spline_follows_the_residuals_on_their_log_axes():
    m = lm("mpg ~ hp + factor(am) + I(wt - 3)", CARS)
    axes = plots.residuals(m, type="squared", log="xy", smooth="spline").axes
    assert [ax.get_xscale() for ax in axes] == ["log", "linear", "linear", "log"]
    x, y = np.log(lines(axes[0], "smooth")[0].T)
    spline = lmpy.smooth_spline(np.log(CARS["hp"]), np.log(m.residuals**2))
    np.testing.assert_allclose(y, spline.predict(x))
    with pytest.warns(LmpyWarning, match="carb - 1 is 0: 7 rows"):
        assert len(points(plots.residuals(m, "carb - 1", log="x").axes[0])) == 25


@pytest.mark.parametrize("index", [range(32), range(100, 164, 2), range(32, 0, -1), CARS.index])
def test_a_row_has_no_number_but_its_label(index):
    ax = plots.cooks_distance(lm("mpg ~ wt", CARS.set_axis(index)), id_n=1).axes[0]
    assert labels(ax) == [str(index[16])]
    assert ax.texts[0].xy[0] == index[16] or not ticks(ax.xaxis)


@pytest.mark.parametrize("smoother", [lmpy.lowess, lmpy.smooth_spline])
def test_a_smoother_plots_itself(smoother):
    smooth = smoother(CARS["wt"], CARS["mpg"])
    ax = lmpy.plot(smooth).axes[0]
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("wt", "mpg")
    np.testing.assert_allclose(points(ax), CARS[["wt", "mpg"]])
    x, y = lines(ax, "smooth")[0].T
    np.testing.assert_allclose(y, lmpy.predict(smooth, x))


def test_squared_residuals_are_smoothed_towards_their_mean():
    m = lm("mpg ~ wt", CARS)
    ax = plots.residuals(m, "wt", type="squared").axes[0]
    expected = lmpy.lowess(CARS["wt"], m.residuals**2, iter=0)
    np.testing.assert_allclose(lines(ax, "smooth")[0], expected)


def test_outside_values_are_matched_to_the_rows_of_the_fit():
    air = dataset("airquality")
    m = lm("Ozone ~ Wind", air, subset="Month > 5", na_action="exclude")
    by_label, order = plots.residuals(m, [air["Temp"][::-1], "order"]).axes
    errors = m.residuals.dropna()
    np.testing.assert_allclose(points(by_label), np.c_[air["Temp"][errors.index], errors])
    np.testing.assert_array_equal(points(order)[:, 0], errors.index)
    assert not m.frame.source.vectors


def test_each_colour_has_its_points_and_smoother():
    m = lm("mpg ~ wt", CARS)
    ax = plots.residuals(m, "wt", color="am == 1").axes[0]
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["FALSE", "TRUE"]
    for am in (0, 1):
        own = np.c_[CARS["wt"], m.residuals][CARS["am"] == am]
        np.testing.assert_allclose(ax.collections[am].get_offsets(), own)
        np.testing.assert_allclose(lines(ax, "smooth")[am], lmpy.lowess(*own.T))
    graded = plots.residuals(m, "wt", color="hp").axes[0].collections[0]
    np.testing.assert_array_equal(graded.get_array(), CARS["hp"])


def test_held_out_rows(solver):
    m, new = weighted(), CARS.tail(16)
    raw = plots.residuals(m, "fitted", newdata=new, type="raw").axes[0]
    assert_matches(points(raw), R["held out"])
    usual = plots.residuals(m, "fitted", newdata=new).axes[0]
    np.testing.assert_allclose(points(usual)[:, 1], points(raw)[:, 1] * new["qsec"] ** 0.5)
    scaled = plots.residuals(m, "wt", newdata=new, type="standardized").axes[0]
    assert_matches(points(scaled)[:, 1], R["held out standardized"])
    gappy = new.assign(mpg=new["mpg"].where(new["hp"] > 100))
    assert len(points(plots.residuals(m, "wt", newdata=gappy).axes[0])) == gappy["mpg"].count()


def test_held_out_rows_use_what_the_fit_learned():
    m, new = lm("mpg ~ scale(wt)", FEW), CARS.tail(16)
    x = points(plots.residuals(m, newdata=new).axes[0])[:, 0]
    np.testing.assert_allclose(x, (new["wt"] - FEW["wt"].mean()) / FEW["wt"].std())
    by_array = lm("mpg ~ wt", FEW, weights=FEW["qsec"])
    with pytest.raises(LmpyError, match="pass weights="):
        plots.residuals(by_array, newdata=new, type="squared")


def test_lagged_residuals_are_not_paired_across_a_gap():
    air = dataset("airquality")
    m = lm("Ozone ~ Wind", air)
    series = m.residuals.reindex(air.index)
    expected = pd.concat([series.shift(2), series], axis=1).dropna()
    np.testing.assert_allclose(points(plots.residual_lag(m, 2).axes[0]), expected)
    shuffled = lm("Ozone ~ Wind", air.sample(frac=1, random_state=0))
    ax = plots.residual_lag(shuffled, 2, order_by="100 * Month + Day").axes[0]
    np.testing.assert_allclose(points(ax), expected)
    assert ax.get_title() == f"Correlation {expected.corr().iloc[0, 1]:.2f}"


def test_lagged_residuals_follow_text_as_times_or_refuse_it():
    air = dataset("airquality")
    days = pd.to_datetime({"year": 1973, "month": air.Month, "day": air.Day})
    air = air.assign(day="day " + days.dt.day_of_year.sub(120).astype(str))
    air = air.assign(vague=days.dt.strftime("%b %d"))
    expected = points(plots.residual_lag(lm("Ozone ~ Wind", air)).axes[0])
    m = lm("Ozone ~ Wind", air.sample(frac=1, random_state=0))
    np.testing.assert_allclose(points(plots.residual_lag(m, order_by="day").axes[0]), expected)
    with pytest.raises(LmpyError, match="order"):
        plots.residual_lag(m, order_by="vague")


@pytest.mark.parametrize("smoother", [lmpy.lowess, lmpy.smooth_spline])
@pytest.mark.parametrize("step", ["D", "7h"])
def test_a_smoother_of_dates_is_drawn_on_the_calendar(smoother, step):
    times = pd.Series(pd.date_range("2024-03-01", periods=len(CARS), freq=step))
    ax = smoother(times, CARS.mpg.to_numpy()).plot().axes[0]
    days = (times - pd.Timestamp(0)) / pd.Timedelta(days=1)
    np.testing.assert_allclose(points(ax)[:, 0], days)
    np.testing.assert_allclose(ax.lines[-1].get_xdata()[[0, -1]], days.iloc[[0, -1]])
    ax.figure.canvas.draw()
    assert any("Mar" in label.get_text() for label in ax.get_xticklabels())


def test_map_colours_part_at_zero():
    m = lm("mpg ~ wt", CARS)
    dots = plots.residual_map(m, "hp", "qsec").axes[0].collections[0]
    np.testing.assert_allclose(dots.get_offsets(), CARS[["hp", "qsec"]])
    np.testing.assert_allclose(dots.get_array(), m.residuals)
    assert dots.norm(0) == 0.5


def test_lineup_hides_one_real_panel():
    m = lm("mpg ~ hp", CARS)
    figure, again = (plots.lineup(m, n=6, seed=3, smooth=True) for _ in range(2))
    real = [ax.get_title() for ax in figure.axes if np.allclose(points(ax)[:, 1], m.residuals)]
    assert real == [str(figure.real_panel)]
    assert len({(ax.get_xlim(), ax.get_ylim()) for ax in figure.axes}) == 1
    for ax, twin in zip(figure.axes, again.axes):
        np.testing.assert_array_equal(points(ax), points(twin))
        np.testing.assert_allclose(np.sort(points(ax)[:, 1]), np.sort(m.residuals))


def test_histogram_and_its_gaussian():
    m = lm("mpg ~ wt", CARS)
    ax = plots.histogram(m, type="raw", bins=7).axes[0]
    heights = np.histogram(m.residuals, 7, density=True)[0]
    np.testing.assert_allclose(ax.patches[0].get_data().values, heights)
    x, y = ax.lines[0].get_xydata().T
    np.testing.assert_allclose(y, stats.norm.pdf(x, 0, m.residuals.std()))


def test_qq_and_pp_of_a_model_and_of_numbers():
    m = lm("mpg ~ wt + hp", FEW)
    assert_matches(points(plots.qq(m).axes[0]), R["plain 2 points"])
    hp = CARS["hp"]
    assert labels(plots.qq(hp, id_n=1).axes[0]) == ["Maserati Bora"]
    expected = np.c_[(hp.rank(method="first") - 0.5) / 32, stats.norm.cdf(hp, hp.mean(), hp.std())]
    np.testing.assert_allclose(points(plots.pp(hp).axes[0]), expected)


@pytest.mark.parametrize("n", [20, 200])
def test_envelope_covers_each_ordered_residual_at_about_its_level(n):
    rng = np.random.default_rng(n)
    q = np.linalg.qr(np.c_[np.ones(n), rng.normal(size=(n, 2))])[0]
    errors = rng.normal(size=(n, 4000))
    errors = (errors - q @ (q.T @ errors)) / np.sqrt(1 - (q * q).sum(axis=1))[:, None]
    ordered = np.sort(stats.zscore(errors, ddof=1), axis=0).T
    lower, upper = envelope_scores(np.arange(1, n + 1), n, 0.95)
    coverage = ((lower < ordered) & (ordered < upper)).mean(axis=0)
    assert coverage.min() > 0.93 and coverage.max() < 0.98


def test_envelope_is_drawn_in_the_units_of_the_sample():
    hp = CARS["hp"]
    limits = np.ravel(envelope_scores(np.array([32]), 32, 0.9))
    ax = plots.qq(hp, envelope=0.9).axes[0]
    drawn = band(ax, None, special.ndtri(31.5 / 32))
    np.testing.assert_allclose(drawn, hp.mean() + hp.std() * limits)


def test_index_plots_and_bubbles(solver):
    m = weighted()
    figures = {"hat": plots.leverage(m), "rstudent": plots.rstudent(m), "sigma": plots.sigma(m)}
    figures |= {"cook": plots.cooks_distance(m), "dfbetas": plots.dfbetas(m, "wt")}
    figures["dfbeta"] = plots.dfbetas(m, "wt", scaled=False)
    for key, figure in figures.items():
        x, y = points(figure.axes[0]).T
        assert x.tolist() == list(range(1, 17))
        assert_matches(y, R[key])
    bubbles = plots.influence(m).axes[0].collections[1]
    assert_matches(bubbles.get_offsets()[:, 0], R["hat"])
    assert_matches(bubbles.get_offsets()[:, 1], R["rstudent"])
    areas = bubbles.get_sizes()
    assert_matches(areas / areas.max() * max(R["cook"]["values"]), R["cook"])


@pytest.mark.parametrize("name", ["rstudent", "sigma", "dfbetas", "influence", "qq", "pp"])
def test_plots_omit_a_row_of_leverage_one_and_say_so(name):
    m = lm("y ~ x + g", base_frame(g=[*"abcabca", "solo"]))
    with pytest.warns(LmpyWarning, match="leverage one: row 8"):
        figure = getattr(plots, name)(m)
    assert len(points(figure.axes[0])) == 7 and "row 8" in figure.get_supxlabel()


def test_added_variable_plots_are_cars(solver):
    m = weighted()
    for name, ax in zip(m.coefficients.index[1:], plots.added_variable(m).axes):
        assert_matches(points(ax), R[f"added {name}"])
        x, y = lines(ax, "reference")[0].T
        np.testing.assert_allclose(y, m.coefficients[name] * x)


def test_added_variable_with_timestamps_and_an_aliased_column():
    d = base_frame(t=1.7e9 + np.arange(1, 9))
    m = lm("y ~ z + I(2 * z) + t", d)
    expected = np.c_[lm("x ~ z", d).residuals, lm("y ~ z", d).residuals]
    np.testing.assert_allclose(points(plots.added_variable(m).axes[1]), expected, atol=1e-12)
    with pytest.raises(LmpyError, match=r"I\(2 \* z\) is aliased"):
        plots.added_variable(m, "I(2 * z)")


def test_component_plus_residual_is_rs_partial_residual(solver):
    axes = plots.component_residual(weighted()).axes
    assert_matches(np.transpose([points(ax)[:, 1] for ax in axes]), R["partial"])
    np.testing.assert_allclose(points(axes[1])[:, 0], np.log(FEW["hp"]))


def test_long_numbers_under_pairs_stay_apart():
    figure = plots.pairs("~ prestige + education + income", dataset("Prestige"))
    figure.draw_without_rendering()
    boxes = [label.get_window_extent() for label in drawn_ticks(figure.axes[-1].xaxis)]
    assert len(boxes) > 2 and all(a.x1 + 3 < b.x0 for a, b in zip(boxes, boxes[1:]))


def test_pairs_of_a_bare_frame_leaves_out_names():
    figure = plots.pairs(CARS[["mpg", "wt"]].rename(columns={"wt": "a b"}).reset_index(names="car"))
    assert [ax.get_xlabel() for ax in figure.axes[2:]] == ["mpg", "a b"]
    assert "car" in figure.get_supxlabel()


def test_pairs():
    air = dataset("airquality")
    axes = plots.pairs("~ log(Ozone) + Wind + factor(Month)", air, subset="Day > 3").axes
    expected = pd.concat([air["Wind"], np.log(air["Ozone"])], axis=1)[air["Day"] > 3].dropna()
    np.testing.assert_allclose(points(axes[1]), expected)
    np.testing.assert_allclose(points(axes[3]), expected.iloc[:, ::-1])
    assert [ax.get_xlabel() for ax in axes[6:]] == ["log(Ozone)", "Wind", "factor(Month)"]
    assert axes[0].get_ylim() == axes[1].get_ylim() == axes[3].get_xlim()


@pytest.mark.parametrize("scale", [None, "response"])
def test_fitted_curve_and_bands_are_rs_predictions(scale, solver):
    m = lm("log(mpg) ~ poly(hp, 2) + wt + factor(am)", CARS)
    ax = plots.fitted_curve(m, level=0.9, scale=scale).axes[0]
    undo = np.log if scale else np.asarray
    ends = lines(ax, "fit")[1][[0, -1]]
    for kind in ("confidence", "prediction"):
        assert_matches(undo([[y, *band(ax, kind, x)] for x, y in ends]), R[f"curve {kind}"])
    np.testing.assert_allclose(undo(points(ax)[:, 1]), np.log(CARS["mpg"][CARS["am"] == 0]))
    assert ax.get_title() == "at wt = 3.217"


def test_fitted_curve_holds_the_other_predictors():
    m = lm("y ~ x + g + h + offset(z)", base_frame(), offset=np.arange(8.0), weights="w")
    ax = plots.fitted_curve(m, "x", at={"g": "c", "h": "v"}).axes[0]
    x, y = lines(ax, "fit")[0].T
    new = {"x": x, "g": "c", "h": "v", "z": 4.75}
    np.testing.assert_allclose(y, m.predict(new, offset=3.5))
    assert [c.get_gid() for c in ax.collections if c.get_gid()] == ["confidence"]


def test_a_fit_to_logarithms_is_a_line_on_either_scale():
    m = lm("log(mpg) ~ log(hp)", CARS.reset_index(names="car"))
    logged, raw = (plots.fitted_curve(m, log=log, labels_id="car").axes[0] for log in ("", "xy"))
    assert (logged.get_xlabel(), raw.get_xlabel(), raw.get_yscale()) == ("log(hp)", "hp", "log")
    np.testing.assert_allclose(points(raw), CARS[["hp", "mpg"]])
    np.testing.assert_allclose(points(logged), np.log(points(raw)))
    for curve in (lines(logged, "fit")[0], np.log(lines(raw, "fit")[0])):
        np.testing.assert_allclose(curve[:, 1], np.polyval(m.coefficients[::-1], curve[:, 0]))
    assert {text.get_text(): text.xy[0] for text in raw.texts} == pytest.approx(dict(CARS["hp"]))


def test_fitted_curve_along_an_expression_keeps_what_it_learned_from_the_data():
    m = lm("mpg ~ poly(hp, 2) + factor(am)", CARS)
    ax = plots.fitted_curve(m, "scale(hp)", by="factor(am)").axes[0]
    z, y = lines(ax, "fit")[1].T
    hp = CARS["hp"].mean() + CARS["hp"].std() * z
    np.testing.assert_allclose(y, m.predict({"hp": hp, "am": 1}))


def test_bands_are_dropped_as_the_groups_multiply():
    def bands(figure):
        return {c.get_gid() for c in figure.axes[0].collections if c.get_zorder() < 1}

    d = CARS.assign(four=np.arange(32) % 4, six=np.arange(32) % 6)
    two, four, six = (lm(f"mpg ~ wt + factor({g})", d) for g in ("am", "four", "six"))
    both = {"confidence", "prediction"}
    assert [bands(plots.fitted_curve(m)) for m in (two, four, six)] == [both, {"confidence"}, set()]
    assert bands(plots.fitted_curve(six, interval="both")) == both
    assert not bands(plots.emmip(six, "six ~ wt")) and bands(plots.emmip(six, "six ~ wt", cis=True))


def test_absorbed_factors_are_held_at_levels_that_occur_together():
    m = lmpy.feols("mpg ~ wt | cyl^am", CARS)
    ax = plots.fitted_curve(m).axes[0]
    x, y = lines(ax, "fit")[0].T
    assert ax.get_title() == "at cyl = 8, am = 0"
    np.testing.assert_allclose(y, m.predict({"wt": x, "cyl": 8, "am": 0}))
    with pytest.raises(LmpyError, match="every part of the mean"):
        plots.abline(m)


def test_fitted_curve_along_a_factor():
    breaks = dataset("warpbreaks")
    ax = plots.fitted_curve(lm("breaks ~ wool * tension", breaks), "tension").axes[0]
    means = breaks.groupby(["wool", "tension"], observed=True)["breaks"].mean()
    np.testing.assert_allclose(np.vstack(lines(ax, "fit"))[:, 1], means)
    assert ticks(ax.xaxis) == ["L", "M", "H"]


@pytest.mark.parametrize("step", ["D", "h"])
def test_dates_go_on_matplotlibs_own_scale(step):
    d = base_frame(t=pd.date_range("2024-03-01", periods=8, freq=step))
    m = lm("y ~ t", d)
    expected = np.c_[plt.matplotlib.dates.date2num(d["t"]), m.fitted_values]
    figure = plots.fitted_curve(m)
    np.testing.assert_allclose(lines(figure.axes[0], "fit")[0], expected)
    line = plots.abline(m, figure.axes[0]).axes[0].lines[-1]
    np.testing.assert_allclose(np.interp(expected[:, 0], *on_axes(line).T), m.fitted_values)


def on_axes(line):
    """The ends of an endless line where it leaves its axes."""
    line.axes.get_xlim()
    return (line.get_transform() - line.axes.transData).transform(line.get_xydata())


def test_abline_goes_on_the_current_axes_and_leaves_its_limits():
    ax = plt.subplots()[1]
    ax.scatter([1, 8], [3, 12])
    before = ax.axis()
    plots.abline(lm("y ~ x", base_frame()), linestyle=":")
    plots.abline((100, 0))
    assert ax.axis() == before
    np.testing.assert_allclose(np.polyfit(*on_axes(ax.lines[0]).T, 1), [1.157143, 1.867857], 1e-6)


@pytest.mark.parametrize(
    ("formula", "x", "y", "shown"),
    [
        ("log(mpg) ~ log(hp)", CARS["hp"], CARS["mpg"], "x axis shows hp"),
        ("log(mpg) ~ hp", CARS["hp"], CARS["mpg"], "y axis shows mpg"),
        ("mpg ~ hp", np.log(FEW["hp"]), FEW["mpg"], r"x axis shows log\(hp\)"),
        ("mpg ~ hp", CARS["mpg"], CARS["hp"], "x axis shows mpg"),
        ("mpg ~ hp", CARS["disp"], CARS["mpg"], "x axis shows disp"),
    ],
)
def test_abline_refuses_axes_of_other_variables(formula, x, y, shown):
    plt.scatter(x, y)
    with pytest.raises(LmpyError, match=shown):
        plots.abline(lm(formula, CARS))
    assert not plt.gca().lines


def test_abline_accepts_other_rows_and_any_words():
    m, new = lm("log(mpg) ~ log(hp)", FEW), CARS.tail(16)
    plt.plot(np.log(new["hp"]), np.log(new["mpg"]), "o")
    plt.xlabel("Power, on a log scale")
    assert len(plots.abline(m).axes[0].lines) == 2
    with pytest.raises(LmpyError, match="x axis shows vs"):
        plots.abline(lm("mpg ~ am", CARS), CARS.plot.scatter("vs", "mpg"))


def test_standardized_coefficients():
    ax = plots.coefficients(lm("mpg ~ wt + hp", CARS), standardize=True).axes[0]
    expected = lm("scale(mpg) ~ scale(wt) + scale(hp)", CARS).confint()[1:]
    np.testing.assert_allclose([s[:, 0] for s in ax.collections[0].get_segments()], expected)


def test_coefficient_plot(solver):
    m = weighted()
    ax = plots.coefficients(m, level=0.9).axes[0]
    assert_matches([s[:, 0] for s in ax.collections[0].get_segments()], R["confint"])
    np.testing.assert_allclose(ax.collections[1].get_offsets()[:, 0], m.coefficients[1:])
    robust = plots.coefficients(m, "wt", vcov="HC3").axes[0].collections[0].get_segments()[0]
    np.testing.assert_allclose(robust[:, 0], m.confint("wt", vcov="HC3").iloc[0])


def test_coefficients_of_several_models_line_up_by_name():
    models = {"a": lm("mpg ~ wt + I(2 * wt)", CARS), "b": lm("mpg ~ hp + wt", CARS)}
    ax = plots.coefficients(models).axes[0]
    assert ticks(ax.yaxis) == ["wt", "I(2 * wt) (aliased)", "hp"]
    x, y = ax.collections[3].get_offsets().T
    np.testing.assert_allclose(x, models["b"].coefficients[["wt", "hp"]])
    assert y.round().tolist() == [0, 2]


def test_boxcox_shades_its_interval():
    m = lm("mpg ~ wt", CARS)
    ax = plots.boxcox(m, level=0.9).axes[0]
    span = ax.patches[0]
    x = (span.get_transform() - ax.transData).transform(span.get_path().vertices)[:, 0]
    np.testing.assert_allclose([x.min(), x.max()], lmpy.boxcox(m).confint(0.9))


def test_polars_data():
    polars = pytest.importorskip("polars")
    d = base_frame().reset_index(drop=True)
    ours, theirs = (
        plots.fitted_curve(lm("y ~ x + g + h", data)).axes[0]
        for data in (d, polars.DataFrame(d.to_dict("list")))
    )
    np.testing.assert_allclose(lines(theirs, "fit"), lines(ours, "fit"))


def test_other_estimators_have_the_plots_that_hold_for_them():
    m = lmpy.rlm("mpg ~ wt", CARS)
    np.testing.assert_allclose(points(plots.residuals(m).axes[0])[:, 1], m.residuals)
    np.testing.assert_allclose(points(plots.qq(m).axes[0])[:, 1], m.residuals)
    x, y = lines(plots.fitted_curve(m).axes[0], "fit")[0].T
    np.testing.assert_allclose(y, m.predict({"wt": x}))
    with pytest.raises(LmpyError, match=r"a model from lm\(\)"):
        plots.leverage(m)
    assert rendered(plots.coefficients([m, lmpy.ridge("mpg ~ wt + hp", CARS)]))
    with pytest.raises(LmpyError, match="no prediction interval"):
        plots.fitted_curve(m, interval="both")


def test_a_nonlinear_fit_is_a_curve_and_never_a_line():
    m = lmpy.nls("mpg ~ a / wt", CARS, start={"a": 50})
    x, y = lines(plots.fitted_curve(m).axes[0], "fit")[0].T
    np.testing.assert_allclose(y, m.coefficients["a"] / x)
    held_out = points(plots.residuals(m, newdata=FEW).axes[0])
    np.testing.assert_allclose(held_out, np.c_[FEW["wt"], m.residuals.head(16)])
    with pytest.raises(LmpyError, match="not one straight line"):
        plots.abline(m)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: plots.residuals(m, "hpp"), "Did you mean 'hp'"),
        (lambda m: plots.residuals(m, type="sqared"), "Did you mean 'squared'"),
        (lambda m: plots.residuals(m, [1.0, 2.0]), "has 2 values"),
        (lambda m: plots.residuals(m, "poly(hp, 2)"), "has 2 columns"),
        (lambda m: plots.residuals(m, newdata=CARS.drop(columns="mpg")), "no column mpg"),
        (lambda m: plots.residuals(CARS), "needs a fitted model"),
        (lambda m: plots.residuals(lm("cbind(mpg, hp) ~ wt", CARS)), "one response"),
        (lambda m: plots.residual_lag(m, 40), "Fewer than two pairs"),
        (lambda m: plots.lineup(m, n=1), "at least 2"),
        (lambda m: plots.qq([1.0, 1.0]), "two different values"),
        (lambda m: plots.qq(m, envelope=95), "between 0 and 1"),
        (lambda m: plots.dfbetas(m, "Wt"), "Did you mean 'wt'"),
        (lambda m: plots.component_residual(m, "wt"), "part of an interaction"),
        (lambda m: plots.fitted_curve(m, "disp"), "not a predictor of the model"),
        (lambda m: plots.fitted_curve(m, "wt", at={"wt": 1}), "neither x nor by"),
        (lambda m: plots.fitted_curve(m, "wt / hp"), "not a predictor"),
        (lambda m: plots.fitted_curve(m, "wt - 3", log="x"), "wt - 3 is not positive"),
        (lambda m: plots.residuals(m, log="y"), "both signs"),
        (lambda m: plots.residuals(m, "factor(am)", log="x"), "not a number"),
        (lambda m: plots.residuals(m, smooth="splin"), "Did you mean 'spline'"),
        (lambda m: plots.coefficients(m, standardize=True, vcov=m.vcov()), "must be a name"),
        (lambda m: plots.pairs(CARS, CARS), "a frame alone"),
        (lambda m: plots.abline(m), "not one straight line"),
        (lambda m: plots.pairs("~ wt", CARS), "2 to 15 variables"),
    ],
)
def test_bad_input_is_refused_before_a_figure_is_made(call, message):
    with pytest.raises(LmpyError, match=message):
        call(lm("mpg ~ wt * hp", CARS))
    assert not plt.get_fignums()


def test_an_unbounded_interval_along_a_factor_ends_in_arrows():
    weak = ivreg("y ~ x + g | z + g", weak_data())
    ax = plots.fitted_curve(weak, "g", at={"x": 3}, interval="confidence").axes[0]
    assert [text.get_gid() for text in ax.texts] == ["unbounded"] * 4


def weak_data():
    rng = np.random.default_rng(0)
    return pd.DataFrame(rng.normal(size=(60, 3)), columns=["x", "y", "z"]).assign(g=["a", "b"] * 30)


@pytest.mark.parametrize("draw", [plots.fitted_curve, plots.emmip])
def test_an_unbounded_band_is_drawn_as_arrows(draw):
    ax = draw(ivreg("y ~ x | z", weak_data()), "x").axes[0]
    edges = [text.xy[1] for text in ax.texts if text.get_gid() == "unbounded"]
    assert edges.count(0) == edges.count(1) > 4


def test_a_curve_without_bands_keeps_its_cautions():
    d = weak_data()
    for weak in (ivreg("y ~ x | z", d), lmpy.feols("y ~ 1 | g | x ~ z", d)):
        assert "instruments are weak" in plots.fitted_curve(weak, interval=None).get_supxlabel()
    for sound in (lm("y ~ x + I(2 * x)", d), lmpy.feols("y ~ x + I(2 * x) | g", d)):
        assert not plots.fitted_curve(sound, interval=None).get_supxlabel()


def test_lines_on_the_same_axes_say_each_caution_once():
    d = weak_data()
    ax, weak = d.plot.scatter("x", "y"), ivreg("y ~ x | z", d)
    plots.abline(lm("y ~ x", d), ax)
    assert not ax.texts
    for model in (weak, weak, lm("y ~ x + z", d).step(criterion="bic")):
        plots.abline(model, ax)
    (said,) = (" ".join(text.get_text().split()) for text in ax.texts)
    assert said.count("instruments are weak") == 1
    assert "A search chose" in said


@pytest.mark.parametrize("term", ["i(t)", "i(t, z, ref = 1)", "sunab(cohort, t)"])
def test_a_curve_holds_periods_and_cohorts_at_levels_that_occur(term):
    d = weak_data().assign(t=np.arange(60) % 4, cohort=np.repeat([2, 3, 99], 20))
    m = lmpy.feols(f"y ~ x + {term} | id", d.assign(id=np.arange(60) // 4))
    curve = lines(plots.fitted_curve(m, "x").axes[0], "fit")[0]
    np.testing.assert_allclose(np.diff(curve[:, 1]) / np.diff(curve[:, 0]), m.coefficients["x"])


def test_titles_and_legends_of_intervals_hide_nothing():
    m = lm("mpg ~ name", CARS.assign(name="a rather long name for the level " + CARS.cyl.map(str)))
    figure = m.emmeans("name").pairs(adjust="bonferroni").plot()
    figure.draw_without_rendering()
    assert figure.axes[0].title.get_window_extent().x1 < figure.bbox.x1
    (ax,) = plots.coefficients([m, m]).axes
    ax.figure.draw_without_rendering()
    assert ax.get_legend().get_window_extent().x0 > ax.bbox.x1
