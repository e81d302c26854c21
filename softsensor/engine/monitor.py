"""Judge what was published against the labs that came later: interval width, and drift."""

import numpy as np

from softsensor.engine.ledger import Ledger
from softsensor.tables import Array

CALIBRATION_LABS = 120
FEEDBACK = 0.7  # share of a shortfall in coverage that is added to the quantile aimed at

BASELINE_LABS, SUSPECT_LABS, RECENT_LABS = 600, 60, 25
# With steady normal errors, one stretch in ten passes STEADY times their level, even without
# its largest error, which may be a mistyped lab.
STRETCH_LABS, STEADY = 20, 1.1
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


def tolerated(errors: Array, floor: float) -> float:
    """The level that errors like these may have. On a plant whose errors come in bursts it is
    that of the bursts, or each one would be taken for drift."""
    usual = max(level(errors), floor)
    squares = np.minimum(errors[len(errors) % STRETCH_LABS :] ** 2, (2 * CAP * usual) ** 2)
    stretches = np.sort(np.sort(squares.reshape(-1, STRETCH_LABS))[:, :-1].mean(axis=1))
    burst = stretches[int(0.9 * (len(stretches) - 1))] ** 0.5 if len(stretches) else 0.0
    # The level itself is only an estimate.
    return max(usual * (1 + 0.8 / len(errors) ** 0.5), float(burst) / STEADY)


def error_rise(errors: Array, allowed: float) -> tuple[float, int]:
    """The evidence that the latest errors have doubled, and how many of them show it.

    It is a cumulative-sum test on their size, so both directions count alike.
    """
    squares = np.minimum((errors[-SUSPECT_LABS:] / allowed) ** 2, CAP**2)
    evidence = np.cumsum((0.375 * squares - np.log(2))[::-1])
    return float(evidence.max()), int(evidence.argmax()) + 1
