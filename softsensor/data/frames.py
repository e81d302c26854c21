"""Historian tables, wide or long, as pieces of history."""

from collections import Counter, defaultdict, deque
from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from softsensor.data.censoring import split_limits
from softsensor.data.grade_cells import with_codes
from softsensor.data.merging import Piece
from softsensor.data.notes import listed, quoted
from softsensor.data.options import matches
from softsensor.data.quality import Quality
from softsensor.data.sources import Sources
from softsensor.data.table import Table
from softsensor.data.timing import Group
from softsensor.data.words import clean_name
from softsensor.data.zones import refuse_repeated_hour, to_utc
from softsensor.errors import DataError
from softsensor.tables import Array

LIMIT = "\0limit"  # after an output's name: its column of what `split_limits` gives


class _Part(NamedTuple):
    """Values that wait for their times, which are settled only once the whole table is read."""

    block: int
    tags: tuple[str, ...]
    values: Array


class Collector:
    """Gathers the pieces of many tables. `outputs` are kept apart, and `answers` left out."""

    def __init__(self, outputs: Collection[str] = (), answers: Collection[str] = ()) -> None:
        self.outputs, self.answers = outputs, {name.casefold() for name in answers}
        self.inputs: list[Piece] = []
        self.results: list[Piece] = []
        self.tags: dict[str, str | None] = {}  # every name met, and the tag it became
        self._sources = Sources()
        self._ends: dict[tuple[str, ...], float] = {}

    def add(self, table: Table) -> None:
        met = self.tags

        def pieces(table: Table) -> list[Piece]:
            self.tags, layout = dict(met), table.layout
            return list(
                (self._long if "tag" in layout.roles or layout.points else self._wide)(table)
            )

        read = table.read(pieces)
        self._sources.check(table, [piece.times for piece in read])
        for piece in read:
            (self.results if piece.tags[0] in self.outputs else self.inputs).append(piece)

    def _tag(self, table: Table, name: str) -> str | None:
        if name not in self.tags:
            alias = table.options.aliases.get(name, name)
            tag = alias if alias in self.outputs else table.options.tag_for(name)
            if tag is None:
                table.count(1, "tag", "left out by --tags or --exclude-tags", quoted(name))
            elif tag.casefold() in self.answers:
                fate = "left out for having a lab output's name, which would give the answer away"
                table.count(1, "tag", fate, quoted(tag))
                tag = None
            self.tags[name] = tag
        return self.tags[name]

    def _wide(self, table: Table) -> Iterator[Piece]:
        groups, quality, tags = table.layout.groups, Quality(table), self._column_tags(table)
        stamps: list[list[pl.DataFrame]] = [[] for _ in groups]
        parts: list[deque[_Part]] = [deque() for _ in groups]
        filled: set[str] = set()
        numeric: set[str] = set()
        for number, block in enumerate(table.blocks()):
            for group, times, read in zip(groups, stamps, parts, strict=True):
                rows = table.timed(block, group)
                times.append(rows.select("time", "zoned"))
                chosen = [i for i in group.columns if i in tags]
                inputs = [i for i in chosen if tags[i] not in self.outputs]
                values = table.numbers(rows, inputs)
                for i, numbers in zip(inputs, values, strict=True):
                    if tags[i] not in numeric and rows[str(i)].count():
                        (filled if np.isnan(numbers).all() else numeric).add(tags[i])
                    quality.blank_bad(rows, table.layout.about(i, "quality"), numbers)
                read.append(_Part(number, tuple(tags[i] for i in inputs), values.T))
                for i in (i for i in chosen if tags[i] in self.outputs):
                    cells, limits = split_limits(rows[str(i)])
                    numbers = table.numbers(rows.with_columns(cells), [i])[0]
                    quality.blank_bad(rows, table.layout.about(i, "quality"), numbers)
                    read.append(_Part(number, *_with_limits(tags[i], numbers, limits)))
        wordy = filled - numeric
        fate = "left out for holding no number"
        table.count(len(wordy), "column", fate, *map(quoted, sorted(wordy)))
        for group, times, read in zip(groups, stamps, parts, strict=True):
            if times:
                utc = self._utc(table, group, pl.concat(times))
                by_block = np.split(utc, np.cumsum([len(part) for part in times])[:-1])
                yield from _pieces(table.source, by_block, read, wordy)

    def _column_tags(self, table: Table) -> dict[int, str]:
        """The tag of each column that is wanted."""
        columns = (i for group in table.layout.groups for i in group.columns)
        tags = {i: tag for i in columns if (tag := self._tag(table, table.names[i]))}
        for tag, count in Counter(tags.values()).items():
            if count > 1:
                raise DataError(
                    f"{table.source}: {count} columns are named {quoted(tag)}; "
                    "rename all but one, or leave them out with --exclude-tags"
                )
        return tags

    def _long(self, table: Table) -> Iterator[Piece]:
        groups, quality = table.layout.groups, Quality(table)
        if not groups[0].when:
            raise DataError(f"{table.source} has a row for each tag, so it needs a time column")
        series: dict[str, list[pl.DataFrame]] = defaultdict(list)
        beside = [] if table.layout.grade is None else [table.layout.grade]
        for block in table.blocks():
            for group in groups:
                timed = table.timed(block, group)
                for column in dict.fromkeys([*group.columns, *beside]):
                    rows = self._records(table, timed, column, quality)
                    if column in beside:  # every tag's row repeats it
                        rows = rows.drop_nans("value").unique(maintain_order=True)
                    parts = rows.partition_by("tag", as_dict=True, include_key=False)
                    for (tag,), part in parts.items():
                        series[str(tag)].append(part)
        last = np.empty(0)
        for tag in list(series):
            rows = pl.concat(series.pop(tag))
            values = rows["value"].to_numpy(writable=True)
            if np.isnan(values).all():
                table.count(1, "tag", "left out for having no good value", quoted(tag))
                continue
            times = self._utc(table, groups[0], rows)
            last = last if np.array_equal(times, last) else times.copy()  # share equal times
            if tag in self.outputs:
                yield Piece(
                    table.source, last, *_with_limits(tag, values, rows["limit"].to_numpy())
                )
            else:
                yield Piece(table.source, last, (tag,), values[:, None])

    def _records(
        self, table: Table, rows: pl.DataFrame, column: int, quality: Quality
    ) -> pl.DataFrame:
        """The values of one column of a long table, each with its tag."""
        names = table.series(rows, column)
        table.count(names.null_count(), "row", "left out for naming no tag")
        found = names.drop_nulls().unique(maintain_order=True)
        tags = pl.Series([self._tag(table, clean_name(n)) for n in found], dtype=pl.String)
        rows = rows.with_columns(tag=names.replace_strict(found, tags, default=None))
        rows = rows.drop_nulls("tag")
        cells, limits = rows[str(column)], pl.lit(0, pl.Int8)
        if grades := [self.tags[name] for name in self.tags if table.options.is_grade(name)]:
            of_grade = rows["tag"].is_in(pl.Series(grades, dtype=pl.String).implode()).arg_true()
            cells = cells.clone().scatter(of_grade, with_codes(cells.gather(of_grade)))
        if self.outputs:
            bare, signs = split_limits(cells)
            cells = bare.zip_with(rows["tag"].is_in(list(self.outputs)), cells)
            limits = pl.lit(pl.Series(signs, dtype=pl.Int8))
        values = table.numbers(rows.with_columns(cells), [column])[0]
        quality.blank_bad(rows, table.layout.about(column, "quality"), values)
        return rows.select("tag", "time", "zoned", value=values, limit=limits)

    def _utc(self, table: Table, group: Group, stamps: pl.DataFrame) -> Array:
        options = table.options
        if group.when:
            if options.timezone is None:
                refuse_repeated_hour(stamps, table.source)
            return to_utc(stamps, table.source, options, table.notes)
        table.notes.say(table.source, "rows are timed by --period, from 1970-01-01T00:00:00Z")
        start = self._ends.get(tuple(table.names), 0.0)  # a file with the same columns follows on
        self._ends[tuple(table.names)] = start + len(stamps) * (options.period or 0)
        return stamps["time"].to_numpy() + start

    def unmatched(self, patterns: Collection[str], aliases: Collection[str] = ()) -> str:
        """Those of the patterns that match no name that was met, as a list in words."""
        names = [*self.tags, *aliases]
        return listed([p for p in patterns if not any(matches(p, name) for name in names)])


def _with_limits(output: str, values: Array, limits: Array) -> tuple[tuple[str, str], Array]:
    limits = np.where(np.isnan(values), np.nan, limits)
    return (output, output + LIMIT), np.column_stack([values, limits])


def _pieces(
    source: str, times: list[Array], parts: deque[_Part], unwanted: set[str]
) -> Iterator[Piece]:
    """Empties `parts` as it goes, so that leaving columns out does not double the memory."""
    while parts:
        block, tags, values = parts.popleft()
        if kept := [n for n, tag in enumerate(tags) if tag not in unwanted]:
            values = values[:, kept] if unwanted else values
            yield Piece(source, times[block], tuple(tags[n] for n in kept), values)
