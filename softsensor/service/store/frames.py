"""One sensor's archive of frames in the store.

New rows are written twice a second. A table row and an index page for each of a thousand sensors
would be megabytes each time, so small amounts go to one shared journal and move to the table later.
"""

import math
import sqlite3
from itertools import groupby

from softsensor.engine.archive import Chunk, MemoryArchive
from softsensor.service.store.spill import Spill, Statement

TABLE_BYTES = 1 << 15  # rows move to the table once there are this many bytes of them
MOST_UNSAVED_BYTES = 1 << 24  # while the disk refuses; past this the oldest rows are dropped


class StoredArchive:
    def __init__(self, db: sqlite3.Connection, sensor: str, spill: Spill) -> None:
        self._db, self._sensor, self._spill = db, sensor, spill
        self._recent = MemoryArchive()  # not yet in the table
        self._bytes = self._journaled = self.dropped = 0
        self._before, self._from = -math.inf, math.inf  # deletions not yet made in the table
        # What the last `statements` covered, and the bytes that have come since.
        self._stated, self.fresh_bytes = (0, self._before), 0

    def append(self, chunk: Chunk) -> None:
        self._recent.append(chunk)
        self._bytes += len(chunk.data)
        self.fresh_bytes += len(chunk.data)

    def read(self, start: float, end: float) -> list[Chunk]:
        recent = self._recent.read(start, end)
        if recent and recent[0].first < start:
            return recent
        self._spill.settle()  # which may move rows from memory to the table
        recent = self._recent.read(start, end)
        columns = "SELECT first, last, layout, data FROM frames WHERE sensor = ? AND last < ? AND"
        given = (self._sensor, self._from, start)
        earlier = f"{columns} last < ? ORDER BY last DESC, rowid DESC LIMIT 1"
        chunks = [Chunk(*row) for row in self._db.execute(earlier, given)]
        for row in self._db.execute(f"{columns} last >= ? ORDER BY last, rowid", given):
            chunks.append(Chunk(*row))
            if chunks[-1].first > end:
                return chunks
        return chunks + recent

    def drop_before(self, time: float) -> None:
        self._before = time

    def drop_from(self, time: float) -> None:
        self._spill.settle()
        self._recent.drop_from(time)
        self._from, self._before = min(self._from, time), -math.inf
        self._journaled = min(self._journaled, len(self._recent.chunks))

    @property
    def is_ripe(self) -> bool:
        return self._bytes >= TABLE_BYTES or self._from < math.inf

    def unjournaled(self) -> list[tuple[float, float, int, bytes]]:
        return [tuple(chunk) for chunk in self._recent.chunks[self._journaled :]]  # type: ignore[misc]

    def mark_journaled(self) -> None:
        self._journaled = len(self._recent.chunks)

    def statements(self) -> list[Statement]:
        """Those that bring the table up to date. `mark_written` follows their commit."""
        found: list[Statement] = [
            (f"DELETE FROM frames WHERE sensor = ? AND last {side} ?", (self._sensor, time))
            for side, time in ((">=", self._from), ("<", self._before))
            if math.isfinite(time)
        ]
        for _, group in groupby(self._recent.chunks, _mergeable):
            chunks = list(group)
            span, data = (chunks[0].first, chunks[-1].last), b"".join(each.data for each in chunks)
            row = (self._sensor, *span, chunks[0].layout, data)
            found.append(("INSERT INTO frames VALUES (?, ?, ?, ?, ?)", row))
        self._stated, self.fresh_bytes = (len(self._recent.chunks), self._before), 0
        return found

    def mark_written(self) -> None:
        """Rows may have been added since the statements were made, and those stay."""
        (count, before), chunks = self._stated, self._recent.chunks
        del chunks[:count]
        self._bytes, self._journaled = sum(len(each.data) for each in chunks), 0
        self._before, self._from = -math.inf if self._before == before else self._before, math.inf

    def shed(self) -> None:
        """Bound the rows that wait for a disk that is refusing them."""
        chunks = self._recent.chunks
        while self._bytes > MOST_UNSAVED_BYTES and chunks:
            self._bytes -= len(chunks.pop(0).data)
            self._journaled, self.dropped = max(self._journaled - 1, 0), self.dropped + 1


def _mergeable(chunk: Chunk) -> object:
    """Small neighbours share a row of the table."""
    return chunk.layout if len(chunk.data) < TABLE_BYTES else object()
