"""The features of a composite sample: each one's mean over the time that the sample covers."""

import numpy as np

from softsensor.model.windows import Windows
from softsensor.tables import Array

GRADE_STRETCHES = np.linspace(0.05, 0.95, 5)  # of the sample window; its very ends do not count


class Composite:
    """A window's mean over a long time is close to the mean of a few windows of that length, which
    start at points spread through it. `fold` turns the features of `windows` into those means."""

    def __init__(
        self, windows: Windows, seconds: float, period: float, grade: int = -1, parts: int = 4
    ) -> None:
        """With no `seconds` the sample is a spot sample, and nothing changes."""
        self.windows, self._grade, self._parts = windows, grade, parts if seconds else 0
        if seconds:
            shares = (np.arange(parts)[:, None] + 0.5) / parts
            # A window holds whole frames, and each value is held for the period after its own.
            spread = (windows.far - windows.near - period).clip(0)
            near = windows.far - period / 2 - shares * spread
            far = near + seconds
            if grade >= 0:
                near[:, grade] = seconds * GRADE_STRETCHES[:-1]
                far[:, grade] = seconds * GRADE_STRETCHES[1:]
            self.windows = Windows(np.tile(windows.tag, parts), near.ravel(), far.ravel())

    def fold(self, x: np.ndarray, stds: np.ndarray) -> tuple[Array, Array]:
        """`stds` may be empty. The grade of a sample that mixes two counts as unknown."""
        if not self._parts:
            return x, stds
        parts = x.reshape(len(x), self._parts, -1)
        x = parts.mean(axis=1, dtype=float)
        stds = stds.reshape(parts.shape).mean(axis=1) if stds.size else np.zeros(x.shape)
        if self._grade >= 0:
            ids = parts[:, :, self._grade]
            x[:, self._grade] = np.rint(np.median(ids, axis=1))
            stds[np.ptp(ids, axis=1) > 0.5, self._grade] = 1
        return x, stds
