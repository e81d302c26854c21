"""Let the frames of a large fleet gather, since waking up costs more than answering one."""

FLEET = 100  # sensors; with fewer, every frame is answered at once
SECONDS = 0.01  # the longest that a frame waits
WORTH = 3  # frames that a wait must gather
FLOOD = 100  # with this many at once, frames need no help to share a wake-up
RETRY_SECONDS = 1.0


class Gathering:
    """A sender that waits for each answer gains nothing by it, and meets one wait a second."""

    def __init__(self) -> None:
        self._waited, self._next_try = False, 0.0

    def wait(self, frames: int, sensors: int, now: float) -> float:
        """For how long to leave the frames' socket alone, after taking this many from it."""
        if sensors < FLEET:
            return 0.0
        if self._waited and frames < WORTH:
            self._next_try = now + RETRY_SECONDS
        self._waited = 0 < frames < FLOOD and now >= self._next_try
        return SECONDS * self._waited
