"""Work split over a few threads, with results in a fixed order and a bar when it runs long.

The split never depends on the number of threads, and BLAS is held to one thread inside each
task, so a result is the same to the last bit on any number of cores.
"""

import dataclasses
import itertools
import math
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

from lmpy.support.calls import within_this_call

T = TypeVar("T")
R = TypeVar("R")

MAX_THREADS = min(os.cpu_count() or 1, 8)
PROGRESS_AFTER_SECONDS = 2.0
_WAKES_THREADS, _PRODUCT_WORTH_THREADS, _WORTH_THREADS = 5e4, 1e8, 2e9
_RUN_SECONDS, _RUN_BYTES = 1.0, 32e6

# BLAS limits are process-wide, so one caller at a time owns them and the others run serially.
# This holds the owner's record of the limits that it found, if there is an owner.
_owner: dict[str, dict[Any, int]] = {}


@cache
def _blas() -> list[Any]:
    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


@cache
def has_small_matrix_kernels() -> bool:
    """Whether BLAS multiplies small matrices without packing them, as OpenBLAS does on AVX-512."""
    kernels = {str(getattr(library, "architecture", "")).lower() for library in _blas()}
    return not kernels.isdisjoint(("skylakex", "cooperlake", "sapphirerapids"))


def _limit(found: dict[Any, int]) -> int:
    """Take the limits, if they are free, noting them in `found` before they change."""
    if _owner.setdefault("limits", found) is not found:
        return 1
    found.update({library: library.get_num_threads() for library in _blas()})
    for library in found:
        library.set_num_threads(1)
    return min([*found.values(), MAX_THREADS])


def _restore(found: dict[Any, int] | None) -> None:
    """Undo `_limit`, however far it got. Doing so twice does no harm."""
    if found is not None and _owner.get("limits") is found:
        for library, threads in found.items():
            library.set_num_threads(threads)
        _owner.clear()


if hasattr(os, "register_at_fork"):  # the owner's thread does not live on in the child
    os.register_at_fork(after_in_child=lambda: _restore(_owner.get("limits")))


@contextmanager
def single_threaded_blas() -> Iterator[int]:
    """Hold BLAS to one thread, and give the number of threads that the user's limits allow.

    Never yield inside it: a generator may be abandoned, or kept alive by a traceback.
    """
    found: dict[Any, int] = {}
    try:
        yield _limit(found)
    finally:
        try:
            _restore(found)
        finally:  # in case Ctrl-C broke into the first attempt
            _restore(found)


def blas_for(flops: float) -> AbstractContextManager[Any]:
    """BLAS limits for one factorization. Its threads pay only on large ones; on middling ones
    they wait for each other at every step, which on a busy machine costs tenfold."""
    return single_threaded_blas() if _WAKES_THREADS < flops < _WORTH_THREADS else nullcontext()


def blas_for_product(flops: float) -> AbstractContextManager[Any]:
    """BLAS limits for a matrix product, whose threads wait only once, and so pay sooner."""
    return blas_for(flops) if flops < _PRODUCT_WORTH_THREADS else nullcontext()


def row_slices(n: int, size: int) -> list[slice]:
    """Consecutive slices of nearly equal length, at most `size`, that cover n rows."""
    if n <= size:
        return [slice(0, n)]
    count = -(-n // size)
    count += count % 2  # so that two threads finish together
    return [slice(n * i // count, n * (i + 1) // count) for i in range(count)]


def ordered_map(work: Callable[[T], R], tasks: Sequence[T], label: str = "lmpy") -> Iterator[R]:
    """Yield `work(task)` for each task in order, holding only a short run of results at a time.

    No thread runs and no limit holds while the caller has control, so it may stop at any point.
    """
    if len(tasks) == 1:
        return map(work, tasks)
    return progress(_in_runs(work, tasks), len(tasks), label)


def _in_runs(work: Callable[[T], R], tasks: Sequence[T]) -> Iterator[R]:
    start = 0
    while start < len(tasks):
        with single_threaded_blas() as threads:
            results = _run(within_this_call(work), tasks, start, threads)
        start += len(results)
        results.reverse()
        while results:
            yield results.pop()


def _run(work: Callable[[T], R], tasks: Sequence[T], start: int, threads: int) -> list[R]:
    """The results from `start` on, until they have taken a while or fill much memory."""
    places, stop = itertools.count(start), threading.Event()
    deadline = time.monotonic() + _RUN_SECONDS
    results: dict[int, R] = {}
    errors: dict[int, Exception] = {}
    held = 0

    def take_turns() -> None:
        nonlocal held
        try:
            while (place := next(places)) < len(tasks):
                try:
                    results[place] = work(tasks[place])
                except Exception as error:
                    errors[place] = error
                    return
                held += _bytes_in(results[place])
                spent = held > _RUN_BYTES or time.monotonic() > deadline
                if stop.is_set() or spent:
                    return
        finally:
            stop.set()

    # A pool for each run costs microseconds, and leaves no thread behind to break a fork.
    with ThreadPoolExecutor(threads) as pool:
        try:
            helpers = [pool.submit(take_turns) for _ in range(min(threads, len(tasks) - start) - 1)]
            take_turns()
        finally:
            stop.set()
    for helper in helpers:
        helper.result()
    if errors:
        raise errors[min(errors)]
    return [results[place] for place in sorted(results)]


def _bytes_in(result: Any, depth: int = 4) -> int:
    """Roughly the size of the arrays in a result."""
    if hasattr(result, "shape"):
        return 8 * math.prod(result.shape)
    if dataclasses.is_dataclass(result):
        result = [getattr(result, field.name, None) for field in dataclasses.fields(result)]
    if not (depth and isinstance(result, list | tuple | dict)):
        return 8
    parts = result.values() if isinstance(result, dict) else result
    sizes = [_bytes_in(part, depth - 1) for part in itertools.islice(parts, 20)]
    return sum(sizes) * len(result) // max(1, len(sizes))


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
