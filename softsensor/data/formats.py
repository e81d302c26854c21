"""Opens a file by what it holds, whatever it is called: workbook, Parquet or text."""

from collections.abc import Iterator
from pathlib import Path

import polars as pl
import polars.selectors as cs

from softsensor.data.grid import BLOCK_CELLS, HEAD_ROWS, Grid, head_of
from softsensor.data.text import text_grid
from softsensor.data.workbooks import sheet_grids
from softsensor.errors import DataError


def open_grids(path: Path, sheet: str | None, encoding: str | None) -> list[Grid]:
    """One grid a file, or one for each chosen sheet of a workbook."""
    if not path.is_file():
        problem = "is not a regular file" if path.exists() else "does not exist"
        raise DataError(f"{path} {problem}; name the exported files, such as exports/*.csv")
    try:
        with path.open("rb") as file:
            magic = file.read(4)
        if magic in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
            return sheet_grids(path, sheet)
        if magic.startswith(b"\x1f\x8b"):
            raise DataError(f"{path.name} is compressed; unpack it first")
        return [_parquet(path) if magic == b"PAR1" else text_grid(path, encoding)]
    except pl.exceptions.PolarsError as error:
        raise DataError(
            f"{path.name} cannot be opened ({str(error).splitlines()[0]}); export it again"
        ) from None
    except OSError as error:
        raise DataError(f"cannot read {path}: {error.strerror or error}") from None


def _parquet(path: Path) -> Grid:
    scan = pl.scan_parquet(path, glob=False).select(~(cs.nested() | cs.binary() | cs.duration()))
    names = scan.collect_schema().names()
    height = scan.select(pl.len()).collect().item()
    scan = scan.select(pl.nth(i).alias(str(i)) for i in range(len(names)))
    floats = cs.float() | cs.decimal()
    scan = scan.with_columns(floats.cast(pl.Float64), (~floats).cast(pl.String))

    def blocks(after: int, width: int) -> Iterator[tuple[pl.DataFrame, float]]:
        step = 1 + 4 * BLOCK_CELLS // (width + 16)
        for start in range(0, height, step):
            try:
                block = scan.slice(start, step).collect()
            except pl.exceptions.PolarsError:
                raise DataError(f"{path.name} is damaged; export it again") from None
            lines = pl.int_range(pl.len()) + start + 2
            yield block.with_columns(line=lines, cells=width), (start + len(block)) / height

    top = scan.head(HEAD_ROWS).collect().fill_nan(None).cast(pl.String).fill_null("").rows()
    return Grid(path.name, head_of(path.name, enumerate([names, *top], 1)), blocks, named=True)
