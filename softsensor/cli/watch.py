import json
import math
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress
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
    from softsensor.bridges.recording import recording

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sensors = client.status(sensor)["sensors"] if out or sensor else {}
    with ExitStack() as stack, suppress(KeyboardInterrupt):
        record = None
        if out:
            if len(sensors) > 1:
                raise ConfigError("a file holds one sensor; choose it with --sensor")
            check_destination(out)
            ((sensor, status),) = sensors.items()
            record = stack.enter_context(recording(out, list(status["outputs"])))
        seen = 0
        for message in _messages(client, sensor, duration):
            if record and "kind" not in message:
                record(message)
            else:
                click.echo(json.dumps(message) if as_json else _line(message))
            if (seen := seen + ("kind" not in message)) == count:
                break


def _messages(client: "Client", sensor: str | None, duration: float) -> Iterator["Message"]:
    from softsensor.bridges.outbound import follow

    subscription = client.subscribe(sensor, ("prediction", "event"))
    click.echo("Watching.", err=True)
    deadline = time.monotonic() + duration
    for message in follow(subscription, SILENCE, threading.Event()):
        if time.monotonic() > deadline:
            return
        if message and message.get("kind") != "heartbeat":
            yield message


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
    return f"{output} {text} {message['quality'][output]}" + f" ({reasons})" * bool(reasons)
