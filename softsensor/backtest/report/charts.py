"""Charts as SVG paths. Their size follows the pixels, not the rows."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from softsensor.backtest.report.axes import Axis, time_axis, value_axis
from softsensor.tables import Array

WIDE, HALF = 920, 450
LEFT, RIGHT, TOP, BOTTOM = 66, 14, 14, 42
TITLE = 26  # pixels that an upright title takes, with the gaps on each side of the labels
SPARK_WIDTH, SPARK_HEIGHT = 130, 30
DENSE = 20 * WIDE  # rows; past this the line is thinner, so that the labs show on it
LIMIT_ROOM = 2.0  # ranges of the values; a specification limit that is further off is not drawn
CROWDED = 400  # dots; past this they are drawn smaller
MOST_DOTS, NEAR = 3000, 8  # in the sample of a chart's dots; pixels


@dataclass(frozen=True)
class Chart:
    width: int
    height: int
    x: Axis
    y: Axis
    layers: dict[str, str]  # CSS class: path, drawn in order and clipped to the plot
    margin: dict[str, str] = field(default_factory=dict)  # the same, not clipped


@dataclass(frozen=True)
class Trend:
    times: Array
    numbers: Array  # (rows, 3): value, low, high
    levels: np.ndarray  # 0 good, 1 uncertain, 2 bad
    max_gap: float
    lab_times: Array
    lab_values: Array
    lab_scored: np.ndarray
    events: Mapping[str, Array]  # kind: times
    limits: Sequence[float] = ()  # of the specification


def trend_chart(trend: Trend, first: float, last: float, height: int = 280) -> Chart:
    rows = slice(trend.times.searchsorted(first), trend.times.searchsorted(last, "right"))
    times, numbers, levels = trend.times[rows], trend.numbers[rows], trend.levels[rows]
    labs = (trend.lab_times >= first) & (trend.lab_times <= last)
    lab_times, lab_values = trend.lab_times[labs], trend.lab_values[labs]
    scored = trend.lab_scored[labs]
    in_view = lab_values[scored] if scored.any() else lab_values
    extent = _extent(numbers, levels, in_view)
    limits = limits_in_view(trend.limits, extent)
    y = value_axis(np.r_[extent, limits], height - BOTTOM, TOP + 10)
    x = time_axis(first, last, _left(y), WIDE - RIGHT)
    pieces = list(_pieces(x(times), numbers, np.diff(times) > trend.max_gap))
    layers = {
        "band": "".join(_band(across, y(low), y(high)) for across, _, _, low, high in pieces),
        "line dense" if len(times) > DENSE else "line": "".join(
            _line(across, y(a), y(b)) for across, a, b, _, _ in pieces
        ),
        "specification": "".join(f"M{x.start} {at:.1f}H{x.end}" for at in y(limits)),
        **_dots(x(lab_times[scored]), y(lab_values[scored])),
    }
    margin = {
        "uncertain": _strip(x(times), levels == 1, y.start - 2),
        "bad": _strip(x(times), levels == 2, y.start - 5),
        **_unscored(x, y, lab_times[~scored], lab_values[~scored]),
    }
    for kind, at in trend.events.items():
        across = np.unique(x(at[(at >= first) & (at <= last)]).round())
        layers[f"rule {kind}"] = "".join(f"M{each:g} {y.end}V{y.start}" for each in across)
        margin[f"mark {kind}"] = "".join(f"M{each:g} {y.end}{SHAPES[kind]}" for each in across)
    return Chart(WIDE, height, x, y, layers, margin)


# Each stands on its point. They differ in shape, so that they survive a grey print.
SHAPES = {
    "drift": "l-5-9h10z",
    "retrain_started": "m0-11l5-5l-5-5l-5 5z",
    "promoted": "m-4-1v-8h8v8z",
}
CROSS = "m-3-3l6 6m0-6l-6 6"


def limits_in_view(limits: Sequence[float], values: Array) -> Array:
    """Those that a chart of these values can show without being flattened by them."""
    values, ends = values[np.isfinite(values)], np.array(limits, float)
    if not len(values):
        return ends[np.isfinite(ends)]
    room = LIMIT_ROOM * np.ptp(values)
    return ends[(ends >= values.min() - room) & (ends <= values.max() + room)]


def _left(y: Axis) -> int:
    """Where the plot starts, so that the labels of this axis clear its title."""
    return max(LEFT, TITLE + y.label_width)


def _extent(numbers: Array, levels: np.ndarray, labs: Array) -> Array:
    """What the plot must hold. Bad values and the widest intervals may run off it."""
    usable = numbers[levels < 2]
    if not len(usable):
        return np.r_[labs, numbers[:, 0]]
    shown = np.r_[labs, usable[:, 0].min(), usable[:, 0].max()]
    interval = np.array([np.quantile(usable[:, 1], 0.02), np.quantile(usable[:, 2], 0.98)])
    room = max(np.ptp(shown) / 2, np.median(usable[:, 2] - usable[:, 1]))
    return np.r_[shown, interval.clip(shown.min() - room, shown.max() + room)]


def _pieces(across: Array, numbers: Array, gaps: np.ndarray) -> Iterable[tuple[Array, ...]]:
    """Unbroken stretches: for each pixel, its place, the value's extremes in the order in which
    the line should meet them, and the interval's extremes. A break within a pixel does not show."""
    answered = np.isfinite(numbers[:, 0])
    stretch = np.cumsum(np.r_[False, gaps][: len(across)] | ~answered)[answered]
    across, numbers = across[answered], numbers[answered]
    if not len(across):
        return
    starts = np.flatnonzero(np.diff(np.floor(across), prepend=-1))
    ends = np.r_[starts[1:], len(across)] - 1
    least, most = np.minimum.reduceat(numbers, starts), np.maximum.reduceat(numbers, starts)
    rising = numbers[ends, 0] >= numbers[starts, 0]
    enter, leave = np.where(rising, [least[:, 0], most[:, 0]], [most[:, 0], least[:, 0]])
    broken = stretch[starts[1:]] != stretch[ends[:-1]]
    columns = np.array([across[starts], enter, leave, least[:, 1], most[:, 2]])
    yield from map(tuple, np.split(columns, np.flatnonzero(broken) + 1, axis=1))


def _points(across: Array, down: Array) -> list[str]:
    return [f"{a:g} {b:g}" for a, b in zip(across.round(1), down.round(1), strict=True)]


def _line(across: Array, enter: Array, leave: Array) -> str:
    pairs = zip(_points(across, enter), _points(across, leave), strict=True)
    return "M" + " ".join(a if a == b else f"{a} {b}" for a, b in pairs) + "h0"


def _band(across: Array, low: Array, high: Array) -> str:
    return "M" + " ".join(_points(np.r_[across, across[::-1]], np.r_[high, low[::-1]])) + "z"


def _strip(across: Array, chosen: np.ndarray, down: float) -> str:
    """A bar under each run of chosen rows, at least a pixel wide."""
    edges = np.flatnonzero(np.diff(chosen, prepend=False, append=False))
    firsts, lasts = across[edges[::2]], across[np.minimum(edges[1::2], len(across) - 1)]
    runs = np.unique(np.c_[np.floor(firsts), np.floor(lasts) + 1], axis=0)
    return "".join(f"M{first:g} {down:g}H{end:g}" for first, end in runs)


def _dots(across: Array, down: Array) -> dict[str, str]:
    return {"dots crowded" if len(across) > CROWDED else "dots": _marks(across, down, "h0")}


def _unscored(x: Axis, y: Axis, across: Array, down: Array) -> dict[str, str]:
    """These labs do not set the scale. One that lies beyond the plot is drawn on its edge."""
    known = np.isfinite(down)
    across, down = across[known].clip(x.low, x.high), down[known].clip(y.low, y.high)
    return {"unscored": _marks(x(across), y(down), CROSS)}


def _marks(across: Array, down: Array, shape: str) -> str:
    """Of very many, an even sample shows where they are dense. Others are drawn only where none of
    the sample is near, so that no outlier is lost."""
    sample = np.arange(0, len(across), math.ceil(len(across) / MOST_DOTS) or 1)
    order = np.r_[sample, np.arange(len(across))]
    _, firsts = np.unique(np.c_[across, down][order] // NEAR, axis=0, return_index=True)
    kept = np.union1d(sample, order[firsts])
    points = dict.fromkeys(_points(across[kept], down[kept]))
    return "".join(f"M{point}{shape}" for point in points)


def parity_chart(measured: Array, predicted: Array, scored: np.ndarray, height: int = 320) -> Chart:
    both = np.r_[measured[scored], predicted[scored]]
    y = value_axis(both, height - BOTTOM, TOP)
    x = value_axis(both, _left(y), HALF - RIGHT).uncrowded()
    guide = f"M{x.start} {y.start}L{x.end} {y.end}"
    return _scatter(x, y, measured, predicted, scored, guide)


def errors_by_value(measured: Array, errors: Array, scored: np.ndarray) -> Chart:
    y = _error_axis(errors[scored], 320)
    x = value_axis(measured[scored], _left(y), HALF - RIGHT).uncrowded()
    return _scatter(x, y, measured, errors, scored, _zero(x, y))


def errors_by_time(
    times: Array, errors: Array, scored: np.ndarray, first: float, last: float
) -> Chart:
    y = _error_axis(errors[scored], 220)
    x = time_axis(first, last, _left(y), WIDE - RIGHT)
    return _scatter(x, y, times, errors, scored, _zero(x, y))


def _error_axis(errors: Array, height: int) -> Axis:
    return value_axis(np.r_[errors, -errors], height - BOTTOM, TOP)


def _zero(x: Axis, y: Axis) -> str:
    return f"M{x.start} {float(y(0)):.1f}H{x.end}"


def _scatter(x: Axis, y: Axis, across: Array, down: Array, scored: np.ndarray, guide: str) -> Chart:
    layers = {"guide": guide, **_dots(x(across[scored]), y(down[scored]))}
    margin = _unscored(x, y, across[~scored], down[~scored])
    return Chart(round(x.end + RIGHT), round(y.start + BOTTOM), x, y, layers, margin)


def response_spark(lags: Array, response: Array, reach: float) -> str:
    """A step response from just before the step to `reach`, around a middle line of zero."""
    x = Axis(0, reach or 1.0, 8, SPARK_WIDTH - 2)
    y = Axis(-1, 1, SPARK_HEIGHT - 2, 2)
    across, down = np.r_[2, 8, x(lags), x.end], y(np.r_[0, 0, response, response[-1]])
    return "M" + " ".join(_points(across, down))


def loss_spark(curve: Sequence[float]) -> str:
    rows = np.unique(np.linspace(0, len(curve) - 1, SPARK_WIDTH).astype(int))
    losses = np.array(curve)[rows]
    x = Axis(0, max(len(curve) - 1, 1), 2, SPARK_WIDTH - 2)
    return "M" + " ".join(_points(x(rows), value_axis(losses, SPARK_HEIGHT - 1, 1)(losses))) + "h0"
