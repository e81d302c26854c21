"""`softsensor convert`: show what the reader understood, as a clean file."""

from collections import Counter
from pathlib import Path

import click

from softsensor.cli.output import FILE, NEW_FILE, check_destination
from softsensor.cli.reading import by_kind, kind_option, load_history, load_labs, reading_options
from softsensor.data import ReadOptions
from softsensor.errors import ConfigError


@click.command()
@click.argument("files", nargs=-1, required=True, type=FILE)
@click.option("--out", required=True, type=NEW_FILE, help="The clean CSV file to write.")
@kind_option
@reading_options
def convert(files: tuple[Path, ...], out: Path, kind: str | None, reading: ReadOptions) -> None:
    """Turn historian or lab exports into one clean CSV file."""
    check_destination(out, *files)
    if reading.lab_columns or reading.lab_sheet:
        kind = kind or "labs"
    kinds = by_kind(files, kind, reading)
    if len(kinds) > 1:
        raise ConfigError(
            f"{kinds['labs'][0]} seems to hold labs and {kinds['frames'][0]} frames; "
            "convert them one at a time, or say what both hold with --as"
        )
    write = _write_labs if "labs" in kinds else _write_frames
    click.echo(f"Wrote {out}: {write(files, out, reading)}", err=not out.is_file())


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
        + f"\n{np.isnan(frames.values).sum():,} of {counted(frames.values.size, 'value')} missing"
    )


def _write_labs(files: tuple[Path, ...], out: Path, reading: ReadOptions) -> str:
    from softsensor.data import write_labs
    from softsensor.data.notes import counted, quoted
    from softsensor.tables import iso

    labs = load_labs(files, reading)
    if not labs:
        raise ConfigError("no lab results are left; widen --keep-times or --exclude-times")
    write_labs(out, labs)
    counts = Counter(lab.output for lab in labs)
    return (
        f"{counted(len(labs), 'lab result')} sampled from {iso(labs[0].sampled_at)} to "
        f"{iso(labs[-1].sampled_at)}, {sum(lab.reported_at is not None for lab in labs):,} with a "
        "report time\n" + "\n".join(f"{quoted(name)}: {count:,}" for name, count in counts.items())
    )
