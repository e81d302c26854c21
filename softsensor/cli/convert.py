"""`softsensor convert`: show what the reader understood, as a clean file."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

import click

from softsensor.cli.reading import load_history, print_notes, reading_options
from softsensor.data import ReadOptions
from softsensor.errors import ConfigError


@click.command()
@click.argument("files", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option(
    "--out",
    required=True,
    type=click.Path(dir_okay=False, path_type=Path),
    help="The clean CSV file to write.",
)
@click.option(
    "--as",
    "kind",
    type=click.Choice(["frames", "labs"]),
    help="What the files hold. By default their column names decide.",
)
@reading_options
def convert(files: tuple[Path, ...], out: Path, kind: str | None, reading: ReadOptions) -> None:
    """Turn historian or lab exports into one clean CSV file."""
    if out.is_file() and any(file.exists() and out.samefile(file) for file in files):
        raise ConfigError(f"--out {out} is one of the files to read; give another name")
    write = _write_labs if (kind or _kind(files, reading)) == "labs" else _write_frames
    click.echo(f"Wrote {out}: {write(files, out, reading)}", err=not out.is_file())


def _kind(files: tuple[Path, ...], reading: ReadOptions) -> str:
    from softsensor.data import is_lab_file

    if reading.lab_columns or reading.lab_sheet:
        return "labs"
    kinds = {"labs" if is_lab_file(file, reading) else "frames": file for file in files}
    if len(kinds) > 1:
        raise ConfigError(
            f"{kinds['labs']} seems to hold labs and {kinds['frames']} frames; "
            "convert them one at a time, or say what both hold with --as"
        )
    return next(iter(kinds))


def _write_frames(files: tuple[Path, ...], out: Path, reading: ReadOptions) -> str:
    import numpy as np

    from softsensor.data import write_table
    from softsensor.data.durations import format_duration
    from softsensor.data.notes import counted, listed
    from softsensor.tables import iso

    frames = load_history(files, (), (), reading, None).frames
    write_table(out, frames.times, dict(zip(frames.tags, frames.values.T, strict=True)))
    steps = np.diff(frames.times)
    return (
        f"{counted(len(frames), 'frame')} from {iso(frames.times[0])} to {iso(frames.times[-1])}"
        + (f", typically {format_duration(float(np.median(steps)))} apart" if len(steps) else "")
        + f"\n{counted(len(frames.tags), 'tag')}: {listed(list(frames.tags))}"
        + f"\n{np.isnan(frames.values).sum():,} of {frames.values.size:,} values are missing"
    )


def _write_labs(files: tuple[Path, ...], out: Path, reading: ReadOptions) -> str:
    from softsensor.data import read_labs, write_labs
    from softsensor.data.notes import counted, quoted
    from softsensor.tables import iso

    sheet, columns = reading.lab_sheet or reading.sheet, reading.lab_columns or reading.columns
    labs, notes = read_labs(files, replace(reading, lab_sheet=sheet, lab_columns=columns))
    print_notes(notes)
    if not labs:
        raise ConfigError("no lab results are left; widen --keep-times or --exclude-times")
    write_labs(out, labs)
    counts = Counter(lab.output for lab in labs)
    return (
        f"{counted(len(labs), 'lab result')} sampled from {iso(labs[0].sampled_at)} to "
        f"{iso(labs[-1].sampled_at)}, {sum(lab.reported_at is not None for lab in labs):,} with a "
        "report time\n" + "\n".join(f"{quoted(name)}: {count:,}" for name, count in counts.items())
    )
