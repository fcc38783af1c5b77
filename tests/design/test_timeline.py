"""Times as whole steps."""

import numpy as np
import pandas as pd
import pytest

from lmpy.data.tables import as_raw
from lmpy.design.timeline import clock_times, steps_of

KEPT = np.array([3, 0, 1, 2, 5, 6, 7, 8, 9, 10, 13, 14, 14])


def steps(values):
    return steps_of(clock_times("t", as_raw(values)))


@pytest.mark.parametrize("zone", [None, "Europe/London"])
@pytest.mark.parametrize(
    ("frequency", "unit"),
    [
        ("15min", "15 minutes"),
        ("6h", "6 hours"),
        ("D", "day"),
        ("B", "working day"),
        ("W", "week"),
        ("4W", "4 weeks"),
        ("MS", "month"),
        ("BME", "month"),
        ("QE", "quarter"),
        ("YS", "year"),
    ],
)
def test_dates_step_in_their_own_unit(frequency, unit, zone):
    dates = pd.date_range("2021-03-27", periods=15, freq=frequency, tz=zone)
    found = steps(dates[KEPT])
    assert (found.counts.tolist(), found.unit) == (KEPT.tolist(), unit)


@pytest.mark.parametrize(
    "times",
    [
        pd.period_range("2020", periods=15, freq="Q")[KEPT],
        pd.to_timedelta(KEPT, "h"),
        1950 + 5 * KEPT,
        1990 + KEPT / 12,
    ],
)
def test_other_times_on_a_grid(times):
    assert steps(times).counts.tolist() == KEPT.tolist()


def test_irregular_times_have_no_unit():
    uneven = np.random.default_rng(0).uniform(0, 1e5, 50)
    for times in (uneven, uneven.round(), pd.to_datetime(uneven, unit="s")):
        assert steps(times) is None
