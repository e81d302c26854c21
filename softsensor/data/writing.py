"""Clean CSV files, written whole or not at all."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from softsensor.errors import DataError
from softsensor.files import replacing
from softsensor.tables import Lab

# A spreadsheet runs a cell that starts like this. An apostrophe in front keeps it text; text that
# already has apostrophes there gets one more, so that the reader can always take one off.
FORMULA = r"'*[=+\-@\t\r]"


def write_table(path: Path | str, times: np.ndarray, columns: Mapping[str, np.ndarray]) -> None:
    """Write `time`, then the columns. NaN is written as an empty cell."""
    if "time" in columns:
        raise DataError("a column is named 'time', as the times are; rename it with --alias")
    write_columns(Path(path), {"time": _iso(times), **columns})


def write_labs(path: Path | str, labs: Sequence[Lab]) -> None:
    """Write the clean labs file. A column that would say nothing is left out."""
    signs = {"below": "<", "above": ">", None: ""}
    columns = {
        "sampled_at": _iso(np.array([lab.sampled_at for lab in labs])),
        "reported_at": _iso(np.array([lab.reported_at for lab in labs], dtype=float)),
        "output": pl.Series([lab.output for lab in labs], dtype=pl.String),
        "value": pl.Series([lab.value for lab in labs], dtype=pl.Float64),
        "id": pl.Series([lab.id for lab in labs], dtype=pl.String),
        "revision": pl.Series([lab.revision or None for lab in labs]),
        "qualifier": pl.Series([signs[lab.censored] or None for lab in labs]),
        "withdrawn": pl.Series([lab.withdrawn or None for lab in labs]),
    }
    if columns["revision"].count():
        columns["revision"] = columns["revision"].fill_null(0)
    write_columns(Path(path), {name: column for name, column in columns.items() if column.count()})


def _iso(times: np.ndarray) -> pl.Series:
    microseconds = pl.Series(np.round(np.asarray(times, dtype=float) * 1e6), nan_to_null=True)
    return microseconds.cast(pl.Int64).cast(pl.Datetime("us")).dt.strftime("%FT%T%.fZ")


def _cells(column: np.ndarray | pl.Series) -> pl.Series:
    if isinstance(column, np.ndarray) and column.dtype == object:
        column = pl.Series(column.tolist())
    cells = pl.Series(column, nan_to_null=True)
    if cells.dtype != pl.String:
        return cells
    return cells.str.replace(f"^({FORMULA})", "'$1").replace("", None)


def write_columns(path: Path, columns: Mapping[str, np.ndarray | pl.Series]) -> None:
    table = pl.DataFrame(
        {
            f"'{name}" if re.match(FORMULA, name) else name: _cells(column)
            for name, column in columns.items()
        }
    )
    with replacing(path, DataError) as file:
        table.write_csv(file)
