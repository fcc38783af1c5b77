"""Reading a Dask DataFrame: a task for each partition, and a tree of tasks that merge."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from lmpy.data.sources.batches import MAX_BATCH_ROWS, Batch, Reader, merged, named_levels, reading
from lmpy.support.errors import LmpyError
from lmpy.support.threads import PROGRESS_AFTER_SECONDS, progress

T = TypeVar("T")

FAN_IN = 8


class DaskReader(Reader):
    """Runs on whatever scheduler or Client is current at each pass."""

    def __init__(self, frame: Any) -> None:
        self._frame = frame
        self._labels = {str(label): label for label in frame.columns}
        self.index_names = named_levels([frame.index.name], list(self._labels))
        self.names = [*map(str, frame.columns), *self.index_names]

    def _partitions(self, columns: list[str]) -> list[Any]:
        labels = [self._labels[name] for name in columns if name not in self.index_names]
        return list(self._frame[labels].to_delayed())

    def first(self, columns: list[str]) -> Batch | None:
        with reading("the Dask DataFrame"):
            partitions, start = self._partitions(columns), 0
            # Twice as many partitions each time, in case the first ones are empty.
            while some := partitions[start : 2 * start + 1]:
                with _naming_the_unreadable(some, start):
                    head: Batch | None = _tree(some, start, _head, _earlier)[0].compute()
                if head is not None:
                    return head
                start += len(some)
        return None

    def reduce(
        self, columns: list[str], work: Callable[[Batch], T], merge: Callable[[T, T], T], label: str
    ) -> T | None:
        with reading("the Dask DataFrame"):
            partitions = self._partitions(columns)
            with _naming_the_unreadable(partitions, 0):
                result: T | None = _compute(*_tree(partitions, 0, work, merge), label)
        return result


@contextmanager
def _naming_the_unreadable(partitions: list[Any], start: int) -> Iterator[None]:
    """Dask does not say which partition failed, so after a failure each is read on its own."""
    from dask import delayed

    try:
        yield
    except LmpyError:
        raise
    except Exception:
        for number, partition in enumerate(partitions, start):
            with reading(f"partition {number}"):
                delayed(len)(partition).compute()
        raise


def _tree(partitions: list[Any], start: int, work: Any, merge: Any) -> tuple[Any, list[Any]]:
    """The root of the reduction, and its leaves."""
    from dask import delayed

    # As a task of its own, the work travels to each worker once, not with each partition.
    shared = delayed(_Job(work, merge), traverse=False)
    leaves = [
        delayed(_summarize)(shared, partition, number)
        for number, partition in enumerate(partitions, start)
    ]
    level = leaves
    while len(level) > 1:
        groups = [level[i : i + FAN_IN] for i in range(0, len(level), FAN_IN)]
        level = [delayed(_merge)(shared, *group) for group in groups]
    return level[0], leaves


def _compute(root: Any, leaves: list[Any], label: str) -> Any:
    from dask import delayed
    from dask.base import get_scheduler

    client = getattr(get_scheduler(), "__self__", None)
    if client is None:
        from tqdm import tqdm
        from tqdm.dask import TqdmCallback

        with TqdmCallback(tqdm_class=tqdm, desc=label, delay=PROGRESS_AFTER_SECONDS, leave=False):
            return root.compute()
    from distributed import as_completed

    # Waiting on the leaves themselves would keep every summary in the workers' memory.
    total, *ticks = client.compute([root, *(delayed(bool)(leaf) for leaf in leaves)])
    for tick in progress(as_completed(ticks, loop=client.loop), len(ticks), label):
        if tick.status == "error":
            break
    return total.result()


class _Job:
    """The two functions of a pass, in an object that Dask does not look into."""

    def __init__(self, work: Any, merge: Any) -> None:
        self.work, self.merge = work, merge


def _summarize(job: _Job, partition: Any, number: int) -> Any:
    return job.work(Batch(f"partition {number}", partition)) if len(partition) else None


def _merge(job: _Job, *parts: Any) -> Any:
    return merged(job.merge, parts)


def _head(batch: Batch) -> Batch:
    return Batch(batch.name, batch.frame.iloc[:MAX_BATCH_ROWS].copy())


def _earlier(first: Batch, second: Batch) -> Batch:
    return first
