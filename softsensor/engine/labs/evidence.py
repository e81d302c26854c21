"""What an output's labs say about how far its value can be trusted now."""

import math
import operator

import numpy as np

from softsensor.engine.frames.predictions import Flag
from softsensor.engine.labs.checkpoints import CheckpointedModel
from softsensor.engine.labs.ledger import Ledger
from softsensor.model.compiled import compiled
from softsensor.model.output import OutputModel
from softsensor.model.plausibility import CALM_LABS, GROSS
from softsensor.tables import Array

SPACING_LABS = 50
# Labs are overdue after this many usual spacings: the first for a model that ages fast.
FEWEST_SPACINGS, MOST_SPACINGS = 5, 9
LONE_BAD_SHARE = 1.5  # of the deviation; a lone lab that is this far out makes the value bad
BAD_SHARE = 1.0  # the same once labs have shown a change
DENSE_SPACING = 6 * 3600.0


def disagreement(live: CheckpointedModel, ledger: Ledger) -> tuple[int, float]:
    """Flags, and the error that the latest labs have shown. A model that may not learn has not
    met them, so for it they are judged by what was published."""
    model, state = live.model, live.model.state
    agreement = state.agreement
    for entry in ledger.after(live.checkpoints[-1].through)[-2 * CALM_LABS :]:
        if entry.sample and not (entry.sample.imputation[0] or np.isnan(entry.error)):
            agreement = agreement.after(entry.error, abs(entry.error) <= state.tail * state.level)
    if agreement.holds:
        return 0, 0.0
    size = agreement.error / model.deviation
    if agreement.changed:
        return Flag.DRIFT | Flag.BAD * (size > BAD_SHARE), agreement.error
    error = agreement.error * (size <= GROSS)
    return Flag.LAB_DISAGREES | Flag.BAD * (LONE_BAD_SHARE < size <= GROSS), error


def spacings(trained: Array, ledger: Ledger) -> list[float]:
    """The times between the latest labs, shortest first."""
    times = ledger.published_rows(SPACING_LABS)[:, 0].tolist()
    times = sorted({*trained[-SPACING_LABS:].tolist(), *times})[-SPACING_LABS:]
    return sorted(map(operator.sub, times[1:], times)) or [math.inf]


def patience(model: OutputModel, steps: list[float], delay: float) -> float:
    """How long after the last lab's sample time the next one is overdue."""
    usual, longest = steps[len(steps) // 2], steps[int(0.9 * len(steps))]
    seconds = min(MOST_SPACINGS * usual, 1e18)
    fast = (
        _aged(model.shares, model.bank.rates, model.drift_variance, seconds) > model.state.level**2
    )
    return delay + max((FEWEST_SPACINGS if fast else MOST_SPACINGS) * usual, 2 * longest)


def scarcity(steps: list[float]) -> float:
    """By how much to divide the counts of labs that retraining waits for: 2 at one a day, and at
    most 3. Where labs are rare, waiting costs more than a less certain decision does."""
    return min(max(steps[len(steps) // 2] / DENSE_SPACING, 1.0) ** 0.5, 3.0)


@compiled
def _aged(shares: Array, rates: Array, variances: Array, seconds: float) -> float:
    """The variance that drift adds in this time."""
    total = 0.0
    for k, part in np.ndindex(variances.shape):
        total -= float(shares[k] * variances[k, part] * math.expm1(-2 * rates[k, part] * seconds))
    return total
