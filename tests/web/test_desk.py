import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from softsensor.errors import NoAnswer
from softsensor.service.web.desk import FRESH, LONGEST_IDLE, STUCK, Desk
from tests.live import wait_until

STEP = 0.0003  # seconds of the simulated clock


class Loop:
    """The main thread's side, on a clock that moves only when told."""

    def __init__(self, pool):
        self.now, self.steps, self.threads, self.pool = 0.0, [], set(), pool
        self.busy_from = 0.0  # when something else starts to wait for the loop
        self.desk = Desk(lambda: self.now < self.busy_from, lambda: self.now)

    def work(self, name, count):
        for _ in range(count):
            self.now += STEP
            self.steps.append(name)
            self.threads.add(threading.current_thread())
            yield
        return name.encode()

    def ask(self, name, count=1):
        return self.pool.submit(self.desk.ask, name, self.work(name, count))

    def tick(self, after=0.05):
        self.now, before = self.now + after, len(self.steps)
        self.desk.tick()
        return len(self.steps) - before

    def answer(self, future):
        while not future.done():
            wait_until(lambda: future.done() or self.desk._open)
            self.tick()
        return future.result()


@pytest.fixture
def loop():
    with ThreadPoolExecutor(20) as pool:
        loop = Loop(pool)
        yield loop
        loop.now += 2 * STUCK  # which releases any thread that still waits


def test_a_long_question_takes_a_small_share_of_each_tick_on_the_ticking_thread(loop):
    loop.ask("long", 1000)
    wait_until(loop.tick)
    assert all(0 < STEP * loop.tick() < 0.003 for _ in range(20))
    assert STEP * loop.tick(after=4) < 0.021
    assert loop.threads == {threading.current_thread()}


def test_an_idle_loop_gives_more_time_but_only_until_a_frame_or_a_timer_is_due(loop):
    loop.ask("long", 10_000)
    wait_until(loop.tick)
    loop.busy_from = loop.now + 0.05 + 0.03
    assert STEP * loop.tick() == pytest.approx(0.03, abs=1.01 * STEP)
    loop.busy_from = float("inf")
    assert STEP * loop.tick() == pytest.approx(LONGEST_IDLE, abs=1.01 * STEP)


def test_a_short_question_does_not_wait_for_a_long_one(loop):
    long = loop.ask("long", 100_000)
    wait_until(loop.tick)
    short = loop.ask("short")
    wait_until(lambda: loop.tick() and short.done())
    assert short.result() == b"short" and not long.done()


def test_viewers_share_an_answer_until_it_is_old(loop):
    assert loop.answer(loop.ask("page", 5)) == b"page"
    assert [each.result() for each in [loop.ask("page", 5) for _ in range(20)]] == [b"page"] * 20
    assert len(loop.steps) == 5
    assert loop.tick(after=FRESH + 0.1) == 0, "nothing runs while nobody asks"
    loop.answer(loop.ask("page", 5))
    assert len(loop.steps) == 10


def test_a_fault_in_a_page_reaches_the_viewer_and_not_the_loop(loop):
    broken = loop.pool.submit(loop.desk.ask, "broken", (1 / 0 for _ in "x"))
    with pytest.raises(ZeroDivisionError):
        loop.answer(broken)
    assert loop.answer(loop.ask("page")) == b"page"


def test_a_stuck_loop_releases_those_who_wait(loop):
    waiting = loop.ask("page")
    wait_until(lambda: loop.desk._open)
    loop.now += STUCK + 1
    with pytest.raises(NoAnswer, match="stuck for 6 s"):
        waiting.result()
