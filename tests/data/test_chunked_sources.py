"""Every kind of source gives lm's fit, and a faulty one gives an error that names the fault."""

import datetime

import numpy as np
import pandas as pd
import pytest
from chunked_support import assert_close, assert_same_fit, awkward, in_chunks

import lmpy
from lmpy import LmpyError, lm, lm_chunked, most_influential, vcov
from lmpy.data.sources import batches, parquet
from lmpy.data.sources import dask_partitions as partitions
from lmpy.support import threads as parallel

pa = pytest.importorskip("pyarrow")
ds = pytest.importorskip("pyarrow.dataset")

D = awkward()
FORMULA = "y ~ poly(x, 2) + ns(z, df = 3) + g * h + factor(k)"


def write(folder, *frames):
    for i, frame in enumerate(frames):
        frame.to_parquet(folder / f"part{i}.parquet", row_group_size=25, index=False)
    return folder


def thirds(folder, frame=D):
    return write(folder, frame[:70], frame[:0], frame[70:200], frame[200:])


def one_file(folder):
    return write(folder, D) / "part0.parquet"


def from_duckdb(folder):
    return pytest.importorskip("duckdb").read_parquet(f"{thirds(folder)}/*.parquet")


def from_dask(folder):
    return pytest.importorskip("dask.dataframe").read_parquet(thirds(folder))


def from_csv(folder):
    D.to_csv(folder / "d.csv", index=False)
    return lambda: pd.read_csv(folder / "d.csv", chunksize=50)


SOURCES = {
    "file": one_file,
    "folder": thirds,
    "glob": lambda folder: f"{thirds(folder)}/part*.parquet",
    "dataset": lambda folder: ds.dataset(thirds(folder)),
    "duckdb": from_duckdb,
    "polars": lambda folder: pytest.importorskip("polars").scan_parquet(thirds(folder)),
    "dask": from_dask,
    "csv": from_csv,
    "record batches": lambda folder: lambda: pa.table(D).to_batches(60),
}


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(batches, "MAX_BATCH_ROWS", 40)
    monkeypatch.setattr(parquet, "RUN_ROWS", 50)


@pytest.mark.parametrize("kind", SOURCES)
def test_same_as_lm(kind, tmp_path):
    source = SOURCES[kind](tmp_path)
    chunked, whole = lm_chunked(FORMULA, source, weights="w"), lm(FORMULA, D, weights="w")
    assert_same_fit(chunked, whole)
    assert_close(vcov(chunked, cluster="firm"), vcov(whole, cluster="firm"))
    assert_close(vcov(chunked, lag=3), vcov(whole, lag=3))
    found, expected = most_influential(chunked), most_influential(whole)
    assert_close(found.drop(columns="chunk"), expected.to_numpy())
    if kind != "dask":  # whose partitions each count their rows from 0
        assert list(found.index) == list(expected.index)
    assert_same_fit(chunked.update("y ~ ."), whole.update("y ~ ."))
    with pytest.raises(LmpyError, match="lm_chunked"):
        lm(FORMULA, source)


@pytest.mark.parametrize("kind", ["folder", "dataset", "duckdb", "polars", "dask"])
def test_column_types(kind, tmp_path, monkeypatch):
    days = pd.Timestamp("2024-03-01") + pd.to_timedelta(np.arange(len(D)), unit="D")
    frame = D[["y"]].assign(
        day=days.date,
        stamp=days + pd.to_timedelta(D.firm * 86400 + (D.index > 230) * 60, unit="s"),
        flag=(D.z > 0).astype("boolean").mask(D.index < 80),
        count=D.k.astype("Int32").mask(D.index == 150),
        late=D.h.astype("string").mask(D.index < 75),
    )
    frame['a "b"'] = D.z
    monkeypatch.setattr(thirds, "__defaults__", (frame,))
    chunked, whole = lm_chunked("y ~ .", SOURCES[kind](tmp_path)), lm("y ~ .", frame)
    assert_same_fit(chunked, whole)
    assert chunked.spec.notes == whole.spec.notes


def test_only_the_columns_in_use_are_read(tmp_path):
    path = one_file(tmp_path)
    column = pytest.importorskip("pyarrow.parquet").read_metadata(path).row_group(0).column(2)
    with path.open("r+b") as file:
        file.seek(column.dictionary_page_offset)
        file.write(b"\xff" * column.total_compressed_size)
    assert_same_fit(lm_chunked("y ~ x", path), lm("y ~ x", D))
    with pytest.raises(LmpyError, match="Could not read .*part0.parquet"):
        lm_chunked(f"y ~ {column.path_in_schema}", path)


def test_folder_keys_are_columns_and_a_stored_index_is_not(tmp_path):
    frame = D[["y", "x", "h"]].set_axis(D.index[::-1].astype(str))
    frame.to_parquet(tmp_path, partition_cols=["h"])
    assert_same_fit(lm_chunked("y ~ .", tmp_path), lm("y ~ .", frame))
    dataset = ds.dataset(tmp_path, partitioning="hive").filter(ds.field("x") > 2)
    assert_same_fit(lm_chunked("y ~ .", dataset), lm("y ~ .", frame, subset="x > 2"))


def test_declared_categories_keep_their_order(tmp_path):
    frame = D.assign(g=pd.Categorical(D.g, ["none", "d", "a", "C", "b"], ordered=True))
    for source in (in_chunks(frame), thirds(tmp_path, frame)):
        assert_same_fit(lm_chunked("y ~ g", source), lm("y ~ g", frame))


def test_categories_that_differ_between_chunks_are_sorted():
    def source():
        return (part.astype({"g": "category", "k": "category"}) for part in in_chunks(D)())

    formula = "y ~ g + k + as.numeric(k):x"
    whole = D.assign(k=D.k.astype("category"))
    assert_same_fit(lm_chunked(formula, source), lm(formula, whole))


def test_unused_categories_take_no_columns():
    frame = D.assign(h=pd.Categorical(D.h, [*map(str, range(15_000)), "v", "u"]))
    assert_same_fit(lm_chunked("y ~ h", in_chunks(frame)), lm("y ~ h", frame))


def test_dask_partitions_may_be_empty_at_first():
    frame = pytest.importorskip("dask.dataframe").from_pandas(D, npartitions=12)
    late = D[D.x > 3]
    assert_same_fit(lm_chunked("y ~ x + g", frame[frame.x > 3]), lm("y ~ x + g", late))


def test_integers_may_become_floats_and_frames_may_be_of_any_library():
    first, second = D[:100], D[100:].astype({"k": float})
    chunks = [pd.DataFrame(), first.to_dict("list"), pa.table(second)]
    formula = "y ~ factor(k) + x"
    assert_same_fit(lm_chunked(formula, lambda: chunks), lm(formula, D))


FAULTS = {
    "no column x": D[100:].drop(columns="x"),
    "x is numeric in .*, but text in": D[100:].astype({"x": str}),
    "x is numeric in .*, but (a )?date": D[100:].assign(x=datetime.date(2024, 3, 1)),
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_faulty_chunk_is_named(message, tmp_path):
    frames = D[:100], FAULTS[message]
    for source, name in (
        (lambda: frames, "chunk 2"),
        (write(tmp_path, *frames), "part1.parquet"),
        (ds.dataset(tmp_path), "part1.parquet"),
    ):
        with pytest.raises(LmpyError, match=name) as error:
            lm_chunked("y ~ x", source)
        error.match(message)


def test_ordered_categories_must_agree():
    frames = [D.assign(h=pd.Categorical(D.h, list(order), True)) for order in ("uv", "vu")]
    with pytest.raises(LmpyError, match=r"\(u < v\) in chunk 1, but .*\(v < u\) in chunk 2"):
        lm_chunked("y ~ h", lambda: frames)


@pytest.mark.parametrize("kind", ["folder", "dataset", "duckdb", "polars", "dask"])
def test_an_unreadable_file_is_named(kind, tmp_path):
    source = SOURCES[kind](tmp_path)
    (tmp_path / "part2.parquet").write_text("not Parquet at all")
    name = {"polars": "chunk", "dask": "partition"}.get(kind, "part2.parquet")
    with pytest.raises(LmpyError, match=f"(?s)Could not read.*{name}"):
        lm_chunked("y ~ x", source)


def test_a_polars_that_hides_read_errors_is_refused(monkeypatch):
    polars = pytest.importorskip("polars")
    monkeypatch.setattr(polars, "__version__", "1.36.1")
    with pytest.raises(LmpyError, match="polars 1.37.1 or later"):
        lm_chunked("y ~ x", polars.LazyFrame({"y": [1, 2, 4], "x": [1, 2, 3]}))


def test_a_failure_in_the_source_is_never_a_partial_fit():
    def source():
        yield D
        raise OSError("the disk is gone")

    with pytest.raises(LmpyError, match="Could not read chunk 2: OSError: the disk is gone"):
        lm_chunked("y ~ x", source)


@pytest.mark.parametrize(
    ("later", "message"),
    [
        (D[:-1], "240 rows, and then 239, starting in chunk 2"),
        (D[:0], "240 rows, and then 0"),
        (D.assign(y=D.y.mask(D.index == 200, 1.0)), "values differ, starting in chunk 2"),
        (D.assign(x=np.roll(D.x, 1)), "values differ, starting in chunk 1"),
        (D.assign(h=D.h.mask(D.index == 200, "new")), "chunk 2"),
    ],
)
@pytest.mark.parametrize("right", ["scale(x) + h", "x + factor(h)"])
def test_a_source_that_changes_between_passes(right, later, message):
    versions = iter([D, later])
    with pytest.raises(LmpyError, match=f"changed between passes.*{message}"):
        lm_chunked(f"y ~ {right}", lambda: in_chunks(next(versions), 100)())


def test_another_order_or_division_is_no_change():
    seeds = iter(range(100))

    def source():
        seed = next(seeds)
        return in_chunks(D.sample(frac=1, random_state=seed), 30 + seed)()

    assert_same_fit(lm_chunked(FORMULA, source), lm(FORMULA, D))


def noisy(frame, size):
    """A source whose numbers are rounded differently in every pass."""
    rng = np.random.default_rng(1)

    def source():
        jittered = {c: frame[c] * (1 + size * rng.normal(size=len(frame))) for c in ("y", "x", "z")}
        return in_chunks(frame.assign(**jittered).sample(frac=1, random_state=rng))()

    return source


def test_another_order_of_summation_is_no_change():
    for frame in (D, D.assign(x=D.x + 1.7e9, z=D.z * 1e-30)):
        model = lm_chunked("y ~ poly(x, 2) + I(z > 0) + g", noisy(frame, 2e-16))
        assert_close(vcov(model, "HC3"), vcov(lm(model.formula, frame), "HC3"), 1e-4)
    assert_close(lm_chunked(FORMULA, noisy(D, 2e-16)).coefficients, lm(FORMULA, D).coefficients)
    with pytest.raises(LmpyError, match="changed between passes"):
        lm_chunked(FORMULA, noisy(D, 1e-7))


@pytest.mark.parametrize("seed", range(10))
def test_a_small_change_is_not_taken_for_rounding(seed):
    rng = np.random.default_rng(seed)
    frame = awkward(3000).dropna(ignore_index=True).eval("t = 1.7e9 + 100 * x")
    frame["late"] = frame.z * (frame.index > 2000) * 1e4
    frame.loc[5, "z"] = 1e3 * 100 ** (seed % 4)
    i, j = rng.choice(2000, 2, replace=False)
    swapped = frame.z.copy()
    swapped[[i, j]] = frame.z[[j, i]].to_numpy()
    source = [frame]
    model = lm_chunked("y ~ z + t + g + late", lambda: in_chunks(source[0])())
    for change in (
        {"y": frame.y + 1e-4 * (frame.index == i)},
        {"t": frame.t + (frame.index == i)},
        {"z": swapped},
        {"z": -frame.z},
        {"y": frame.y.mask(frame.index == i)},
        {"g": frame.g.mask(frame.index == i, "b" if frame.g[i] == "d" else "d")},
    ):
        source[0] = frame.assign(**change)
        with pytest.raises(LmpyError, match="changed between passes"):
            vcov(model, "HC1")


REREADS = {
    "add1": lambda m: lmpy.add1(m, "~ x + z"),
    "step": lambda m: lmpy.step(m, scope="~ x + z").coefficients,
    "update": lambda m: m.update(". ~ z").coefficients,
    "update twice": lambda m: m.update(weights="w").update(subset="z > 0").coefficients,
    "lrtest": lambda m: lmpy.lrtest(m, ". ~ . + z"),
    "sandwich": lambda m: vcov(m, "HC3"),
    "clusters": lambda m: vcov(m, cluster="firm"),
    "most_influential": lambda m: most_influential(m).iloc[:, :4].to_numpy(),
}


@pytest.mark.parametrize("kind", ["file", "dataset", "duckdb", "polars", "dask", "csv"])
@pytest.mark.parametrize("name", REREADS)
def test_a_second_reading_is_right_or_refused(name, kind, tmp_path):
    model = lm_chunked("y ~ x", SOURCES[kind](tmp_path))
    assert_close(REREADS[name](model), REREADS[name](lm("y ~ x", D)))
    for path in tmp_path.glob("*.parquet"):
        pd.read_parquet(path).eval("y = y + z").to_parquet(path, index=False)
    D.eval("y = y + z").to_csv(tmp_path / "d.csv", index=False)
    with pytest.raises(LmpyError, match="changed between passes|Could not read"):
        REREADS[name](model)


def test_a_file_that_changes_after_the_fit(tmp_path):
    model = lm_chunked("y ~ x", thirds(tmp_path))
    write(tmp_path, pd.concat([D[:70], D[:70]]))
    with pytest.raises(LmpyError, match="changed between passes.*part0.parquet"):
        vcov(model, "HC1")
    assert model.update(source=tmp_path).df_residual == model.df_residual + 69


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (iter([D]), "only once"),
        (lambda: D, "must return an iterator of frames, not DataFrame"),
        (lambda: [D, 3], "chunk 2"),
        (lambda: [D[:0]], "no rows"),
        (lambda: [D.assign(x=None)], "x is missing in every row"),
        ("no/such/*.parquet", "No file or folder matches"),
        (3, "must be a Parquet file"),
    ],
)
def test_bad_sources(source, message):
    with pytest.raises(LmpyError, match=message):
        lm_chunked("y ~ x", source)


@pytest.mark.parametrize("kind", ["folder", "csv", "dask"])
def test_a_long_pass_shows_progress(kind, tmp_path, monkeypatch, capsys):
    source = SOURCES[kind](tmp_path)
    lm_chunked("y ~ x", source)
    assert capsys.readouterr() == ("", "")
    for module in (parallel, partitions):
        monkeypatch.setattr(module, "PROGRESS_AFTER_SECONDS", -1)
    lm_chunked("y ~ x", source)
    assert "lm_chunked: fitting" in capsys.readouterr().err
