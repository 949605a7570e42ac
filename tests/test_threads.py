import threading

import pytest

from srframe.threads import begin, spread


@pytest.mark.parametrize("jobs", [1, 2, 5])
@pytest.mark.parametrize("count", [0, 1, 3, 100])
def test_ranges_cover_each_item_once(count, jobs):
    items = []
    spread(lambda start, stop: items.extend(range(start, stop)), count, jobs)
    assert sorted(items) == list(range(count))


def test_work_goes_on_behind_the_callers_back_and_does_not_hold_up_other_work():
    started, release, items = threading.Event(), threading.Event(), []

    def slow():
        started.set()
        assert release.wait(30)

    finish = begin(slow, 2, 2)
    assert started.wait(30)
    spread(lambda start, stop: items.extend(range(start, stop)), 10, 2)
    release.set()
    finish()
    assert items == list(range(10))


def test_a_helpers_error_reaches_the_caller():
    caller, has_failed = threading.current_thread(), threading.Event()

    def work():
        if threading.current_thread() is not caller:
            has_failed.set()
            raise ZeroDivisionError
        has_failed.wait(30)

    with pytest.raises(ZeroDivisionError):
        begin(work, 2, 2)()
