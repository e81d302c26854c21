from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import click

from softsensor.cli.output import FILE, NEW_FILE, check_destination
from softsensor.cli.progress import progress_bar
from softsensor.cli.reading import print_notes, reading_options
from softsensor.data import ReadOptions


@click.command()
@click.argument("bundle", type=FILE)
@click.argument("frames", nargs=-1, required=True, type=FILE)
@click.option("--out", required=True, type=NEW_FILE, help="The predictions file to write.")
@reading_options
def predict(bundle: Path, frames: Sequence[Path], out: Path, reading: ReadOptions) -> None:
    """Predict every output for a file of frames, with no labs."""
    from softsensor.backtest.replay import replay
    from softsensor.data import read_frames, write_table
    from softsensor.model.bundle import Bundle

    check_destination(out, bundle, *frames)
    model = Bundle.load(bundle)
    table, notes = read_frames(
        frames, replace(reading, aliases={**model.aliases, **reading.aliases})
    )
    if absent := [tag for tag in model.tags.names if tag not in table.tags]:
        notes.append(f"The frames lack {', '.join(absent)}, so each row counts that as missing.")
    print_notes(notes)
    with progress_bar() as progress:
        run = replay(model, table, progress=progress)
    write_table(out, run.times, run.columns())
    click.echo(f"Wrote {len(run.times)} rows to {out}.")
