"""Finds the columns that hold times, and the values that each of them dates."""

import re
from typing import NamedTuple

from softsensor.data.dates import MIDNIGHT, kind_of_time
from softsensor.data.header import Header
from softsensor.data.notes import listed
from softsensor.data.numbers import is_number
from softsensor.data.times import is_counted_time
from softsensor.data.words import is_called, plain
from softsensor.errors import DataError

When = tuple[int, ...]  # the column of a time, or those of a date and a time of day


class Group(NamedTuple):
    """Value columns that share their times. An empty `when` means rows a period apart."""

    when: When
    columns: list[int]


def is_timing(name: str) -> bool:
    # T is as often a temperature, and "data" is a date only in some languages.
    timing = is_called("time", name) or is_called("hour", name) or is_called("sampled", name)
    return timing and plain(name) not in ("t", "ts", "at", "on", "of", "data", "sample")


def content(header: Header, column: int) -> str:
    """What most cells of a column are: stamp, date, clock, number, text or nothing."""
    cells, name = header.samples[column], header.names[column]
    cells = cells[:: 1 + len(cells) // 8]
    kinds = [kind_of_time(cell) or ("number" if is_number(cell) else "text") for cell in cells]
    times = [kind for kind in kinds if kind not in ("number", "text")]
    if times and 2 * len(times) >= len(kinds):
        return "stamp" if "stamp" in times else times[0]
    counted = sum(map(is_counted_time, cells))
    if 2 * counted > len(cells) and counted >= kinds.count("number"):
        dated = is_called("reported", name) and re.search(
            r"(date|time|\bat|^reported)$", plain(name)
        )
        if is_timing(name) or dated or (plain(name) in ("t", "ts", "") and len(cells[0]) > 9):
            whole = all(len(cell) <= 8 and cell.isdigit() for cell in cells)
            return "date" if whole else "stamp"
    return "number" if "number" in kinds else "text" if kinds else "nothing"


def is_report(header: Header, column: int) -> bool:
    return is_called("reported", header.names[column])


def find_times(header: Header) -> list[When]:
    """Every time in a row, with each date joined to its time of day."""
    kinds = {i: content(header, i) for i in range(len(header.names))}
    clocks = [i for i, kind in kinds.items() if kind == "clock"]
    whens: list[When] = []
    for i in (i for i, kind in kinds.items() if kind in ("stamp", "date")):
        midnights = all(re.search(MIDNIGHT, c) for c in header.samples[i])
        near = sorted(
            clocks, key=lambda c: (is_report(header, c) != is_report(header, i), abs(c - i))
        )
        if near and (kinds[i] == "date" or midnights):
            clocks.remove(near[0])
            whens.append((i, near[0]))
        else:
            whens.append((i,))
    # A date beside a full time only repeats it.
    return sorted(whens, key=lambda when: len(when) == 1 and kinds[when[0]] == "date")


def report_time(header: Header, whens: list[When], sampled_is_known: bool) -> When:
    """The latest of the times that say when a result came out."""
    told = [when for when in whens if is_report(header, when[0])]
    if len(whens) + sampled_is_known < 2:
        return ()
    early = re.compile("analy|test|enter|entry", re.IGNORECASE)
    return min(told, key=lambda when: bool(early.search(header.names[when[0]])), default=())


def _are_alike(header: Header, groups: list[Group]) -> bool:
    """Whether time columns are titled as a series: Time and Time.1, or "A Time" and "B Time"."""
    titles = set()
    for when, columns in groups:
        own = set(plain(header.names[columns[0]]).split())
        words = set(plain(header.names[when[0]]).split()) - own
        titles.add(re.sub(r"[\d ]", "", " ".join(sorted(words))))
    return len(titles) == 1


def group_by_time(
    source: str, header: Header, whens: list[When], values: list[int], labs: bool
) -> list[Group]:
    if len(whens) < 2:
        return [Group(whens[0] if whens else (), values)]
    whens = [w for w in whens if len(w) > 1 or content(header, w[0]) != "date" or labs] or whens
    starts = sorted(whens)
    ends = [when[0] for when in starts[1:]] + [len(header.names)]
    own = [Group(w, [i for i in values if w[0] < i < e]) for w, e in zip(starts, ends, strict=True)]
    sizes = {len(group.columns) for group in own}
    if values and sizes == {len(values) / len(own)} and _are_alike(header, own):
        return own  # each tag has its own time column, on its left
    for role in ("sampled", "time"):
        if named := [when for when in whens if is_called(role, header.names[when[0]])]:
            return [Group(max(named, key=lambda w: "utc" in header.names[w[0]].lower()), values)]
    raise DataError(
        f"{source}: {listed([header.names[when[0]] for when in whens])} all hold times; say when "
        + ("the sample was taken with --lab-column" if labs else "values apply with --column")
        + " time=NAME"
    )
