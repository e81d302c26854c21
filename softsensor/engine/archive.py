"""The past that late labs are matched to: screened frames, and what was published for each."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from softsensor.model.bundle import Bundle
from softsensor.model.codec import stored
from softsensor.model.screen import DOUBT_STEPS
from softsensor.tables import Array


class Chunk(NamedTuple):
    first: float
    last: float
    layout: int
    data: bytes  # rows of that layout


class Archive(Protocol):
    """Where the driver keeps chunks: in memory for a replay, in the store for a service."""

    def append(self, chunk: Chunk) -> None: ...

    def read(self, start: float, end: float) -> list[Chunk]:
        """Those that overlap the range, and one more on each side."""

    def drop_before(self, time: float) -> None:
        """Chunks that end before this may go."""

    def drop_from(self, time: float) -> None:
        """Chunks that reach this must go."""


class MemoryArchive:
    def __init__(self) -> None:
        self.chunks: list[Chunk] = []

    def append(self, chunk: Chunk) -> None:
        self.chunks.append(chunk)

    def read(self, start: float, end: float) -> list[Chunk]:
        first = bisect_left(self.chunks, start, key=lambda chunk: chunk.last)
        last = bisect_right(self.chunks, end, key=lambda chunk: chunk.first)
        return self.chunks[max(first - 1, 0) : last + 1]

    def drop_before(self, time: float) -> None:
        del self.chunks[: bisect_left(self.chunks, time, key=lambda chunk: chunk.last)]

    def drop_from(self, time: float) -> None:
        del self.chunks[bisect_left(self.chunks, time, key=lambda chunk: chunk.last) :]


@stored
@dataclass(frozen=True, eq=False)
class Layout:
    """The columns of archived rows. A newly installed bundle brings its own."""

    tags: tuple[str, ...]
    offsets: Array
    scales: Array
    outputs: tuple[str, ...]

    @classmethod
    def of(cls, bundle: Bundle) -> "Layout":
        tags = bundle.tags
        return cls(tags.names, tags.column("offset"), tags.column("scale"), bundle.output_names)

    @cached_property
    def row(self) -> np.dtype:
        tags, outputs = (len(self.tags),), (len(self.outputs),)
        return np.dtype(
            [
                ("time", "<f8"), ("values", "<f4", tags), ("doubt", "u1", tags),
                ("published", "<f8", outputs), ("spread", "<f4", outputs),
                ("half_width", "<f4", outputs), ("flags", "<u2", outputs),
            ]
        )  # fmt: skip

    def adopt(self, rows: np.ndarray, other: "Layout") -> np.ndarray:
        """Rows of another layout in this one. Tags that it lacked are wholly in doubt."""
        out = np.zeros(len(rows), self.row)
        out["time"], out["doubt"] = rows["time"], DOUBT_STEPS
        for column, tag in enumerate(self.tags):
            if tag in other.tags:
                old = other.tags.index(tag)
                raw = rows["values"][:, old].astype(float) * other.scales[old] + other.offsets[old]
                out["values"][:, column] = (raw - self.offsets[column]) / self.scales[column]
                out["doubt"][:, column] = rows["doubt"][:, old]
        order = [other.outputs.index(name) for name in self.outputs]
        for field in ("published", "spread", "half_width", "flags"):
            out[field] = rows[field][:, order]
        return out


class Past:
    """Rows on their way to the archive, and back."""

    # Rows gather here, because packing each block by itself would slow every frame.
    MOST_WAITING, CHUNK_BYTES = 256, 1 << 18

    def __init__(self, archive: Archive, layouts: Sequence[Layout]) -> None:
        self.archive, self.layouts = archive, tuple(layouts)
        self._waiting: list[tuple[np.ndarray, ...]] = []
        self._rows = 0

    def add(self, *columns: np.ndarray) -> None:
        """One array for each field of a row."""
        self._waiting.append(columns)
        self._rows += len(columns[0])
        if self._rows >= self.MOST_WAITING:
            self.flush()

    def flush(self) -> None:
        if not self._waiting:
            return
        waiting, row = self._waiting, self.layouts[-1].row
        self._waiting, self._rows = [], 0
        columns = (
            waiting[0] if len(waiting) == 1 else [*map(np.concatenate, zip(*waiting, strict=True))]
        )
        rows = np.empty(len(columns[0]), row)
        for name, column in zip(row.names or (), columns, strict=True):
            rows[name] = column * DOUBT_STEPS if name == "doubt" else column
        size, times = max(self.CHUNK_BYTES // row.itemsize, 1), columns[0]
        for first in range(0, len(rows), size):
            last = min(first + size, len(rows)) - 1
            span = float(times[first]), float(times[last])
            self.archive.append(
                Chunk(*span, len(self.layouts) - 1, rows[first : last + 1].tobytes())
            )

    def rows(self, start: float, end: float) -> np.ndarray:
        """From the last row before `start` to the first after `end`, in the present layout."""
        self.flush()
        present, parts = self.layouts[-1], []
        for chunk in self.archive.read(start, end):
            layout = self.layouts[chunk.layout]
            if layout is present:
                parts.append(chunk.data)
            else:
                parts.append(present.adopt(np.frombuffer(chunk.data, layout.row), layout).tobytes())
        rows = np.frombuffer(b"".join(parts), present.row)
        times = np.ascontiguousarray(rows["time"])
        return rows[max(times.searchsorted(start) - 1, 0) : times.searchsorted(end, "right") + 1]

    def rewind(self, time: float) -> None:
        """Forget the rows from this time on."""
        self.flush()
        split = [each for each in self.archive.read(time, time) if each.first < time <= each.last]
        self.archive.drop_from(time)
        for chunk in split:
            rows = np.frombuffer(chunk.data, self.layouts[chunk.layout].row)
            rows = rows[rows["time"] < time]
            self.archive.append(chunk._replace(last=float(rows["time"][-1]), data=rows.tobytes()))


def inputs(rows: np.ndarray) -> tuple[Array, Array, Array]:
    """Times, values and doubts, as the screen gave them."""
    return rows["time"].astype(float), rows["values"].astype(float), rows["doubt"] / DOUBT_STEPS
