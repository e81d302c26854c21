"""Let the frames of a large fleet gather, since waking up costs more than answering one."""

FLEET = 100  # sensors; with fewer, every frame is answered at once
SECONDS = 0.01  # the longest that a frame waits
WORTH = 3  # frames that a wait must gather
FLOOD = 100  # with this many at once, frames need no help to share a wake-up
RETRY_SECONDS = 1.0


class Gathering:
    """A sender that waits for each answer gains nothing by it, and meets one wait a second."""

    def __init__(self) -> None:
        self.until = 0.0  # by the monotonic clock, the frames' socket is left alone; or 0
        self._next_try = 0.0

    def note(self, frames: int, sensors: int, now: float) -> None:
        """This many have just been taken from the socket."""
        if self.until and frames < WORTH:
            self._next_try = now + RETRY_SECONDS
        waits = sensors >= FLEET and 0 < frames < FLOOD and now >= self._next_try
        self.until = now + SECONDS if waits else 0.0
