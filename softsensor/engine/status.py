"""A sensor's present state, as plain data for people and programs."""

from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from softsensor.engine.adapt.cycle import Stage
from softsensor.engine.adapt.drift import RECENT_LABS
from softsensor.engine.channel import OutputChannel
from softsensor.engine.labs.errors import level
from softsensor.engine.sensor import SensorEngine
from softsensor.model.plausibility import GROSS
from softsensor.model.screen import Fault
from softsensor.tables import Array

_DEFINED = {"unit", "description", "specification", "update", "max_lab_step"}
_known: WeakKeyDictionary[OutputChannel, tuple[int, dict[str, Any]]] = WeakKeyDictionary()


def mode(sensor: SensorEngine) -> str:
    return "locked" if sensor.settings.locked else "frozen" if sensor.frozen else "learning"


def status(sensor: SensorEngine) -> dict[str, Any]:
    return {
        "model": sensor.version,
        "labs": sum(len(channel.ledger) for channel in sensor.channels.values()),
        "mode": mode(sensor),
        "t": sensor.clock if sensor.clock > -np.inf else None,
        "aside": len(sensor.timeline.aside),  # frames beyond a jump, waiting to be confirmed
        "tags": list(sensor.bundle.tags.measured),
        "labels": {name: each.model_dump() for name, each in sensor.bundle.definition.tags.items()},
        "grade": sensor.bundle.tags.grade,
        "period": sensor.bundle.tags.period,
        "faults": faults(sensor),
        "outputs": {name: _cached(channel) for name, channel in sensor.channels.items()},
        "output_aliases": {a: b for a, b in sensor.bundle.aliases.items() if b in sensor.channels},
        "counts": {"frames": 0} | dict(sensor.counts),
        "earlier_models": [each.number for each in sensor.versions],
    }


def faults(sensor: SensorEngine) -> dict[str, str]:
    """The tags that the last frame found fault with."""
    codes, names = sensor.stream.screen.state["fault"], sensor.bundle.tags.names
    return {names[tag]: Fault(int(codes[tag])).name.lower() for tag in np.flatnonzero(codes)}


def _cached(channel: OutputChannel) -> dict[str, Any]:
    """Frames alone change none of this, and for a large fleet it would hold up the predictions."""
    known = _known.get(channel)
    if known is None or known[0] != channel.revision:
        known = _known[channel] = channel.revision, _output(channel)
    return dict(known[1])


def _believed_errors(channel: OutputChannel) -> Array:
    """Of the latest labs. `level` caps typing errors only while they are under a fifth of all, so
    until there are enough labs, those that are held are left out. A model that may not learn holds
    none, and a lone gross error stands for one."""
    ledger, live = channel.ledger, channel.live
    times, errors, *_ = ledger.published(RECENT_LABS)
    if len(errors) == RECENT_LABS:
        return errors
    held = [ledger.by_key[key].lab.sampled_at for key in live.held if key in ledger.by_key]
    gross = np.abs(errors) > GROSS * live.model.deviation
    return errors[~(np.isin(times, held) | (gross & (gross.sum() == 1)))]


def _output(channel: OutputChannel) -> dict[str, Any]:
    ledger, drift, cycle = channel.ledger, channel.drift, channel.cycle
    errors = _believed_errors(channel)
    stage = cycle.stage
    if stage == Stage.TRAINING or channel.wants_retrain:
        stage = "retraining"
    elif stage == Stage.IDLE:
        stage = "steady" if drift.changed_at is None else "drift"
    return channel.definition.model_dump(include=_DEFINED) | {
        "labs": len(ledger),
        "pending": len(ledger.waiting),
        "held": len(channel.live.held),
        "last_sampled_at": ledger.usable[-1].lab.sampled_at if ledger.usable else None,
        "error": level(errors) if len(errors) else None,
        "usual_error": drift.usual_error,
        "stage": stage,
        "drift_since": drift.changed_at,
        "candidates": [each.fields() for each in cycle.standings(channel.live, ledger)],
    }
