"""lm_chunked on a real two-worker Dask cluster, on the loopback address."""

import os

import pandas as pd
import pytest
from chunked_support import assert_close, assert_same_fit, awkward

from lmpy import LmpyError, LmpyWarning, lm, lm_chunked, vcov

dd = pytest.importorskip("dask.dataframe")
distributed = pytest.importorskip("distributed")

D = awkward()
FORMULA = "y ~ poly(x, 2) + I(2 * z) + z * g"


@pytest.fixture(scope="module")
def client():
    closed = {"dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", silence_logs=50, **closed
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


def test_the_workers_give_lms_fit(client):
    with distributed.get_task_stream(client) as stream:
        model = lm_chunked(FORMULA, dd.from_pandas(D, npartitions=11), weights="w")
    whole = lm(FORMULA, D, weights="w")
    assert_same_fit(model, whole)
    assert_close(vcov(model, cluster="firm"), vcov(whole, cluster="firm"))
    assert len({task["worker"] for task in stream.data if "summarize" in str(task["key"])}) == 2


def test_warnings_and_errors_come_back_from_the_workers(client):
    frame = dd.from_pandas(D, npartitions=4)
    with pytest.warns(LmpyWarning, match=r"partition 0 .* sqrt\(z\) is undefined"):
        lm_chunked("y ~ sqrt(z)", frame)
    with pytest.raises(LmpyError, match=r"partition 3: log\(k - 1\) is infinite"):
        lm_chunked("y ~ log(k - 1)", frame)


def test_an_unreadable_partition_is_named(client, tmp_path):
    paths = [tmp_path / f"{i}.csv" for i in range(3)]
    for path in paths[:2]:
        D[["y", "x"]].to_csv(path, index=False)
    with pytest.raises(LmpyError, match="Could not read partition 2: FileNotFoundError"):
        lm_chunked("y ~ x", dd.from_map(pd.read_csv, paths, meta=D[["y", "x"]][:0]))


def test_the_fit_survives_the_loss_of_a_worker(client, tmp_path):
    marker = tmp_path / "died"

    def partition(start):
        if start == 140 and not marker.exists():
            marker.write_text(str(os.getpid()))
            os._exit(1)
        return D[start : start + 20]

    before = set(client.run(os.getpid).values())
    frame = dd.from_map(partition, range(0, 240, 20), meta=D[:0])
    assert_same_fit(lm_chunked(FORMULA, frame), lm(FORMULA, D))
    assert int(marker.read_text()) in before
