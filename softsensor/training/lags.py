"""Choose the windows: a broad bank for every tag, and sharp ones at the dead times in the data."""

from dataclasses import dataclass

import numpy as np

from softsensor.model.tags import Tags
from softsensor.model.windows import Indices, Windows
from softsensor.tables import Array, Frames
from softsensor.training.matching import match

BANK = np.array([0, 2, 6, 12, 20, 32])  # edges, in units that stretch to fit the plant
SEARCH_LABS = 500
SEARCH_NUMBERS = 20_000_000  # labs x tags x lags held at once
MOST_PICKS, SHORTLIST = 12, 24
STRONG = 0.2  # share of an output's variance for which the bank stretches out to a dead time


@dataclass(frozen=True)
class Pick:
    tag: int
    near: float
    far: float
    share: float  # of the output's variance that it explained


def choose_windows(
    frames: Frames, tags: Tags, labs: list[tuple[Array, Array]], reach: float | None
) -> Windows:
    """`labs` holds each output's sample times and values. A reach of 0 means no dynamics."""
    period, count = tags.period, len(tags)
    if reach == 0:
        return Windows(np.arange(count), np.zeros(count), np.zeros(count))
    usual = max(96 * period, 5400, min(6 * 3600, 1500 * period))
    longest = reach or max(min(usual, (frames.times[-1] - frames.times[0]) / 8), BANK[-1] * period)
    picks = _search(frames, tags, labs, longest)
    interval = min(float(np.median(np.diff(times))) for times, _ in labs)
    wanted = max(
        [min(interval, float(np.median(tags.column("memory"))))]
        + [1.1 * pick.far for pick in picks if pick.share > STRONG]
    )
    unit = period * max(round(wanted / BANK[-1] / period), 1)
    edges = np.unique(np.minimum(BANK * unit, longest))
    bank = [(0.0, 0.0), *zip(edges[:-1].tolist(), edges[1:].tolist(), strict=True)]
    rows = [(tag, near, far) for near, far in bank for tag in range(count)]
    rows = list(dict.fromkeys(rows + [(pick.tag, pick.near, pick.far) for pick in picks]))
    tag, near, far = np.array(rows).T.copy()
    return Windows(tag.astype(np.int64), near, far)


def window_groups(windows: Windows) -> tuple[Indices, np.ndarray]:
    """A number for each feature's window in the bank, and which features are sharp ones.

    A window is in the bank if every tag has it. The sharp ones count as one more window.
    """
    _, group, sizes = np.unique(
        np.c_[windows.near, windows.far], axis=0, return_inverse=True, return_counts=True
    )
    sharp = sizes[group] < len(np.unique(windows.tag))
    return np.where(sharp, len(sizes), group), sharp


def _search(
    frames: Frames, tags: Tags, labs: list[tuple[Array, Array]], longest: float
) -> list[Pick]:
    most = max(SEARCH_NUMBERS // (SEARCH_LABS * len(tags)), BANK[-1])
    step = tags.period * np.ceil(longest / tags.period / most)
    edges = step * np.arange(max(int(longest / step), 1) + 1)
    near, far = np.r_[0, edges[:-1]], edges  # the current value, then back-to-back bins
    columns = np.repeat(np.arange(len(tags)), len(far))
    grid = Windows(columns, np.tile(near, len(tags)), np.tile(far, len(tags)))
    picks, matched_at, bins = [], np.zeros(0), None
    for times, values in labs:
        times, values = times[-SEARCH_LABS:], values[-SEARCH_LABS:]
        if bins is None or not np.array_equal(times, matched_at):
            matched_at, bins = times, match(frames, tags, grid, times, doubts=False)
        if bins.found.sum() >= 20:
            x = bins.features[bins.found].reshape(-1, len(tags), len(far))
            found = _pursue(x, values[bins.found])
            picks += [Pick(tag, near[a], far[b - 1], share) for tag, a, b, share in found]
    return picks


def _pursue(bins: np.ndarray, values: Array) -> list[tuple[int, int, int, float]]:
    """Forward selection of (tag, first bin, end bin), while each pick is clearly significant.

    Drift makes neighbouring labs err alike, and then any slow tag looks significant. So the labs
    and bins are first differenced as far as the residuals of a plain pass are correlated.
    """
    values = values.clip(*np.quantile(values, [0.02, 0.98]))
    sums = np.zeros((*bins.shape[:2], bins.shape[2] + 1), np.float32)
    np.cumsum(bins - bins.mean(axis=0), axis=2, out=sums[:, :, 1:])
    y = values - values.mean()
    _, left = _select(sums, y)
    carried = float(np.clip(left[1:] @ left[:-1] / (left @ left + 1e-300), 0, 0.95))
    sums[1:] -= carried * sums[:-1]
    return _select(sums[1:], y[1:] - carried * y[:-1])[0]


def _select(sums: np.ndarray, y: Array) -> tuple[list[tuple[int, int, int, float]], Array]:
    count, bins = len(y), sums.shape[2] - 1
    spans = [
        (start, start + width)
        for width in (2**power for power in range(bins.bit_length()))
        for start in range(0, bins - width + 1, max(width // 2, 1))
    ]
    first, end = np.array(spans).T
    sizes = np.array(
        [((tag[:, end] - tag[:, first]) ** 2).sum(axis=0) for tag in sums.swapaxes(0, 1)]
    )
    threshold = 2 * np.log(sizes.size) + 6
    basis, left, total = np.full((count, 1), count**-0.5), y - y.mean(), y @ y
    picks: list[tuple[int, int, int, float]] = []
    while len(picks) < min(MOST_PICKS, count // 10) and left @ left > 1e-8 * total:
        pull = np.tensordot((left / np.abs(left).max()).astype(np.float32), sums, 1)
        promise = (pull[:, end] - pull[:, first]) ** 2 / (sizes + 1e-9 * count)
        tag, span = np.unravel_index(np.argsort(-promise, axis=None)[:SHORTLIST], promise.shape)
        trial = (sums[:, tag, end[span]] - sums[:, tag, first[span]]).astype(float)
        trial -= basis @ (basis.T @ trial)
        trial /= np.sqrt((trial**2).sum(axis=0) + 1e-4 * sizes[tag, span] + 1e-12)
        gains = (left @ trial) ** 2
        best = int(gains.argmax())
        if gains[best] * (count - len(picks)) < threshold * (left @ left - gains[best]):
            break
        picks.append(
            (
                int(tag[best]),
                int(first[span[best]]),
                int(end[span[best]]),
                float(gains[best] / total),
            )
        )
        basis = np.c_[basis, trial[:, best] / np.linalg.norm(trial[:, best])]
        left = left - basis[:, -1] * (basis[:, -1] @ left)
    return picks, left
