"""No call leaves a thread running or BLAS limited, however it ends."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from lmpy import lm
from lmpy.support import threads
from lmpy.support.threads import ordered_map


def state():
    blas = [one["num_threads"] for one in threadpool_info() if one["user_api"] == "blas"]
    return blas, [t for t in threading.enumerate() if t.name.startswith("ThreadPoolExecutor")]


@pytest.fixture
def before(monkeypatch):
    monkeypatch.setattr(threads, "MAX_THREADS", 2)
    with threadpool_limits(2, "blas"):
        yield state()


@pytest.mark.parametrize("run_bytes", [0, 1e9])
def test_results_come_in_order_and_nothing_is_held_between_them(before, run_bytes, monkeypatch):
    monkeypatch.setattr(threads, "_RUN_BYTES", run_bytes)
    results = ordered_map(lambda task: (task, state()[0]), range(9))
    assert next(results) == (0, [1] * len(before[0]))
    assert state() == before
    assert [task for task, _ in results] == list(range(1, 9))


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
@pytest.mark.parametrize("failing", [0, 1, 7])
def test_after_an_error_whose_traceback_lives_on(before, error, failing):
    def work(task):
        if task == failing:
            raise error

    with pytest.raises(error) as caught:
        list(ordered_map(work, range(8)))
    assert caught.tb and state() == before


def test_after_concurrent_fits(before):
    d = pd.DataFrame(np.random.default_rng(0).normal(size=(150_000, 4)), columns=[*"yxzw"])
    alone = lm("y ~ .", d).hatvalues()
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda _: lm("y ~ .", d).hatvalues(), range(8)))
    assert state() == before
    for hat in found:
        np.testing.assert_allclose(hat, alone, rtol=1e-12)
