"""A composite sample is the mean over a window of time, so all that is compared with it is too."""

import numpy as np

from softsensor.model.bundle import Bundle
from softsensor.model.composite import Composite
from softsensor.tables import Array, Frames
from softsensor.training.matching import Matches, match

LEAST_COVERED = 0.5  # of a window; a mean over less says little about the sample


def window_means(times: Array, values: Array, ends: Array, window: float, hold: float) -> Array:
    """The mean of `values` (rows, columns) over the window up to each end, or NaN if they cover
    too little of it. A row stands until the next, for at most `hold`; one with a NaN never does."""
    known = np.isfinite(values.sum(axis=1))
    heights = np.c_[known, np.where(known[:, None], values, 0)]
    lasts = np.minimum(np.diff(times, append=np.inf), hold)
    areas = np.cumsum(np.vstack([0 * heights[0], (heights[:-1].T * lasts[:-1]).T]), axis=0)

    def area_until(at: Array) -> Array:
        rows = np.maximum(np.asarray(times.searchsorted(at, "right")) - 1, 0)
        return areas[rows] + heights[rows] * (at - times[rows]).clip(0, lasts[rows])[:, None]

    inside = area_until(ends) - area_until(ends - window)
    return inside[:, 1:] / np.where(inside[:, :1] >= LEAST_COVERED * window, inside[:, :1], np.nan)


def points_within(ends: Array, window: float, count: int) -> Array:
    """(ends, count): the middles of equal parts of each window."""
    return ends[:, None] - window * (np.arange(count)[::-1] + 0.5) / count


def sampled_features(bundle: Bundle, frames: Frames, at: Array, window: float | None) -> Matches:
    """The features of samples taken at these rising times, or over the window up to each."""
    grade = np.flatnonzero(grade_features(bundle))
    composite = Composite(bundle.windows, window or 0.0, int(grade[0]) if len(grade) else -1)
    raw = match(frames, bundle.tags, composite.windows, at, feature_stds=False)
    return Matches(*composite.fold(raw.features, raw.feature_stds), raw.found)


def grade_features(bundle: Bundle) -> np.ndarray:
    """Which features are the grade's id, and no quantity."""
    return np.array([name == bundle.tags.grade for name in bundle.tags.names])[bundle.windows.tag]
