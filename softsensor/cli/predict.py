from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import click

from softsensor.cli.output import FILE, NEW_FILE, check_destination
from softsensor.cli.progress import progress_bar
from softsensor.cli.reading import load_history, print_notes, reading_options
from softsensor.data import ReadOptions


@click.command()
@click.argument("bundle", type=FILE)
@click.argument("frames", nargs=-1, required=True, type=FILE)
@click.option("--out", required=True, type=NEW_FILE, help="The predictions file to write.")
@reading_options
def predict(bundle: Path, frames: Sequence[Path], out: Path, reading: ReadOptions) -> None:
    """Predict every output for a file of frames, with no labs."""
    from softsensor.backtest.replay import predict
    from softsensor.data import write_table
    from softsensor.data.notes import counted, listed
    from softsensor.model.bundle import Bundle

    check_destination(out, bundle, *frames)
    model = Bundle.load(bundle)
    reading = replace(reading, aliases={**model.aliases, **reading.aliases})
    reading = replace(reading, grade=reading.grade or model.definition.grade)
    table = load_history(frames, (), (), reading, None).frames
    if absent := [tag for tag in model.tags.measured if tag not in table.tags]:
        print_notes([f"The frames lack {listed(absent)}, so each row counts that as missing."])
    with progress_bar() as progress:
        run = predict(model, table, progress)
    write_table(out, run.times, run.columns())
    click.echo(f"Wrote {counted(len(run.times), 'row')} to {out}.")
