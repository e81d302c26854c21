"""Judge what was published against the labs that came later: interval width, and drift."""

from typing import NamedTuple

import numpy as np

from softsensor.engine.ledger import Ledger
from softsensor.tables import Array

CALIBRATION_LABS = 120
FEEDBACK = 0.7  # share of a shortfall in coverage that is added to the quantile aimed at

BASELINE_LABS, SUSPECT_LABS, RECENT_LABS = 300, 60, 25
# The test weighs "the error has doubled" against "it has not". With normal errors, evidence of
# ALARM builds up by chance less than once in 10,000 labs, and from a doubling in about 15.
ALARM = 9.0
CAP = 3.0  # usual errors that one lab can count for, so an alarm takes at least four
MOVEMENT = 3.0  # times the movement of the weights that training expected


def calibration(past_scores: Array, ledger: Ledger, coverage: float) -> float:
    """The half width, in spreads, that would have held this share of the recent labs."""
    recent = ledger.published(CALIBRATION_LABS)
    exact = ~np.isnan(recent.spreads)
    errors, spreads = np.abs(recent.errors[exact]), recent.spreads[exact]
    widths = recent.half_widths[exact]
    scores = np.sort(np.concatenate([past_scores, errors / spreads])[-CALIBRATION_LABS:])
    shortfall = ((errors > widths).sum() - (1 - coverage) * len(errors)) / (len(errors) + 20)
    room = 0.8 * (1 - coverage)
    rank = (coverage + min(max(FEEDBACK * shortfall, -room), room)) * (len(scores) + 1)
    # With too few scores for this quantile, stretch the largest.
    stretch = 1 + 0.5 * max(rank - len(scores), 0)
    return max(stretch * float(np.interp(rank - 1, np.arange(len(scores)), scores)), 0.1)


def level(errors: Array) -> float:
    """The root mean square, with each error capped at CAP times that."""
    squares = errors * errors
    mean = float(np.sort(squares)[int(0.8 * len(squares))])
    for _ in range(3):
        mean = float(np.minimum(squares, CAP**2 * mean).sum()) / len(squares)
    return mean**0.5


class Finding(NamedTuple):
    evidence: float
    changed_at: float
    usual: float  # the level of the errors before


def error_rise(reference: Array, times: Array, errors: Array, floor: float) -> Finding:
    """A cumulative-sum test on the size of the latest errors, so both directions count alike."""
    before = np.concatenate([reference, errors[:-SUSPECT_LABS]])[-BASELINE_LABS:]
    usual = max(level(before), floor)
    allowed = usual * (1 + 0.8 / len(before) ** 0.5)  # the level itself is only an estimate
    squares = np.minimum((errors[-SUSPECT_LABS:] / allowed) ** 2, CAP**2)
    evidence = np.cumsum((0.375 * squares - np.log(2))[::-1])
    start = int(evidence.argmax())
    return Finding(float(evidence[start]), float(times[-1 - start]), usual)
