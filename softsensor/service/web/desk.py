"""Where HTTP threads leave questions for the main thread, which alone may read the engine.

A question is a generator that yields between short steps and returns the answer. Each tick gives
the open questions a small share of time, in turn, and more for as long as nothing else waits.
Viewers who ask the same thing share one answer.
"""

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Hashable
from dataclasses import dataclass, field

from softsensor.errors import NoAnswer

Steps = Generator[None, None, bytes]

FRESH = 1.0  # seconds for which an answer is given again
STUCK = 5.0  # seconds without a tick
# Of the main thread's time. A loaded loop ticks less often, and still has to answer.
SHARE, LONGEST_TICK = 0.04, 0.02
LONGEST_IDLE = 0.1  # seconds of a tick while nothing else waits; then the timers get their turn
TURN = 0.0005  # seconds for one question, so that one with longer steps gets no more than the rest


@dataclass(eq=False)
class _Question:
    steps: Steps
    done: threading.Event = field(default_factory=threading.Event)
    answer: bytes | Exception = b""
    expires: float = math.inf


class Desk:
    def __init__(
        self, is_idle: Callable[[], bool], clock: Callable[[], float] = time.perf_counter
    ) -> None:
        """`is_idle` says that no frame or request waits for the main thread."""
        self._is_idle, self._clock, self._ticked = is_idle, clock, clock()
        self._share = 0.0  # seconds that this tick may take, however busy the loop is
        self._lock = threading.Lock()
        self._known: dict[Hashable, _Question] = {}
        self._open: deque[_Question] = deque()

    @property
    def loop_age(self) -> float:
        return self._clock() - self._ticked

    def check_loop(self) -> None:
        if (age := self.loop_age) > STUCK:
            raise NoAnswer(f"the main loop has been stuck for {age:.0f} s")

    def ask(self, key: Hashable, steps: Steps) -> bytes:
        """From any other thread. Raises what the steps raise, or `NoAnswer`."""
        self.check_loop()
        with self._lock:
            now = self._clock()
            self._known = {known: q for known, q in self._known.items() if q.expires > now}
            if key not in self._known:
                self._known[key] = _Question(steps)
                self._open.append(self._known[key])
            question = self._known[key]
        while not question.done.wait(0.5):
            self.check_loop()
        if isinstance(question.answer, Exception):
            raise question.answer
        return question.answer

    def tick(self) -> None:
        now = self._clock()
        self._share, self._ticked = min(SHARE * (now - self._ticked), LONGEST_TICK), now
        self.work()

    def work(self) -> None:
        while self._open and self._has_time():
            self._advance(self._open.popleft())

    def _has_time(self) -> bool:
        return self.loop_age < self._share or (self.loop_age < LONGEST_IDLE and self._is_idle())

    def _advance(self, question: _Question) -> None:
        until = self._clock() + TURN
        try:
            next(question.steps)
            while self._clock() < until and self._has_time():
                next(question.steps)
            self._open.append(question)
            return
        except StopIteration as end:
            question.answer = end.value
        except Exception as error:  # a fault in a page must never stop the predictions
            question.answer = error
        question.expires = self._clock() + FRESH
        question.done.set()
