"""Give each value its interval and its quality.

spread^2 = usual error^2 + members' disagreement + ageing + correction + extrapolation
half width^2 = (calibration(value) * spread)^2 + (z * error from imputed tags)^2 + blend offset^2
"""

from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from softsensor.engine.frames.crosscheck import CrossCheck
from softsensor.engine.frames.predictions import Flag, Flags
from softsensor.model.compiled import compiled, in_place
from softsensor.model.correction import BIAS, IMPUTED
from softsensor.model.domain import UNFAMILIAR_NOVELTY, USUAL_NOVELTY, WATCHED
from softsensor.model.estimation import CORRECTION_VARIANCE, IN_REGIME, NEW_GRADE, VALUE, VARIANCE
from softsensor.model.imputation import variance_by_tag
from softsensor.model.output import OutputModel
from softsensor.model.screen import Codes, Fault
from softsensor.model.tags import Tags
from softsensor.model.windows import Indices, Windows
from softsensor.tables import Array

MARGIN = 0.1  # share of a feature's known range by which it may be passed
# Shares of the output's deviation:
NAMED_SHARE = 0.1  # a tag matters if it moves the output by this much
UNCERTAIN_SHARE = 0.25  # a value is uncertain once it may be out by this much
BAD_SHARE = (
    1.0  # and bad once it may be out by this much, since that may turn out to be twice as much
)
BAD_IMPUTED_SHARE = 0.4  # the same for the deviation of an error
AGEING_SHARE = 0.1  # that an overdue output may have aged by, for each time that it is overdue
KNOTS = 6  # of the calibration

INPUT, BAD, STOPPED = Flag.INPUT.value, Flag.BAD.value, Flag.STOPPED.value
WARMING_UP, UNFAMILIAR = Flag.WARMING_UP.value, Flag.UNFAMILIAR.value
OVERDUE = Flag.LABS_OVERDUE.value
UNCONFIRMED = Flag.UNCONFIRMED.value
BLENDING = Flag.BLENDING.value
UNCONFIRMED_GRADE = Flag.NEW_GRADE.value
DEPENDENCE, LOW, HIGH, SHIFT = range(4)  # the rows of each output's table of features

_NUMBERS = """error deviation tolerance matters uncertain_from bad_from floor ceiling withheld
    unseen lab_error vouched_at patience
    imputed_at imputed_memory imputed_mean imputed_variance imputed_covariance"""
_SERVED: list[Any] = [
    *((name, float) for name in _NUMBERS.split()),
    ("flags", np.int64), ("confirmed", np.int64, 2), ("calibration", float, (2, KNOTS)),
    ("watched", np.uint32, WATCHED), ("form", float, (WATCHED + 1,) * 2),
]  # fmt: skip
_REST = ("z", "guesses_stops", "offset", "blend_until", "blend_time")
OUTPUT = np.dtype([*_SERVED, *((name, float) for name in _REST)])


class Evidence(NamedTuple):
    """What the labs say of an output."""

    calibration: Array  # (2, KNOTS): values, and the half width at each, in spreads
    flags: int = 0
    error: float = 0.0  # that the latest labs have shown, if they disagree
    floor: float = -np.inf
    vouched_at: float = np.inf  # the sample time of the last lab that counts
    patience: float = np.inf  # after which labs are overdue
    withheld: float = 0.0  # added to the model's value, so that no lab moved it too far
    withheld_at: float = np.inf  # the model's own clock stands still from then


class Grader:
    def __init__(
        self, tags: Tags, windows: Windows, models: tuple[OutputModel, ...], coverage: float
    ) -> None:
        self._tags, self._windows, outputs = tags, windows, len(models)
        self.outputs = np.zeros(outputs, OUTPUT)
        self._served, self.revision = self.outputs[[each[0] for each in _SERVED]], 0
        self.outputs["z"] = self._z = NormalDist().inv_cdf(0.5 + coverage / 2)
        self.outputs["blend_time"] = 1
        self.blends = self.outputs[["offset", "blend_until", "blend_time"]]
        running = tags.condition.tags if tags.condition else ()
        self._running = np.array([tags.columns[name] for name in running], np.int64)
        self.outputs["guesses_stops"] = tags.running is None
        self._features = np.zeros((outputs, 4, len(windows)))
        self._effects = np.zeros((outputs, len(tags)))
        self.weights, self.watched = self._effects.copy(), np.zeros(len(tags), np.bool_)
        self._inside = np.zeros((2, len(windows)))
        shares = np.max([model.sensitivity / model.deviation for model in models], axis=0)
        self._check = CrossCheck(
            tags, windows, np.bincount(windows.tag, shares, len(tags)).astype(float)
        )
        self._expected = np.zeros((outputs, 3, len(self._check.tags)))  # least, most, and effect
        # The last frame's time, and when warm-up after the last gap or stop ends.
        self.clock = np.array([-np.inf, -np.inf])
        check = self._check
        # The first arguments of `grade`.
        self.parts = (
            self.outputs, self._features, self._effects, self._inside, windows.tag,
            check.tags, check.matrix, check.limits, self._expected,
        )  # fmt: skip

    def update(self, index: int, model: OutputModel, evidence: Evidence) -> None:
        state, deviation, tolerance = model.state, model.deviation, model.tolerance
        domain, correction, z = state.domain, state.correction, self._z
        covariance, matters = correction.covariance, min(tolerance, NAMED_SHARE * deviation)
        # In the order of OUTPUT, as far as the blend, which stays as it is.
        self._served[index] = (
            model.usual_error, deviation, tolerance, matters,
            max(UNCERTAIN_SHARE * deviation, 1.5 * state.level),
            max(BAD_SHARE * deviation, 4 * state.level),
            evidence.floor, model.structure.range[1], evidence.withheld,
            z * model.error_within_composites, evidence.error, evidence.vouched_at,
            evidence.patience, correction.imputed_at, correction.imputed_memory,
            correction.mean[IMPUTED], covariance[IMPUTED, IMPUTED], covariance[BIAS, IMPUTED],
            evidence.flags, correction.confirmed, evidence.calibration, *domain.novelty,
        )  # fmt: skip
        self.weights, self.revision = np.empty(self._effects.shape), self.revision + 1
        _note_features(
            self.outputs, self._features, self._effects, self._inside, self._windows.tag,
            self.weights, self.watched, self._running, index, model.dependence(self._windows),
            domain.low, domain.high, correction.shift,
        )  # fmt: skip
        if len(self._check.tags):
            self._check.expect(state.vouched, self._effects[index], self._expected[index])

    def composite_width(self, index: int, half_width: float) -> float:
        """The part of an interval that a composite sample can test."""
        return max(half_width**2 - float(self.outputs["unseen"][index]) ** 2, 0) ** 0.5

    def blend(self, index: int, offset: float, start: float, seconds: float) -> None:
        """Add an offset that runs down to nothing. The process's own moves pass at full speed."""
        self.blends[index] = offset, start + seconds, seconds


@compiled
def _note_features(
    outputs: Any, tables: Array, effects: Array, inside: Array, tag: Indices, weights: Array,
    watched: Any, running: Indices, index: int, dependence: Array, low: Array, high: Array,
    shift: Array,
) -> None:  # fmt: skip
    """Fill in one output's table and effects, and what follows from those of all outputs."""
    table, own = tables[index], effects[index]
    own.fill(0.0)
    for f in range(len(tag)):
        margin = MARGIN * (high[f] - low[f])
        table[DEPENDENCE, f], table[SHIFT, f] = dependence[f], shift[f]
        table[LOW, f], table[HIGH, f] = low[f] - margin, high[f] + margin
        inside[0, f], inside[1, f] = -np.inf, np.inf
        own[tag[f]] += dependence[f]
    for j in running:  # without these tags, nobody knows whether the unit runs
        own[j] = max(own[j], 1.01 * outputs[index].tolerance)
    watched.fill(False)
    for o in range(len(outputs)):
        for f in range(len(tag)):
            inside[0, f] = max(inside[0, f], tables[o, LOW, f])
            inside[1, f] = min(inside[1, f], tables[o, HIGH, f])
        for j in range(len(own)):
            weights[o, j] = effects[o, j] if effects[o, j] > 0.3 * outputs[o].matters else 0.0
            watched[j] |= effects[o, j] > outputs[o].tolerance


@in_place
def follow(
    clock: Array, max_gap: float, reach: float, times: Array, stopped: Any, warming: Any
) -> None:
    """Follow the clock through a block, and fill in which rows are warming up."""
    for i in range(len(times)):
        if stopped[i] or times[i] - clock[0] > max_gap:
            clock[1] = times[i] + reach + max_gap * stopped[i]
        clock[0], warming[i] = times[i], times[i] <= clock[1]


@compiled
def _novelty(outputs: Any, x: Array) -> Array:
    """(outputs, rows). The rows are innermost, so that several are worked out at once."""
    rows = x.shape[1]
    out, lifted = np.full((len(outputs), rows), -1.0), np.ones((WATCHED + 1, rows))
    for o in range(len(outputs)):
        output = outputs[o]
        size = WATCHED + 1
        while size > 1 and not output.form[size - 1, size - 1]:
            size -= 1
        for a in range(size - 1):
            column = output.watched[a]
            for i in range(rows):
                lifted[a + 1, i] = x[column, i]
        for a in range(size):
            for b in range(a + 1):
                weight = output.form[a, b] * (1 + (a != b))
                for i in range(rows if weight else 0):
                    out[o, i] += weight * lifted[a, i] * lifted[b, i]
    return out


@compiled
def _beyond(inside: Array, x: Array) -> Array:
    """Above 0 for rows where a feature is outside some output's known range."""
    out = np.zeros(x.shape[1])
    for f in range(len(x)):
        low, high = inside[0, f], inside[1, f]
        for i in range(x.shape[1]):
            out[i] += max(low - x[f, i], x[f, i] - high, 0.0)
    return out


@in_place
def _outside(
    output: Any, table: Array, effects: Array, tag: Indices, x: Array, gate: float, faults: Codes
) -> tuple[int, float]:
    """Flags, and how far the output is carried by features beyond their known range."""
    flags, carried = 0, 0.0
    for f in range(len(x)):
        shifted, j = x[f] - gate * table[SHIFT, f], tag[f]
        excess = max(table[LOW, f] - shifted, shifted - table[HIGH, f])
        if excess > 0:
            carried += table[DEPENDENCE, f] * excess
            if effects[j] * excess > 0.5 * output.uncertain_from:
                flags = INPUT | (BAD if effects[j] * excess > output.bad_from else flags & BAD)
                faults[j] = faults[j] or Fault.EXTRAPOLATING.value
    return flags | (INPUT | BAD if carried > output.bad_from else 0), carried


@in_place
def _inconsistent(
    output: Any,
    checked: Indices,
    residuals: Array,
    limits: Array,
    expected: Array,
    faults: Codes,
) -> tuple[int, float]:
    """Flags, and how far the output is out if a tag that departs from its relatives is wrong."""
    error, worst, culprit = 0.0, 1.0, -1
    for k in range(len(checked)):
        away = max(expected[0, k] - residuals[k], residuals[k] - expected[1, k])
        if (
            away > limits[k]
            and not Fault.UNCERTAIN.value < faults[checked[k]] < Fault.RECOVERING.value
        ):
            error = max(error, expected[2, k] * away)
            if away > worst * limits[k]:
                worst, culprit = away / limits[k], checked[k]
    if error <= output.uncertain_from:
        return 0, 0.0
    faults[culprit] = faults[culprit] or Fault.INCONSISTENT.value
    return INPUT | (BAD if error > output.bad_from else 0), error


@compiled
def _imputed(
    output: Any, dependence: Array, tag: Indices, feature_stds: Array, faults: Codes, warming: bool
) -> tuple[int, float]:
    """Flags, and the deviation that imputed features add."""
    by_tag = variance_by_tag(dependence, tag, feature_stds, len(faults))
    variance = by_tag.sum()
    if variance <= output.tolerance**2:
        return 0, np.sqrt(variance)
    for j in range(0 if warming else len(faults)):
        if faults[j] == Fault.OK.value and by_tag[j] >= variance / max(len(faults), 10):
            faults[j] = Fault.RECOVERING.value
    return WARMING_UP if warming else INPUT, np.sqrt(variance)


@in_place
def calibrated(knots: Array, value: float) -> float:
    k = 1
    while k < KNOTS - 1 and value > knots[0, k]:
        k += 1
    share = min(max((value - knots[0, k - 1]) / (knots[0, k] - knots[0, k - 1]), 0.0), 1.0)
    return knots[1, k - 1] + share * (knots[1, k] - knots[1, k - 1])


@compiled
def grade(
    outputs: Any, tables: Array, effects: Array, inside: Array, tag: Indices,
    checked: Indices, relations: Array, limits: Array, expected: Array,
    x: Array, feature_stds: Array, estimates: Array,
    times: Array, readings: Array, faults: Codes, stopped: Any, warming: Any,
    numbers: Array, spreads: Array, half_widths: Array, flags: Flags,
) -> None:  # fmt: skip
    """`x` and `feature_stds` are (features, rows), and `estimates` is as `estimate` gives it.
    `warming` rows have windows that reach back into a gap or a stop. It adds to the `faults`."""
    gates = estimates[IN_REGIME]
    novelties, beyond = _novelty(outputs, x), _beyond(inside, x)
    residuals = np.zeros((x.shape[1], len(checked)))
    if len(checked):
        np.dot(readings, relations.T, residuals)
    for i in range(np.uint64(len(times))):
        time, faulty, lost = times[i], 0, 0
        for j in range(faults.shape[1]):
            faulty += faults[i, j] > 0
            lost += faults[i, j] > Fault.UNCERTAIN.value and faults[i, j] != Fault.SPIKE.value
        for o in range(len(outputs)):
            output = outputs[o]
            found = output.flags | (UNCONFIRMED_GRADE if estimates[NEW_GRADE, o, i] else 0)
            value = estimates[VALUE, o, i]
            correction = max(estimates[CORRECTION_VARIANCE, o, i], 0.0)
            variance, added = estimates[VARIANCE, o, i] + output.error**2 + correction, 0.0
            # The sum of squares of errors that the labs do not calibrate.
            doubts = output.lab_error**2 + output.unseen**2
            for j in range(faults.shape[1] if faulty else 0):
                if 0 < faults[i, j] < Fault.RECOVERING.value and effects[o, j] > output.matters:
                    found |= INPUT
            if len(checked):
                more, error = _inconsistent(
                    output, checked, residuals[i], limits, expected[o], faults[i]
                )
                found, doubts = found | more, doubts + error**2
            if beyond[i] or gates[o, i]:
                more, carried = _outside(
                    output, tables[o], effects[o], tag, x[:, i], gates[o, i], faults[i]
                )
                found, variance = found | more, variance + (0.25 * carried) ** 2
            if feature_stds.shape[1]:
                more, std = _imputed(
                    output, tables[o, DEPENDENCE], tag, feature_stds[:, i], faults[i], warming[i]
                )
                kept = np.exp(-abs(time - output.imputed_at) / output.imputed_memory)
                value += kept * output.imputed_mean * std
                added = std**2 * (1 + kept**2 * (output.imputed_variance - 1))
                added += 2 * kept * std * output.imputed_covariance
                worst = max(BAD_IMPUTED_SHARE * output.deviation, output.error)
                found |= more | (BAD if more and added + correction > worst**2 else 0)
                variance, added = variance + min(added, 0.0), max(added, 0.0)
            if not output.confirmed[int(gates[o, i])] or (
                correction > output.uncertain_from**2 and not added
            ):
                found |= UNCONFIRMED | (BAD if 4 * correction > output.bad_from**2 else 0)
            novelty = novelties[o, i]
            variance += output.error**2 * max(novelty - USUAL_NOVELTY, 0) / UNFAMILIAR_NOVELTY
            found |= UNFAMILIAR if novelty > UNFAMILIAR_NOVELTY and not found & INPUT else 0
            late = (time - output.vouched_at) / output.patience
            if late > 1:
                aged = AGEING_SHARE * late * output.deviation
                found = found | OVERDUE | (BAD if aged > output.bad_from else 0)
                doubts = doubts + aged**2
            offset = output.offset * min(max(output.blend_until - time, 0) / output.blend_time, 1)
            offset += output.withheld
            if abs(offset) > output.uncertain_from:
                found |= BLENDING | (BAD if abs(offset) > output.bad_from else 0)
            value = min(max(value + offset, output.floor), output.ceiling)
            variance = max(variance, output.error**2)
            half = calibrated(output.calibration, value) ** 2 * variance
            half = np.sqrt(half + output.z**2 * added + offset**2 + doubts)
            if stopped[i]:
                found, value = STOPPED | BAD, value if output.guesses_stops else np.nan
            elif lost == faults.shape[1] or not np.isfinite(value + half):
                found, value = (INPUT if lost else UNFAMILIAR) | BAD, np.nan
            low = value - half if value - half > output.floor or np.isnan(value) else output.floor
            high = output.ceiling if value + half > output.ceiling else value + half
            numbers[i, 0, o], numbers[i, 1, o], numbers[i, 2, o] = value, low, high
            spreads[i, o], half_widths[i, o], flags[i, o] = np.sqrt(variance), half, found
