"""A dry run's findings, and the checks against the runtime that all bridges share."""

import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from typing import Literal, NamedTuple

import zmq

from softsensor.bridges.config import Runtime
from softsensor.bridges.directory import Directory
from softsensor.client import Message
from softsensor.errors import NoAnswer, Refused
from softsensor.tables import iso
from softsensor.wire.endpoints import connect, new_socket

CLOCK_SECONDS = 5.0  # clocks further apart than this are not being kept in step


class Finding(NamedTuple):
    level: Literal["ok", "warning", "problem"]
    text: str


def some(names: Collection[str]) -> str:
    return ", ".join(sorted(names)[:10]) + (f" and {len(names) - 10} more" * (len(names) > 10))


def check_clock(whose: str, ahead: float) -> Finding:
    text = (
        f"the clock of {whose} is {abs(ahead):.1f} s {'ahead of' if ahead > 0 else 'behind'} ours"
    )
    if abs(ahead) <= CLOCK_SECONDS:
        return Finding("ok", text)
    return Finding("problem", f"{text}; synchronise them, or labs will meet the wrong frames")


def check_runtime(
    runtime: Runtime,
    tags: Collection[str] = (),
    outputs: Iterable[str] = (),
    period: float | None = None,
    frame_time: float | None = None,
    listens: bool = False,
) -> Iterator[Finding]:
    """`frame_time` is that of the next frame, if it will not be by our clock.

    A bridge that `listens` passes on predictions.
    """
    try:
        with runtime.connect() as client:
            status = client.status(brief=True)
    except (NoAnswer, Refused) as error:
        yield Finding("problem", str(error))
        return
    sensors = status["sensors"]
    yield Finding("ok", f"the runtime at {runtime.control} serves {some(sensors)}")
    yield check_clock("the runtime", status["now"] - time.time())
    directory = Directory(sensors)
    for name in dict.fromkeys(outputs):
        try:
            yield Finding("ok", f"{name} is an output of sensor {directory.find(name)[0]}")
        except Refused as error:
            yield Finding("problem", str(error))
    if tags:
        yield from _check_tags(sensors, set(tags), period, frame_time or time.time())
        yield _check_frames(runtime)
    if listens:
        yield _check_predictions(runtime)


def check_gains(runtime: Runtime, wanted: dict[str, set[str]]) -> Iterator[Finding]:
    """`wanted` has tags by output. `check_runtime` reports a runtime or output that is missing."""
    with suppress(NoAnswer, Refused), runtime.connect() as client:
        directory = Directory(client.status(brief=True)["sensors"] if wanted else {})
        for name, tags in wanted.items():
            sensor, output = directory.find(name)
            known = client.status(sensor)["sensors"][sensor]["outputs"][output].get("gains", {})
            if unknown := tags - known.keys():
                text = f"{name} has no gain for {some(unknown)}; it has one for {some(known)}"
                yield Finding("problem", text)


def _check_frames(runtime: Runtime) -> Finding:
    """No frame is sent: an `immediate` socket is writable only once it has been let in."""
    with zmq.Context() as context, new_socket(context, zmq.PUSH, runtime.frames) as socket:
        socket.immediate = True
        if keys := runtime.load_keys():
            keys.apply(socket)
        connect(socket, runtime.frames)
        if socket.poll(int(1000 * runtime.timeout), zmq.POLLOUT):
            return Finding("ok", f"frames are taken at {runtime.frames}")
    fix = "check `frames` in [runtime]" + ", and that our key has the write role" * bool(keys)
    return Finding("problem", f"no frames are taken at {runtime.frames}; {fix}")


def _check_predictions(runtime: Runtime) -> Finding:
    try:
        with runtime.connect() as client, client.subscribe():
            return Finding("ok", f"predictions come from {runtime.predictions}")
    except NoAnswer:
        fix = "check `predictions` in [runtime]"
        return Finding("problem", f"nothing is published at {runtime.predictions}; {fix}")


def _check_tags(
    sensors: Message, tags: set[str], period: float | None, frame_time: float
) -> Iterator[Finding]:
    inputs = {name for sensor in sensors.values() for name in sensor["inputs"]}
    if not tags & inputs:
        yield Finding("problem", f"no sensor uses any of {some(tags)}; they take {some(inputs)}")
    elif unused := tags - inputs:
        yield Finding("warning", f"no sensor uses {some(unused)}")
    for name, sensor in sensors.items():
        if fed := {tag for alias, tag in sensor["inputs"].items() if alias in tags}:
            yield from _check_sensor(name, sensor, fed, period, frame_time)


def _check_sensor(
    name: str, sensor: Message, fed: set[str], period: float | None, frame_time: float
) -> Iterator[Finding]:
    if missing := set(sensor["inputs"].values()) - fed:
        yield Finding("warning", f"sensor {name} must get {some(missing)} from somewhere else")
    else:
        yield Finding("ok", f"sensor {name} gets all its {len(fed)} tags")
    if period and not 0.5 <= period / sensor["period"] <= 2:
        trained = f"sensor {name} was trained on one every {sensor['period']:g} s"
        yield Finding("warning", f"frames will come every {period:g} s, but {trained}")
    if sensor["t"] is not None and sensor["t"] > frame_time + CLOCK_SECONDS:
        ahead = f"sensor {name} has had frames up to {iso(sensor['t'])}"
        yield Finding("problem", f"{ahead}, so ours would be late; check the clocks")
