"""Plant history in memory: frames and lab results. Times are seconds since 1970 UTC."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from softsensor.errors import DataError

Array = NDArray[np.float64]


@dataclass(frozen=True)
class Frames:
    """One row a time and one column a tag. Times rise strictly; NaN is missing or bad."""

    times: Array
    tags: tuple[str, ...]
    values: Array

    def __post_init__(self) -> None:
        object.__setattr__(self, "times", np.asarray(self.times, dtype=float))
        object.__setattr__(self, "tags", tuple(self.tags))
        object.__setattr__(self, "values", np.asarray(self.values, dtype=float))
        if self.values.shape != (len(self.times), len(self.tags)):
            raise DataError(
                f"frames have {len(self.times)} times and {len(self.tags)} tags, "
                f"but values of shape {self.values.shape}; give one row a time, one column a tag"
            )
        if len(set(self.tags)) < len(self.tags):
            raise DataError("two columns of the frames have the same tag; rename one")
        if not (np.isfinite(self.times).all() and (np.diff(self.times) > 0).all()):
            raise DataError("frame times must be finite and rise strictly; sort them, drop repeats")

    def __len__(self) -> int:
        return len(self.times)

    def between(self, start: float = -np.inf, end: float = np.inf) -> "Frames":
        """The rows with start <= time < end."""
        rows = slice(*np.searchsorted(self.times, [start, end]))
        return Frames(self.times[rows], self.tags, self.values[rows])

    def select(self, tags: Sequence[str]) -> "Frames":
        """These columns in this order. A tag that is not here comes back as missing."""
        if tuple(tags) == self.tags:
            return self
        columns = {tag: column for column, tag in enumerate(self.tags)}
        values = np.full((len(self), len(tags)), np.nan)
        for column, tag in enumerate(tags):
            if tag in columns:
                values[:, column] = self.values[:, columns[tag]]
        return Frames(self.times, tuple(tags), values)


class Lab(NamedTuple):
    """One lab result. `id` and `output` identify it, and the highest `revision` stands."""

    id: str
    output: str
    sampled_at: float
    value: float
    reported_at: float | None = None
    revision: int = 0
    censored: Literal["below", "above"] | None = None
    withdrawn: bool = False


def iso(time: float) -> str:
    """A time as users read it: ISO 8601 in UTC."""
    return datetime.fromtimestamp(time, UTC).isoformat().replace("+00:00", "Z")
