"""Choose the windows: a broad bank for every tag, and sharp ones at the dead times in the data."""

from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np

from softsensor.model.compiled import compiled
from softsensor.model.composite import Composite
from softsensor.model.tags import Tags
from softsensor.model.windows import Indices, Windows
from softsensor.tables import Array, Frames
from softsensor.threads import side_by_side
from softsensor.training.matching import match

BANK = np.array([0, 1, 2, 4, 7, 12, 20, 32])  # edges, in units that stretch to fit the plant
SEARCH_LABS = 500
SEARCH_NUMBERS = 20_000_000  # labs x tags x lags held at once
MOST_PICKS, SHORTLIST = 12, 24
# Chance alone gives the best of n windows a squared t of about 2 log n. A pick must beat it.
MARGIN = 10
UPSET_LABS, PASSES = 4, 4
STRONG = 0.2  # share of an output's variance for which the bank stretches out to a dead time


@dataclass(frozen=True)
class Pick:
    tag: int
    near: float
    far: float
    share: float  # of the output's variance that it explained


class Target(NamedTuple):
    """One output's labs."""

    times: Array
    values: Array
    inputs: Indices  # its columns among the tags
    sample_window: float = 0.0


def choose_windows(frames: Frames, tags: Tags, labs: list[Target], reach: float | None) -> Windows:
    """A reach of 0 means no dynamics. The grade has only its current value."""
    inputs = np.unique(np.concatenate([each.inputs for each in labs]))
    rows = [(tag, 0.0, 0.0) for tag in inputs.tolist()]
    rows += [] if reach == 0 else _past_windows(frames, tags, inputs, labs, reach)
    rows += [(tags.columns[tags.grade], 0.0, 0.0)] if tags.grade else []
    tag, near, far = np.array(list(dict.fromkeys(rows))).T.copy()
    return Windows(tag.astype(np.int64), near, far)


def _past_windows(
    frames: Frames, tags: Tags, inputs: Indices, labs: list[Target], reach: float | None
) -> list[tuple[int, float, float]]:
    period = tags.period
    usual = max(96 * period, 5400, min(6 * 3600, 1500 * period))
    longest = reach or max(min(usual, (frames.times[-1] - frames.times[0]) / 8), BANK[-1] * period)
    picks = _search(frames, tags, inputs, labs, longest)
    interval = min(float(np.median(np.diff(each.times))) for each in labs)
    wanted = max(
        [min(interval, float(np.median(tags.column("memory")[inputs])))]
        + [1.1 * pick.far for pick in picks if pick.share > STRONG]
    )
    unit = period * max(round(wanted / BANK[-1] / period), 1)
    edges = np.unique(np.minimum(BANK * unit, longest))
    rows = [(tag, near, far) for near, far in pairwise(edges.tolist()) for tag in inputs.tolist()]
    return rows + [(pick.tag, pick.near, pick.far) for pick in picks]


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
    frames: Frames, tags: Tags, inputs: Indices, labs: list[Target], longest: float
) -> list[Pick]:
    most = max(SEARCH_NUMBERS // (SEARCH_LABS * len(inputs)), BANK[-1])
    step = tags.period * np.ceil(longest / tags.period / most)
    edges = step * np.arange(max(int(longest / step), 1) + 1)
    near, far = np.r_[0, edges[:-1]], edges  # the current value, then back-to-back bins
    grid = Windows(inputs.repeat(len(far)), np.tile(near, len(inputs)), np.tile(far, len(inputs)))
    picks = []
    recent = [
        x._replace(times=x.times[-SEARCH_LABS:], values=x.values[-SEARCH_LABS:]) for x in labs
    ]
    for (_, seconds), group in groupby(recent, lambda x: (x.times.tobytes(), x.sample_window)):
        alike = [each for each in group if len(each.inputs)]
        windows = Composite(grid, seconds, tags.period, parts=1).windows
        bins = match(frames, tags, windows, alike[0].times, feature_stds=False) if alike else None
        if bins is None or bins.found.sum() < 20:
            continue
        x = bins.features[bins.found].reshape(-1, len(inputs), len(far))
        sums = np.zeros((*x.shape[:2], len(far) + 1), np.float32)
        np.cumsum(x - x.mean(axis=0), axis=2, out=sums[:, :, 1:])
        tasks = [(sums, inputs.searchsorted(y.inputs), y.values[bins.found]) for y in alike]
        for (_, _, own, _), found in zip(
            alike, side_by_side(lambda task: _pursue(*task), tasks), strict=True
        ):
            picks += [Pick(int(own[tag]), near[a], far[b - 1], share) for tag, a, b, share in found]
    return picks


def _pursue(sums: np.ndarray, own: Indices, values: Array) -> list[tuple[int, int, int, float]]:
    """Forward selection of (tag, first bin, end bin), while each pick is clearly significant.
    `sums` is (labs, tags, bins + 1), summed along the bins, and `own` has the tags to use.

    Drift makes neighbouring labs err alike, and then any slow tag looks significant. So the labs
    and bins are first differenced as far as the residuals of the pass before are correlated
    (Cochrane and Orcutt's method).
    """
    values = values.clip(*np.quantile(values, [0.02, 0.98]))
    sums = sums if len(own) == sums.shape[1] else np.ascontiguousarray(sums[:, own])
    y = values - values.mean()
    carried = 0.0
    for _ in range(PASSES):
        picks, left = _select(
            sums[1:] - carried * sums[:-1] if carried else sums[1:], y[1:] - carried * y[:-1]
        )
        for i in range(1, len(left)):
            left[i] += carried * left[i - 1]
        before = carried
        carried = float(np.clip(1 - np.diff(left).var() / (2 * left.var() + 1e-300), 0, 1))
        if abs(carried - before) < 0.1 * (1 - before):
            break
    return picks


def _select(sums: np.ndarray, y: Array) -> tuple[list[tuple[int, int, int, float]], Array]:
    """The picks that stay significant beside all the others, and the residuals that they leave."""
    picks, chance = _gather(sums, y)
    left = y - y.mean()
    while len(picks):
        each = [_best(sums, y, np.delete(picks, i, 0), picks[[i]]) for i in range(len(picks))]
        weakest = int(np.argmin([choice.significance for choice in each]))
        if each[weakest].significance > chance + MARGIN:
            left = each[weakest].left
            break
        picks = np.delete(picks, weakest, 0)
    found = [_best(sums, y, picks[:i], picks[[i]]) for i in range(len(picks))]
    shares = [each.gain / float(y @ y) for each in found]
    return [(t, a, b, share) for (t, a, b), share in zip(picks.tolist(), shares, strict=True)], left


def _gather(sums: np.ndarray, y: Array) -> tuple[Indices, float]:
    """Add windows while they do better than chance, moving the earlier ones to suit."""
    count, bins = len(y), sums.shape[2] - 1
    spans = [
        (start, start + width)
        for width in (2**power for power in range(bins.bit_length()))
        for start in range(0, bins - width + 1, max(width // 2, 1))
    ]
    first, end = np.array(spans).T.copy()
    sizes = np.array(
        [_sizes(np.ascontiguousarray(tag.T), first, end) for tag in sums.swapaxes(0, 1)]
    )
    picks, left, chance = np.zeros((0, 3), int), y - y.mean(), 2 * np.log(sizes.size)
    while len(picks) < min(MOST_PICKS, count // 10) and left @ left > 1e-8 * (y @ y):
        pull = np.tensordot((left / np.abs(left).max()).astype(np.float32), sums, 1)
        promise = (pull[:, end] - pull[:, first]) ** 2 / (sizes + 1e-9 * count)
        tag, span = np.unravel_index(_largest(promise.ravel()), promise.shape)
        best = _best(sums, y, picks, np.c_[tag, first[span], end[span]])
        if best.gain * count < (chance - 4) * (best.left @ best.left):
            break
        picks = np.vstack([picks, best.pick])
        for index in 2 * list(range(len(picks))):
            best = _best(sums, y, np.delete(picks, index, 0), _around(picks[index], bins))
            picks[index], left = best.pick, best.left
    return picks, chance


def _largest(promise: Array) -> Indices:
    some = np.argpartition(-promise, min(SHORTLIST, len(promise) - 1))[:SHORTLIST]
    return some[np.argsort(-promise[some])]


@compiled
def _sizes(sums: np.ndarray, first: Indices, end: Indices) -> np.ndarray:
    """Each span's sum of squares over the labs, from one tag's (bins + 1, labs)."""
    out = np.empty(len(first), np.float32)
    for k in range(len(first)):
        a, b, total = sums[first[k]], sums[end[k]], np.float32(0)
        for i in range(len(a)):
            total += (b[i] - a[i]) * (b[i] - a[i])
        out[k] = total
    return out


def _around(pick: Indices, bins: int) -> Indices:
    """The same tag, with each end of the window moved by up to its width."""
    tag, first, end = pick
    moves = np.unique(np.round(np.linspace(-1, 1, 9) * max(end - first, 2))).astype(int)
    ends = [(a, b) for a in first + moves for b in end + moves if 0 <= a < b <= bins]
    return np.c_[np.full(len(ends), tag), ends]


class _Choice(NamedTuple):
    pick: Indices
    gain: float  # the fall in the sum of squares
    significance: float  # its squared t statistic
    left: Array


def _best(sums: np.ndarray, y: Array, picks: Indices, offers: Indices) -> _Choice:
    """The offer that adds most to the picks. Each is a row of (tag, first bin, end bin)."""
    taken, trial = (
        (sums[:, tag, end] - sums[:, tag, first]).astype(float)
        for tag, first, end in (picks.T, offers.T)
    )
    basis = np.linalg.qr(np.c_[np.ones(len(y)), taken])[0]
    sizes, left = (trial**2).sum(axis=0), y - basis @ (y @ basis)
    trial -= basis @ (basis.T @ trial)
    trial /= np.sqrt((trial**2).sum(axis=0) + 1e-4 * sizes + 1e-12)
    weights = left @ trial
    best = int(np.abs(weights).argmax())
    left -= weights[best] * trial[:, best]
    # One upset in both a tag and the output is one piece of evidence, however large or long.
    pulls = np.convolve(left * trial[:, best], np.ones(UPSET_LABS))
    variance = (
        max(pulls @ pulls / UPSET_LABS, left @ left / len(y)) * len(y) / (len(y) - len(picks))
    )
    gain = float(weights[best] ** 2)
    return _Choice(offers[best], gain, gain / float(variance + 1e-300), left)
