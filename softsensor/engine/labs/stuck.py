"""Find results that have stopped varying while the model expects movement."""

from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from softsensor.engine.adapt.drift import DriftMonitor
from softsensor.engine.labs.ledger import Entry, Ledger
from softsensor.model.output import OutputModel
from softsensor.model.predictor import Predictor
from softsensor.model.samples import Samples
from softsensor.tables import Array

REASON = "the results have stopped varying while the process moves; check the analyser"
FEWEST, LONGEST = 3, 12  # labs in a run
QUIET = 0.3  # of the usual error; real results vary by more than this
FLAT = 0.2  # of the movement that was expected
CHANCE = 1e-3  # that sound results would look as flat


def latest(ledger: Ledger, count: int) -> list[Entry]:
    """The latest results that were matched, stuck ones included."""
    stuck = [entry for entry in ledger.idle[-4 * count :] if entry.reason == REASON]
    found = ledger.usable[-count:]
    return sorted(found + stuck, key=lambda x: x.lab.sampled_at)[-count:] if stuck else found


def find(ledger: Ledger, model: OutputModel, drift: DriftMonitor, record: Array) -> list[Entry]:
    """The latest results, if they are stuck; of a run that is known, only the last."""
    entries = latest(ledger, LONGEST)
    values = [entry.lab.value for entry in entries[-FEWEST:]]
    span, level = max(values) - min(values), 2 * model.state.level
    if len(values) < FEWEST or span >= 2.5 * QUIET * level:
        return []
    if span >= 2.5 * QUIET * (level := min(drift.usual_error, level)):
        return []
    if entries[-2].reason == REASON:
        return entries[-1:]
    return entries[len(entries) - stuck_run(ledger.samples(entries), model, level, record) :]


def stuck_run(labs: Samples, model: OutputModel, level: float, record: Array) -> int:
    """How many of the latest labs are stuck. `record` has earlier, sound results."""
    spreads = {}
    for count in range(FEWEST, len(labs) + 1):
        spread = max(labs.values[-count:].std(ddof=1), 1e-3 * level)
        if spread > QUIET * level or labs.censored[-count]:
            break
        spreads[count] = spread
    if not spreads:
        return 0
    predicted, least = _members_alone(model, labs), _resolution(record) / 2
    for count, spread in reversed(spreads.items()):
        # Only a model that has been right about smaller moves can tell.
        expected = np.sqrt(max(predicted[-count:].var(ddof=1) - level**2, 1e-300))
        ratio = max(spread, least) / expected
        is_flat = ratio < FLAT and ratio ** (count - 2) < 10 * CHANCE
        if is_flat and spread < FLAT * _usual_flatness(record, count):
            return count
    return 0


def _members_alone(model: OutputModel, labs: Samples) -> Array:
    """The correction may already have learned to predict stuck results."""
    state, none = model.state, 0 * model.state.correction.mean
    correction = replace(state.correction, mean=none, before=none)
    predictor = Predictor([model.with_state(replace(state, correction=correction))])
    predicted = predictor.predict(np.full(len(labs), state.time), labs.x).values[:, 0]
    return np.maximum(predicted, model.floor(state.lowest))


def _usual_flatness(record: Array, count: int) -> float:
    """Some outputs often sit still for a while, whatever the tags do."""
    if len(record) < 2 * count:
        return np.inf
    return float(np.quantile(sliding_window_view(record, count).std(axis=1, ddof=1), 0.1))


def _resolution(values: Array) -> float:
    """The step that results are rounded to."""
    steps = np.sort(np.diff(np.unique(values)))
    return float(steps[len(steps) // 10]) if len(steps) else np.inf
