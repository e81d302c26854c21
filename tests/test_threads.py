import threading

import pytest

from softsensor import threads


@pytest.fixture(autouse=True)
def four_cores(monkeypatch):
    monkeypatch.setattr(threads, "spare_cores", lambda: 3)


def test_work_is_shared_and_results_keep_their_order():
    both = threading.Barrier(2, timeout=60)
    assert threads.side_by_side(lambda x: (both.wait(), x)[1], range(2)) == [0, 1]
    assert threads.side_by_side(abs, range(0, -1000, -1)) == list(range(1000))


def test_an_error_in_another_thread_is_raised_here():
    both, here = threading.Barrier(2, timeout=60), threading.get_ident()

    def fail_elsewhere(item):
        both.wait()
        return 1 / (threading.get_ident() == here)

    with pytest.raises(ZeroDivisionError):
        threads.side_by_side(fail_elsewhere, range(2))


def test_the_caller_does_it_all_while_every_thread_is_busy():
    release = threading.Event()
    for _ in range(threads.MOST_THREADS):
        threads._pool.submit(release.wait, 60)
    try:
        found = threads.side_by_side(lambda _: threading.get_ident(), range(5))
    finally:
        release.set()
    assert set(found) == {threading.get_ident()}
