"""What a controller needs of each output: its gains, its bias and where it will settle.

All are taken at the steady state that the latest frame leads to, in which each window of a tag
holds the tag's present value. Nothing here changes a sensor.
"""

import math
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from softsensor.engine.channel import OutputChannel
from softsensor.engine.sensor import SensorEngine
from softsensor.model.bundle import Bundle
from softsensor.model.calculation import fill, program_of
from softsensor.model.correction import GAINS
from softsensor.model.output import OutputModel
from softsensor.model.predictor import Predictor
from softsensor.model.tags import Tags
from softsensor.model.windows import Windows
from softsensor.tables import Array

MOST_GAINS = 50  # of one output: those of the tags that matter most
STEP = 0.25  # each way, in a tag's deviations: the size of a controller's move
STD_SECONDS = 3600.0  # of plant time, for which the gains' uncertainty stands unless a lab comes

_LIMITS = ["floor", "ceiling", "withheld"]

Figures = dict[str, Any]


class _Probe:
    """One revision of one output. It keeps its last answer."""

    def __init__(self, sensor: SensorEngine, index: int, channel: OutputChannel) -> None:
        tags, windows = sensor.bundle.tags, sensor.bundle.windows
        self.revision, self.model = channel.revision, channel.live.model
        self._windows, self._index = windows, index
        self._columns = _reported(self.model, tags, windows)
        self._names = [tags.names[column] for column in self._columns]
        self._widths = 2 * STEP * tags.column("scale")[self._columns]  # in the tags' own units
        self._std_at = self._at = math.nan

    def figures(self, sensor: SensorEngine) -> Figures:
        if self._at != sensor.clock:
            self._figures, self._at = self._work_out(sensor), sensor.clock
        return self._figures

    def _work_out(self, sensor: SensorEngine) -> Figures:
        stream, windows, count = sensor.stream, self._windows, len(self._columns)
        x = _steps(sensor.bundle.tags, stream.screen.state, self._columns)[:, windows.tag]
        index, times = self._index, np.full(len(x), max(sensor.clock, 0) + windows.reach)
        found = stream.predictor.predict(times, x, index)
        live, settled = found.values[:, 0], found.values.item(-1)
        trained = _trained(sensor.bundle).predict(times[-1:], x[-1:], index).values.item()
        if not abs(sensor.clock - self._std_at) < STD_SECONDS:
            placed = x[:-1] - found.in_regime[-1, 0] * self.model.state.correction.shift
            stds = _step_stds(self.model, placed, settled) / self._widths
            self._stds, self._std_at = self._named(stds), sensor.clock
        floor, ceiling, withheld = stream.grader.outputs[self._index][_LIMITS].tolist()
        return {
            "gains": self._named((live[:count] - live[count:-1]) / self._widths),
            "gain_std": self._stds,
            "bias": settled + withheld - trained,
            "settled": min(max(settled + withheld, floor), ceiling),
        }

    def _named(self, numbers: Array) -> dict[str, float]:
        return dict(zip(self._names, numbers.tolist(), strict=True))


def _reported(model: OutputModel, tags: Tags, windows: Windows) -> np.ndarray:
    """The columns that matter most: the output's inputs, and what they are calculated from."""
    structure, effects = model.structure, np.full(len(tags), -1.0)
    used = np.concatenate(
        [np.flatnonzero(structure.free), *(x.features for x in structure.bounded)]
    )
    own = windows.tag[used]
    effects[own] = np.bincount(own, model.dependence(windows)[used])[own]
    for column, formula in reversed(tags.formulas.items()):
        sources = [tags.columns[name] for name in formula.tags]
        effects[sources] = np.maximum(effects[sources], effects[column])
    for each in (each for each in structure.bounded if each.is_formula):
        effects[
            [
                tags.columns[x]
                for x in (each.name, each.name.removeprefix("log "))
                if x in tags.columns
            ]
        ] = -1
    ranks = np.argsort(-effects, kind="stable")[:MOST_GAINS]
    return np.sort(ranks[effects[ranks] >= 0])


def _steps(tags: Tags, screened: np.ndarray, columns: np.ndarray) -> Array:
    """The tags with each of these a step up, then each a step down, then as they are. What is
    calculated from a tag moves with it."""
    moves = STEP * (np.arange(len(tags)) == columns[:, None])
    moves = np.concatenate([moves, -moves, np.zeros((1, len(tags)))])
    if tags.formulas:
        offsets, scales, program = tags.column("offset"), tags.column("scale"), program_of(tags)
        is_known = np.isfinite(screened["good"])
        now = np.where(is_known, screened["good"], offsets)[None]
        order = np.array(list(tags.formulas))
        fill(*program, order, now)
        values = now + moves * scales
        for row, column in zip(values, np.tile(columns, 2), strict=False):
            fill(*program, order[order != column], row[None])
        moves = np.nan_to_num((values - now) / scales)
    return screened["filled"] + moves


def _step_stds(model: OutputModel, x: Array, value: float) -> Array:
    """The deviation of each step in the value, from the second half of these rows to the first.

    With d the step in a member's basis and P its weights' covariance, its variance is d' P d.
    Members learn from the same labs, so their deviations are averaged. Their disagreement and the
    correction's variance are added to that.
    """
    active, nudge, steps, stds = np.flatnonzero(model.shares), 1e-3 * model.deviation, [], []
    bases = model.bank.bases(x)
    for k in active.tolist():
        member, weights = model.members[k], model.state.weights[k]
        ends = member.transform.forward(value + np.array([-nudge, nudge]))
        moved = np.subtract(*np.split(bases[k], 2)) * 2 * nudge / (ends[1] - ends[0])
        steps.append(moved @ weights.mean)
        stds.append(np.sqrt(_variances(moved, weights.covariance)))
    shares = model.shares[active]
    disagreement = shares @ (steps - shares @ steps) ** 2
    moved = np.subtract(*np.split(x, 2)) @ model.gain_inputs.T
    corrected = _variances(moved, model.state.correction.covariance[GAINS:, GAINS:])
    return np.sqrt((shares @ stds) ** 2 + disagreement + corrected)


def _variances(rows: Array, covariance: Array) -> Array:
    return ((rows @ covariance) * rows).sum(axis=1).clip(0)


_probes: WeakKeyDictionary[OutputChannel, _Probe] = WeakKeyDictionary()
_predictors: WeakKeyDictionary[Bundle, Predictor] = WeakKeyDictionary()


def _trained(bundle: Bundle) -> Predictor:
    if bundle not in _predictors:
        _predictors[bundle] = Predictor(bundle.outputs)
    return _predictors[bundle]


def steady_state(sensor: SensorEngine) -> dict[str, Figures]:
    """For each output, `gains` and `gain_std` by tag, `bias` and `settled`.

    The bias is what labs have added to the bundle's own model. Before the first frame the tags
    count as being at their usual values.
    """
    found = {}
    for index, (name, channel) in enumerate(sensor.channels.items()):
        probe = _probes.get(channel)
        if probe is None or probe.revision != channel.revision:
            probe = _probes[channel] = _Probe(sensor, index, channel)
        found[name] = probe.figures(sensor)
    return found
