"""What a person can tell a sensor to do. A command that cannot be done raises `Refused`."""

from dataclasses import replace

import numpy as np

from softsensor.engine.lane import Lane
from softsensor.engine.ledger import Entry
from softsensor.engine.sensor import Sensor
from softsensor.engine.settings import Settings
from softsensor.engine.track import Track
from softsensor.engine.upkeep import describe
from softsensor.errors import Refused
from softsensor.model.bundle import Bundle
from softsensor.model.output import OutputModel
from softsensor.model.samples import Samples

LOCKED = "sensor {} is locked; change `locked` in its configuration"


def retrain(sensor: Sensor, output: str | None = None) -> None:
    """Retrain now, whatever the cool-down. The candidate must still prove itself in shadow."""
    _require_unlocked(sensor)
    if sensor.frozen:
        raise Refused(f"sensor {sensor.name} is frozen; unfreeze it first")
    for lane in _chosen(sensor, output):
        upkeep = lane.upkeep
        if not upkeep.running:
            _discard(sensor, lane)
            upkeep.wanted, upkeep.attempted_at, upkeep.failures = "command", None, 0
            sensor.revision += 1


def promote(sensor: Sensor, output: str | None = None) -> None:
    """Put the waiting candidates live; if none has won yet, the best in shadow."""
    _require_unlocked(sensor)
    lanes = [lane for lane in _chosen(sensor, output) if lane.upkeep.shadows]
    if not lanes:
        raise Refused(
            "there is no candidate; run `softsensor retrain`, or give a bundle to install"
        )
    for lane in [lane for lane in lanes if lane.upkeep.approved] or lanes:
        standing, shadow = lane.upkeep.standings(lane.track, lane.ledger)[0]
        sensor.promote(lane, shadow, **describe(standing, shadow))


def rollback(sensor: Sensor) -> None:
    """Undo the last promotion. The earlier model catches up on the labs since."""
    _require_unlocked(sensor)
    if not sensor.versions:
        raise Refused("there is no earlier model to go back to")
    (number, replaced), undone = sensor.versions[-1], sensor.version
    sensor.versions = sensor.versions[:-1]
    if isinstance(replaced, Track):
        lane = sensor.lanes[replaced.model.name]
        _discard(sensor, lane)
        sensor.switch(lane, replaced)
        lane.upkeep.attempted_at = lane.upkeep.labs  # or the same model would be back at once
    else:
        _change_bundle(sensor, replaced)
    sensor.version = number
    sensor.say("rolled_back", undone=undone)


def check_install(sensor: Sensor, bundle: Bundle, settings: Settings) -> None:
    if settings.locked:
        raise Refused(LOCKED.format(sensor.name))
    if set(bundle.output_names) != set(sensor.lanes):
        raise Refused(
            f"the bundle predicts {', '.join(bundle.output_names)} but sensor {sensor.name} "
            f"predicts {', '.join(sensor.lanes)}; run it as a sensor of its own"
        )
    settings.applied(bundle)  # refuses limits that do not fit


def install(sensor: Sensor, bundle: Bundle) -> None:
    """Put a newly trained bundle live, keeping the labs and the history."""
    check_install(sensor, bundle, sensor.settings)
    # Earlier tracks were built on the old bundle's features, so they cannot come back.
    sensor.versions = tuple(each for each in sensor.versions if isinstance(each.replaced, Bundle))
    sensor.remember(export(sensor))
    _change_bundle(sensor, bundle)
    sensor.say("promoted", candidate="bundle", data_hash=bundle.report.get("data_hash"))


def freeze(sensor: Sensor) -> None:
    """Stop learning and retraining. Labs are still stored, and drift is still reported."""
    sensor.frozen = True
    sensor.say("frozen")


def unfreeze(sensor: Sensor) -> None:
    """Resume, starting with the labs that came meanwhile."""
    _require_unlocked(sensor)
    sensor.frozen = False
    sensor.say("unfrozen")
    for lane in sensor.lanes.values():
        sensor.settle(lane, [], update=True)


def export(sensor: Sensor) -> Bundle:
    """The live model, with the labs it has learned."""
    bundle = sensor.source
    models, memory = zip(*map(_exported, sensor.lanes.values()), strict=True)
    report = dict(bundle.report) | {"exported": {"sensor": sensor.name, "model": sensor.version}}
    bundle = replace(bundle, tail_times=np.zeros(0), tail_values=bundle.tail_values[:0])
    return replace(bundle, outputs=models, memory=memory, report=report)


def _exported(lane: Lane) -> tuple[OutputModel, Samples]:
    model, (samples, _) = lane.track.model, lane.recent_samples(held=False)
    _, errors, spreads, _ = lane.ledger.published(300)
    scores = (np.abs(errors) / spreads)[~np.isnan(spreads)]
    # Keys belong to this ledger and would mean other labs in the next.
    state = replace(model.state, suspects=model.state.suspects[:0], suspect_errors=())
    model = replace(
        model,
        state=state,
        past_errors=np.r_[model.past_errors, errors][-300:],
        past_scores=np.r_[lane.past_scores, scores][-300:],
    )
    return model, replace(samples, keys=np.zeros_like(samples.keys))


def _change_bundle(sensor: Sensor, bundle: Bundle) -> None:
    before = sensor.stream.standing(sensor.clock)
    old_lanes, saved, past = sensor.lanes, sensor.stream.save(), sensor.stream.past
    past.flush()
    sensor.adopt(bundle, past.archive, past.layouts)
    sensor.stream.restore(saved)
    for name, lane in sensor.lanes.items():
        old = old_lanes[name]
        lane.ledger.retired, lane.upkeep.attempts = old.ledger.retired, old.upkeep.attempts
        lane.upkeep.judged_from = sensor.clock
        for entry in list(old.ledger.by_id.values()):
            _carry_over(sensor, lane, entry)
        sensor.settle(lane, [], update=True)
    sensor.schedule()
    sensor.stream.blend_from(before, sensor.clock)


def _carry_over(sensor: Sensor, lane: Lane, entry: Entry) -> None:
    """Match a lab again, because the new bundle has its own features."""
    lab, trained = entry.lab, entry.state == "duplicate"
    if entry.waiting or not (entry.moment or trained):
        lane.ledger.put(entry)
        return
    sensor.changed[entry.key] = again = Entry(lab, entry.key, lab.sampled_at)
    # A bundle keeps only its latest labs, but has learned those before them too.
    if lab.sampled_at > max(sensor.final_through, lane.memory.times[0]):
        sensor.match(lane, again)
    if not again.moment and again.state != "duplicate":
        again.settle("used", "learned by an earlier bundle; this one cannot use it")
        lane.ledger.put(again)


def _discard(sensor: Sensor, lane: Lane) -> None:
    for standing, shadow in lane.upkeep.standings(lane.track, lane.ledger):
        sensor.say("discarded", output=lane.name, **describe(standing, shadow))
    lane.upkeep.shadows, lane.upkeep.approved = (), False


def _chosen(sensor: Sensor, output: str | None) -> list[Lane]:
    return list(sensor.lanes.values()) if output is None else [sensor.lane(output)]


def _require_unlocked(sensor: Sensor) -> None:
    if sensor.settings.locked:
        raise Refused(LOCKED.format(sensor.name))
