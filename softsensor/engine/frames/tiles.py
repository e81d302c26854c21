"""Share the rows of a long block between two cores."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from softsensor.model.predictor import TILE_ROWS

SHARED_ROWS = 3 * TILE_ROWS  # fewer do not repay waking the second thread

_second = ThreadPoolExecutor(1, "tiles")  # its thread starts when first needed


def in_tiles(work: Callable[[int, int], None], rows: int) -> None:
    """Call `work` with the start and end of each tile.

    The tiles are the same whichever thread takes them, and so are the results.
    """
    waiting = iter(range(0, rows, TILE_ROWS))

    def take() -> None:
        for first in waiting:
            work(first, min(first + TILE_ROWS, rows))

    helping = _second.submit(take)
    try:
        take()
    finally:
        # A thread that has not begun is not waited for: it may be busy, or lost in a fork.
        if not helping.cancel():
            helping.result()
