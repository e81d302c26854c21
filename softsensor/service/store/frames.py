"""One sensor's archive of frames in the store.

New rows are written twice a second. A table row and an index page for each of a thousand sensors
would be megabytes each time, so small amounts go to one shared journal and move to the table later.
"""

import math
import sqlite3
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

from softsensor.engine.frames.archive import Chunk, MemoryArchive

TABLE_BYTES = 1 << 15  # rows move to the table once there are this many bytes of them
MOST_UNSAVED_BYTES = 1 << 24  # while the disk refuses; past this the oldest rows are dropped

Statement = tuple[str, tuple[Any, ...]]


class _Deletion(NamedTuple):
    """Of the table's chunks that overlap a range, or that lie wholly inside it."""

    start: float
    end: float
    wholly: bool

    def covers(self, first: float, last: float) -> bool:
        if self.wholly:
            return first > self.start and last < self.end
        return first <= self.end and last >= self.start

    def statement(self, sensor: str) -> Statement:
        where = "first > ? AND last < ?" if self.wholly else "last >= ? AND first <= ?"
        return f"DELETE FROM frames WHERE sensor = ? AND {where}", (sensor, self.start, self.end)


class StoredArchive:
    def __init__(self, db: sqlite3.Connection, sensor: str) -> None:
        self._db, self._sensor = db, sensor
        self._recent = MemoryArchive()  # not yet in the table
        self._unjournaled: list[Chunk] = []
        self._deletions: list[_Deletion] = []  # not yet made in the table
        self._bytes = self.dropped = 0

    def add(self, chunk: Chunk) -> None:
        self._recent.add(chunk)
        self._unjournaled.append(chunk)
        self._bytes += len(chunk.data)

    def read(self, start: float, end: float) -> list[Chunk]:
        found = MemoryArchive()
        for *_, row in islice(self._tabled(start, "<", "DESC"), 1):
            found.add(self._fetch(row))
        for first, _, row in self._tabled(start, ">=", "ASC"):
            found.add(self._fetch(row))
            if first > end:
                break
        for chunk in self._recent.read(start, end):
            found.add(chunk)
        return found.read(start, end)

    def _tabled(self, time: float, side: str, order: str) -> Iterator[tuple[float, float, int]]:
        """The spans and row numbers of the table's chunks, from this time outwards."""
        query = f"""SELECT first, last, rowid FROM frames WHERE sensor = ? AND last {side} ?
            ORDER BY last {order}, rowid {order}"""
        for row in self._db.execute(query, (self._sensor, time)):
            if not any(deletion.covers(*row[:2]) for deletion in self._deletions):
                yield row

    def _fetch(self, row: int) -> Chunk:
        query = "SELECT first, last, layout, data FROM frames WHERE rowid = ?"
        return Chunk(*self._db.execute(query, [row]).fetchone())

    def remove(self, start: float, end: float) -> None:
        self._recent.remove(start, end)
        self._bytes = sum(len(each.data) for each in self._recent.chunks)
        self._deletions.append(_Deletion(start, end, wholly=False))

    def expire(self, start: float, end: float) -> None:
        kept = [each for each in self._deletions if not (each.wholly and each.start == start)]
        self._deletions = [*kept, _Deletion(start, end, wholly=True)]

    @property
    def is_ripe(self) -> bool:
        """The journal can only add rows, so after a removal they must go to the table."""
        return self._bytes >= TABLE_BYTES or self._has_removal

    @property
    def _has_removal(self) -> bool:
        return not all(each.wholly for each in self._deletions)

    def unjournaled(self) -> list[tuple[float, float, int, bytes]]:
        return [tuple(chunk) for chunk in self._unjournaled]  # type: ignore[misc]

    def mark_journaled(self) -> None:
        self._unjournaled = []

    def statements(self) -> list[Statement]:
        """Those that bring the table up to date. `mark_written` follows their commit."""
        found = [deletion.statement(self._sensor) for deletion in self._deletions]
        for chunks in self._groups():
            data = b"".join(each.data for each in chunks)
            row = (self._sensor, chunks[0].first, chunks[-1].last, chunks[0].layout, data)
            found.append(("INSERT INTO frames VALUES (?, ?, ?, ?, ?)", row))
        return found

    def _groups(self) -> list[list[Chunk]]:
        """Small neighbours share a row of the table, unless another row lies between them."""
        if self._has_removal:  # which may have opened a gap for rows that are yet to come
            return [[chunk] for chunk in self._recent.chunks]
        groups: list[list[Chunk]] = []
        following, size = -math.inf, 0  # the end of the table's next chunk
        for chunk in self._recent.chunks:
            size += len(chunk.data)
            if (
                size > 2 * TABLE_BYTES
                or chunk.first >= following
                or chunk.layout != groups[-1][0].layout
            ):
                groups.append([])
                size = len(chunk.data)
                if chunk.first >= following:
                    later = (last for _, last, _ in self._tabled(chunk.first, ">", "ASC"))
                    following = next(later, math.inf)
            groups[-1].append(chunk)
        return groups

    def mark_written(self) -> None:
        self._recent.chunks, self._deletions, self._unjournaled, self._bytes = [], [], [], 0

    def shed(self) -> None:
        """Bound the rows that wait for a disk that is refusing them."""
        chunks = self._recent.chunks
        while self._bytes > MOST_UNSAVED_BYTES and chunks:
            self._bytes -= len(chunks.pop(0).data)
            self._unjournaled, self.dropped = self._unjournaled[-len(chunks) :], self.dropped + 1
