"""Times as whole steps."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from lmpy import LmpyError, feols, gls, lm
from lmpy.data.calendar import Calendar, clock_times
from lmpy.data.tables import as_raw

KEPT = np.array([3, 0, 1, 2, 5, 6, 7, 8, 9, 10, 13, 14, 14])


def steps(values):
    times = clock_times("t", as_raw(values))
    calendar = Calendar.of(times)
    return calendar and SimpleNamespace(counts=calendar.periods(times), unit=calendar.unit)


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


@pytest.mark.parametrize(
    "dates",
    [
        pd.bdate_range("2020-01-06", periods=70, freq="C", weekmask="1111110"),
        pd.bdate_range("2020-01-06", periods=70),
        pd.date_range("2020-01-31", periods=70, freq="BME"),
        pd.date_range("2021-03-01 09:00", periods=70, freq="D", tz="Europe/London"),
        pd.date_range("2021-03-27", periods=70, freq="h", tz="Europe/London"),
    ],
    ids=["six days", "five days", "month ends", "daily across summer time", "hourly"],
)
def test_lags_hac_and_ar1_count_the_same_periods(dates):
    rng = np.random.default_rng(0)
    d = pd.DataFrame({"id": 1, "t": dates, "k": range(70), "x": rng.normal(size=70)})
    d = (
        d.assign(y=rng.normal(size=70).cumsum() % 3)
        .drop([5, 20, 21])
        .sample(frac=1, random_state=0)
    )
    for result in (
        lambda time: feols("y ~ l(x)", d, panel=("id", time), vcov="const").coefficients,
        lambda time: lm("y ~ x", d).vcov(lag=2, order_by=time),
        lambda time: gls("y ~ x", d, correlation="ar1", time=time).parameters,
    ):
        np.testing.assert_allclose(result("t"), result("k"))


def test_units_may_each_have_their_own_day_of_the_month():
    months = pd.date_range("2020-01-01", periods=8, freq="MS")
    d = pd.concat(pd.DataFrame({"id": i, "t": months + pd.Timedelta(days=i)}) for i in (0, 9, 20))
    d["x"] = np.random.default_rng(0).normal(size=24)
    d["y"] = d.groupby("id").x.shift() + d.id + np.sin(np.arange(24)) / 100
    m = feols("y ~ l(x) | id", d.reset_index(), panel=("id", "t"), vcov="const")
    assert (m.nobs(), m.coefficients.round(1).item()) == (21, 1)


MONTHS = pd.period_range("2019-08", periods=15, freq="M")
QUARTERS = pd.period_range("2019Q3", periods=15, freq="Q")
DAYS = pd.date_range("2019-12-24", periods=15)
WAVES = [f"wave{k}" for k in range(1, 16)]
WRITTEN = {
    "digits": [str(k) for k in range(1, 16)],
    "waves": WAVES,
    "alphabetical categories": pd.Categorical(WAVES),
    "declared order": pd.Categorical(list("onmlkjihgfedcba"), list("onmlkjihgfedcba")),
    "ordered numbers": pd.Categorical.from_codes(range(15), [*range(9, 16), *range(1, 9)], True),
    "days": DAYS.strftime("%Y-%m-%d"),
    "hours": pd.date_range("2020-01-01 20:00", periods=15, freq="h").strftime("%Y-%m-%d %H:%M"),
    "months": MONTHS.strftime("%Y-%m"),
    "stata months": [f"{p.year}m{p.month}" for p in MONTHS],
    "quarters": QUARTERS.astype(str),
    "day codes": DAYS.strftime("%Y%m%d").astype(int),
    "month codes": MONTHS.strftime("%Y%m").astype(int),
    "month codes as text": MONTHS.strftime("%Y%m"),
    "quarter codes": 10 * QUARTERS.year + QUARTERS.quarter,
    "a count that looks like a code": np.arange(200_001, 200_016),
}


def series(times):
    rng, k = np.random.default_rng(0), np.delete(np.arange(15), 7)
    d = pd.DataFrame({"id": 1, "t": pd.Series(times).iloc[k].array, "k": k})
    return d.assign(x=rng.normal(size=14), y=rng.normal(size=14)).sample(frac=1, random_state=0)


def readers(d):
    yield lambda time: feols("y ~ l(x)", d, panel=("id", time)).coefficients
    yield lambda time: lm("y ~ x", d).vcov(lag=2, order_by=time)
    yield lambda time: gls("y ~ x", d, correlation="ar1", time=time).parameters


@pytest.mark.parametrize("kind", WRITTEN)
def test_text_and_codes_of_a_certain_order_are_read(kind):
    for result in readers(series(WRITTEN[kind])):
        np.testing.assert_allclose(result("t"), result("k"))


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (MONTHS.strftime("%b %Y"), "not certain"),
        (pd.Categorical(MONTHS.strftime("%b %Y")), "not certain"),
        (DAYS.strftime("%m/%d/%Y"), "pd.to_datetime"),
        ([f"FY{year % 100:02}" for year in range(1990, 2005)], "ordered=True"),
        (pd.date_range("2019-11-04", periods=15, freq="7D").strftime("%G%V").astype(int), "jumps"),
        (MONTHS.year + MONTHS.month / 100, "jumps"),
        ([10 * (2000 + k // 3) + k % 3 + 1 for k in range(15)], "jumps"),
    ],
)
def test_other_text_and_codes_are_refused(times, message):
    for result in readers(series(times)):
        with pytest.raises(LmpyError, match=message):
            result("t")


def test_categories_in_order_of_appearance_count_only_if_the_rows_keep_to_it():
    d = pd.concat([series(MONTHS.strftime("%b %Y")).assign(id=i) for i in (1, 2, 3)])
    d = d.assign(x=np.sin(np.arange(42) ** 2)).reset_index(drop=True)

    def rows_used(rows):
        rows = rows.assign(t=pd.Categorical(rows.t, rows.t.unique()))
        return feols("y ~ l(x) | id", rows, panel=("id", "t")).nobs()

    assert rows_used(d.sort_values(["id", "k"])) == 39
    for rows in (d.sample(frac=1, random_state=0), d.sort_values(["id", "k"]).iloc[2:]):
        with pytest.raises(LmpyError, match=r'pd.Categorical\(data\["t"\]'):
            rows_used(rows)


def test_codes_in_new_rows_are_read_as_in_the_fit():
    d = series(WRITTEN["month codes"])
    m, new = feols("y ~ l(x)", d, panel=("id", "t")), d[d.t.isin([201912, 202001])].sort_values("t")
    assert m.predict(new).iloc[1] == pytest.approx(m.fitted_values[new.index[1]])
