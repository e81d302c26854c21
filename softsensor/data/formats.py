"""Opens a file by what it holds, whatever it is called: workbook, Parquet or text."""

import re
from collections.abc import Iterator
from datetime import datetime, time, timedelta
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile, is_zipfile

import polars as pl
import polars.selectors as cs
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook

from softsensor.data.grid import BLOCK_CELLS, HEAD_ROWS, Grid, Row, block_of, head_of
from softsensor.data.notes import listed
from softsensor.data.numbers import EITHER
from softsensor.data.options import matches
from softsensor.data.text import text_grid
from softsensor.errors import DataError

LARGEST_WORKBOOK = 2_000_000_000  # bytes unpacked; unlike other files, a sheet is loaded whole


def open_grids(path: Path, sheet: str | None, encoding: str | None) -> list[Grid]:
    """One grid a file, or one for each chosen sheet of a workbook."""
    if not path.is_file():
        problem = "is not a regular file" if path.exists() else "does not exist"
        raise DataError(f"{path} {problem}; name the exported files, such as exports/*.csv")
    try:
        with path.open("rb") as file:
            magic = file.read(4)
        if magic in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
            return _sheets(path, sheet)
        if magic.startswith(b"\x1f\x8b"):
            raise DataError(f"{path.name} is compressed; unpack it first")
        return [_parquet(path) if magic == b"PAR1" else text_grid(path, encoding)]
    except (BadZipFile, CalamineError, pl.exceptions.PolarsError) as error:
        raise DataError(
            f"{path.name} cannot be opened ({str(error).splitlines()[0]}); "
            "export it again as CSV, Parquet or a workbook with no password"
        ) from None
    except OSError as error:
        raise DataError(f"cannot read {path}: {error.strerror or error}") from None


def _sheets(path: Path, pattern: str | None) -> list[Grid]:
    if is_zipfile(path):
        with ZipFile(path) as archive:
            if sum(part.file_size for part in archive.infolist()) > LARGEST_WORKBOOK:
                raise DataError(f"{path.name} unpacks to over 2 GB; export it as CSV or Parquet")
    with path.open("rb") as file:
        book = CalamineWorkbook.from_filelike(file)
    names = [name for name in book.sheet_names if matches(pattern or "*", name)]
    if not names:
        raise DataError(f"{path.name} has no sheet {pattern!r}; it has {listed(book.sheet_names)}")
    read = partial(book.get_sheet_by_name, load_merged_cells=False)
    several = len(book.sheet_names) > 1
    return [_sheet(f"{path.name} [{name}]" if several else path.name, read(name)) for name in names]


def _sheet(source: str, sheet: CalamineSheet) -> Grid:
    def rows(after: int) -> Iterator[Row]:
        numbered = enumerate(sheet.iter_rows() if sheet.height else (), 1)
        return ((line, list(map(_text, cells))) for line, cells in islice(numbered, after, None))

    def blocks(after: int, width: int) -> Iterator[tuple[pl.DataFrame, float]]:
        remaining = rows(after)
        while part := list(islice(remaining, 1 + BLOCK_CELLS // 4 // width)):
            yield block_of(source, part, width), part[-1][0] / (sheet.total_height + 1)

    return Grid(source, head_of(source, rows(0)), blocks)


def _text(cell: Any) -> str:
    if isinstance(cell, float):
        text = repr(cell).removesuffix(".0")
        return text + "0" if re.fullmatch(EITHER, text) else text  # 1.2340 has one meaning
    if isinstance(cell, timedelta) and timedelta(0) <= cell < timedelta(1):
        cell = (datetime.min + cell).time()
    return cell.isoformat() if isinstance(cell, datetime | time) else str(cell)


def _parquet(path: Path) -> Grid:
    scan = pl.scan_parquet(path, glob=False).select(~(cs.nested() | cs.binary() | cs.duration()))
    names = scan.collect_schema().names()
    height = scan.select(pl.len()).collect().item()
    scan = scan.select(pl.nth(i).alias(str(i)) for i in range(len(names)))
    floats = cs.float() | cs.decimal()
    scan = scan.with_columns(floats.cast(pl.Float64), (~floats).cast(pl.String))

    def blocks(after: int, width: int) -> Iterator[tuple[pl.DataFrame, float]]:
        step = 1 + 8 * BLOCK_CELLS // (width + 16)
        for start in range(0, height, step):
            try:
                block = scan.slice(start, step).collect()
            except pl.exceptions.PolarsError:
                raise DataError(f"{path.name} is damaged; export it again") from None
            lines = pl.int_range(pl.len()) + start + 2
            yield block.with_columns(line=lines, cells=width), (start + len(block)) / height

    top = scan.head(HEAD_ROWS).collect().fill_nan(None).cast(pl.String).fill_null("").rows()
    return Grid(path.name, head_of(path.name, enumerate([names, *top], 1)), blocks, named=True)
