"""A sensor's state as records, and a sensor from those records.

The state has four parts, each saved when it changes: `Motion` with frames, `Learning` with labs and
commands, the ledgers' entries, and the archive of frames.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import NamedTuple

from softsensor.engine.archive import Layout
from softsensor.engine.lane import SavedLane
from softsensor.engine.ledger import Entry
from softsensor.engine.sensor import Sensor, Version
from softsensor.engine.stream import SavedStream
from softsensor.engine.timeline import Timeline
from softsensor.engine.track import Track
from softsensor.model.bundle import Bundle
from softsensor.model.codec import stored


@stored
class Motion(NamedTuple):
    timeline: Timeline
    stream: SavedStream
    counts: dict[str, int]


@stored
class Learning(NamedTuple):
    bundle: Bundle
    layouts: tuple[Layout, ...]
    lanes: dict[str, SavedLane]
    version: int
    last_version: int
    versions: tuple[Version, ...]
    frozen: bool
    last_key: int
    next_update: float
    final_through: float


def motion(sensor: Sensor) -> Motion:
    return Motion(sensor.timeline, sensor.stream.save(), dict(sensor.counts))


def learning(sensor: Sensor, whole: bool) -> Learning:
    """Unless `whole`, this leaves out the latest weights wherever they can be worked out again."""
    redoable = not whole and sensor.learning and sensor.settings.update_period is None
    trim: Callable[[Track], Track] = Track.without_head if redoable else lambda track: track
    lanes = {
        name: SavedLane(
            trim(lane.track),
            replace(lane.upkeep, shadows=tuple(map(trim, lane.upkeep.shadows))),
            lane.calibration,
            lane.ledger.retired,
        )
        for name, lane in sensor.lanes.items()
    }
    return Learning(
        sensor.source, sensor.stream.past.layouts, lanes, sensor.version, sensor.last_version,
        sensor.versions, sensor.frozen, sensor.last_key, sensor.next_update, sensor.final_through,
    )  # fmt: skip


def restore(
    sensor: Sensor, saved: Learning, moving: Motion | None, entries: Iterable[Entry]
) -> None:
    """Bring a new sensor, made from the saved bundle and archive, to the saved state."""
    sensor.adopt(saved.bundle, sensor.stream.past.archive, saved.layouts)
    sensor.version, sensor.last_version = saved.version, saved.last_version
    sensor.versions, sensor.frozen, sensor.last_key = saved.versions, saved.frozen, saved.last_key
    sensor.next_update, sensor.final_through = saved.next_update, saved.final_through
    if moving:
        sensor.timeline, sensor.clock = moving.timeline, moving.timeline.last
        sensor.counts.update(moving.counts)
        sensor.stream.restore(moving.stream)
    for name, lane in sensor.lanes.items():
        lane.track, lane.upkeep, lane.calibration, lane.ledger.retired = saved.lanes[name]
        if lane.upkeep.running:  # its worker went with the last process
            lane.upkeep.running, lane.upkeep.attempted_at = False, None
    unaccepted = []
    for entry in sorted(entries, key=lambda entry: entry.key):
        if entry.key > saved.last_key:
            unaccepted.append(entry)
        else:
            sensor.lanes[entry.lab.output].ledger.put(entry)
    for entry in unaccepted:  # stored and perhaps acknowledged, just before a crash
        sensor.touch(sensor.lanes[entry.lab.output], entry.changes_from)
        sensor.accept(entry)
    for lane in sensor.lanes.values():
        sensor.settle(lane, [])
    sensor.schedule()
