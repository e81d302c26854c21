"""Lab tables, wide or long, as rows of results."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from softsensor.data.censoring import UNSTATED, split_limits
from softsensor.data.dates import kind_of_time
from softsensor.data.notes import quoted
from softsensor.data.numbers import is_number
from softsensor.data.quality import Quality
from softsensor.data.table import Table, text_of
from softsensor.data.timing import Group, When
from softsensor.data.words import WITHDRAWN, clean_name, is_called
from softsensor.data.zones import is_newest_first, refuse_repeated_hour, to_utc
from softsensor.errors import DataError
from softsensor.tables import Array

_TICKED = ("true", "yes", "y", "x", "1")


class Result(NamedTuple):
    """A result as its file gives it, before samples are identified and retests numbered."""

    source: str
    output: str
    sampled_at: float
    value: float
    limit: float = 0  # as `split_limits` gives it
    reported_at: float | None = None
    id: str | None = None
    revision: int | None = None
    withdrawn: bool = False


def lab_results(table: Table) -> list[Result]:
    """The table's results, oldest first within each output if the file has an order."""
    groups, quality = table.layout.groups, Quality(table)
    parts = [
        part for block in table.blocks() for g in groups for part in _rows(table, block, g, quality)
    ]
    if not parts:
        return []
    for when, fate in (
        (groups[0].when, "samples have a date but no time of day, and are taken at midnight"),
        (table.layout.reported, "reports have a date but no time of day, and count from its end"),
    ):
        if _is_date(table, when):
            table.notes.say(table.source, fate)
    rows = pl.concat(parts)
    table.count(rows["output"].null_count(), "row", "left out for naming no output")
    rows = _name_outputs(table, rows.drop_nulls("output"))
    results = [r for series in rows.partition_by("output") for r in _results(table, series)]
    early = [r for r in results if r.reported_at is not None and r.reported_at < r.sampled_at]
    if len(early) > max(2, len(results) // 5) or (early and len(early) == len(results)):
        raise DataError(
            f"{table.source}: {len(early):,} of {len(results):,} results are reported before their "
            "sample was taken; check the zones, or name the columns with --lab-column time=NAME "
            "and --lab-column reported=NAME"
        )
    return results


def _is_date(table: Table, when: When) -> bool:
    return len(when) == 1 and {kind_of_time(c) for c in table.header.samples[when[0]]} == {"date"}


def _is_coded(table: Table, flag: int) -> bool:
    """Whether a quality column is a historian's kind, and not a lab's own status words."""
    told = "quality" in table.options.lab_columns and table.options.good_quality
    coded = all(map(is_number, table.header.samples[flag]))
    return bool(told) or coded or is_called("valid", table.names[flag])


def _joined(rows: pl.DataFrame, columns: list[int]) -> pl.Expr:
    texts = [pl.lit(text_of(rows, i)) for i in columns] or [pl.lit(None, pl.String)]
    return pl.concat_str(texts, separator=" ", ignore_nulls=True).replace("", None)


def _is_withdrawn(rows: pl.DataFrame, states: list[int]) -> pl.Expr:
    texts = (text_of(rows, i).str.to_lowercase() for i in states)
    said = (pl.lit(text.str.contains(f"^(?:{WITHDRAWN.pattern})$")) for text in texts)
    return pl.any_horizontal(False, *said).fill_null(False)


def _values(table: Table, rows: pl.DataFrame, column: int, quality: Quality) -> tuple[Array, Array]:
    """A column's values and limits. A non-detect takes the detection limit of its row."""
    cells, limits = split_limits(rows[str(column)])
    if "limit" in table.layout.roles and (limits == UNSTATED).any():
        stated = split_limits(text_of(rows, table.layout.roles["limit"]))[0]
        is_positive = stated.str.contains(r"^[0.,]*[1-9]").fill_null(False)
        known = pl.Series(limits == UNSTATED) & is_positive
        cells, limits = stated.zip_with(known, cells).alias(cells.name), np.where(known, -1, limits)
    values = table.numbers(rows.with_columns(cells), [column])[0]
    flags = table.layout.about(column, "quality")
    quality.blank_bad(rows, [flag for flag in flags if _is_coded(table, flag)], values)
    return values, limits


def _rows(
    table: Table, block: pl.DataFrame, group: Group, quality: Quality
) -> Iterator[pl.DataFrame]:
    layout, rows = table.layout, table.timed(block, group)
    nothing = pl.lit(None, pl.String)
    details: dict[str, Any] = {
        role: text_of(rows, layout.roles[role]) if role in layout.roles else nothing
        for role in ("tag", "id", "revision", "withdrawn")
    }
    details["point"] = _joined(rows, layout.points)
    details |= {"reported": pl.lit(None, pl.Float64), "reported_zoned": False}
    if layout.reported:
        stamps = table.stamps(rows, layout.reported)
        unread = stamps["time"].is_null() & text_of(rows, layout.reported[0]).is_not_null()
        lines = (f"line {line}" for line in rows["line"].filter(unread)[:3])
        table.count(int(unread.sum()), "report time", "left out as unreadable", *lines)
        day: Any = 86400 * _is_date(table, layout.reported)
        if group.when[0] == layout.reported[0]:  # on the sample's date, or else the day after
            day = (stamps["time"] < rows["time"]).cast(pl.Float64) * 86400
        details |= {"reported": stamps["time"] + day, "reported_zoned": stamps["zoned"]}
    for i in group.columns:
        values, limits = _values(table, rows, i, quality)
        if "tag" not in layout.roles and np.isnan(values).all():
            continue
        yield rows.select(
            "line",
            "time",
            "zoned",
            **details,
            output=details["tag"] if "tag" in layout.roles else pl.lit(table.names[i]),
            void=_is_withdrawn(rows, layout.about(i, "quality") + layout.about(i, "qualifier")),
            value=values,
            limit=limits,
        )


def _name_outputs(table: Table, rows: pl.DataFrame) -> pl.DataFrame:
    """Tell apart one test at several sample points, and give each output its alias."""
    output = pl.col("output")
    several = (pl.col("point").drop_nulls().n_unique() > 1).over("output")
    if "point" in table.options.lab_columns or rows.select(several.any()).item():
        table.notes.say(table.source, "each output is named by its sample point and its test")
        rows = rows.with_columns(
            output=pl.concat_str("point", output, separator=" ", ignore_nulls=True)
        )
    names = {name: clean_name(name) for name in rows["output"].unique()}
    aliases = {name: table.options.aliases.get(clean, clean) for name, clean in names.items()}
    return rows.with_columns(output.replace(aliases))


def _results(table: Table, rows: pl.DataFrame) -> Iterator[Result]:
    source, options, notes, output = table.source, table.options, table.notes, rows["output"][0]
    if is_newest_first(rows["time"].to_numpy()):
        rows = rows.reverse()
    if options.timezone is None and not (rows["id"].count() or rows["reported"].count()):
        refuse_repeated_hour(rows, source)
    reports = rows.select(time="reported", zoned="reported_zoned")
    rows = rows.with_columns(
        time=to_utc(rows, source, options, notes),
        # The later reading of an unclear report time can never release a result early.
        reported=to_utc(reports, source, options, notes, unclear="second"),
    )
    for row in rows.iter_rows(named=True):
        withdrawn = row["void"] or (row["withdrawn"] or "").lower() in _TICKED
        if math.isnan(row["value"]) and row["tag"] and not withdrawn:
            table.count(1, "row", "left out for having no result", f"line {row['line']}")
        if math.isnan(row["time"]) or (math.isnan(row["value"]) and not withdrawn):
            continue
        yield Result(
            source,
            output,
            row["time"],
            row["value"],
            row["limit"],
            None if math.isnan(row["reported"]) else row["reported"],
            row["id"] and clean_name(row["id"]),
            _revision(source, row["revision"], row["line"]),
            withdrawn,
        )


def _revision(source: str, text: str | None, line: int) -> int | None:
    digits = text and text.removesuffix(".0")
    if digits and not (digits.isdecimal() and len(digits) < 10):
        raise DataError(f"{source}, line {line}: revision {quoted(text)} must be a whole number")
    return int(digits) if digits else None
