"""A path gives the fit that lm gives on the frame that was written, whoever wrote it."""

import datetime as dt
import decimal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from chunked_support import assert_close, assert_same_fit

import lmpy
from lmpy import LmpyError, lm, lm_chunked, nobs

pa = pytest.importorskip("pyarrow")
pq = pytest.importorskip("pyarrow.parquet")
pl = pytest.importorskip("polars")
duckdb = pytest.importorskip("duckdb")
dd = pytest.importorskip("dask.dataframe")

RNG = np.random.default_rng(0)
PICKS = np.sort(np.arange(36) % 3)
D = pd.DataFrame({"y": RNG.normal(size=36) + PICKS, "x": RNG.normal(size=36)})
DAYS = pd.to_datetime(["2024-01-01", "2024-01-05", "2024-04-01"])
VALUES = {
    "int": pd.Series([-3, 10, 2024], dtype="int16"),
    "int with gaps": pd.Series([1, None, 7], dtype="Int64"),
    "float": pd.Series([2.0, 1e-7, 3.25]),
    "float32": pd.Series([2.1, 0.3, 3.25], dtype="float32"),
    "decimal": pd.Series([decimal.Decimal(s) for s in ("1.50", "2.25", "10.00")]),
    "bool": pd.Series([True, False, True]),
    "text": pd.Series(["b/é =", "Z", "a%20"]),
    "text with gaps": pd.Series(["b", None, "a"]),
    "postcodes": pd.Series(["10001", "01001", "02134"]),
    "digits": pd.Series(["10", "9", "200"]),
    "date": pd.Series(DAYS.date),
    "far dates": pd.Series([dt.date(1500, 1, 1), dt.date(2024, 1, 1), dt.date(9999, 12, 31)]),
    "time of day": pd.Series(DAYS + pd.to_timedelta([0, 3600.5, 0], "s")),
    "zoned days": pd.Series(DAYS.tz_localize("Europe/Paris")),
    "duration": pd.Series(pd.to_timedelta([1, 445, 3], "D").as_unit("us")),
    "period": pd.Series(pd.PeriodIndex(["2023-11", "2024-01", "2024-02"], freq="M")),
    "categories": pd.Series(pd.Categorical(["H", "L", "M"], ["none", "L", "M", "H"])),
    "sorted categories": pd.Series(["a", "B", "c"], dtype="category"),
    "ordered": pd.Series(pd.Categorical(["H", "L", "M"], ["L", "M", "H"], ordered=True)),
    "number categories": pd.Series([10, 2, 5], dtype="category"),
    "ordered numbers": pd.Series(pd.Categorical([10, 2, 5], ordered=True)),
}


def in_polars(frame, kind):
    table = pl.from_pandas(frame)
    return table.cast({"k": pl.Enum(["none", "L", "M", "H"])}) if kind == "categories" else table


def by_pandas(frame, kind, folder, key):
    frame.to_parquet(folder / "t", partition_cols=key and [key], row_group_size=10)
    return frame


def by_polars(frame, kind, folder, key):
    (table := in_polars(frame, kind)).write_parquet(
        folder / "t", partition_by=key, row_group_size=10
    )
    return table


def by_duckdb(frame, kind, folder, key):
    split = f", partition_by ({key})" if key else ""
    duckdb.sql(f"copy frame to '{folder}/t' (format parquet{split})")
    return frame


def like_spark(frame, kind, folder, key):
    """No metadata of Arrow's or pandas', INT96 times, and files that hold no data."""
    table = pa.Table.from_pandas(frame).replace_schema_metadata()
    options = {"flavor": "spark", "store_schema": False}
    for number, start in enumerate(range(0, len(frame), 12)):
        value = frame.k[start]
        text = "__HIVE_DEFAULT_PARTITION__" if pd.isna(value) else str(value)
        text = text.replace("%", "%25").replace("/", "%2F").replace("=", "%3D").replace(":", "%3A")
        (inner := folder / "t" / (f"k={text}" if key else "")).mkdir(parents=True, exist_ok=True)
        part = table[start : start + 12].drop_columns([key] if key else [])
        pq.write_table(part, inner / f"part-{number}.snappy.parquet", **options)
        (inner / f".part-{number}.snappy.parquet.crc").write_text("crc")
    (folder / "t" / "_SUCCESS").touch()
    return frame


CATEGORIES = {kind for kind, values in VALUES.items() if values.dtype == "category"}
NOT_IN_SQL = CATEGORIES | {"period", "zoned days"}
# What each writer cannot write, or writes without a trace of its type.
LOST = {
    (by_pandas, None): set(),
    (by_pandas, "k"): {"period", "categories", "ordered"},
    (by_polars, None): {"period"},
    (by_polars, "k"): {"period", "duration"},
    (by_duckdb, None): NOT_IN_SQL,
    (by_duckdb, "k"): NOT_IN_SQL | {"digits", "duration", "float32"},
    (like_spark, None): NOT_IN_SQL | {"duration"},
    (like_spark, "k"): NOT_IN_SQL | {"digits", "duration", "float32"},
}
CELLS = [(*how, kind) for how, lost in LOST.items() for kind in VALUES if kind not in lost]


def skip_what_old_duckdb_lacks(kind, *lacking):
    if duckdb.__version__.startswith("1.2.") and kind in lacking:
        pytest.skip(f"DuckDB 1.2 cannot write {kind} in this way")


def frame_of(kind):
    return D.assign(k=VALUES[kind].take(PICKS).set_axis(D.index))


@pytest.mark.parametrize(("write", "key", "kind"), CELLS)
def test_every_writer_and_type(write, key, kind, tmp_path):
    if write is by_duckdb:
        skip_what_old_duckdb_lacks(kind, "text with gaps" if key else "duration")
    written = write(frame_of(kind), kind, tmp_path, key)
    chunked, whole = lm_chunked("y ~ .", tmp_path / "t"), lm("y ~ .", written)
    assert_same_fit(chunked, whole)
    assert chunked.spec.notes == whole.spec.notes
    assert_close(chunked.predict(written), whole.predict(written))


ENGINES = {
    "dask": lambda frame: dd.from_pandas(frame, npartitions=3),
    "duckdb": lambda frame: duckdb.from_df(frame),
    "polars": lambda frame: pl.from_pandas(frame).lazy(),
}
AS_GIVEN = [("dask", kind) for kind in VALUES if kind not in ("decimal", "date", "far dates")]
AS_GIVEN += [("duckdb", kind) for kind in VALUES if kind not in NOT_IN_SQL]
AS_GIVEN += [("duckdb", "categories"), *(("polars", k) for k in VALUES if k not in CATEGORIES)]


@pytest.mark.parametrize(("engine", "kind"), AS_GIVEN)
def test_every_engine_and_type(engine, kind):
    frame = frame_of(kind)
    if engine == "duckdb":
        skip_what_old_duckdb_lacks(kind, "duration")
    if (engine, kind) == ("polars", "period") and pl.from_pandas(frame)["k"].dtype == pl.Int64:
        pytest.skip("this polars turns periods into bare numbers")
    assert_same_fit(lm_chunked("y ~ .", ENGINES[engine](frame)), lm("y ~ .", frame))


UUIDS = [f"00000000-0000-0000-0000-00000000000{i}" for i in "1a3"]
SQL_TYPES = {
    **dict.fromkeys(["utinyint", "ubigint", "hugeint", "uhugeint", "bignum"], [3, 10, 200]),
    **dict.fromkeys(["decimal(38, 2)", "float", "double"], [1.5, 2.25, 10]),
    **dict.fromkeys(["timestamp_s", "timestamp_ms", "timestamp_ns", "date"], DAYS),
    "interval": pd.to_timedelta([1, 445, 3], "D"),
    "uuid": UUIDS,
    "bit": ["01", "001", "011"],
    "blob": ["a", "c", "b"],
    "enum('M', 'L', 'H')": pd.Categorical(["H", "L", "M"], ["M", "L", "H"]),
}


@pytest.mark.parametrize("kind", SQL_TYPES)
def test_duckdb_types(kind):
    skip_what_old_duckdb_lacks(kind, "bignum")
    frame = D.assign(k=pd.Series(SQL_TYPES[kind]).take(PICKS).set_axis(D.index)).drop(index=5)
    texts = frame.astype({"k": str})  # noqa: F841
    relation = duckdb.sql(f"select y, x, k::{kind} k from texts union all select 1, 1, null")
    chunked, whole = lm_chunked("y ~ .", relation), lm("y ~ .", frame)
    assert_close(chunked.coefficients, whole.coefficients)
    assert chunked.counts.n_dropped == 1


@pytest.mark.parametrize("k", ["[x]", "{'a': x}", "map {1: x}", "'infinity'::date", "time '10:00'"])
def test_duckdb_types_that_are_no_variable(k):
    with pytest.raises(LmpyError, match=r"\bk\b"):
        lm_chunked("y ~ k", duckdb.from_df(D).select(f"y, {k} as k"))


@pytest.mark.parametrize("engine", [*ENGINES, "path"])
def test_long_whole_numbers_stay_apart(engine, tmp_path):
    frame = D.assign(k=pd.array(10**17 + np.arange(36) % 6, dtype="Int64"))
    frame.loc[30, "k"] = pd.NA
    frame.to_parquet(tmp_path / "t", row_group_size=10)
    source = tmp_path / "t" if engine == "path" else ENGINES[engine](frame)
    assert_same_fit(lm_chunked("y ~ factor(k)", source), lm("y ~ factor(k)", frame))
    options = {"subset": "!is.na(k)", "cluster": "k"}
    assert_same_fit(lm_chunked("y ~ x", source, **options), lm("y ~ x", frame, **options))


def test_a_failed_fit_leaves_a_duckdb_connection_free():
    connection = duckdb.connect()
    relation = connection.sql("select sin(i) y, i x, 'a' g from range(3000000) t(i)")
    for formula in ("g ~ x", "y ~ poly(g, 2)", "y ~ log(x)"):
        with pytest.raises(LmpyError) as kept:  # noqa: F841
            lm_chunked(formula, relation)
        assert connection.sql("select 1").fetchall() == [(1,)]


def test_a_model_of_keys_alone(tmp_path):
    (frame := D.assign(a=PICKS, b=D.index % 2)).to_parquet(tmp_path, partition_cols=["a", "b"])
    assert_same_fit(lm_chunked("a ~ b", tmp_path), lm("a ~ b", frame))


def test_the_lost_order_of_a_key_is_refused(tmp_path):
    by_pandas(frame_of("ordered"), "ordered", tmp_path, "k")
    with pytest.raises(LmpyError, match=r"ordered\(k, levels"):
        lm_chunked("y ~ k", tmp_path / "t")
    assert_same_fit(lm_chunked("y ~ x", tmp_path / "t"), lm("y ~ x", D))


def test_periods_in_a_process_that_has_not_met_them(tmp_path):
    whole = lm("y ~ k", by_pandas(frame_of("period"), "period", tmp_path, None))
    code = "import lmpy, sys; print(*lmpy.lm_chunked('y ~ k', sys.argv[1]).coefficients)"
    root = Path(lmpy.__file__).parents[1]
    found = subprocess.check_output([sys.executable, "-c", code, tmp_path / "t"], cwd=root)
    assert_close(list(map(float, found.split())), whole.coefficients.to_numpy())


def test_int96_dates_beyond_the_range_of_nanoseconds(tmp_path):
    frame = frame_of("far dates")
    table = pa.Table.from_pandas(frame)
    table = table.set_column(2, "k", table["k"].cast(pa.timestamp("us")))
    pq.write_table(table, tmp_path / "t", flavor="spark", store_schema=False)
    assert_same_fit(lm_chunked("y ~ k", tmp_path), lm("y ~ k", frame))


@pytest.mark.parametrize(
    "types",
    [
        ("int8", "int64", "float64"),
        ("float32", "float64", "uint16"),
        ("Int32", "float32", "Int64"),
        ("datetime64[s]", "datetime64[ns]", "datetime64[us]"),
    ],
)
def test_widths_that_differ_between_files(types, tmp_path):
    values = np.arange(36) * 3 if "date" not in types[0] else DAYS[PICKS]
    parts = [D.assign(k=values)[i == PICKS].astype({"k": kind}) for i, kind in enumerate(types)]
    for i, part in enumerate(parts):
        part.to_parquet(tmp_path / f"{i}.parquet")
    assert_same_fit(lm_chunked("y ~ .", tmp_path), lm("y ~ .", D.assign(k=values)))


def test_a_float32_copy_is_aliased_as_in_memory(tmp_path):
    frame = D.eval("cm = 170 + 8 * x").eval("inch = cm / 2.54").astype({"inch": "float32"})
    frame[:18].astype({"inch": float}).to_parquet(tmp_path / "0.parquet")
    frame[18:].to_parquet(tmp_path / "1.parquet")
    for source in (tmp_path, *(engine(frame) for engine in ENGINES.values())):
        with pytest.warns(lmpy.LmpyWarning, match="float32"):
            assert lm_chunked("y ~ cm + inch", source).rank == 2


def test_a_dataset_does_not_round_a_wider_file(tmp_path):
    D.astype("float32").to_parquet(tmp_path / "0.parquet")
    D.to_parquet(tmp_path / "1.parquet")
    with pytest.raises(LmpyError, match="1.parquet, which the dataset would round"):
        lm_chunked("y ~ x", pytest.importorskip("pyarrow.dataset").dataset(tmp_path))


def test_a_stored_index_can_be_named_but_is_not_in_the_dot(tmp_path):
    frame = D.set_axis(pd.Index(PICKS * 5, name="k"))
    frame.to_parquet(path := tmp_path / "t")
    dataset = pytest.importorskip("pyarrow.dataset").dataset(path)
    for source in (path, dataset, ENGINES["dask"](frame), lambda: [frame[:9], frame[9:]]):
        for formula in ("y ~ .", "y ~ . + factor(k)"):
            assert_same_fit(lm_chunked(formula, source), lm(formula, frame))
    D[::-1].sample(frac=1, random_state=0).to_parquet(path)
    for source in (path, pl.scan_parquet(path), duckdb.read_parquet(str(path))):
        assert_same_fit(lm_chunked("y ~ .", source), lm("y ~ .", D))


@pytest.fixture
def table(tmp_path):
    """A partitioned folder below one that looks like a key, with a job's leftovers in it."""
    (parent := tmp_path / "run=3" / "a[1]").mkdir(parents=True)
    by_duckdb(frame_of("int"), "int", parent, "k")
    for leftover in ("_temporary/0/k=10", ".staging", "k=10/_tmp"):
        (parent / "t" / leftover).mkdir(parents=True)
        D[:5].to_parquet(parent / "t" / leftover / "part.parquet")
    D[:5].to_parquet(parent / "t" / "k=10" / "_part.parquet")
    return parent / "t"


def test_every_way_to_name_the_same_files(table):
    folders, whole = sorted(table.glob("k=*")), lm("y ~ .", frame_of("int"))
    globs = [f"{table}/{pattern}" for pattern in ("**/*.parquet", "*/*.parquet", "k=*", "*", "**")]
    files = [str(path) for path in table.glob("k=*/data*.parquet")]
    for source in (table, *globs, folders, tuple(files), [f"{f}/*.parquet" for f in folders]):
        assert_same_fit(lm_chunked("y ~ .", source), whole)
    assert lm_chunked("y ~ .", table / "k=10").formula == "y ~ x"
    assert nobs(lm_chunked("y ~ x", f"{table}/*/_p*.parquet")) == 5
    with pytest.raises(LmpyError, match="twice"):
        lm_chunked("y ~ x", [table, files[0]])


def test_files_are_read_in_the_order_of_their_numbers(tmp_path):
    ENGINES["dask"](D).repartition(npartitions=12).to_parquet(tmp_path)
    assert_close(lm_chunked("y ~ x", tmp_path).vcov(lag=4), lm("y ~ x", D).vcov(lag=4))


@pytest.mark.parametrize(
    ("name", "mark"),
    [
        ("Delta", "_delta_log/00000000000000000000.json"),
        ("Iceberg", "metadata/00001-ab.metadata.json"),
        ("Hudi", ".hoodie/hoodie.properties"),
    ],
)
def test_table_formats_are_refused(name, mark, table):
    (table / mark).parent.mkdir()
    (table / mark).write_text("{}")
    for source in (table, table.parent, table / "k=10", f"{table}/k=*/*.parquet", [table / "k=10"]):
        with pytest.raises(LmpyError, match=f"{name} table.*polars.*duckdb"):
            lm_chunked("y ~ x", source)
    assert nobs(lm_chunked("y ~ x", list(table.glob("k=*/data*.parquet")))) == 36
