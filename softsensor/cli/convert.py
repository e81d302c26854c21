"""`softsensor convert`: show what the reader understood, as a clean file."""

from pathlib import Path

import click

from softsensor.cli.reading import load_history, reading_options
from softsensor.data import ReadOptions


@click.command()
@click.argument("files", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--out", required=True, type=click.Path(dir_okay=False, path_type=Path))
@reading_options
def convert(files: tuple[Path, ...], out: Path, reading: ReadOptions) -> None:
    """Turn historian or lab exports into one clean CSV file."""
    from softsensor.data import write_table

    frames = load_history(files, (), (), reading, None).frames
    write_table(out, frames.times, dict(zip(frames.tags, frames.values.T, strict=True)))
