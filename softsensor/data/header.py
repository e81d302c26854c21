"""Finds a table's header among titles, export details, group names and units."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from softsensor.data.aligned import is_data
from softsensor.data.dates import kind_of_time
from softsensor.data.grid import HEAD_ROWS, Grid, Row
from softsensor.data.numbers import is_number
from softsensor.data.words import UNIT, clean_name, is_called
from softsensor.errors import DataError

SAMPLE_ROWS = 40  # enough to tell what a column holds


@dataclass(frozen=True)
class Header:
    line: int  # the data comes after this line
    names: list[str]
    samples: list[list[str]]  # for each column, some of its filled cells
    rows: list[list[str]]  # the first rows of data, each as wide as the header
    skipped: list[int]  # filled lines above the header
    invented: bool


def find_header(grid: Grid) -> Header:
    filled = [(line, cells) for line, cells in grid.head if any(cells)]
    if not filled:
        raise DataError(f"{grid.source} is empty; export it again")
    first, column = (1, None) if grid.named else _first_data(filled)
    if first >= len(filled):
        raise DataError(
            f"{grid.source} has no rows of data in its first {HEAD_ROWS} lines; "
            "it needs a header row, then rows of times and numbers"
        )
    above = [
        (line, cells)
        for line, cells in filled[:first]
        if column is None or not kind_of_time(_cell(cells, column))
    ]
    data = [cells for _, cells in filled[first:]]
    above = [row for row in above if sum(map(bool, row[1])) > 1 or sum(map(bool, data[0])) <= 2]
    blank = max((n for n, cells in grid.head if not any(cells) and n < filled[first][0]), default=0)
    if above:
        line, titles = max(above, key=lambda row: _merit(row, column, blank))
        names = [clean_name(title) for title in titles]
        names[0] = names[0].lstrip("#% ") if column == 0 else names[0]
    else:
        line = filled[first][0] - 1
        names = [f"column_{i + 1}" for i in range(max(map(len, data)))]
    rows = [[_cell(cells, i) for i in range(len(names))] for cells in data]
    columns = ([cell for cell in column if cell] for column in zip(*rows, strict=True))
    samples = [cells[:: 1 + len(cells) // SAMPLE_ROWS] for cells in columns]
    for i in range(1, len(names)):  # a tag's name above its times, and none above its values
        over_times = samples[i - 1] and kind_of_time(samples[i - 1][0]) and samples[i]
        if not names[i] and over_times and not _says_time(names[i - 1]):
            names[i - 1 : i + 1] = "", names[i - 1]
    skipped = [number for number, _ in filled if number < line + (not above)]
    return Header(line, names, samples, rows, skipped, not above)


def _says_time(name: str) -> bool:
    return is_called("time", name) or is_called("sampled", name)


def _cell(cells: Sequence[str], column: int) -> str:
    return cells[column] if column < len(cells) else ""


def _first_data(rows: list[Row]) -> tuple[int, int | None]:
    """The first row of data, and a column that holds its time."""
    spread = rows[::-1][:: 1 + len(rows) // 12]
    timed = Counter(i for _, cells in spread for i, cell in enumerate(cells) if kind_of_time(cell))
    numeric = sum(any(map(is_number, cells)) for _, cells in spread)
    for column, count in timed.most_common(1):
        if 3 * count >= numeric:
            dated = [i for i, (_, cells) in enumerate(rows) if kind_of_time(_cell(cells, column))]
            return next((i for i in dated if any(map(is_number, rows[i][1]))), dated[0]), column
    for i, (_, cells) in enumerate(rows):
        numbers, texts = sum(map(is_data, cells)), sum(map(bool, cells))
        is_detail = texts <= 2 and numbers < texts and not is_data(cells[0])  # "Interval, 60"
        if numbers and not is_detail and (3 * numbers >= texts or is_data(cells[0])):
            return i, None
    return next((i for i, row in enumerate(rows) if any(map(is_data, row[1]))), len(rows)), None


def _merit(row: Row, time_column: int | None, last_blank: int) -> tuple[int, ...]:
    """A header names the most columns; ties go to one that says "time", then to the first."""
    line, cells = row
    names = [c for i, c in enumerate(cells) if c and i != time_column and not UNIT.fullmatch(c)]
    names = [name for name in names if name.lower() != "value"]
    distinct = len(set(names))
    timed = any(map(_says_time, cells))
    worded = not any(map(is_number, names))
    return (
        (len(names) if distinct > 1 else distinct) + timed,
        timed,
        worded,
        distinct,
        line > last_blank,
    )
