"""Work split over a few threads, with results in a fixed order and a bar when it runs long.

The split never depends on the number of threads, and BLAS is held to one thread inside each
task, so a result is the same to the last bit on any number of cores.
"""

import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

T = TypeVar("T")
R = TypeVar("R")

MAX_THREADS = min(os.cpu_count() or 1, 8)
PROGRESS_AFTER_SECONDS = 2.0
_WAKES_THREADS, _WORTH_THREADS = 5e4, 2e9

# BLAS limits are process-wide, so one caller at a time owns them and the others run serially.
_owner = threading.Lock()


def _reset_after_fork() -> None:
    global _owner
    _owner = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_after_fork)


@cache
def _blas() -> list[Any]:
    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


@contextmanager
def single_threaded_blas() -> Iterator[int]:
    """Hold BLAS to one thread, and give the number of threads that the user's limits allow."""
    owner = _owner
    if not owner.acquire(blocking=False):
        yield 1
        return
    allowed = {library: library.get_num_threads() for library in _blas()}
    try:
        for library in allowed:
            library.set_num_threads(1)
        yield min([*allowed.values(), MAX_THREADS])
    finally:
        for library, threads in allowed.items():
            library.set_num_threads(threads)
        owner.release()


def blas_for(flops: float) -> AbstractContextManager[Any]:
    """BLAS limits for one factorization. Its threads pay only on large ones; on middling ones
    they wait for each other at every step, which on a busy machine costs tenfold."""
    return single_threaded_blas() if _WAKES_THREADS < flops < _WORTH_THREADS else nullcontext()


def row_slices(n: int, size: int) -> list[slice]:
    """Consecutive slices of nearly equal length, at most `size`, that cover n rows."""
    if n <= size:
        return [slice(0, n)]
    count = -(-n // size)
    count += count % 2  # so that two threads finish together
    return [slice(n * i // count, n * (i + 1) // count) for i in range(count)]


def ordered_map(work: Callable[[T], R], tasks: Sequence[T], label: str = "lmpy") -> Iterator[R]:
    """Yield `work(task)` for each task in order, holding only a few results at a time."""
    if len(tasks) == 1:
        yield work(tasks[0])
        return
    with single_threaded_blas() as threads:
        results = map(work, tasks) if threads == 1 else _threaded(work, tasks, threads)
        yield from progress(results, len(tasks), label)


def _threaded(work: Callable[[T], R], tasks: Sequence[T], threads: int) -> Iterator[R]:
    # A pool for each call costs microseconds, and leaves no thread behind to break a fork.
    with ThreadPoolExecutor(threads) as pool:
        pending: deque[Future[R]] = deque()
        for task in tasks:
            pending.append(pool.submit(work, task))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def progress(items: Iterable[T], total: int | None, label: str) -> Iterator[T]:
    """Yield the items, with a progress bar on stderr once they have taken a few seconds."""
    deadline = time.monotonic() + PROGRESS_AFTER_SECONDS
    remaining = iter(items)
    for done, item in enumerate(remaining, 1):
        yield item
        if time.monotonic() > deadline:
            from tqdm import tqdm

            yield from tqdm(remaining, desc=label, total=total, initial=done, leave=False)
            return
