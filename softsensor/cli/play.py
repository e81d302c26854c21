import math
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from softsensor.cli.connection import client_options
from softsensor.cli.output import FILE
from softsensor.cli.progress import progress_bar
from softsensor.cli.reading import (
    DURATION,
    load_history,
    output_names,
    print_notes,
    reading_options,
)
from softsensor.data import ReadOptions
from softsensor.errors import ConfigError

if TYPE_CHECKING:
    from softsensor.client import Client


def _speed(ctx: Any, param: Any, given: str) -> float:
    try:
        if (speed := math.inf if given == "max" else float(given.removesuffix("x"))) >= 1e-3:
            return speed
    except ValueError:
        pass
    raise click.BadParameter("give a multiple of real time, such as 1 or 60, or max")


@click.command()
@click.argument("files", metavar="FRAMES...", nargs=-1, required=True, type=FILE)
@click.option("--labs", multiple=True, type=FILE, help="A file of lab results.")
@click.option("--outputs", metavar="A,B", help="Columns of FRAMES, or labs, to send as labs.")
@click.option("--lab-delay", type=DURATION, help="From sample to report, if files do not say.")
@click.option("--from", "start", metavar="TIME", help="Start here, as after --train-until TIME.")
@click.option("--speed", default="max", callback=_speed, help="Times real time, or max [max].")
@click.option("--sensor", metavar="NAME", help="Send labs to this sensor alone.")
@client_options("frames", "control", timeout=60.0)
@reading_options
def play(
    client: "Client",
    files: Sequence[Path],
    labs: Sequence[Path],
    outputs: str | None,
    lab_delay: float | None,
    start: str | None,
    speed: float,
    sensor: str | None,
    reading: ReadOptions,
) -> None:
    """Stream history files to a running process, with each lab at its report time."""
    from softsensor.backtest.replay import require_report_times, unseen
    from softsensor.bridges.playing import play
    from softsensor.data import parse_time

    since = parse_time(start, reading) if start else -math.inf
    history = load_history(files, labs, output_names(outputs), reading, lab_delay)
    require_report_times(history.labs)
    frames = history.frames.between(since)
    if not len(frames):
        raise ConfigError(f"no frames come after --from {start}; choose earlier")
    with progress_bar() as progress:
        played = play(client, frames, unseen(history.labs, since), speed, sensor, progress)
    print_notes(played.notes)
    print_notes(
        [f"{count} labs rejected: {why}." for why, count in played.rejections.most_common(5)]
    )
    states = ", ".join(f"{count} {state}" for state, count in played.receipts.most_common())
    sent = f"Sent {len(frames)} frames and {played.receipts.total()} labs"
    click.echo(f"{sent}: {states}." if states else f"{sent}.")
