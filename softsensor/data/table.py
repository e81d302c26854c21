"""One table of a file, read block by block into times and numbers."""

from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from mmap import mmap
from typing import TypeVar

import numpy as np
import polars as pl

from softsensor.data.censoring import signed
from softsensor.data.grade_cells import with_codes
from softsensor.data.grid import Grid
from softsensor.data.header import find_header
from softsensor.data.layout import find_layout
from softsensor.data.lookout import Lookout
from softsensor.data.notes import Notes, counted, listed, quoted
from softsensor.data.numbers import Numbers, is_number
from softsensor.data.options import ReadOptions
from softsensor.data.times import Times, joined
from softsensor.data.timing import Group, When
from softsensor.data.titles import is_unit_title, units_in_titles
from softsensor.data.units import Units
from softsensor.data.words import SWITCH, clean_name
from softsensor.errors import DataError
from softsensor.tables import Array

UNIT_ROWS = 3  # below the names, within which a row of units is looked for

Progress = Callable[[float], None]
T = TypeVar("T")


class _Misjudged(Exception):
    """Later rows have changed the layout, so what was read so far is of no use."""


class Table:
    def __init__(self, grid: Grid, options: ReadOptions, notes: Notes, labs: bool) -> None:
        self.grid, self.source, self.options, self.notes = grid, grid.source, options, notes
        self.header, self._labs = find_header(grid), labs
        self.names = self.header.names
        self.layout = find_layout(self.source, self.header, options, labs)
        self.progress: Progress = lambda done: None
        self._lookout = Lookout(self.layout, grid.head[-1][0])
        self._units = Units(self.source, notes, convert=not labs)

    def read(self, reader: Callable[["Table"], T]) -> T:
        """What the reader makes of the blocks. It starts again if they change the layout."""
        while True:
            restore = self.notes.checkpoint()
            self._start()
            try:
                return reader(self)
            except _Misjudged:
                restore()

    def _start(self) -> None:
        source, grid, options, notes = self.source, self.grid, self.options, self.notes
        self._times = Times(source, self._all_times, options, notes, grid.from_1904)
        self._dates: dict[When, str | None] = {}  # the last date of the block before
        self._rows = self._unread = 0
        self._first_unread = ""
        columns = [str(i) for group in self.layout.groups for i in group.columns]
        scan = (block[columns] for block, _ in self._raw_blocks())
        self._numbers = Numbers(source, scan, grid.separator == ";", options, notes, self._units)

    def _raw_blocks(self) -> Iterator[tuple[pl.DataFrame, float]]:
        return self.grid.blocks(self.header.line, len(self.names))

    def _reconsider(self, block: pl.DataFrame) -> None:
        if rows := self._lookout.news(block):
            self.header, before = self.header.with_rows(rows), self.layout
            self.layout = find_layout(self.source, self.header, self.options, self._labs)
            if self.layout != before:
                raise _Misjudged

    def blocks(self) -> Iterator[pl.DataFrame]:
        """The rows below the header. What is odd about the table as a whole is noted here."""
        header, unused = self.header, set[int]()
        lines = (f"line {line}" for line in header.skipped)
        self.count(len(header.skipped), "row", "above the header left out", *lines)
        if header.invented:
            self.notes.say(self.source, "there is no header, so columns are named by their number")
        if self.layout.summary:
            self.notes.say(self.source, self.layout.summary)
        if "tag" not in self.layout.roles:
            columns = [i for group in self.layout.groups for i in group.columns]
            rows = [cells for line, cells in self.grid.head if line <= header.line + UNIT_ROWS]
            self.notes.title_units |= units_in_titles(self.names, columns, rows)
        named = max((i + 1 for i, name in enumerate(self.names) if name), default=0)
        respellings = self._switches() | self._signs()
        for block, done in self._raw_blocks():
            self._reconsider(block)
            unused.update(i for i in self.layout.unused if block[str(i)].count())
            short = block["line"].filter((block["cells"] > 1) & (block["cells"] < named))
            fate = "with fewer cells than the header, the last ones taken as empty"
            self.count(len(short), "row", fate, *(f"line {line}" for line in short[:3]))
            if (grade := self.layout.grade) is not None:
                block = block.with_columns(with_codes(block[str(grade)]))
            yield block.with_columns(**respellings)
            self.progress(done)
        if self.layout.doubt:
            raise DataError(f"{self.source}: {self.layout.doubt}")
        if unused:
            names = [self.names[i] or f"unnamed column {i + 1}" for i in sorted(unused)]
            self.notes.say(self.source, f"not used: {listed(names)}")
        if self._unread > max(2, self._rows // 10) or (self._unread and not self._rows):
            raise DataError(
                f"{self.source}: {counted(self._unread, 'row')} with a time that cannot be read, "
                f"such as {self._first_unread}; write times as 2024-03-12 06:00"
            )

    def _switches(self) -> dict[str, pl.Expr]:
        """On and off as 1 and 0, in columns of nothing else. An analyser that is off is not 0."""
        switches = {}
        for i in (i for group in self.layout.groups for i in group.columns):
            states = {SWITCH.get(cell.lower()) for cell in self.header.samples[i]}
            if "1" in states and None not in states and i != self.layout.grade:
                self.count(1, "column", "of states read as 1 and 0", quoted(self.names[i]))
                cells = pl.col(str(i)).str.strip_chars().str.to_lowercase()
                switches[str(i)] = cells.replace(SWITCH)
        return switches

    def _signs(self) -> dict[str, pl.Expr]:
        """The values that have a column of signs, with these written before them."""
        signs = {}
        for (kind, value), columns in self.layout.details.items():
            if kind == "qualifier":
                cells = (pl.col(str(i)) for i in (value, *columns))
                signs[str(value)] = reduce(signed, cells)
        return signs

    def count(self, count: int, noun: str, fate: str, *examples: str) -> None:
        self.notes.count(self.source, count, noun, fate, *examples)

    def timed(self, block: pl.DataFrame, group: Group) -> pl.DataFrame:
        """The rows that have a time, with the columns `time` and `zoned` added."""
        if not group.when:
            return self._spaced(block, group)
        rows = block.hstack(self.stamps(block, group.when))
        if rows["time"].has_nulls():
            self._explain(rows.filter(pl.col("time").is_null()), group)
            rows = rows.filter(pl.col("time").is_not_null())
        self._rows += len(rows)
        return rows

    def stamps(self, block: pl.DataFrame, when: When) -> pl.DataFrame:
        texts = text_of(block, when[0])
        if len(when) > 1:
            # People write the date once, on the first row of each day.
            dates = pl.concat([pl.Series([self._dates.get(when)], dtype=pl.String), texts])
            dates = dates.forward_fill()[1:]
            self._dates[when] = dates[-1] if len(dates) else None
            texts = joined(dates, text_of(block, when[1]))
        stamps = self._times.read(texts, " ".join(self.names[i] for i in when))
        if "zone" not in self.layout.roles:
            return stamps
        zones = text_of(block, self.layout.roles["zone"]).set(stamps["time"].is_null(), None)
        return self._times.in_zones(stamps, zones)

    def _all_times(self) -> Iterator[pl.Series]:
        whens = [*(group.when for group in self.layout.groups), self.layout.reported]
        for block, _ in self._raw_blocks():
            yield pl.concat([text_of(block, when[0]) for when in whens if when])

    def _spaced(self, block: pl.DataFrame, group: Group) -> pl.DataFrame:
        """Time a table that has no time column: each row is one period after the last."""
        lone = len(self.names) == 1  # in a single column, a blank line is a missing value
        rows = block.filter((pl.col("cells") > 1) | pl.col("0").is_not_null() | lone)
        self.count(len(block) - len(rows), "empty row", "left out")
        top = [str(rows[str(i)][0]) for i in group.columns] if len(rows) and not self._rows else []
        if any(map(is_unit_title, top)) and not any(map(is_number, top)):
            self.count(1, "row", "of units left out")
            rows = rows[1:]
        steps = np.arange(self._rows, self._rows + len(rows))
        self._rows += len(rows)
        return rows.with_columns(time=steps * float(self.options.period or 0), zoned=True)

    def _explain(self, rows: pl.DataFrame, group: Group) -> None:
        stamp = pl.concat_str(map(str, group.when), separator=" ", ignore_nulls=True)
        cells = [pl.col(str(i)).cast(pl.String).str.strip_chars() for i in group.columns]
        rows = rows.with_columns(stamp=stamp.str.strip_chars())
        used = rows.filter(
            pl.any_horizontal(pl.col("stamp") != "", *(cell != "" for cell in cells))
        )
        self.count(len(rows) - len(used), "empty row", "left out")
        title = " ".join(self.names[i] for i in group.when).strip()
        for row in used.filter((pl.col("stamp") == title) & bool(title)).iter_rows(named=True):
            if any(clean_name(str(row[str(i)] or "")) != self.names[i] for i in group.columns):
                raise DataError(
                    f"{self.source}, line {row['line']}: another table starts here, with other "
                    "columns; put each table in a file of its own"
                )
        firsts = used.select("stamp", "line")[:3].rows()
        places = [f"{quoted(text)} at line {n}" if text else f"line {n}" for text, n in firsts]
        self.count(len(used), "row", "left out for having no time that can be read", *places)
        numeric = pl.any_horizontal(False, *(cell.str.contains(r"^\W*\d") for cell in cells))
        worded = pl.col("stamp").str.contains(r"^\D*\pL\D*$")  # "Total", "Average"
        lost = used.filter(numeric & ~worded.fill_null(False))
        if len(lost) and not self._unread:
            self._first_unread = f"{quoted(lost['stamp'][0] or '')} at line {lost['line'][0]}"
        self._unread += len(lost)

    def series(self, rows: pl.DataFrame, column: int) -> pl.Series:
        """The name in the file of the tag or output that each value of a column belongs to."""
        tag = self.layout.roles.get("tag")
        if tag is None or column == self.layout.grade:
            names = pl.repeat(self.names[column], len(rows), eager=True)
        else:
            names = text_of(rows, tag)
        places = self.layout.points if column != self.layout.grade else []
        for points in (text_of(rows, i) for i in reversed(places)):
            names = (points + " ").fill_null("") + names
        return names

    def numbers(self, rows: pl.DataFrame, columns: Sequence[int]) -> Array:
        """These columns as numbers, one row of the result for each column."""
        values = _empty(len(columns), len(rows))
        types = rows.schema
        for dtype in (pl.String, pl.Float64):
            alike = [n for n, i in enumerate(columns) if types[str(i)] == dtype]
            if alike and len(rows):

                def place(cell: int, alike: list[int] = alike) -> str:
                    column, row = divmod(cell, len(rows))
                    name = self.names[columns[alike[column]]]
                    return f"line {rows['line'][row]}, column {quoted(name)}"

                def series(alike: list[int] = alike) -> pl.Series:
                    return pl.concat([self.series(rows, columns[n]) for n in alike])

                cells = pl.concat([rows[str(columns[n])] for n in alike])
                values[alike] = self._numbers.read(cells, place, series).reshape(len(alike), -1)
        for column, numbers in zip(columns, values, strict=True):
            for i in self.layout.about(column, "unit")[:1]:
                self._to_one_unit(rows, column, i, numbers)
        return values

    def _to_one_unit(self, rows: pl.DataFrame, column: int, unit: int, numbers: Array) -> None:
        keys = {unit, *self.layout.points, self.layout.roles.get("tag", unit)}
        read = ~np.isnan(numbers)
        rows = rows.select(map(str, keys)).filter(read)
        few = rows.unique()
        series, units = self.series(few, column), text_of(few, unit)
        if series.is_duplicated().any() or (self._units.factors(series, units) != 1).any():
            series, units = self.series(rows, column), text_of(rows, unit)
            numbers[read] *= self._units.factors(series, units).to_numpy()


def _empty(rows: int, columns: int) -> Array:
    """A large array gets its own pages, as the heap would not hand freed blocks back."""
    size = 8 * rows * columns
    return np.ndarray((rows, columns), buffer=mmap(-1, size) if size > 1 << 20 else None)


def text_of(block: pl.DataFrame, column: int) -> pl.Series:
    cells = block[str(column)]
    if cells.dtype == pl.Float64:  # the id 1042, in a typed column that has gaps
        return cells.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    cells = cells.str.strip_chars()
    return cells.replace("", None) if (cells == "").any() else cells
