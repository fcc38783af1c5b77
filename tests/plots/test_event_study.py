import numpy as np
import pytest
from panel_support import deaths

from lmpy import LmpyError, feols, plots


def test_estimates_intervals_and_the_reference_are_at_their_times():
    m = feols("y ~ z + i(t, x, ref = 1984) | id + t", deaths())
    bars, points, reference = plots.event_study(m, level=0.9, cluster="id").axes[0].collections
    times = [1982, 1983, 1985, 1986, 1987, 1988]
    np.testing.assert_allclose(points.get_offsets(), np.column_stack([times, m.coef()[1:]]))
    limits = np.array(bars.get_segments())[:, :, 1]
    np.testing.assert_allclose(limits, m.confint(level=0.9, cluster="id")[1:])
    assert reference.get_offsets().tolist() == [[1984, 0]]


def test_a_code_for_the_never_treated_is_left_off_the_axis():
    d = deaths().assign(since=lambda d: np.where(d.id < "m", d.t - 1985, -1000))
    m = feols("y ~ i(since, ref = c(-1, -1000)) | id + t", d)
    panel = plots.event_study({"all": m, "weighted": m.update(weights="w")}, "since").axes[0]
    assert [label.get_text() for label in panel.get_xticklabels()] == [*map(str, range(-3, 4))]
    assert [text.get_text() for text in panel.get_legend().get_texts()] == ["all", "weighted"]


def test_a_model_without_the_term_is_refused():
    with pytest.raises(LmpyError, match=r"i\(year"):
        plots.event_study(feols("y ~ x | id", deaths()))
