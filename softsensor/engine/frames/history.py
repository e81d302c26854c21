"""The past that late labs are matched to: screened frames, and what was published for each."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from softsensor.engine.frames.archive import Archive, Chunk, span
from softsensor.formats.codec import stored
from softsensor.model.bundle import Bundle
from softsensor.model.compiled import in_place
from softsensor.model.screen import IMPUTATION_STEPS
from softsensor.tables import Array


@stored("layout")
@dataclass(frozen=True, eq=False)
class Layout:
    """The columns of archived rows. A newly installed bundle brings its own."""

    tags: tuple[str, ...]  # as in `Tags.identities`
    offsets: Array
    scales: Array
    outputs: tuple[str, ...]

    @classmethod
    def of(cls, bundle: Bundle) -> "Layout":
        tags = bundle.tags
        return cls(
            tags.identities, tags.column("offset"), tags.column("scale"), bundle.output_names
        )

    @cached_property
    def row(self) -> np.dtype:
        tags, outputs = (len(self.tags),), (len(self.outputs),)
        return np.dtype(
            [
                ("time", "<f8"), ("values", "<f4", tags), ("imputation_std", "u1", tags),
                ("published", "<f8", outputs), ("spread", "<f4", outputs),
                ("half_width", "<f4", outputs), ("flags", "<u2", outputs),
            ]
        )  # fmt: skip

    def adopt(self, rows: np.ndarray, other: "Layout") -> np.ndarray:
        """Rows of another layout in this one. Tags that it lacked count as imputed."""
        out = np.zeros(len(rows), self.row)
        out["time"], out["imputation_std"] = rows["time"], IMPUTATION_STEPS
        for column, tag in enumerate(self.tags):
            if tag in other.tags:
                old = other.tags.index(tag)
                raw = rows["values"][:, old].astype(float) * other.scales[old] + other.offsets[old]
                out["values"][:, column] = (raw - self.offsets[column]) / self.scales[column]
                out["imputation_std"][:, column] = rows["imputation_std"][:, old]
        order = [other.outputs.index(name) for name in self.outputs]
        for field in ("published", "spread", "half_width", "flags"):
            out[field] = rows[field][:, order]
        return out


class FrameHistory:
    """Rows on their way to the archive, and back."""

    # Rows gather here, because packing each block by itself would slow every frame.
    MOST_WAITING, CHUNK_BYTES = 256, 1 << 18

    def __init__(self, archive: Archive, layouts: Sequence[Layout]) -> None:
        self.archive, self.layouts = archive, tuple(layouts)
        self._waiting: list[np.ndarray] = []
        self._rows = 0

    def add(self, records: np.ndarray) -> None:
        """Rows of the present layout, as (rows, bytes)."""
        self._waiting.append(records)
        self._rows += len(records)
        if self._rows >= self.MOST_WAITING:
            self.flush()

    def flush(self) -> None:
        if waiting := self._waiting:
            self._waiting, self._rows = [], 0
            data = waiting[0] if len(waiting) == 1 else b"".join(each.data for each in waiting)
            self._store(np.frombuffer(data, self.layouts[-1].row), len(self.layouts) - 1)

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

    def next_after(self, time: float) -> float:
        """The time of the first row after this one, or inf."""
        times = self.rows(time, time)["time"]
        return float(times[-1]) if len(times) and times[-1] > time else np.inf

    def cut(self, start: float, end: float) -> None:
        """Forget the rows in this range, and leave no chunk that spans any of it."""
        self.flush()
        ends = {
            span(chunk): chunk
            for time in (start, end)
            for chunk in self.archive.read(time, time)
            if chunk.first <= end and chunk.last >= start
        }
        self.archive.remove(start, end)
        for chunk in ends.values():
            rows = np.frombuffer(chunk.data, self.layouts[chunk.layout].row)
            self._store(rows[rows["time"] < start], chunk.layout)
            self._store(rows[rows["time"] > end], chunk.layout)

    def replace(self, rows: np.ndarray) -> None:
        """Put these in the place of the rows that span the same time."""
        if len(rows):
            self.cut(float(rows["time"][0]), float(rows["time"][-1]))
            self._store(rows, len(self.layouts) - 1)

    def _store(self, rows: np.ndarray, layout: int) -> None:
        size = max(self.CHUNK_BYTES // rows.itemsize, 1)
        for first in range(0, len(rows), size):
            part = rows[first : first + size]
            times = part["time"]
            self.archive.add(Chunk(float(times[0]), float(times[-1]), layout, part.tobytes()))


def inputs(rows: np.ndarray) -> tuple[Array, Array, Array]:
    """Times, values and imputation errors, as the screen gave them."""
    return (
        rows["time"].astype(float),
        rows["values"].astype(float),
        rows["imputation_std"] / IMPUTATION_STEPS,
    )


@in_place
def write_rows(
    times: Array, values: Array, imputation_std: Array, numbers: Array, widths: Array,
    flags: np.ndarray, records: np.ndarray,
) -> None:  # fmt: skip
    """Fill in `records`, which is (rows, bytes), as `Layout.row` has them."""
    tags, outputs = values.shape[1], flags.shape[1]
    a, b = 8 + 4 * tags, 8 + 5 * tags
    for i in range(len(times)):
        row = records[i]
        own, published = row[8:a].view(np.float32), row[b : b + 8 * outputs].view(np.float64)
        sizes = row[b + 8 * outputs : b + 16 * outputs].view(np.float32)
        found, row[:8].view(np.float64)[0] = row[b + 16 * outputs :].view(np.uint16), times[i]
        for j in range(tags):
            own[j], row[a + j] = values[i, j], imputation_std[i, j] * IMPUTATION_STEPS
        for o in range(outputs):
            published[o], found[o] = numbers[i, 0, o], flags[i, o]
            sizes[o], sizes[outputs + o] = widths[0, i, o], widths[1, i, o]
