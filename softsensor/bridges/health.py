"""Losses that a bridge knows of, kept in view for long enough that a person sees them."""

import time

from softsensor.client import Client
from softsensor.errors import NoAnswer, Refused
from softsensor.logs import Throttle, log
from softsensor.wire.control import PROBLEM_LENGTH

SHOWN_SECONDS = 86_400.0
REPEAT_SECONDS = 10.0  # the runtime forgets a report after a minute, and when it restarts


def _sendable(text: str, length: int) -> str:
    """A file's name may hold bytes that are not UTF-8."""
    return text.encode(errors="replace").decode()[:length]


class Health:
    """For any thread. The latest problem of each kind stands for a day."""

    def __init__(self, bridge: str) -> None:
        self._bridge, self._throttle, self._repeat_at = _sendable(bridge, 200), Throttle(), 0.0
        self._told: list[str] = []
        self._problems: dict[str, tuple[str, float]] = {}

    def report(self, kind: str, problem: str, **fields: object) -> None:
        """Probes may read `problem`, so a lab's value belongs in `fields`, for the log."""
        log.error(kind, **{"reason": problem} | fields)
        self._problems[kind] = problem, time.monotonic() + SHOWN_SECONDS

    def problems(self) -> list[str]:
        now = time.monotonic()
        return [
            f"{kind}: {text}" for kind, (text, end) in self._problems.copy().items() if now < end
        ]

    def tell(self, client: Client) -> None:
        """Pass the problems on to the runtime, if they are new or due again. For one thread."""
        problems = [_sendable(each, PROBLEM_LENGTH) for each in self.problems()]
        now = time.monotonic()
        if problems != self._told or (problems and now >= self._repeat_at):
            try:
                client.request("health", bridge=self._bridge, problems=problems)
            except (NoAnswer, Refused) as error:
                self._throttle.warn("health_not_reported", reason=str(error))
            self._told, self._repeat_at = problems, time.monotonic() + REPEAT_SECONDS
