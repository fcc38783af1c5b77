"""What holds for every plot: figures, style, users' text and labels."""

import itertools
import os
import pickle
import subprocess
import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from drawn import drawn_ticks, labels, points, rendered
from matplotlib.text import Text
from support import base_frame, dataset

from lmpy import LmpyError, lm, plot, plots
from lmpy.plots import canvas, marks
from lmpy.plots.canvas import shortened


def test_importing_lmpy_does_not_import_matplotlib():
    code = "import sys, lmpy; lmpy.plots.qq; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_rcparams_are_left_alone_and_the_theme_is_followed():
    m = lm("y ~ x", base_frame())
    with plt.style.context(["dark_background", {"figure.facecolor": (0, 0, 0, 0)}]):
        before = dict(plt.rcParams)
        figure = plot(m)
        assert dict(plt.rcParams) == before
    assert figure.get_facecolor() == (0, 0, 0, 1)
    assert figure.axes[0].texts[0].get_color() == "white"


def test_given_axes_are_drawn_on_and_their_figure_returned():
    m, figure = lm("y ~ x", base_frame()), plt.figure()
    axes = figure.subfigures(1, 2)[0].subplots(2, 2)
    assert plot(m, axes=axes) is figure and plt.get_fignums() == [figure.number]
    assert all(ax.collections and ax.spines["top"].get_visible() for ax in axes.flat)
    assert not figure.texts
    with pytest.raises(LmpyError, match="4 panels, but only 1 axes"):
        plot(m, ax=axes[0, 0])


def test_a_figure_can_be_pickled_and_saved_in_any_format():
    figure = pickle.loads(pickle.dumps(plot(lm("y ~ x", base_frame()), 5)))
    assert rendered(figure, "pdf").startswith(b"%PDF") and b"<svg" in rendered(figure, "svg")


def test_users_text_stays_text():
    odd = ["$a^^b$", "_low", "<script>&%|"]
    d = base_frame(g=(odd * 3)[:8]).rename(columns={"x": "$x^^$"})
    m = lm("y ~ `$x^^$` + g", d.set_axis([f"${i}^^$" for i in range(8)]))
    figures = [plot(m, 1), plots.residuals(m, color="g"), plots.coefficients({"_m": m, "$^^$": m})]
    figures += [plots.fitted_curve(m, "g"), plots.pairs("~ `$x^^$` + g", d, color="$x^^$")]
    for figure in figures:
        assert rendered(figure)  # as mathematics, ^^ would be an error
    assert {text.get_text() for text in figures[1].axes[-1].get_legend().get_texts()} == set(odd)
    assert labels(figures[0].axes[0])[0] in m.residuals.index


@pytest.mark.parametrize("size", [(7, 5), (4.5, 3.5)])
def test_labels_do_not_overlap_at_any_size(size):
    figure = plot(lm("mpg ~ wt", dataset("mtcars")), 2, id_n=20)
    figure.set_size_inches(size)
    figure.canvas.draw()
    ax = figure.axes[0]
    boxes = [Text.get_window_extent(text) for text in ax.texts]
    assert len(boxes) == 20
    assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))
    assert all(ax.bbox.contains(*corner) for box in boxes for corner in box.corners())


def everything(figure):
    """The boxes of the text in view."""
    figure.draw_without_rendering()
    texts = list(figure.texts)
    for ax in figure.axes:
        texts += [ax.title, ax.xaxis.label, ax.yaxis.label, *ax.texts]
        texts += [*drawn_ticks(ax.xaxis), *drawn_ticks(ax.yaxis)]
    return [text.get_window_extent() for text in texts if text.get_text()]


def states():
    rng = np.random.default_rng(0)
    names = [f"State {i}" for i in range(51)]
    d = pd.DataFrame({"x": rng.normal(5e4, 2e4, 510), "g": names * 10, "y": rng.normal(size=510)})
    return d.set_axis([f"Metropolitan statistical area number {i}, ZZ" for i in range(510)])


@pytest.mark.parametrize(
    "call",
    [
        lambda d: plot(lm("y ~ x", d)),
        lambda d: plots.residuals(lm("y ~ x + g", d), id_n=2),
        lambda d: plots.pairs("~ x + I(x^2) + I(y / 1000) + y + exp(y) + I(-x)", d),
        lambda d: plots.ellipses(lm("y ~ x + I(x^2)", d)),
    ],
)
def test_no_text_overprints_or_leaves_the_figure(call):
    figure = call(states())
    figure.suptitle("A title added later")
    boxes = everything(figure)
    assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))
    assert all(figure.bbox.contains(*corner) for box in boxes for corner in box.corners())


def test_every_one_of_many_levels_is_named():
    m = lm("y ~ x + g", states())
    for figure in (plots.residuals(m, "g"), plots.fitted_curve(m, "g"), plots.emmip(m, "g")):
        assert len(figure.axes[0].get_xticklabels()) == 51


def test_short_names_all_fit_on_small_axes():
    d = states().assign(g=lambda d: d["g"].str.replace("State ", "S"))
    figure, ax = plt.subplots(figsize=(4.5, 3), layout="constrained")
    plots.residuals(lm("y ~ g", d), "g", ax=ax).draw_without_rendering()
    boxes = [label.get_window_extent().shrunk(0.8, 1) for label in ax.get_xticklabels()]
    assert len(boxes) == 51 and not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))


def test_long_names_are_shortened_but_stay_distinct_and_off_the_points():
    assert shortened(["a" * 30, "short"], 9) == ["aaaaa…aaa", "short"]
    assert len(set(shortened([f"{'a' * 20}{i}{'z' * 20}" for i in range(3)], 9))) == 3
    figure = plot(lm("y ~ x", states()), 1, id_n=5)
    figure.draw_without_rendering()
    ax = figure.axes[0]
    centres = ax.transData.transform(points(ax))
    assert max(map(len, labels(ax))) <= 22
    assert not any(text.get_window_extent().count_contains(centres) for text in ax.texts)


def test_the_users_own_layout_is_kept():
    figure = plot(lm("y ~ x", base_frame()), 1)
    figure.subplots_adjust(left=0.4)
    rendered(figure)
    assert figure.axes[0].get_position().x0 == pytest.approx(0.4)


def test_a_crowd_lies_where_its_points_do_on_log_axes():
    x, ax = np.geomspace(1, 1e4, 20_000), canvas.panel()
    canvas.log_scale(ax, "x", x)
    marks.points(ax, x, np.log(x))
    ax.figure.draw_without_rendering()
    left, right, bottom, top = (image := ax.images[0]).get_extent()
    corners = image.get_transform().transform([(left, bottom), (right, top)])
    np.testing.assert_allclose(corners, ax.transData.transform([(1, 0), (1e4, np.log(1e4))]))


def test_a_crowd_takes_the_colour_of_its_members():
    rng = np.random.default_rng(0)
    x, y = rng.uniform(size=(2, 200_000))
    by_group, by_value = canvas.panels(2)
    marks.grouped_points(by_group, x, y, x > 0.5, 2)
    dots = marks.graded_points(by_value, x, y, np.sign(x - 0.5), reach=1)
    for ax in (by_group, by_value):
        ends = ax.images[0].get_array()[50, [0, -1], :3]
        assert list(map(plt.matplotlib.colors.to_hex, ends)) == ["#0072b2", "#d55e00"]
    assert len(dots.get_offsets()) < 100


def test_a_figure_appears_once_in_a_notebook(monkeypatch):
    nbformat, nbclient = pytest.importorskip("nbformat"), pytest.importorskip("nbclient")
    monkeypatch.delenv("MPLBACKEND", raising=False)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(sys.path))
    cells = [
        "import lmpy; m = lmpy.lm('mpg ~ wt', lmpy.datasets.load('mtcars')); m.plot(1)",
        "figure = m.plot(1)",
        "figure",
        "m.plot(1); m.plot(2)",
        "import matplotlib.pyplot as plt; lmpy.plots.qq(m, ax=plt.subplots()[1])",
    ]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    nbclient.NotebookClient(notebook, kernel_name="python3").execute()
    shown = [sum("image/png" in out.get("data", {}) for out in c.outputs) for c in notebook.cells]
    assert shown == [1, 1, 1, 2, 1]


def test_the_users_axes_keep_their_font_sizes():
    with plt.rc_context({"axes.labelsize": 20, "axes.titlesize": 24, "xtick.labelsize": 15}):
        ax = plt.subplots()[1]
    plot(lm("y ~ x", base_frame()), 1, ax=ax)
    sizes = [text.get_size() for text in (ax.xaxis.label, ax.title, ax.get_xticklabels()[0])]
    assert sizes == [20, 24, 15]


def test_abline_on_empty_axes_can_be_seen():
    d = base_frame()
    np.testing.assert_allclose(points(plots.abline(lm("y ~ x", d)).axes[0]), d[["x", "y"]])
    plt.close("all")
    low, high = plots.abline((40, -5)).axes[0].get_ylim()
    assert low <= 35 and high >= 40


def dated():
    times = pd.date_range("2024-03-01", periods=8, freq="h", tz="Asia/Tokyo")
    return base_frame(t=times)


def test_dates_may_go_on_an_axis_that_has_no_ticks():
    for figure in (plots.pairs("~ x + t", dated()), plots.lineup(lm("y ~ x", dated()), "t", n=2)):
        assert rendered(figure) and not figure.axes[1].get_xticklabels()


def test_times_are_marked_in_their_own_zone():
    m = lm("y ~ t", dated())
    for figure in (plots.residuals(m, "t"), plots.emmip(m, "t")):
        figure.draw_without_rendering()
        assert "04:00" in [label.get_text() for label in figure.axes[0].get_xticklabels()]


def test_a_plot_of_means_says_that_it_leaves_out_those_without_an_estimate():
    formula, looms = "breaks ~ wool * tension", dataset("warpbreaks")
    gapped = lm(formula, looms, subset="!(wool == 'A' & tension == 'H')")
    for figure in (plots.emmip(gapped, "wool ~ tension"), gapped.emmeans("wool * tension").plot()):
        assert "cannot estimate" in figure.get_supxlabel()
    assert not plots.emmip(lm(formula, looms), "wool ~ tension").get_supxlabel()
