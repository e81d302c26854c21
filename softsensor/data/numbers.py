"""Cells to numbers: decimal commas, thousands marks, historian words and sentinels."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterable
from functools import cached_property

import numpy as np
import polars as pl

from softsensor.data.censoring import LIMIT_SIGN
from softsensor.data.notes import Notes, quoted
from softsensor.data.options import ReadOptions
from softsensor.data.units import WITH_UNIT, Units, is_plainly_unit, is_unit
from softsensor.errors import DataError
from softsensor.tables import Array

SENTINELS = (
    -999,
    -999.25,
    -999.9,
    -999.99,
    -9999,
    -9999.9,
    -9999.99,
    -99999,
    -999999,
    99999,
    999999,
)
HUGE = 1e30  # historians write the largest float, 3.4e38, for "no value"
_SPELLINGS = {
    mark: rf"[-+]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{other} '\u2019]\d{{3}})+)(?:[{mark}]\d*)?"
    rf"|[{mark}]\d+)(?:[eE][-+]?\d+)?"
    for mark, other in (".,", ",.")
}
_PATTERNS = {mark: re.compile(pattern) for mark, pattern in _SPELLINGS.items()}


def meanings(cell: str) -> dict[str, float]:
    """The cell's value under each decimal mark that can read it."""
    text = unicodedata.normalize("NFKC", cell[:100]).strip(" \t\0").removesuffix("%").strip()
    text = text.replace("−", "-").replace("–", "-").removeprefix("'")
    if text.lower() in ("true", "false"):
        return dict.fromkeys(".,", float(text.lower() == "true"))
    if text.endswith((")", "-")):
        text = re.sub(r"^\((.+)\)$|^(.+)-$", r"-\1\2", text)
    return {
        mark: float(re.sub(rf"[^\deE+{mark}-]", "", text).replace(",", "."))
        for mark, pattern in _PATTERNS.items()
        if pattern.fullmatch(text)
    }


def is_number(cell: str) -> bool:
    return bool(_PATTERNS["."].fullmatch(cell) or meanings(_bare(cell)))


def is_plain_number(cell: str) -> bool:
    """Under one decimal mark or the other, with no unit or sign of a limit."""
    return any(pattern.fullmatch(cell) for pattern in _PATTERNS.values())


def rough_number(cell: str) -> float:
    """The cell's value under one decimal mark or the other, or NaN."""
    return min(meanings(_bare(cell)).values(), key=abs, default=math.nan)


def _bare(cell: str) -> str:
    """The cell without any sign of a limit or known unit."""
    cell = re.sub(LIMIT_SIGN, "", cell)
    parts = re.match(WITH_UNIT, cell[:100])
    if parts and (is_unit if parts["space"] else is_plainly_unit)(parts["unit"]):
        return parts["number"]
    return cell


class Numbers:
    """Reads one file's numbers. `scan` gives its values, and is read until they show the mark."""

    def __init__(
        self,
        source: str,
        scan: Iterable[pl.DataFrame],
        semicolons: bool,
        options: ReadOptions,
        notes: Notes,
        units: Units,
    ) -> None:
        self.source, self.scan, self.options, self.notes = source, scan, options, notes
        self.semicolons, self.units = semicolons, units
        # A file of single-precision numbers holds -999.9 as -999.9000244.
        exact = np.array([n for n in (*SENTINELS, *options.sentinels) if abs(n) < HUGE])
        self.sentinels = np.union1d(exact, exact.astype(np.float32))

    @cached_property
    def _decimal(self) -> tuple[str | None, bool]:
        """The file's decimal mark, if it is known, and whether a point is read as that mark."""
        shown = {self.options.decimal} if self.options.decimal else _marks_shown(self.scan)
        mark = next(iter(shown)) if len(shown) == 1 else None
        if mark == ",":
            self.notes.say(self.source, "numbers are read with a decimal comma")
        # With nothing to go by, 1.234 is a decimal, except where semicolons hint at Europe.
        return mark, mark == "." or not (shown or self.semicolons)

    def read(
        self, cells: pl.Series, place: Callable[[int], str], series: Callable[[], pl.Series]
    ) -> Array:
        """NaN for a cell that holds no usable number.

        `place` says where a cell is, and `series` gives the tag or output of every cell.
        """
        values = self._parse(cells, place, series) if cells.dtype == pl.String else cells
        numbers = values.to_numpy(writable=True)
        large = np.flatnonzero(np.abs(numbers) >= np.abs(self.sentinels).min())
        marks = large[np.isin(numbers[large], self.sentinels) | (np.abs(numbers[large]) >= HUGE)]
        examples = (f"{numbers[cell]:g} at {place(cell)}" for cell in marks[:3].tolist())
        fate = "read as missing for holding a number that means 'no value'"
        self.notes.count(self.source, len(marks), "cell", fate, *examples)
        numbers[marks] = np.nan
        return numbers

    def _parse(
        self, cells: pl.Series, place: Callable[[int], str], series: Callable[[], pl.Series]
    ) -> pl.Series:
        quick, (mark, points) = cells, self._decimal
        if not points:
            quick = cells.str.replace(".", "?", literal=True)
            quick = quick.str.replace(",", ".", literal=True) if mark else quick
        values = quick.cast(pl.Float64, strict=False)
        if values.null_count() == cells.null_count():
            return values
        odd = (values.is_null() & cells.is_not_null()).arg_true()
        padded = quick.gather(odd).str.strip_chars().cast(pl.Float64, strict=False)
        if padded.count():
            values, odd = values.scatter(odd, padded), odd.filter(padded.is_null())
        if odd.is_empty():
            return values
        texts, factors = cells.gather(odd), None
        if texts.str.contains(WITH_UNIT).any():
            names = series()
            bare = names.filter(values.is_not_null()).unique()
            texts, factors = self._without_units(texts, names.gather(odd), bare)
        firsts = texts.arg_unique()
        distinct = texts.gather(firsts)
        found = list(zip(distinct, odd.gather(firsts), strict=True))
        read = [self._number(text, cell, place) for text, cell in found]
        words = [pair for pair, value in zip(found, read, strict=True) if value is None]
        slow = texts.replace_strict(distinct, pl.Series(read, dtype=pl.Float64))
        examples = (f"{quoted(text)} at {place(cell)}" for text, cell in words[:3])
        fate = "read as missing for holding text"
        self.notes.count(self.source, slow.null_count(), "cell", fate, *examples)
        return values.scatter(odd, slow if factors is None else slow * factors)

    def _without_units(
        self, texts: pl.Series, series: pl.Series, bare: pl.Series
    ) -> tuple[pl.Series, pl.Series]:
        """The texts without their units, and the factors that bring each series to one unit."""
        parts = texts.str.extract_groups(WITH_UNIT).struct.unnest()
        units = self.units.written(series, parts, bare)
        examples = map(quoted, texts.filter(units.is_not_null())[:1])
        self.notes.count(
            self.source, units.count(), "cell", "read without the unit after the number", *examples
        )
        numbers = parts["number"].zip_with(units.is_not_null(), texts)
        return numbers, self.units.factors(series, units)

    def _number(self, text: str, cell: int, place: Callable[[int], str]) -> float | None:
        values = meanings(text)
        if len(set(values.values())) < 2:
            return next(iter(values.values()), None if text.strip() else math.nan)
        known, points = self._decimal
        if mark := known or ("." if points and "." in text else None):
            return values[mark]
        raise DataError(
            f"{self.source}, {place(cell)}: {quoted(text)} can mean {values['.']:g} or "
            f"{values[',']:g}; give --decimal . for the first or --decimal , for the second"
        )


def _marks_shown(scan: Iterable[pl.DataFrame]) -> set[str]:
    """The decimal marks of the first cells that only one mark can read, leaving out rare slips."""
    for block in scan:
        columns = [column for column in block if column.dtype == pl.String]
        rows = 1 + 2000 // max(len(columns), 1)
        for start, length in ((0, rows), (rows, None)) if columns else ():
            cells = pl.concat([column.slice(start, length) for column in columns])
            cells = cells.str.strip_chars(" <>=").str.replace(WITH_UNIT, "$number")
            cells = cells.str.replace_all(r"\s", " ")
            point, comma = (cells.str.contains(f"^(?:{_SPELLINGS[mark]})$") for mark in ".,")
            votes = {".": (point & ~comma).sum(), ",": (comma & ~point).sum()}
            if total := sum(map(int, votes.values())):
                return {mark for mark, count in votes.items() if 10 * int(count) > total}
    return set()
