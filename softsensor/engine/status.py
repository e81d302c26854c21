"""A sensor's present state, as plain data for people and programs."""

from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from softsensor.engine import monitor
from softsensor.engine.lane import Lane
from softsensor.engine.sensor import Sensor
from softsensor.engine.upkeep import describe
from softsensor.model.screen import Fault

Outputs = dict[str, dict[str, Any]]
_known: WeakKeyDictionary[Sensor, tuple[int, Outputs]] = WeakKeyDictionary()  # with the revision


def mode(sensor: Sensor) -> str:
    return "locked" if sensor.settings.locked else "frozen" if sensor.frozen else "learning"


def status(sensor: Sensor) -> dict[str, Any]:
    return {
        "model": sensor.version,
        "labs": sum(len(lane.ledger) for lane in sensor.lanes.values()),
        "mode": mode(sensor),
        "t": sensor.clock if sensor.clock > -np.inf else None,
        "aside": len(sensor.timeline.aside),  # frames beyond a jump, waiting to be confirmed
        "tags": list(sensor.bundle.tags.names),
        "period": sensor.bundle.tags.period,
        "faults": faults(sensor),
        "outputs": {name: dict(each) for name, each in _outputs(sensor).items()},
        "counts": {"frames": 0} | dict(sensor.counts),
        "earlier_models": [each.number for each in sensor.versions],
    }


def faults(sensor: Sensor) -> dict[str, str]:
    """The tags that the last frame found fault with."""
    codes, names = sensor.stream.screen.state["fault"], sensor.bundle.tags.names
    return {names[tag]: Fault(int(codes[tag])).name.lower() for tag in np.flatnonzero(codes)}


def _outputs(sensor: Sensor) -> Outputs:
    """Frames alone change none of this, and for a large fleet it would hold up the predictions."""
    known = _known.get(sensor)
    if known is None or known[0] != sensor.revision:
        outputs = {name: _output(sensor, lane) for name, lane in sensor.lanes.items()}
        known = _known[sensor] = sensor.revision, outputs
    return known[1]


def _output(sensor: Sensor, lane: Lane) -> dict[str, Any]:
    upkeep, ledger = lane.upkeep, lane.ledger
    errors = ledger.published(monitor.RECENT_LABS).errors
    shadows = upkeep.standings(lane.track, ledger) if upkeep.shadows else []
    stage = (
        "awaiting_approval" if upkeep.approved
        else "shadow" if shadows
        else "retraining" if upkeep.running or sensor.is_due(lane)
        else "drift" if upkeep.changed_at is not None
        else "steady"
    )  # fmt: skip
    return {
        "labs": len(ledger),
        "pending": len(ledger.waiting),
        "held": len(lane.track.held),
        "last_sampled_at": ledger.usable[-1].lab.sampled_at if ledger.usable else None,
        "error": monitor.level(errors) if len(errors) else None,
        "usual_error": monitor.level(upkeep.reference),
        "stage": stage,
        "drift_since": upkeep.changed_at,
        "candidates": [describe(*pair) for pair in shadows],
    }
