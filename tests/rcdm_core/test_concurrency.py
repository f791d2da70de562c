"""The ordered thread map."""

import threading

import pytest

from rcdm_core.concurrency import map_ordered


def test_results_keep_their_order_when_tasks_finish_out_of_order():
    second_finished = threading.Event()

    def run_task(index):
        if index == 0:
            assert second_finished.wait(timeout=10)
        else:
            second_finished.set()
        return index

    assert list(map_ordered(run_task, range(6), worker_count=2)) == list(range(6))


@pytest.mark.parametrize("worker_count", [1, 3])
def test_items_are_consumed_lazily(worker_count):
    items = iter(range(100))
    next(map_ordered(abs, items, worker_count))
    assert next(items) <= worker_count + 1


def test_an_exception_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        list(map_ordered(lambda divisor: 1 / divisor, [1, 0, 2], worker_count=2))
