"""Every kind of column and frame, and data as people really save it."""

import datetime
import io
import unicodedata
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from support import assert_digits, base_frame

from lmpy import LmpyError, LmpyWarning, datasets, lm
from lmpy.data.collation import collation_order

pytestmark = pytest.mark.usefixtures("solver")

d = base_frame()
FIT_A, FIT_B = (1.867857, 1.157143), (2.264130, 1.107609)
X_WITH_GAP = [1, 2, None, 4, 5, 6, 7, 8]
G_WITH_GAP = ["a", "b", None, "a", "b", "c", "a", "b"]
DAYS = pd.date_range("2024-03-01", periods=8)


def column(values, dtype):
    return pd.Series(values, index=d.index, dtype=dtype)


@pytest.mark.parametrize(
    "x",
    [
        *(column(X_WITH_GAP, t) for t in ("Int64", "UInt8", "Float64", "float32", object)),
        *(column(X_WITH_GAP, t) for t in ("int64[pyarrow]", "double[pyarrow]", "Sparse[float]")),
        column([None if v is None else Decimal(v) for v in X_WITH_GAP], object),
        column(
            [None if v is None else Decimal(v) for v in X_WITH_GAP], pd.ArrowDtype(pa.decimal128(5))
        ),
        column([1, 2.0, pd.NA, Decimal(4), np.int8(5), 6, 7, 8], object),
    ],
    ids=lambda x: str(x.dtype),
)
def test_numbers(x):
    assert_digits(lm("y ~ x", d.assign(x=x)).coefficients, *FIT_B)


@pytest.mark.parametrize(
    "dtype",
    [
        *(object, "string", "string[pyarrow]", "category", None),
        *map(
            pd.ArrowDtype, (pa.string(), pa.large_string(), pa.dictionary(pa.int8(), pa.string()))
        ),
    ],
    ids=str,
)
def test_text(dtype):
    model = lm("y ~ g", d.assign(g=column(G_WITH_GAP, dtype)))
    assert_digits(model.coefficients, 6.366667, 1.6, 3.033333)
    assert_digits(model.predict({"g": ["c", None]}), 9.4, np.nan)


@pytest.mark.parametrize("dtype", ["boolean", "bool[pyarrow]", object])
def test_booleans(dtype):
    frame = d.assign(b=d.z > 5)
    assert lm("y ~ b", frame).coefficients.round(3).to_dict() == {
        "(Intercept)": 5.475,
        "bTRUE": 3.2,
    }
    assert_digits(lm("b ~ x", frame).coefficients, 0.28571429, 0.04761905)
    gappy = column([False, True, None, True, False, True, False, True], dtype)
    assert_digits(lm("y ~ b", d.assign(b=gappy)).coefficients, 5.9, 2.775)


@pytest.mark.parametrize("response", [d.g, d.x.astype("category")])
def test_the_response_must_be_numeric(response):
    with pytest.raises(LmpyError, match="response r is not numeric"):
        lm("r ~ z", d.assign(r=response))


def test_integers_never_overflow():
    for term in ("I(k^2)", "I(k*k)", "k:j"):
        k = (10000 * d.x).astype("int32")
        assert_digits(lm(f"y ~ {term}", d.assign(k=k, j=k)).coefficients, 3.879286, 1.253221e-09)
    small = d.assign(k=(10 * d.x).astype("int8"))
    assert_digits(lm("y ~ I(k^2)", small).coefficients, 3.879285714, 0.001253221)


def test_large_identifiers_stay_distinct():
    assert lm("y ~ factor(k)", d.assign(k=2**60 + d.x % 3)).rank == 3


@pytest.mark.parametrize(
    "dates",
    [
        *(DAYS.as_unit(unit) for unit in ("s", "ns")),
        DAYS.date,
        DAYS.to_period("D"),
        pd.array(DAYS.date, dtype="date32[pyarrow]"),
    ],
    ids=["s", "ns", "date", "period", "arrow"],
)
def test_dates(dates):
    model = lm("y ~ t", d.assign(t=dates))
    assert_digits(model.coefficients["t"], 1.157143)
    assert "Note: t is in days since 1970-01-01." in str(model.summary())
    for new in (np.array(["2024-03-10"], "M8[ms]"), [datetime.date(2024, 3, 10)]):
        assert_digits(model.predict({"t": new}), 13.43929)


def test_times_zones_and_durations():
    hours = lm("y ~ t", d.assign(t=DAYS[0] + pd.to_timedelta(d.x, "h")))
    assert_digits(hours.coefficients["t"] * 3600, 1.157143)
    assert "seconds" in str(hours.summary())
    # These days cross the change to summer time.
    local = pd.date_range("2024-03-27", periods=8, tz="Europe/Paris")
    zoned = lm("y ~ t", d.assign(t=local))
    assert_digits(zoned.predict(pd.DataFrame({"t": local[1:2].tz_convert("UTC")})), 4.182143)
    with pytest.raises(LmpyError, match="time zone"):
        zoned.predict(pd.DataFrame({"t": DAYS}))
    spans = lm("y ~ t", d.assign(t=pd.to_timedelta(d.x, "D")))
    assert_digits(spans.predict({"t": [pd.Timedelta(hours=48)]}), 4.182143)
    for term in ('I(t > "2024-03-04")', 'I(t > as.Date("2024-03-04"))', "I(t - min(t) > 3)"):
        assert_digits(lm(f"y ~ {term}", d.assign(t=DAYS)).coefficients, 5.0, 4.15)


def test_ordered_factors_get_polynomial_contrasts():
    model = lm("y ~ g", d.assign(g=pd.Categorical(d.g, ordered=True)))
    assert_digits(
        model.coefficients[["(Intercept)", "g.L", "g.Q"]], 7.0444444, 0.3064129, -1.1294869
    )


def test_levels_sort_as_under_icu():
    fruit = d.assign(g=d.g.map({"a": "apple", "b": "Banana", "c": "cherry"}))
    assert_digits(lm("y ~ g", fruit).coefficients, 6.3666667, 1.6, 0.4333333)
    plain = ["_x", "<5", ">5", "10", "9", "a", "A", "a b", "a_b", "a-b", "ab", "aB", "Ab", "b", "B"]
    accented = ["ae", "æ", "af", "e", "E", "é", "f", "o", "ø", "p", "ss", "ß", "st"]
    for order in (plain, accented, [*plain, "é"]):
        assert collation_order(sorted(order)) == order
    k = d.g.map({"a": 1, "b": 2, "c": 10})
    for values, want in ((k, ["2", "10"]), (k.astype(str), ["10", "2"])):
        names = lm("y ~ factor(k)", d.assign(k=values)).coefficients.index[1:]
        assert [name.removeprefix("factor(k)") for name in names] == want


def test_a_categorical_of_numbers_predicts_from_numbers():
    model = lm("y ~ k", d.assign(k=(d.x % 2 * 100000).astype("category")))
    assert_digits(model.predict({"k": [1e5, 0.0]}), 5.475, 8.675)


def other_frames():
    columns = {
        "y": list(d.y),
        "x": X_WITH_GAP,
        "g": list(d.g),
        "b": list(d.z > 5),
        "t": list(DAYS.date),
    }
    polars, arrow = pl.DataFrame(columns), pa.table(columns)
    return {
        "dict": columns,
        "polars": polars,
        "polars categorical": polars.cast({"g": pl.Categorical}),
        "polars enum": polars.cast({"g": pl.Enum(["a", "b", "c"]), "x": pl.Decimal(5, 1)}),
        "polars zoned": polars.with_columns(
            pl.col("t").cast(pl.Datetime).dt.replace_time_zone("Asia/Tokyo")
        ),
        "arrow": arrow,
        "arrow in pieces": pa.concat_tables([arrow[:3], arrow[3:]]),
        "arrow dictionary": arrow.set_column(2, "g", arrow["g"].dictionary_encode()),
    }


@pytest.mark.parametrize("kind", other_frames())
@pytest.mark.parametrize("formula", ["y ~ x + g", "y ~ b * t"])
def test_other_frames_equal_pandas(kind, formula):
    frames = other_frames()
    model, want = lm(formula, frames[kind]), lm(formula, pd.DataFrame(frames["dict"]))
    pd.testing.assert_series_equal(model.coefficients, want.coefficients)
    pd.testing.assert_series_equal(model.predict(frames[kind]), want.predict(frames["dict"]))


def test_other_libraries_series_as_arguments():
    for weights in (pl.Series(d.w), pa.array(d.w), pa.chunked_array([d.w]), tuple(d.w)):
        assert_digits(lm("y ~ x", d, weights=weights).coefficients, 2.504605, 1.006579)


def test_what_is_not_a_frame():
    with pytest.raises(LmpyError, match="lm_chunked"):
        lm("y ~ x", pl.from_pandas(d).lazy())
    with pytest.raises(LmpyError, match="not ndarray"):
        lm("y ~ x", d.to_numpy())
    with pytest.raises(LmpyError, match="x has 3 values"):
        lm("y ~ x", {"y": [1, 2, 3, 4], "x": [1, 2, 3]})
    for cells, message in (([[1]] * 8, "containers"), ([1j] * 8, "complex")):
        with pytest.raises(LmpyError, match=f"x holds.*{message}"):
            lm("y ~ x", d.assign(x=cells))


@pytest.mark.parametrize(
    "odd", ["?", "3,1", "1,200", "12%", "$4", " 3.1", "n/a", "1 200,5", "8 kg"]
)
def test_text_that_is_mostly_numbers(odd):
    frame = d.assign(x=[*"1234567", odd])
    with pytest.raises(LmpyError, match=r"factor\(x\)") as caught:
        lm("y ~ x", frame)
    assert f'"{odd}"' in str(caught.value)
    assert lm("y ~ factor(x)", frame).rank == 8


def test_digits_alone_are_a_factor_if_they_are_few_or_codes():
    assert list(lm("y ~ k", d.assign(k=["001", "002"] * 4)).coefficients.index)[1:] == ["k002"]

    def fit(labels):
        return lm("y ~ k", {"y": np.sin(np.arange(2 * len(labels))), "k": labels * 2})

    assert fit([str(k) for k in range(10)]).rank == 10
    assert fit([f"{k:02}" for k in range(30)]).rank == 30
    with pytest.raises(LmpyError, match=r"k is text.*pd.to_numeric.*factor\(k\)"):
        fit([str(k) for k in range(11)])


@pytest.mark.parametrize(
    "layout",
    [
        "%Y-%m-%d",
        "%Y/%m/%d %H:%M",
        "%Y-%m-%dT%H:%M:%SZ",
        "%m/%d/%y",
        "%d.%m.%Y",
        "%d-%b-%Y",
        "%d%b%Y",
        "%B %d, %Y",
    ],
)
def test_dates_stored_as_text(layout):
    frame = d.assign(t=DAYS.strftime(layout))
    with pytest.raises(LmpyError, match=r"t is text.*pd.to_datetime.*factor\(t\)"):
        lm("y ~ t", frame)
    assert lm("y ~ factor(t)", frame).rank == 8


@pytest.mark.parametrize(
    "labels", [["10-19", "20-29"], ["2019-20", "2020-21"], ["2024-01", "2024-02"], ["May", "June"]]
)
def test_text_that_only_resembles_dates(labels):
    assert lm("y ~ t", d.assign(t=labels * 4)).rank == 2


def test_pandas_bins_are_rs_cut():
    cars = datasets.load("mtcars")
    for binned, term in (
        (pd.cut(cars.wt, [1, 2.555, 4, 6]), "cut(wt, c(1, 2.555, 4, 6))"),
        (
            pd.cut(cars.hp, [0, 100, 150, np.inf], right=False),
            "cut(hp, c(0, 100, 150, Inf), right = FALSE)",
        ),
        (pd.qcut(cars.wt, 3), "cut(wt, quantile(wt, 0:3 / 3) - c(0.001, 0, 0, 0))"),
    ):
        ours, right = lm("mpg ~ k", cars.assign(k=binned)), lm(f"mpg ~ {term}", cars)
        np.testing.assert_allclose(ours.coefficients, right.coefficients)
        assert [name[1:] for name in ours.coefficients.index[1:]] == list(
            right.spec.variables[1].levels[1:]
        )
        new = pd.DataFrame({"k": binned.iloc[:2]})
        np.testing.assert_allclose(ours.predict(new), right.fitted_values[:2])


@pytest.mark.parametrize("container", [pd.DataFrame, pa.Table.from_pandas])
def test_index_levels_are_variables_but_not_in_the_dot(container):
    indexed = d[["y", "x", "z", "g"]].set_index(["g", "z"])
    model = lm("y ~ g + z", container(indexed))
    assert model.coefficients.equals(lm("y ~ g + z", d).coefficients)
    assert model.residuals.index.equals(indexed.index)
    np.testing.assert_allclose(model.predict(container(indexed)), model.fitted_values)
    assert lm("y ~ .", container(indexed)).formula == "y ~ x"


def test_an_unnamed_stored_index_is_no_column():
    table = pa.Table.from_pandas(d[["y", "x"]].iloc[[3, 1, 7, 2]])
    assert list(lm("y ~ .", table).residuals.index) == list(d.index[[3, 1, 7, 2]])
    for data in (table, table.replace_schema_metadata(), pl.from_arrow(table)):
        assert lm("y ~ .", data).formula == "y ~ x"


@pytest.mark.parametrize(("stored", "typed"), [("NFC", "NFD"), ("NFD", "NFC")])
def test_names_and_levels_match_in_either_unicode_form(stored, typed):
    def form(kind, text):
        return unicodedata.normalize(kind, text)

    columns = {"y": d.y, form(stored, "âge"): d.x, "g": [form(stored, "São"), "Rio"] * 4}
    formula = form(typed, 'y ~ âge + relevel(factor(g), "São") + poidsé')
    model = lm(formula, pd.DataFrame(columns), env={form(stored, "poidsé"): d.z})
    new = {form(typed, "âge"): d.x, "g": [form(typed, "São"), "Rio"] * 4, "poidsé": d.z}
    np.testing.assert_allclose(model.predict(new), model.fitted_values)
    with pytest.raises(LmpyError, match="more than one column"):
        lm(formula, columns | {form(typed, "âge"): d.z})


@pytest.mark.parametrize("twin", ["A", "a "])
def test_levels_typed_in_two_ways(twin):
    with pytest.warns(LmpyWarning, match=f'case or outer spaces.*"a", "{twin}"'):
        lm("y ~ g", d.assign(g=[*"abcabc", twin, "b"]))


CLEAN = d[["y", "x", "g"]].to_csv(index=False)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (CLEAN.replace(",", ";"), {}, "y is not a column.*sep=';'"),
        (CLEAN.replace(",", ";").replace(".", ","), {"sep": ";"}, 'response y .*"3,1"'),
        ("Results,,\n" + CLEAN, {}, "y is not a column.*title"),
        ("Results\n" + CLEAN, {}, "y is not a column.*title"),
        (CLEAN.replace(",", ", "), {}, "x is not a column.*' x'"),
        (CLEAN.replace(",3,", ",?,"), {}, 'x is text.*"\\?"'),
        (CLEAN.replace("3,c", "3,?"), {}, 'g holds "\\?"'),
        (CLEAN + "56.6,36,Total\n", {}, "last row.*totals of y, x"),
        (CLEAN + CLEAN, {}, 'response y .*"y"'),
    ],
)
def test_misread_files_name_the_cause(text, options, message):
    with pytest.raises(LmpyError, match=message):
        lm("y ~ x + g", pd.read_csv(io.StringIO(text), **options))


def test_blank_rows_change_nothing():
    assert_digits(lm("y ~ x", pd.read_csv(io.StringIO(CLEAN + ",,\n,,\n"))).coefficients, *FIT_A)


def dates_and_times(zone):
    """Midnights on both sides of a change of the clocks, and times of day near them."""
    day = pd.date_range("2024-03-27", periods=8, tz=zone)
    return d.assign(day=day, time=day + pd.to_timedelta([5, -30, 47, -1, 2, 11, -7, 70], "h"))


def column_of(term, data):
    return lm(f"y ~ {term}", data).model_matrix().iloc[:, 1]


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo", "Europe/Berlin"])
def test_days_and_seconds_are_on_one_clock(zone):
    data = dates_and_times(zone)
    gap = (data.time - data.day).dt.total_seconds()
    cutoff = pd.Timestamp("2024-03-30", tz=zone)
    expected = {
        "I(time - day)": gap,
        "I(time > day)": gap > 0,
        "I(pmax(time, day) - day)": gap.clip(lower=0),
        "I(pmin(day, time) == time)": gap < 0,
        "I(ifelse(x <= 4, time, day) - day)": gap.where(data.x <= 4, 0),
        'findInterval(time, as.Date("2024-03-30"))': data.time >= cutoff,
        'scale(time, as.Date("2024-03-30"), FALSE)': (data.time - cutoff).dt.total_seconds(),
    }
    for term, values in expected.items():
        assert column_of(term, data).tolist() == pytest.approx(values.astype(float).tolist()), term


def test_the_slope_of_the_later_of_a_day_and_a_time():
    data = dates_and_times(None).assign(k=[0.0, 3600] * 4)
    m = lm("y ~ pmax(day, time + k)", data)
    share = (data.time + pd.to_timedelta(data.k, "s") > data.day).mean()
    tied = (data.time + pd.to_timedelta(data.k, "s") == data.day).mean()
    slope = m.coefficients.iloc[1] * (share + tied / 2) / 86400
    assert m.avg_slopes("k").iloc[0]["estimate"] == pytest.approx(slope)


@pytest.mark.parametrize("column", ["day", "time"])
def test_an_interval_of_dates_holds_its_start_and_is_named_for_it(column):
    data = dates_and_times("Europe/Berlin")
    term = f'cut({column}, as.Date(c("2024-03-26", "2024-03-30", "2024-04-09")))'
    made = column_of(term, data)
    assert made.name == f"{term}2024-03-30"
    assert made.tolist() == (data[column] >= "2024-03-30").tolist()


def test_missing_values_are_not_merged_with_a_label_na():
    data = d.assign(country=["NA", "ZA", None, "NA", "ZA", None, "BW", "BW"])
    for term in ("addNA(country)", "factor(country, exclude = NULL)"):
        with pytest.raises(LmpyError, match="other rows already have"):
            lm(f"y ~ {term}", data)
    remedy = 'y ~ ifelse(is.na(country), "unknown", as.character(country))'
    with pytest.warns(LmpyWarning, match="may mean missing"):
        assert len(lm(remedy, data).coefficients) == 4


def test_a_new_level_has_no_place_in_an_order():
    m = lm('y ~ I(g > "a")', d.assign(g=pd.Categorical(d.g, ordered=True)))
    with pytest.raises(LmpyError, match="no place in the order"):
        m.predict({"g": ["b", "A"]})
    unused = pd.Categorical(["b"], ["A", "b"])
    assert m.predict({"g": unused}).item() == pytest.approx(d.y[d.g != "a"].mean())


@pytest.mark.parametrize("times", [DAYS, DAYS.to_period("D"), DAYS.tz_localize("Asia/Tokyo")])
def test_a_categorical_of_dates_predicts_from_dates(times):
    data = d.assign(t=pd.Categorical(times[[0, 1] * 4]))
    m = lm("y ~ t", data)
    means = [d.y[::2].mean(), d.y[1::2].mean()]
    assert m.predict({"t": times[:2]}).tolist() == pytest.approx(means)
    assert m.predict(data.iloc[1]).item() == pytest.approx(means[1])


@pytest.mark.parametrize("make", [set, iter])
def test_a_column_without_rows_is_refused_only_when_it_is_used(make):
    data = {"y": [1, 2, 4.0], "x": [1, 2, 3], "z": make(range(3))}
    assert lm("y ~ x", data).coefficients["x"] == pytest.approx(1.5)
    with pytest.raises(LmpyError, match=r"z is a \w+, which has no rows"):
        lm("y ~ z", data)


def test_as_date_reads_times_whose_offset_changes():
    text = dates_and_times("Europe/Berlin").day.astype(str)
    assert_digits(lm("y ~ as.Date(t)", d.assign(t=text)).coefficients.iloc[1], FIT_A[1])


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ('as.Date(g, "%Q")', "cannot be read as dates"),
        ("weekdays(as.Date(x * 1e9))", "Divide seconds by 86400"),
        ("log(factor(x))", r"write as.numeric\(as.character\(x\)\)"),
    ],
)
def test_a_wrong_conversion_names_its_cause(term, message):
    with pytest.raises(LmpyError, match=message):
        lm(f"y ~ {term}", d)


def test_a_subset_that_is_false_or_missing_chooses_no_rows():
    with pytest.raises(LmpyError, match="chooses no rows"):
        lm("y ~ x", d.assign(g=G_WITH_GAP), subset='g == "A"')


def test_lazy_new_data_is_not_sent_to_lm_chunked():
    with pytest.raises(LmpyError, match="Read it into one first"):
        lm("y ~ x", d).predict(pl.LazyFrame({"x": [1]}))
