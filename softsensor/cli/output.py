"""Results on their way out: tables in the terminal, and checks on where files will go."""

import math
from collections.abc import Iterable, Sequence
from pathlib import Path

import click

from softsensor.errors import ConfigError

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
NEW_FILE = click.Path(dir_okay=False, writable=True, path_type=Path)
SCORES = ("output", "labs", "RMSE", "MAE", "R²", "bias", "coverage", "retrains", "promoted")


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


def print_scores(rows: Iterable[Sequence[object]], *leading: str) -> None:
    """A replay's scores, after any leading columns."""
    click.echo("What was published, against the labs that came later:")
    print_table((*leading, *SCORES), rows)


def _cell(value: object) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "-"
    return printable(f"{value:.4g}" if isinstance(value, float) else str(value))


def printable(text: str) -> str:
    """Names come from files, and must not reach the terminal as control codes."""
    return "".join(char if char.isprintable() else "?" for char in text)
