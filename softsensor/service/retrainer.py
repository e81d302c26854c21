"""Start the retrains that sensors ask for, in turn and under a limit, and deliver the results."""

import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from softsensor.errors import SoftsensorError
from softsensor.model.codec import pack, unpack
from softsensor.model.job import Candidate, Job
from softsensor.service.attempts import Attempt, LocalAttempt
from softsensor.service.config import Workers
from softsensor.service.served import Served


@dataclass(eq=False)
class _Running:
    served: Served
    job: Job
    attempt: Attempt
    deadline: float
    outcome: tuple[Candidate, ...] | str | None = None

    def carry_out(self, seconds: float) -> None:
        try:
            self.outcome = unpack(self.attempt.run(pack((self.job, seconds))))
        except Exception as error:
            self.outcome = str(error) if isinstance(error, SoftsensorError) else repr(error)


class Retrainer:
    def __init__(self, workers: Workers, new_attempt: Callable[[], Attempt] = LocalAttempt) -> None:
        self.workers, self._new_attempt = workers, new_attempt
        self.running: list[_Running] = []
        # In order of asking. One that gets its turn goes to the back, so none can starve the rest.
        self.waiting: dict[Served, None] = {}

    def consider(self, served: Served) -> None:
        if served.sensor.wants_retrain():
            self.waiting.setdefault(served)

    def forget(self, served: Served) -> None:
        self.waiting.pop(served, None)
        for each in [each for each in self.running if each.served is served]:
            self._end(each)

    def close(self) -> None:
        for each in list(self.running):
            self._end(each)

    def _end(self, running: _Running) -> None:
        running.attempt.stop()
        self.running.remove(running)

    def step(self) -> Iterator[Served]:
        """Collect what has ended and start what can start. Yields the sensors affected."""
        for each in list(self.running):
            sensor, outcome = each.served.sensor, each.outcome
            if outcome is None and time.monotonic() > each.deadline:
                outcome = f"the worker passed its deadline of {self.workers.deadline:g} s"
            if not sensor.expects(each.job):
                self._end(each)
            elif outcome is not None:
                self._end(each)
                each.served.retrain_error = outcome if isinstance(outcome, str) else None
                if isinstance(outcome, str):
                    sensor.fail(each.job, outcome)
                else:
                    sensor.finish(each.job, list(outcome))
                yield each.served
        while self.waiting and len(self.running) < self.workers.count:
            del self.waiting[served := next(iter(self.waiting))]
            if job := served.sensor.next_job():
                seconds = self.workers.deadline
                running = _Running(served, job, self._new_attempt(), time.monotonic() + seconds)
                self.running.append(running)
                threading.Thread(target=running.carry_out, args=[seconds], daemon=True).start()
                yield served
