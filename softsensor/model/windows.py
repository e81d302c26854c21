"""Window features: each tag's mean over stretches of the past, measured in time.

A value holds until the next frame. With C(t) the integral of a tag, the mean over the window
from `far` to `near` seconds ago is (C(t - near) - C(t - far)) / (far - near). A window with
far = 0 is the current value.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from softsensor.model.codec import stored
from softsensor.model.compiled import compiled
from softsensor.tables import Array

Indices = NDArray[np.int64]

# Frames kept for the windows. Past this, every other one is dropped, which blurs window edges by
# about reach / 50,000 and bounds memory when frames come far faster than in training.
MAX_KNOTS = 100_000


@stored
@dataclass(frozen=True, eq=False)
class Windows:
    """One entry a feature: the tag's column, and the window's ends in seconds before now."""

    tag: Indices
    near: Array
    far: Array

    def __len__(self) -> int:
        return len(self.tag)

    @cached_property
    def reach(self) -> float:
        return float(self.far.max(initial=0.0))

    @cached_property
    def plan(self) -> tuple[Array, Indices, Indices, Indices, Array]:
        """Distinct lags, then for each feature its tag, its two lags and 1 / width."""
        lags, where = np.unique(np.r_[self.near, self.far], return_inverse=True)
        width = self.far - self.near
        inverse = np.divide(1.0, width, out=np.zeros(len(width)), where=width > 0)
        return lags, self.tag, where[: len(self)], where[len(self) :], inverse


class Trail:
    """The integral over the recent past of each tag and of the doubt about it.

    Nobody saw what happened in a gap between frames, or before the first. The value after it
    stands in, with doubt sqrt(1 - exp(-gap / memory)): small for a tag that moves slowly.
    """

    def __init__(self, windows: Windows, max_gap: float, memory: Array) -> None:
        self._windows, self._max_gap, self._memory = windows, max_gap, memory
        self._times = np.empty(0)
        self._sums = np.empty((2, 0, len(memory)))
        self._held = np.zeros((2, len(memory)))
        self._count = 0
        self._doubted_until = -np.inf

    def extend(self, times: Array, values: Array, doubt: Array) -> None:
        if self._count + len(times) + 1 > len(self._times):
            self._make_room(len(times) + 1)
        self._count, self._doubted_until = _integrate(
            self._times, self._sums, self._held, self._count, self._doubted_until,
            times, values, doubt, self._windows.reach, self._max_gap, self._memory,
        )  # fmt: skip

    def means(self, at: Array, values: Array) -> Array:
        """Features at rising times within the last block; `values` has the tags at each."""
        return self._average(self._sums[0], at, values)

    def doubts(self, at: Array, doubt: Array) -> Array:
        """The doubt about each feature, or no rows if there is none at any of these times."""
        if at[0] - self._windows.reach > self._doubted_until:
            return np.empty((0, len(self._windows)))
        return self._average(self._sums[1], at, doubt)

    def _average(self, sums: Array, at: Array, current: Array) -> Array:
        out = np.empty((len(at), len(self._windows)))
        _means(self._times, sums, self._count, at, current, *self._windows.plan, out)
        return out

    def _make_room(self, rows: int) -> None:
        times, sums = self._times[: self._count], self._sums[:, : self._count]
        if self._count:
            first = max(np.searchsorted(times, times[-1] - self._windows.reach) - 1, 0)
            stride = 2 if self._count - first > MAX_KNOTS else 1
            kept = np.r_[first : self._count - 1 : stride, self._count - 1]
            # Only differences count, so rebasing keeps the sums small over years of running.
            times, sums = times[kept], sums[:, kept] - sums[:, [first]]
        self._count = len(times)
        size = 2 * self._count + 2 * min(rows, 1024) + rows + 16
        self._times, self._sums = np.empty(size), np.zeros((2, size, sums.shape[2]))
        self._times[: self._count], self._sums[:, : self._count] = times, sums


@compiled
def _integrate(
    knots: Array, sums: Array, held: Array, count: int, doubted_until: float,
    times: Array, values: Array, doubt: Array, reach: float, max_gap: float, memory: Array,
) -> tuple[int, float]:  # fmt: skip
    for i in range(len(times)):
        if count == 0:
            knots[0], count = times[i] - reach - 2 * max_gap, 1
        elapsed, doubted = times[i] - knots[count - 1], 0.0
        if elapsed > max_gap:
            for j in range(len(memory)):
                held[0, j] = values[i, j]
                held[1, j] = max(doubt[i, j], np.sqrt(1 - np.exp(-elapsed / memory[j])))
        for j in range(len(memory)):
            doubted += held[1, j] + doubt[i, j]
        if elapsed > 0:
            for j in range(len(memory)):
                sums[0, count, j] = sums[0, count - 1, j] + elapsed * held[0, j]
                sums[1, count, j] = sums[1, count - 1, j] + elapsed * held[1, j]
            knots[count] = times[i]
            count += 1
        for j in range(len(memory)):
            held[0, j], held[1, j] = values[i, j], doubt[i, j]
        if doubted > 0:
            doubted_until = times[i]
    return count, doubted_until


@compiled
def _means(
    knots: Array, sums: Array, count: int, at: Array, current: Array,
    lags: Array, tag: Indices, near: Indices, far: Indices, inverse: Array, out: Array,
) -> None:  # fmt: skip
    integral = np.empty((len(lags), sums.shape[1]))
    below = np.zeros(len(lags), np.int64)
    for i in range(len(at)):
        for lag in range(len(lags)):
            time = at[i] - lags[lag]
            k = below[lag]
            if k + 2 < count and knots[k + 1] <= time:
                k += 1
                top = count - 1 if knots[k + 1] <= time else k + 1
                while top - k > 1:
                    middle = (k + top) // 2
                    k, top = (middle, top) if knots[middle] <= time else (k, middle)
                below[lag] = k
            share = (time - knots[k]) / (knots[k + 1] - knots[k])
            for j in range(sums.shape[1]):
                integral[lag, j] = sums[k, j] + share * (sums[k + 1, j] - sums[k, j])
        for f in range(len(tag)):
            column = np.uint64(tag[f])  # unsigned, which spares the test for a negative index
            if inverse[f] == 0:
                out[i, f] = current[i, column]
            else:
                change = integral[np.uint64(near[f]), column] - integral[np.uint64(far[f]), column]
                out[i, f] = change * inverse[f]
