"""The review's charts, as paths and labels for the template to draw."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from softsensor.backtest.report.axes import time_axis, value_axis
from softsensor.backtest.report.charts import limits_in_view
from softsensor.definition.schema import Label
from softsensor.review.figures import Period
from softsensor.tables import Array

WIDE, NARROW, TOP, BOTTOM, RIGHT = 960, 470, 16, 22, 24  # pixels
COLUMNS = 400  # of the trend
MOST_POINTS = 1500  # of one kind in a chart; more are thinned evenly
MOST_GAINS = 6
BIAS_LABS = 30  # in the running mean; more in a long record


@dataclass
class Chart:
    title: str
    width: int
    height: int
    paths: dict[str, str] = field(default_factory=dict)  # by class
    marks: list[tuple[float, str]] = field(default_factory=list)

    def scale(self, period: Period, *values: Array) -> None:
        self.y = value_axis(np.concatenate(values), self.height - BOTTOM, TOP)
        self.left = 12 + self.y.label_width
        self.x = time_axis(period.start, period.end, self.left, self.width - RIGHT)

    def points(self, times: Array, values: Array) -> list[str]:
        """Those beyond the scale are drawn at its edge."""
        xs = self.x(times).clip(self.left, self.x.end)
        ys = self.y(values).clip(TOP, self.height - BOTTOM)
        return [f"{x:.1f} {y:.1f}" for x, y in zip(xs.tolist(), ys.tolist(), strict=True)]

    def line(self, times: Array, values: Array) -> str:
        return "M" + " ".join(self.points(_thinned(times), _thinned(values))) + "h0"

    def band(self, times: Array, low: Array, high: Array) -> str:
        return "M" + " ".join(self.points(times, high) + self.points(times, low)[::-1]) + "Z"

    def symbols(self, times: Array, values: Array, shape: str = "h0") -> str:
        return "".join(f"M{at}{shape}" for at in self.points(_thinned(times), _thinned(values)))


def _thinned(values: Array) -> Array:
    return values[:: len(values) // MOST_POINTS + 1]


def _with_unit(title: str, label: Label) -> str:
    return f"{title} ({label.unit})" if label.unit else title


def charts(period: Period) -> list[Chart]:
    found = [_trend(period)] if len(period.hours) or len(period.labs) else []
    return found + ([_bias(period), _cusum(period)] if len(period.errors) > 1 else [])


def _trend(period: Period) -> Chart:
    defined = period.definition.output(period.output)
    chart = Chart(_with_unit("Labs against what was published", defined), WIDE, 240)
    hours, labs = period.hours[np.isfinite(period.hours["least"])], period.labs
    shown = np.r_[hours["least"], hours["most"], labs["value"][labs["suspect"] == 0]]
    limits = limits_in_view(defined.specification.ends if defined.specification else (), shown)
    chart.scale(period, shown, limits)
    step, bands = max((period.end - period.start) / COLUMNS, 3600), []
    gaps = np.flatnonzero(hours["first"][1:] - hours["last"][:-1] > step) + 1
    for run in np.split(hours, gaps) if len(hours) else ():
        starts = np.flatnonzero(np.diff(run["last"] // step, prepend=-1))
        times = np.c_[run["start"][starts], np.maximum.reduceat(run["last"], starts)].ravel()
        low = np.minimum.reduceat(run["least"], starts).repeat(2)
        bands.append(chart.band(times, low, np.maximum.reduceat(run["most"], starts).repeat(2)))
    chart.paths["band"] = "".join(bands)
    ends = np.array([period.start, period.end])
    chart.paths["specification"] = "".join(chart.line(ends, np.full(2, each)) for each in limits)
    believed = labs["suspect"] == 0
    for name, kept, shape in (
        ("dots", believed & (labs["censored"] == 0), "h0"),
        ("limit below", believed & (labs["censored"] < 0), "m-4 0h8l-4 7Z"),
        ("limit above", believed & (labs["censored"] > 0), "m-4 0h8l-4 -7Z"),
        ("held", ~believed, "m-4 -4l8 8m0 -8l-8 8"),
    ):
        chart.paths[name] = chart.symbols(labs["sampled_at"][kept], labs["value"][kept], shape)
    free = -np.inf
    for mark in period.marks[-MOST_POINTS:]:
        place = min(round(float(chart.x(mark["t"])), 1), chart.x.end)
        label = "drift" if mark["kind"] == "drift" else f"model {mark['model']}"
        fits = free < place < chart.width - 7 * len(label)
        chart.marks.append((place, label * fits))
        free = place + 7 * len(label) + 6 if fits else free
    return chart


def _bias(period: Period) -> Chart:
    times, errors = period.believed["sampled_at"], period.errors
    count = min(max(BIAS_LABS, len(errors) // 40), len(errors))
    chart = Chart(f"Bias: published less lab, and its mean over {count:,} labs", NARROW, 170)
    running = np.convolve(errors, np.full(count, 1 / count), "valid")
    chart.scale(period, np.quantile(errors, [0.005, 0.995]), running, np.zeros(1))
    chart.paths["dots faint"] = chart.symbols(times, errors)
    chart.paths["line"] = chart.line(times[count - 1 :], running)
    return chart


def _cusum(period: Period) -> Chart:
    chart, sums = Chart("CUSUM of the same: a slope is a bias", NARROW, 170), period.errors.cumsum()
    chart.scale(period, sums, np.zeros(1))
    chart.paths["line"] = chart.line(period.believed["sampled_at"], sums)
    return chart


def gain_charts(period: Period) -> list[Chart]:
    """Of the tags whose gains have most often been strong, and clearly not zero."""
    ranks, found = Counter[str](), []
    for _, gains in period.gains:
        # The record has the strongest first.
        clear = [tag for tag, (gain, std) in gains.items() if abs(gain) > 3 * std]
        ranks.update({tag: MOST_GAINS - rank for rank, tag in enumerate(clear[:MOST_GAINS])})
    for tag, _ in ranks.most_common(MOST_GAINS):
        rows = [(time, *gains[tag]) for time, gains in period.gains if tag in gains]
        title = _with_unit(tag, period.definition.label(tag))
        times, values, stds = np.array(rows).T
        chart, low, high = Chart(title, 310, 130), values - 2 * stds, values + 2 * stds
        chart.scale(period, low, high, np.zeros(1))
        chart.paths = {"band": chart.band(times, low, high), "line": chart.line(times, values)}
        found.append(chart)
    return found
