"""Results on their way out: tables in the terminal, and checks on where files will go."""

import math
from collections.abc import Iterable, Sequence
from pathlib import Path

import click

from softsensor.errors import ConfigError

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
NEW_FILE = click.Path(dir_okay=False, writable=True, path_type=Path)


def check_destination(out: Path, *inputs: Path) -> None:
    """Fail before the work, not after it."""
    if not out.parent.is_dir():
        raise ConfigError(f"cannot write {out}: there is no folder {out.parent}")
    if out.exists() and any(out.samefile(each) for each in inputs):
        raise ConfigError(f"{out} is one of the inputs; choose another name")


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Numbers go to the right. Cells are never cut or wrapped, so the table survives a pipe."""
    rows = list(rows)
    cells = [list(header), *([_cell(value) for value in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    right = [any(isinstance(row[i], int | float) for row in rows) for i in range(len(header))]
    for line in cells:
        padded = zip(line, widths, right, strict=True)
        click.echo("  ".join(t.rjust(n) if r else t.ljust(n) for t, n, r in padded).rstrip())


def _cell(value: object) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "-"
    text = f"{value:.4g}" if isinstance(value, float) else str(value)
    return "".join(char if char.isprintable() else "?" for char in text)
