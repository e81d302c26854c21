import json
import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from softsensor.cli.connection import client_options
from softsensor.cli.output import NEW_FILE, check_destination
from softsensor.cli.reading import DURATION
from softsensor.errors import ConfigError

if TYPE_CHECKING:
    from softsensor.client import Client, Message

SILENCE = 10.0  # seconds without a heartbeat before the runtime counts as lost
UNDER_WAY = 0.3  # seconds that a recording waits, at its end, for what has already been published


@click.command()
@click.option("--sensor", metavar="NAME", help="Only this sensor.")
@click.option("--out", type=NEW_FILE, help="Record predictions in this CSV file; show only events.")
@click.option("--json", "as_json", is_flag=True, help="Print each message as a line of JSON.")
@click.option("--count", type=click.IntRange(1, 2**60), help="End after this many predictions.")
@click.option("--duration", type=DURATION, default=math.inf, help="End after this long.")
@client_options("predictions", "control")
def watch(
    client: "Client",
    sensor: str | None,
    out: Path | None,
    as_json: bool,
    count: int | None,
    duration: float,
) -> None:
    """Show or record the predictions and events of a running process, until Ctrl-C."""
    sensors = client.status(sensor)["sensors"] if out or sensor else {}
    show: Callable[..., str] = json.dumps if as_json else _line
    if out:
        if len(sensors) > 1:
            raise ConfigError("a file holds one sensor; choose it with --sensor")
        ((sensor, status),) = sensors.items()
        messages = _messages(client, sensor, "block", duration)
        _record(messages, show, out, status["outputs"], count or math.inf)
    else:
        _show(_messages(client, sensor, "prediction", duration), show, count or math.inf)


def _show(messages: Iterator["Message"], show: Callable[..., str], count: float) -> None:
    for message in messages:
        if message.get("kind") != "heartbeat":
            click.echo(show(message))
        if not (count := count - ("kind" not in message)):
            return


def _record(
    messages: Iterator["Message"],
    show: Callable[..., str],
    out: Path,
    outputs: "Message",
    count: float,
) -> None:
    from softsensor.bridges.recording import recording

    check_destination(out)
    specified = [name for name, each in outputs.items() if each.get("specification")]
    with recording(out, list(outputs), count, specified) as recorder:
        for message in messages:
            recorder.take(message)
            if message.get("kind", "heartbeat") != "heartbeat":
                click.echo(show(message))
            if not recorder.room:
                return


def _messages(
    client: "Client", sensor: str | None, topic: str, duration: float
) -> Iterator["Message"]:
    """Until the time is up or a signal comes; then a recording still gets what has arrived."""
    from softsensor.bridges.outbound import follow

    subscription, stop = client.subscribe(sensor, (topic, "event")), threading.Event()

    def finish(number: int, _: object) -> None:
        stop.set()
        signal.signal(number, signal.default_int_handler)  # a second one ends it at once

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, finish)
    click.echo("Watching.", err=True)
    deadline = time.monotonic() + duration
    for message in follow(subscription, SILENCE, stop):
        if message:
            yield message
        if time.monotonic() > deadline:
            break
    deadline = time.monotonic() + UNDER_WAY
    while topic == "block" and (left := subscription.receive(max(deadline - time.monotonic(), 0))):
        yield left


def _line(message: "Message") -> str:
    from softsensor.tables import iso

    if "kind" in message:
        more = {k: v for k, v in message.items() if k not in ("t", "sensor", "kind", "wall")}
        parts = [message["kind"], *(f"{key}={value}" for key, value in more.items())]
    else:
        parts = [_estimate(message, output) for output in message["values"]]
    line = "  ".join([iso(round(message["t"], 3)), message["sensor"], *parts])
    return "".join(char if char.isprintable() else "?" for char in line)


def _estimate(message: "Message", output: str) -> str:
    value, low, high = numbers = [message[part][output] for part in ("values", "low", "high")]
    text = "-" if None in numbers else f"{value:.4g} [{low:.4g}, {high:.4g}]"
    reasons = ", ".join(message.get("reasons", {}).get(output, ()))
    if (chance := message.get("off_spec", {}).get(output)) is not None:
        text += f" {chance:.0%} off spec"
    return f"{output} {text} {message['quality'][output]}" + f" ({reasons})" * bool(reasons)
