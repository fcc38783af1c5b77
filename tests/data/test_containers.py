"""The same values give the same model in any container and type, or an LmpyError."""

import datetime as dt
import pickle
import uuid
from decimal import Decimal
from zoneinfo import ZoneInfo

import dask.dataframe as dd
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from dateutil import tz

import lmpy
from lmpy import LmpyError, lm, lm_chunked
from lmpy.data import ownership

Y = [3.1, 4.8, 4.2, 7.9, 6.5, 9.4, 8.1, 12.6, 7.7, 5.2]
PATTERN = [2, 0, None, 1, 2, 0, 1, 1, 0, 2]


def column(*distinct):
    return [None if i is None else distinct[i] for i in PATTERN]


def objects(values):
    return pd.Series(values, dtype=object)


def converted(convert, values):
    return [None if value is None else convert(value) for value in values]


def arrow_types(values, *types):
    return {f"arrow {kind}": pa.array(values).cast(kind) for kind in types}


def polars_types(values, *types):
    return {f"polars {kind}": pl.Series(values).cast(kind) for kind in types}


def pandas_types(values, *types):
    return {f"pandas {kind}": pd.Series(values, dtype=kind) for kind in types}


def duckdb_types(values, *types):
    return {f"duckdb {kind}": (pa.array(values), kind) for kind in types}


class Shifting(dt.tzinfo):
    """A zone that no library knows, with summer time from April."""

    def utcoffset(self, moment):
        return dt.timedelta(hours=1) + self.dst(moment)

    def dst(self, moment):
        return dt.timedelta(hours=int(moment.month > 3))


NUMBERS, HALVES, FLAGS = column(1, 4, 9), column(0.5, 1.25, 7.0), column(False, True, True)
TEXT, SPANS = column("b", "São", "a"), column(*(dt.timedelta(n) for n in (1, 2, 9)))
DAYS = column(dt.date(2024, 1, 1), dt.date(2024, 3, 1), dt.date(2024, 7, 1))
MIDNIGHTS = converted(lambda day: dt.datetime.combine(day, dt.time()), DAYS)
MOMENTS = converted(lambda moment: moment + dt.timedelta(seconds=moment.month), MIDNIGHTS)
LONG, HUGE = column(*(10**17 + k for k in range(3))), column(*(10**30 + k for k in range(3)))
BINS = pd.cut(pd.Series(NUMBERS, dtype=float), [0, 2.5, 5, 10])
ZONES = [
    "Europe/Paris",
    ZoneInfo("America/New_York"),
    tz.gettz("Europe/Paris"),
    tz.tzutc(),
    tz.tzlocal(),
    tz.tzoffset("IST", 19800),
    dt.timezone(dt.timedelta(hours=-3), "Brasilia"),
]
WIDTHS = (8, 16, 32, 64)
ORDER = ["b", "São", "a"]

# For each kind of values: the term, the plain column, and the same in every other type.
KINDS = {
    "whole": (
        "x + I(x * x * x)",
        pd.Series(NUMBERS, dtype=float),
        pandas_types(NUMBERS, object, "Sparse[float]", "float16", "float32", "Float32")
        | pandas_types(NUMBERS, *(f"{sign}Int{n}" for sign in ("", "U") for n in WIDTHS))
        | arrow_types(NUMBERS, *(f"{sign}int{n}" for sign in ("", "u") for n in WIDTHS))
        | arrow_types(NUMBERS, pa.float16(), pa.decimal128(20), pa.decimal256(40, 3))
        | polars_types(NUMBERS, pl.Int8, pl.UInt64, pl.Int128, pl.UInt128, pl.Decimal(9, 0))
        | duckdb_types(NUMBERS, "tinyint", "ubigint", "hugeint", "decimal(4, 1)", "float")
        | {
            "arrow run-end": pc.run_end_encode(pa.array(NUMBERS)),
            "pandas sparse int": pd.arrays.SparseArray(NUMBERS, dtype=pd.SparseDtype(int, np.nan)),
            "numpy masked": np.ma.masked_equal([value or 0 for value in NUMBERS], 0),
            "numpy big-endian": np.array(NUMBERS, dtype=">f8"),
            "numpy long": np.array(NUMBERS, dtype=np.longdouble),
            "list": NUMBERS,
        },
    ),
    "fraction": (
        "x",
        pd.Series(HALVES),
        pandas_types(HALVES, "Float64", object)
        | arrow_types(HALVES, pa.float32(), pa.decimal128(5, 2))
        | polars_types(HALVES, pl.Float16, pl.Float32, pl.Decimal(5, 2))
        | duckdb_types(HALVES, "double", "decimal(38, 2)")
        | {"pandas decimals": objects(converted(Decimal, HALVES))},
    ),
    "logical": (
        "x",
        objects(FLAGS),
        pandas_types(FLAGS, "boolean")
        | arrow_types(FLAGS, pa.bool_())
        | polars_types(FLAGS, pl.Boolean)
        | duckdb_types(FLAGS, "boolean")
        | {"arrow run-end": pc.run_end_encode(pa.array(FLAGS)), "list": FLAGS},
    ),
    "text": (
        "x",
        objects(TEXT),
        pandas_types(TEXT, "string[python]", "string[pyarrow]", pd.SparseDtype(object))
        | arrow_types(TEXT, pa.string(), pa.large_string(), pa.binary())
        | {f"arrow {kind}": pa.array(TEXT, kind) for kind in (pa.string_view(), pa.binary_view())}
        | polars_types(TEXT, pl.String, pl.Categorical, pl.Binary)
        | duckdb_types(TEXT, "varchar")
        | {
            "arrow run-end": pc.run_end_encode(pa.array(TEXT)),
            "pandas decomposed": pd.Series([*TEXT[:3], "Sa\u0303o", *TEXT[4:]]),
            "polars decomposed": pl.Series([*TEXT[:3], "Sa\u0303o", *TEXT[4:]]),
            "list": TEXT,
        },
    ),
    "declared": (
        "x",
        pd.Categorical(TEXT, ORDER),
        polars_types(TEXT, pl.Enum(ORDER))
        | duckdb_types(TEXT, "enum('b', 'São', 'a')")
        | {
            f"arrow {kind}": pa.DictionaryArray.from_arrays(
                pa.array(PATTERN, pa.uint8()), pa.array(ORDER, kind)
            )
            for kind in (pa.string(), pa.string_view())
        },
    ),
    "date": (
        "x",
        pd.Series(MIDNIGHTS),
        pandas_types(MIDNIGHTS, "M8[s]", "M8[ns]", object, "period[D]", "period[M]")
        | arrow_types(DAYS, pa.date32(), pa.date64(), pa.timestamp("ms"))
        | polars_types(DAYS, pl.Date, pl.Datetime("ns"))
        | duckdb_types(DAYS, "date", "timestamp_s", "timestamp_ns")
        | {"pandas dates": objects(DAYS), "numpy months": np.array(DAYS, dtype="M8[M]")}
        | {"pandas periods": objects(converted(lambda day: pd.Period(day, "M"), DAYS))}
        | {f"pandas {zone!r}": pd.Series(MIDNIGHTS).dt.tz_localize(zone) for zone in ZONES}
        | {
            f"pandas objects in {type(zone).__name__}": objects(
                converted(lambda moment, zone=zone: moment.replace(tzinfo=zone), MIDNIGHTS)
            )
            for zone in (Shifting(), ZoneInfo("Asia/Tokyo"))
        }
        | {"polars zoned": pl.Series(MIDNIGHTS).dt.replace_time_zone("Asia/Tokyo")},
    ),
    "moment": (
        "x",
        pd.Series(MOMENTS),
        arrow_types(MOMENTS, pa.timestamp("s"), pa.timestamp("ns", "+05:30"))
        | polars_types(MOMENTS, pl.Datetime("ms"), pl.Datetime("us", "Europe/Paris"))
        | duckdb_types(MOMENTS, "timestamp")
        | {
            f"pandas {zone!r}": pd.Series(MOMENTS).dt.tz_localize("UTC").dt.tz_convert(zone)
            for zone in ZONES
        },
    ),
    "duration": (
        "x",
        pd.Series(SPANS),
        pandas_types(SPANS, "m8[s]", "m8[ns]", object)
        | arrow_types(SPANS, pa.duration("s"), pa.duration("ns"))
        | polars_types(SPANS, pl.Duration("ms"))
        | duckdb_types(SPANS, "interval"),
    ),
    "interval": (
        "x",
        pd.Categorical.from_codes(BINS.cat.codes, ["(0,2.5]", "(2.5,5]", "(5,10]"]),
        {
            "pandas cut": BINS,
            "pandas intervals": pd.Series(pd.arrays.IntervalArray(BINS.astype(object))),
            "pandas objects": BINS.astype(object),
        },
    ),
    "long id": (
        "factor(x)",
        objects(converted(str, LONG)),
        pandas_types(LONG, "Int64", "UInt64", object)
        | arrow_types(LONG, pa.int64(), pa.decimal128(38))
        | polars_types(LONG, pl.Int64, pl.Int128, pl.Decimal(38, 0))
        | duckdb_types(LONG, "bigint", "hugeint")
        | {"list": LONG, "numpy masked": np.ma.masked_equal([v or 0 for v in LONG], 0)},
    ),
    "huge id": (
        "factor(x)",
        objects(converted(str, HUGE)),
        {"pandas objects": objects(HUGE), "polars": pl.Series(HUGE, dtype=pl.Int128)}
        | duckdb_types(converted(str, HUGE), "hugeint"),
    ),
    "round id": (
        "factor(x)",
        objects(column("100000", "200000", "300000")),
        pandas_types(ROUND := column(100000, 200000, 300000), "Int32")
        | polars_types(ROUND, pl.Int32),
    ),
    "uuid": (
        "x",
        objects(converted(str, KEYS := column(*(uuid.UUID(int=k) for k in range(3))))),
        {"pandas objects": objects(KEYS)} | duckdb_types(converted(str, KEYS), "uuid"),
    ),
}
CELLS = [(kind, name) for kind, (_, _, others) in KINDS.items() for name in others]


def frames(name, x):
    """The column in each container that can hold it: those in memory, then those streamed."""
    if name.startswith("duckdb"):
        relation = duckdb.from_arrow(pa.table({"y": Y, "x": x[0]}))
        relation = relation.project(f"y, cast(x as {x[1]}) as x")
        return [relation.to_arrow_table()], [relation]
    held = [{"y": Y, "x": x}]
    if name.startswith("arrow"):
        table = pa.table(held[0])
        pieces = pa.concat_tables([table[:3], table[3:]])
        held += [table, pieces, table.to_batches()[0], table.to_pandas(types_mapper=pd.ArrowDtype)]
        return held, [lambda: pieces.to_batches()]
    if name.startswith("polars"):
        frame = pl.DataFrame(held[0])
        held += [frame, pl.concat([frame[:3], frame[3:]], rechunk=False)]
        return held + ([] if frame["x"].dtype in (pl.Int128, pl.UInt128) else [pa.table(frame)]), [
            frame.lazy()
        ]
    if name.startswith("pandas"):
        frame = pd.DataFrame(held[0])
        if frame["x"].dtype != object and not any(word in name for word in ("parse", "tz")):
            held.append(pa.Table.from_pandas(frame))
        # Dask makes text of any objects, unless it is told not to.
        with pytest.importorskip("dask").config.set({"dataframe.convert-string": False}):
            return [*held, frame], [dd.from_pandas(frame, npartitions=2, sort=False)]
    return held, []


def assert_same(model, plain):
    assert list(model.coefficients.index) == list(plain.coefficients.index)
    np.testing.assert_allclose(model.coefficients, plain.coefficients, rtol=1e-9)
    assert model.nobs() == plain.nobs()


@pytest.mark.parametrize(("kind", "name"), CELLS)
def test_each_type_gives_the_plain_model(kind, name, monkeypatch):
    term, plain, others = KINDS[kind]
    formula = f"y ~ {term}"
    right = lm(formula, pd.DataFrame({"y": Y, "x": plain}))
    held, streamed = frames(name, others[name])
    for data in held:
        assert_same(model := lm(formula, data), right)
        np.testing.assert_allclose(model.predict(data).dropna(), right.fitted_values, rtol=1e-9)
        assert_same(pickle.loads(pickle.dumps(model)).update(". ~ ."), right)
        assert_same(lm(formula, model.source.take(np.arange(len(Y))[::-1])), right)
    for source in streamed:
        assert_same(lm_chunked(formula, source), right)
    for limit in ("MAX_COPIED_CELLS", "MAX_COPIED_ROWS"):
        monkeypatch.setattr(ownership, limit, 0)
        for data in held[1:]:
            assert_same(lm("y ~ 1", data).update(formula), right)


UNREADABLE = {
    "arrow list": pa.array([[1]] * 10),
    "arrow struct": pa.array([{"a": 1}] * 10),
    "arrow map": pa.array([[("a", 1)]] * 10, pa.map_(pa.string(), pa.int8())),
    "arrow time": pa.array([dt.time(k) for k in range(10)]),
    "arrow null": pa.nulls(10),
    "arrow months": pa.array([pa.MonthDayNano([k, 0, 0]) for k in range(10)]),
    "polars list": pl.Series([[1]] * 10),
    "polars struct": pl.Series([{"a": 1}] * 10),
    "polars time": pl.Series([dt.time(k) for k in range(10)]),
    "polars null": pl.Series([None] * 10),
    "polars object": pl.Series([object()] * 10, dtype=pl.Object),
    "pandas complex": pd.Series([1j] * 10),
    "pandas some zoned": objects([dt.datetime(2024, 1, 1), dt.datetime.now(dt.UTC)] * 5),
    "pandas beyond floats": objects([10**400 + k for k in range(10)]),
    "numpy records": np.zeros(10, dtype="f8,f8"),
    "numpy cube": np.zeros((10, 2, 2)),
    "numpy months": np.arange(10).astype("m8[M]"),
}


@pytest.mark.parametrize("name", UNREADABLE)
def test_other_types_are_refused_by_name_and_only_if_used(name, monkeypatch):
    columns = {"y": Y, "x": UNREADABLE[name]}
    wrap = {"arrow": pa.table, "polars": pl.DataFrame, "pandas": pd.DataFrame, "numpy": dict}
    for data in (columns, wrap[name.split()[0]](columns)):
        with pytest.raises(LmpyError, match=r"\bx\b"):
            lm("y ~ x", data)
        assert lm("y ~ 1", data).nobs() == len(Y)
        monkeypatch.setattr(ownership, "MAX_COPIED_CELLS", 0)
        assert lm("y ~ 1", data).nobs() == len(Y)


@pytest.mark.parametrize("name", KINDS["long id"][2])
def test_long_ids_are_distinct_clusters(name):
    plain = lm("y ~ 1", {"y": Y, "x": PATTERN}, subset="!is.na(x)")
    for data in frames(name, KINDS["long id"][2][name])[0]:
        model = lm("y ~ 1", data, subset="!is.na(x)")
        np.testing.assert_allclose(lmpy.vcov(model, cluster="x"), lmpy.vcov(plain, cluster="x"))


@pytest.mark.parametrize("index", ["__index_level_0__", "__null_dask_index__"])
def test_a_stored_index_is_never_part_of_the_dot(index):
    data = pl.DataFrame({"y": Y, "x": np.arange(len(Y)) % 3, index: np.arange(len(Y))})
    assert lm("y ~ .", data).formula == lm_chunked("y ~ .", data).formula == "y ~ x"
