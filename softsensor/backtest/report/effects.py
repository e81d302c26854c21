"""Which tags an output depends on, which way and how late, found by probing the model."""

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from threadpoolctl import threadpool_limits

from softsensor.backtest.composites import grade_features
from softsensor.backtest.report.margins import gain_margins
from softsensor.model.bundle import Bundle
from softsensor.model.predictor import Predictor
from softsensor.tables import Array

PROBES = 240  # labs whose operating points are probed
MOST_NAMED = 15
# A tag matters if it moves the output by half the model's error, kept within these shares of the
# output's deviation.
LEAST_SHARE, ENOUGH_SHARE = 0.04, 0.1
ONE_WAY = 0.6  # net effect over gross effect, across operating points
LASTING = 0.3  # final response over peak response

Sign = Literal["raises", "lowers", "either way", "passing rise", "passing fall"]


@dataclass(frozen=True)
class Effect:
    """What a step up in one tag does to the output."""

    tag: str
    influence: float  # deviation of the output that the tag's usual movement causes
    sign: Sign
    gain: float  # output per unit of the tag, once settled; NaN if its sign varies
    delay: float  # seconds until half of the response has arrived
    lags: Array  # the response, with a peak of size 1, is straight between these
    response: Array
    margin: float = np.nan  # of the gain, either way, at 95%; NaN if the labs cannot give one


def tag_effects(bundle: Bundle, output: str) -> list[Effect]:
    """The tags that matter, strongest first."""
    probe, report = _Probe(bundle, output), bundle.report["outputs"].get(output, {})
    deviation = probe.model.deviation
    least = np.clip(0.5 * report.get("rmse", 0), LEAST_SHARE * deviation, ENOUGH_SHARE * deviation)
    with threadpool_limits(1):
        quantities = (probe.model.sensitivity > 0) & ~grade_features(bundle)
        used = np.unique(bundle.windows.tag[quantities]).tolist()
        ranked = sorted(((probe.influence(tag), tag) for tag in used), reverse=True)
        named = {
            tag: _effect(probe, tag, size) for size, tag in ranked[:MOST_NAMED] if size >= least
        }
        margins = gain_margins(bundle, output, {tag: each.gain for tag, each in named.items()})
    return [replace(effect, margin=margins[tag]) for tag, effect in named.items()]


def trained_range(bundle: Bundle) -> Array:
    """The lowest and highest value of each tag in training, as (2, tags), in its own units.

    It is NaN for the grade, and for a tag that is used only through formulas.
    """
    domain, ends = bundle.outputs[0].state.domain, np.full((2, len(bundle.tags)), np.nan)
    quantities = ~grade_features(bundle)
    np.fmin.at(ends[0], bundle.windows.tag[quantities], domain.low[quantities])
    np.fmax.at(ends[1], bundle.windows.tag[quantities], domain.high[quantities])
    return bundle.tags.column("offset") + bundle.tags.column("scale") * ends


class _Probe:
    """One output's model, at the operating points of the labs it remembers."""

    def __init__(self, bundle: Bundle, output: str) -> None:
        index = bundle.output_names.index(output)
        self.bundle, self.model, memory = bundle, bundle.outputs[index], bundle.memory[index]
        self._x = memory[:: math.ceil(len(memory) / PROBES)].x
        self._predictor = Predictor([self.model])
        self._now = np.full(len(self._x), memory.times[-1])
        self._usual = self._predictor.predict(self._now, self._x)[0][:, 0]

    def _predict(self, features: np.ndarray, values: Array) -> Array:
        kept = self._x[:, features]
        self._x[:, features] = values
        predicted = self._predictor.predict(self._now, self._x)[0][:, 0]
        self._x[:, features] = kept
        return predicted

    def influence(self, tag: int) -> float:
        """Give each lab another lab's history of this tag. Two draws differ by √2 deviations."""
        features = np.flatnonzero(self.bundle.windows.tag == tag)
        own, count = self._x[:, features], len(self._x)
        swapped = [self._predict(features, np.roll(own, by, 0)) for by in (count // 3, count // 2)]
        return float(np.sqrt(np.mean((np.array(swapped) - self._usual) ** 2) / 2))

    def steps(self, tag: int) -> tuple[Array, Array]:
        """Lags, and each operating point's response at them to a step of one deviation."""
        windows = self.bundle.windows
        features = np.flatnonzero(windows.tag == tag)
        near, far, own = windows.near[features], windows.far[features], self._x[:, features]
        lags = np.unique(np.r_[0, near, far])
        width = np.maximum(far - near, 1e-9)
        filled = np.where(lags[:, None] >= far, 1, ((lags[:, None] - near) / width).clip(0, 1))
        responses = [
            self._predict(features, own + share / 2) - self._predict(features, own - share / 2)
            for share in filled
        ]
        return lags, np.array(responses).T


def _effect(probe: _Probe, column: int, influence: float) -> Effect:
    """The responses share one shape, at a size and sign that vary with the operating point."""
    lags, responses = probe.steps(column)
    shape = np.linalg.svd(responses, full_matrices=False)[2][0]
    shape = shape / shape[np.abs(shape).argmax()]
    sizes, tag = responses @ shape, probe.bundle.tags.each[column]
    up, gain = sizes.mean() > 0, float(responses[:, -1].mean() / tag.scale)
    sign: Sign
    if abs(sizes.mean()) < ONE_WAY * np.abs(sizes).mean():
        sign, gain, up = "either way", np.nan, True
    elif abs(shape[-1]) < LASTING:
        sign = "passing rise" if up else "passing fall"
    else:
        if shape[-1] < 0:  # an inverse response: what counts is where it ends
            shape, up = -shape, not up
        sign = "raises" if up else "lowers"
    half = 0.5 * (shape[-1] if shape[-1] >= LASTING else 1.0)
    after = int((shape >= half).argmax())
    crossing = slice(max(after - 1, 0), after + 1)
    delay = float(np.interp(half, shape[crossing], lags[crossing]))
    # A frame's value holds for a period, so the response ramps up to the frame that caused it.
    period = probe.bundle.tags.period
    delay = float(np.ceil(delay / period) * period)
    return Effect(tag.name, influence, sign, gain, delay, lags, shape if up else -shape)
