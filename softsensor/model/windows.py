"""Window features: each tag's mean over stretches of the past, measured in time.

A value holds until the next frame. With C(t) the integral of a tag, the mean over the window
from `far` to `near` seconds ago is (C(t - near) - C(t - far)) / (far - near). A window with
far = 0 is the current value.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from softsensor.formats.codec import stored
from softsensor.model.compiled import compiled, in_place
from softsensor.tables import Array

Indices = NDArray[np.int64]

# Frames kept for the windows. Past this, every other one is dropped, which blurs window edges by
# about reach / 50,000 and bounds memory when frames come far faster than in training.
MAX_KNOTS = 100_000
ONE = np.uint64(1)  # unsigned indices spare the test for a negative one


@stored("windows")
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


def bracket(times: Array, at: Array, max_gap: float) -> tuple[Indices, Indices, np.ndarray]:
    """For each sample time, the frames at or before it and at or after it, and whether they are
    close enough to say what the plant was doing."""
    before, after = times.searchsorted(at, "right") - 1, times.searchsorted(at)
    return before, after, _are_close(times, before, after, max_gap)


@compiled
def _are_close(times: Array, before: Indices, after: Indices, max_gap: float) -> np.ndarray:
    found = np.empty(len(before), np.bool_)
    for i, (a, b) in enumerate(zip(before, after)):  # noqa: B905
        found[i] = a >= 0 and b < len(times) and times[b] - times[a] <= max_gap
    return found


class WindowBuffer:
    """The integral over the recent past of each tag and of its imputation error.

    Nobody saw what happened in a gap between frames, or before the first. The value after it
    stands in, with an error of sqrt(1 - exp(-gap / memory)): small for a tag that moves slowly.
    """

    def __init__(self, windows: Windows, max_gap: float, memory: Array) -> None:
        self._windows, self._max_gap, self._memory = windows, max_gap, memory
        self._held, self._imputed_until = np.zeros((2, len(memory))), np.array([-np.inf])
        self.count = 0  # of knots
        self._keep(np.empty(0), np.empty((len(memory), 0)), np.empty((len(memory), 0)))

    def _keep(self, times: Array, sums: Array, errors: Array) -> None:
        """`errors` has no columns while nothing within reach is imputed. That halves the memory."""
        self._times, self._sums, self._errors = times, sums, errors
        shared = times, sums, errors, self._imputed_until, self._windows.reach
        # The first arguments of `integrate` and of `features`.
        self.writing = *shared, self._max_gap, self._held, self._memory
        self.reading = *shared, *self._windows.plan

    def extend(self, times: Array, values: Array, imputation_std: Array) -> None:
        self.reserve(len(times))
        while (count := integrate(*self.writing, self.count, times, values, imputation_std)) < 0:
            self._keep(self._times, self._sums, np.zeros(self._sums.shape))
        self.count = count

    def features(self, at: Array, values: Array, imputation_std: Array) -> tuple[Array, Array]:
        """At rising times within the last block, given the tags at each: the features, and their
        imputation errors, which have no rows if there is none."""
        x, stds = features(*self.reading, self.count, at, values, imputation_std)
        return x.T, stds.T

    def reserve(self, rows: int) -> None:
        if self.count + rows + 1 >= len(self._times):
            self.compact(rows)

    def compact(self, rows: int = 0) -> None:
        """Keep only what the next frames need, with room for this many."""
        times, end = self._times[: self.count], self.count
        start = times[-1] - self._windows.reach if end else -np.inf
        first, imputed = max(int(times.searchsorted(start)) - 1, 0), start <= self._imputed_until[0]
        chosen = (
            np.r_[first : end - 1 : 2, end - 1] if end - first > MAX_KNOTS else slice(first, end)
        )
        count = self.count = len(times := times[chosen])
        spare = count // 8 + min(4 * rows, 4 * count, 8192)
        # An odd count of cache lines, so that the tags do not compete for the same ones.
        size = (count + rows + spare + 48) // 16 * 16 + 8

        def rebased(sums: Array) -> Array:
            """Only differences count, so this keeps the sums small over years of running."""
            old, new = sums[:, chosen], np.empty((len(sums), size))
            new[:, 0] = 0
            np.subtract(old, old[:, :1], out=new[:, :count])
            return new

        errors = rebased(self._errors) if imputed else np.empty((len(self._errors), 0))
        self._keep(np.empty(size), rebased(self._sums), errors)
        self._times[:count] = times


@in_place
def integrate(
    knots: Array, sums: Array, errors: Array, imputed_until: Array, reach: float, max_gap: float,
    held: Array, memory: Array, count: int, times: Array, values: Array, imputation_std: Array,
) -> int:  # fmt: skip
    """Returns the count of knots. If `errors` lacks room it does nothing, and returns -1."""
    for i in range(0 if errors.shape[1] else len(times)):
        lacks = times[i] - (times[i - 1] if i else knots[count - 1]) > max_gap
        for j in range(len(memory)):
            lacks |= imputation_std[i, j] > 0
        if lacks:
            return -1
    for i in range(len(times)):
        if count == 0:
            knots[0], count = times[i] - reach - 2 * max_gap, 1
        elapsed, imputed = times[i] - knots[count - 1], 0.0
        if elapsed > max_gap:
            for j in range(len(memory)):
                held[0, j] = values[i, j]
                held[1, j] = max(imputation_std[i, j], np.sqrt(1 - np.exp(-elapsed / memory[j])))
        for j in range(len(memory)):
            imputed += held[1, j] + imputation_std[i, j]
        if elapsed > 0:
            for j in range(len(memory)):
                sums[j, count] = sums[j, count - 1] + elapsed * held[0, j]
            for j in range(len(memory) if errors.shape[1] else 0):
                errors[j, count] = errors[j, count - 1] + elapsed * held[1, j]
            knots[count] = times[i]
            count += 1
        for j in range(len(memory)):
            held[0, j], held[1, j] = values[i, j], imputation_std[i, j]
        if imputed > 0:
            imputed_until[0] = times[i]
    return count


@compiled
def features(
    knots: Array, sums: Array, errors: Array, imputed_until: Array, reach: float,
    lags: Array, tag: Indices, near: Indices, far: Indices, inverse: Array,
    count: int, at: Array, values: Array, imputation_std: Array,
) -> tuple[Array, Array]:  # fmt: skip
    """Each is (features, rows), with rows innermost, which is how the model reads them."""
    below, shares, steady = _locate(knots, count, at, lags)
    x = np.empty((len(tag), len(at)))
    _means(sums, values, below, shares, steady, tag, near, far, inverse, x)
    imputed = errors.shape[1] > 0 and at[0] - reach <= imputed_until[0]
    stds = np.empty((len(tag), len(at) if imputed else 0))
    if imputed:
        _means(errors, imputation_std, below, shares, steady, tag, near, far, inverse, stds)
    return x, stds


@in_place
def _means(
    sums: Array, current: Array, below: np.ndarray, shares: Array, steady: np.ndarray,
    tag: Indices, near: Indices, far: Indices, inverse: Array, out: Array,
) -> None:  # fmt: skip
    rows = out.shape[1]
    for f in range(len(tag)):
        j, a, b, factor = tag[f], near[f], far[f], inverse[f]
        if factor == 0:
            for i in range(rows):
                out[f, i] = current[i, j]
        elif steady[a] and steady[b]:  # as below, in a form that vector instructions can load
            later, earlier = below[a, 0], below[b, 0]
            for i in range(np.uint64(rows)):
                end = _integral(sums, j, later + i, shares[a, i])
                out[f, i] = factor * (end - _integral(sums, j, earlier + i, shares[b, i]))
        else:
            for i in range(rows):
                end = _integral(sums, j, below[a, i], shares[a, i])
                out[f, i] = factor * (end - _integral(sums, j, below[b, i], shares[b, i]))


@in_place
def _integral(sums: Array, tag: int, knot: int, share: float) -> float:
    return sums[tag, knot] + share * (sums[tag, knot + ONE] - sums[tag, knot])


@compiled
def _locate(knots: Array, count: int, at: Array, lags: Array) -> tuple[np.ndarray, ...]:
    """For each lag and row, the knot before that time and the share of the way to the next.
    And for each lag, whether each row is just one knot on from the last."""
    below, shares = np.empty((len(lags), len(at)), np.uint64), np.empty((len(lags), len(at)))
    steady = np.ones(len(lags), np.bool_)
    for lag in range(len(lags)):
        k = 0
        for i in range(len(at)):
            time, before = at[i] - lags[lag], k
            if k + 2 < count and knots[k + 1] <= time:
                k += 1
                top = count - 1 if knots[k + 1] <= time else k + 1
                while top - k > 1:
                    middle = (k + top) // 2
                    k, top = (middle, top) if knots[middle] <= time else (k, middle)
            below[lag, i], shares[lag, i] = k, (time - knots[k]) / (knots[k + 1] - knots[k])
            steady[lag] &= i == 0 or k == before + 1
    return below, shares, steady
