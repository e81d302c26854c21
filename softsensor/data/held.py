"""Finds the real results in a column that a historian held or interpolated between them.

A row is judged by the rows before it and those up to the next result, so that what comes later
in a file does not change it. Only the first few rows are judged together.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from softsensor.tables import Array

Mask = NDArray[np.bool_]

_WINDOW, _WARM_UP = 200, 40  # rows over which a habit of filling shows
_HABIT = 0.45  # holding each result for two rows repeats half of them; chance repeats are fewer
_LONG_RUN = 10  # this many filled rows on end are no chance, whatever the habit
_FEWEST_STEPS = 6  # a rounded line has to move this often to be told from held results


def real_results(times: Array, values: Array, spacing: float) -> Mask:
    """Which rows are results. Rows more than `spacing` seconds apart were not filled in."""
    real = np.ones(len(values), bool)
    if len(values) < 3:
        return real
    close = np.r_[False, np.diff(times) <= spacing]
    same = np.r_[False, np.diff(values) == 0]
    held = (same & _habit(same & close)) | _long_runs(same & close)
    between = np.r_[False, _on_line(times, values), False] & close & np.roll(close, -1) & ~same
    exact = between & (_habit(between) | _long_runs(between))
    rounded = _inside_rounded_lines(times, values, close)
    # The ends of a rounded line are results, even where rounding hides the corner.
    corners = ~rounded & (np.roll(rounded, 1) | np.roll(rounded, -1))
    return ~(held | exact | rounded) | corners


def _habit(filled: Mask) -> Mask:
    """Whether, by each row, filling has been common of late."""
    total = np.r_[0, np.cumsum(filled)]
    end = np.clip(np.arange(1, len(total)), min(_WARM_UP, len(filled)), None)
    start = np.maximum(end - _WINDOW, 0)
    return total[end] - total[start] >= _HABIT * (end - start)


def _long_runs(filled: Mask) -> Mask:
    rows = np.arange(len(filled))
    return rows - np.maximum.accumulate(np.where(filled, 0, rows)) >= _LONG_RUN


def _on_line(times: Array, values: Array) -> Mask:
    """Whether each inner row lies between its neighbours, to single precision."""
    share = (times[1:-1] - times[:-2]) / (times[2:] - times[:-2])
    rise = values[2:] - values[:-2]
    miss = np.abs(values[:-2] + share * rise - values[1:-1])
    return miss <= np.minimum(2e-7 * np.abs(values[1:-1]) + 1e-12, 0.01 * np.abs(rise))


def _resolution(values: Array) -> Array:
    """The last decimal place that values have lately been written to."""
    place = np.zeros(len(values))
    for decimals in range(9, -1, -1):
        place[np.round(values, decimals) == values] = 10.0**-decimals
    padded = np.r_[np.full(_WINDOW - 1, place[:_WINDOW].min()), place]
    finest = np.lib.stride_tricks.sliding_window_view(padded, _WINDOW).min(axis=1)
    return finest + 2e-7 * np.abs(values)


def _inside_rounded_lines(times: Array, values: Array, close: Mask) -> Mask:
    """The inner rows of sloping lines, where such lines are the habit."""
    sloping, inside = np.zeros((2, len(values)), bool)
    trust = 0  # among sloping lines, a nearly level one is interpolated too
    for start, corner in _lines(times, values, close):
        steps = np.diff(values[start : corner + 1])
        rises, falls = int((steps > 0).sum()), int((steps < 0).sum())
        if min(rises, falls) == 0:
            sloping[start:corner] = slopes = rises + falls >= _FEWEST_STEPS
            habit = sloping[max(corner - _WINDOW, 0) : corner].mean() >= _HABIT
            inside[start + 1 : corner] = (slopes and habit) or (trust > 0 and rises + falls > 0)
            trust = 2 if slopes and habit else trust - 1
    return inside


def _lines(times: Array, values: Array, close: Mask) -> Iterator[tuple[int, int]]:
    """The first and last row of each long stretch that is straight but for rounding."""
    t, y, slack, near = (a.tolist() for a in (times, values, _resolution(values), close))
    start = 0
    while start < len(y) - _FEWEST_STEPS:
        # Narrow the slopes that pass by every row from the start, until none is left.
        low, high, end = -np.inf, np.inf, start + 1
        while end < len(y) and near[end]:
            rise, run = y[end] - y[start], t[end] - t[start]
            low, high = max(low, (rise - slack[end]) / run), min(high, (rise + slack[end]) / run)
            if low > high:
                break
            end += 1
        if end - start <= _FEWEST_STEPS:
            start += 1
            continue
        corner = end - 1
        if low > high:  # rounding hid the bend for a while: it is farthest from a chord across it
            beyond = min(end + (end - start) // 2, len(y) - 1)
            rows = slice((start + end) // 2, end)
            chord = np.interp(times[rows], (t[start], t[beyond]), (y[start], y[beyond]))
            corner = rows.start + int(np.abs(values[rows] - chord).argmax())
        yield start, corner
        start = corner
