"""The number of threads to use, and bounded thread pools that return results in submission order."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from typing import Any, Generic, TypeVar

from rcdm_core.cgroups import read_cpu_quota

Item = TypeVar("Item")
Result = TypeVar("Result")


def count_available_cpus() -> int:
    """Returns the number of whole CPUs that this process's affinity and CPU quota allow, and at least 1."""
    cpu_count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, int(min(cpu_count, read_cpu_quota())))


class OrderedTasks(Generic[Result]):
    """Tasks on `executor` whose results, or exceptions, are collected in submission order."""

    def __init__(self, executor: Executor) -> None:
        self._executor = executor
        self._pending: deque[Future[Result]] = deque()

    def submit(self, function: Callable[..., Result], *args: Any) -> None:
        """Schedules `function(*args)`."""
        self._pending.append(self._executor.submit(function, *args))

    def collect_results(self, max_pending: int = 0) -> list[Result]:
        """Waits for the oldest tasks until at most `max_pending` remain, and returns their results."""
        return [self._pending.popleft().result() for _ in range(len(self._pending) - max_pending)]


def map_ordered(function: Callable[[Item], Result], items: Iterable[Item], worker_count: int) -> Iterator[Result]:
    """Like `map`, on threads. Unlike `Executor.map`, it consumes `items` lazily, which bounds memory use.

    Args:
        function: Called once with each item.
        items: Read at most `worker_count` items ahead of the result that is yielded.
        worker_count: The number of threads. With 1, `function` runs in the calling thread.

    Yields:
        The results, in the order of `items`.
    """
    if worker_count == 1:
        yield from map(function, items)
        return
    executor = ThreadPoolExecutor(worker_count)
    try:
        tasks: OrderedTasks[Result] = OrderedTasks(executor)
        for item in items:
            tasks.submit(function, item)
            yield from tasks.collect_results(max_pending=worker_count)
        for max_pending in reversed(range(worker_count)):
            yield from tasks.collect_results(max_pending)
    finally:
        executor.shutdown(cancel_futures=True)
