"""Finds the tables in a list of files, leaving out the sheets that hold none."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from softsensor.data.formats import open_grids
from softsensor.data.notes import Notes, listed
from softsensor.data.options import ReadOptions
from softsensor.data.table import Progress, Table
from softsensor.errors import DataError


def open_tables(
    files: Sequence[Path], options: ReadOptions, notes: Notes, labs: bool, progress: Progress | None
) -> Iterator[Table]:
    """Each file's table; for a workbook, that of its one sheet of data or of the chosen sheets."""
    sheet, option = (options.lab_sheet, "--lab-sheet") if labs else (options.sheet, "--sheet")

    def advance(number: int, done: float) -> None:
        if progress:
            progress((number + done) / len(files))

    for number, path in enumerate(map(Path, files)):
        tables, faults = [], {}
        for grid in open_grids(path, sheet, options.encoding):
            try:
                tables.append(Table(grid, options, notes, labs))
            except DataError as fault:
                faults[grid.source] = (len(grid.head), fault)
        if not tables:  # the longest sheet is the one that was meant
            raise max(faults.values(), key=lambda fault: fault[0])[1]
        if len(tables) > 1 and not sheet:
            raise DataError(
                f"{listed([table.source for table in tables])} all hold tables; "
                f"choose one with {option} NAME, or all with {option} '*'"
            )
        notes.count(path.name, len(faults), "sheet", "left out for holding no table", *faults)
        for table in tables:
            table.progress = partial(advance, number)
            yield table
