"""Conformal calibration of the interval, from the errors of what was really published."""

import numpy as np

from softsensor.engine.frames.grading import KNOTS, calibrated
from softsensor.engine.labs.errors import level_of_sorted
from softsensor.engine.labs.ledger import Ledger
from softsensor.model.compiled import compiled
from softsensor.model.output import OutputModel
from softsensor.tables import Array

CALIBRATION_LABS, SHAPE_LABS = 120, 300
FEEDBACK = 0.7  # share of a shortfall in coverage that is added to the quantile aimed at
GROUPS = (0.0, 0.3, 0.6, 0.85, 1.0)  # of labs, by the value predicted for them
FEWEST_FOR_SHAPE = 24
BEYOND = 10  # how far past the outer groups the width goes on changing, in steps between groups


def calibration(trained: OutputModel, ledger: Ledger, coverage: float) -> Array:
    """Values, and at each the half width, in spreads, that would have held this share of labs."""
    past = trained.past_scores, trained.past_values
    scores, values, shortfall = _gathered(*past, ledger.published_rows(SHAPE_LABS), coverage)
    centres, groups = _grouped(values, scores, values.argsort())
    groups.sort()
    knots = _shape(centres, groups)
    scores = _over_shape(scores[-CALIBRATION_LABS:], values[-CALIBRATION_LABS:], knots)
    scores.sort()
    room, count = 0.8 * (1 - coverage), len(scores)
    rank = (coverage + min(max(FEEDBACK * shortfall, -room), room)) * (count + 1)
    below, share = divmod(min(max(rank - 1, 0), count - 1), 1)
    low, high = scores.item(int(below)), scores.item(min(int(below) + 1, count - 1))
    # With too few scores for this quantile, stretch the largest.
    knots[1] *= max((1 + 0.5 * max(rank - count, 0)) * (low + share * (high - low)), 0.1)
    return knots


@compiled
def _gathered(
    past_scores: Array, past_values: Array, published: Array, coverage: float
) -> tuple[Array, Array, float]:
    """The latest errors in spreads, the value published for each, and the shortfall in coverage."""
    scores, values = np.empty(SHAPE_LABS), np.empty(SHAPE_LABS)
    first, judged, missed = SHAPE_LABS, 0, 0
    for row in published[::-1]:
        _, error, spread, half_width, value = row
        if not np.isnan(error + spread):
            first -= 1
            scores[first], values[first] = abs(error) / spread, value
            if judged < CALIBRATION_LABS:
                judged, missed = judged + 1, missed + (abs(error) > half_width)
    for back in range(1, min(first, len(past_scores)) + 1):
        first -= 1
        scores[first], values[first] = past_scores[-back], past_values[-back]
    return scores[first:], values[first:], (missed - (1 - coverage) * judged) / (judged + 20)


@compiled
def _grouped(values: Array, scores: Array, order: np.ndarray) -> tuple[Array, Array]:
    """Each group's middle value and its scores, padded with inf. None if they are too few."""
    count = len(values)
    while count and np.isnan(values[order[count - 1]]):
        count -= 1
    centres = np.empty(len(GROUPS) - 1 if count >= FEWEST_FOR_SHAPE else 0)
    groups = np.full((len(centres), count // 3 + 2), np.inf)
    for g in range(len(centres)):
        first, end = int(np.rint(GROUPS[g] * count)), int(np.rint(GROUPS[g + 1] * count))
        centres[g] = values[order[(first + end) // 2]]
        for k in range(first, end):
            groups[g, k - first] = scores[order[k]]
    return centres, groups


@compiled
def _shape(centres: Array, groups: Array) -> Array:
    """How the size of errors goes with the value, as far as it differs by more than chance."""
    knots, counts, logs = np.ones((2, KNOTS)), np.zeros(len(centres)), np.zeros(len(centres))
    for k in range(KNOTS):
        knots[0, k] = k
    rising, largest, mean, squares = len(centres) > 0, 0.0, 0.0, 1e-12
    for g in range(len(centres)):
        rising &= g == 0 or centres[g] > centres[g - 1]
        for score in groups[g]:
            counts[g] += score < np.inf
        logs[g] = level_of_sorted(groups[g, : int(counts[g])])
        largest = max(largest, logs[g])
    if not rising:
        return knots
    for g in range(len(centres)):
        logs[g] = np.log(logs[g] + 0.01 * largest + 1e-300)
        mean += counts[g] * logs[g] / counts.sum()
    for g in range(len(centres)):
        squares += counts[g] * (logs[g] - mean) ** 2
    # James-Stein shrinkage. The log of the level of n errors has a variance of about 1 / n.
    for g in range(len(centres)):
        knots[0, g + 1] = centres[g]
        knots[1, g + 1] = np.exp((logs[g] - mean) * max(1 - len(centres) / squares, 0))
    for end, outer, inner in ((0, 1, 2), (KNOTS - 1, KNOTS - 2, KNOTS - 3)):
        knots[0, end] = knots[0, outer] + BEYOND * (knots[0, outer] - knots[0, inner])
        knots[1, end] = knots[1, outer] + BEYOND * max(knots[1, outer] - knots[1, inner], 0)
    return knots


@compiled
def _over_shape(scores: Array, values: Array, knots: Array) -> Array:
    out = scores.copy()
    for k in range(len(out)):
        out[k] /= 1.0 if np.isnan(values[k]) else calibrated(knots, values[k])
    return out
