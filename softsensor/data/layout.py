"""Works out which column of a table holds what."""

import re
from dataclasses import dataclass, field

from softsensor.data.attaching import attach
from softsensor.data.censoring import is_sign
from softsensor.data.details import KINDS
from softsensor.data.excerpt import Excerpt
from softsensor.data.header import Header
from softsensor.data.notes import listed, quoted
from softsensor.data.numbers import is_number
from softsensor.data.options import ReadOptions, matches
from softsensor.data.roles import RoleFinder
from softsensor.data.timing import (
    Group,
    When,
    content,
    find_times,
    group_by_time,
    is_report,
    report_time,
)
from softsensor.data.words import LAB_TAG, is_called, is_timing, plain
from softsensor.errors import DataError


@dataclass
class Layout:
    """Two layouts are equal if they read the table alike."""

    header: Header = field(compare=False)
    groups: list[Group]
    reported: When
    roles: dict[str, int]  # with "tag" in it, the table is long
    points: list[int]  # their cells go before the name of a row's tag or output
    details: dict[tuple[str, int], list[int]]
    unused: list[int] = field(compare=False)
    doubt: str = field(compare=False)  # a reason to refuse the table, unless later rows settle it
    grade: int | None  # the column that is named as the grade's tag

    def about(self, column: int, kind: str) -> list[int]:
        """The columns that give the quality, qualifier or unit of a column of values."""
        return self.details.get((kind, column), [])

    @property
    def summary(self) -> str:
        """The part that each column plays, unless that is plain from the layout and names."""
        parts = {"time": self.groups[0].when, "reported": self.reported}
        parts |= {role: (column,) for role, column in self.roles.items()}
        parts["point"] = tuple(self.points)
        if "tag" in self.roles:
            parts["value"] = tuple(self.groups[0].columns)
        for kind in KINDS:
            columns = {i for (held, _), each in self.details.items() if held == kind for i in each}
            parts[kind] = tuple(sorted(columns))
        names = {
            r: "+".join(self.header.names[i] for i in part) for r, part in parts.items() if part
        }
        clean = {"sampled_at", "reported_at", "output"}
        if len(names) < 2 or all(name in clean or name == role for role, name in names.items()):
            return ""
        return "columns are read as " + ", ".join(f"{r}={quoted(n)}" for r, n in names.items())


def find_layout(source: str, header: Header, options: ReadOptions, labs: bool) -> Layout:
    option = "--lab-column" if labs else "--column"
    given = {
        role: _named(source, header, names, f"{option} {role}=")
        for role, names in (options.lab_columns if labs else options.columns).items()
    }
    whens = find_times(header, search=labs or not options.period)
    if "value" in given:  # so that value=* can mean every other column
        given["value"] = tuple(i for i in given["value"] if not any(i in w for w in whens))
    for role in {"time", "reported"} & set(given):  # naming a date or its time of day names both
        given[role] = next((when for when in whens if set(given[role]) < set(when)), given[role])
    taken = {i for columns in given.values() for i in columns}
    grade = None if labs else _grade_column(header, options, taken - {*given.get("value", ())})
    taken |= {grade} if grade is not None else set()
    whens = [when for when in whens if not taken & set(when)]
    reported, time = given.pop("reported", ()), given.pop("time", ())
    if labs and not reported:
        reported = report_time(header, whens, bool(time))
    timed = {i for when in whens for i in when}
    free = [i for i in range(len(header.names)) if i not in taken and i not in timed]
    whens = [time] if time else [when for when in whens if when != reported]
    if not whens and (labs or not options.period):
        raise DataError(
            f"{source}: no column holds dates and times that can be read, such as 2024-03-12 06:00 "
            f"(the first row has {listed([s[0] for s in header.samples if s], 4)}); name it with "
            f"{option} time=NAME{'' if labs else ', or give the time between rows with --period'}"
        )
    clocks = [i for i in free if is_timing(header.names[i]) or content(header, i) == "clock"]
    if labs and not reported and len(whens[0]) == 2:  # one date for two times of day
        told = [i for i in clocks if is_report(header, i) and content(header, i) == "clock"]
        reported = (whens[0][0], told[0]) if told else ()
    if whens and not time:
        _refuse_unread_clock(source, header, whens[0], clocks, option)
    # Beside real times, a number called "Time" is a measurement. Without them it counts the rows.
    free = [i for i in free if i not in clocks or (whens and content(header, i) == "number")]
    excerpt = Excerpt(header, whens[0] if whens else ())
    roles = RoleFinder(excerpt, free, given, labs).find()
    if "tag" in roles.single and not roles.values:
        raise DataError(f"{source}: which column holds the values? Give {option} value=NAME")
    used = {*reported, *roles.single.values(), *roles.points}
    spare = sorted(set(free) - used - {*roles.values, *roles.details})
    values, details, doubts = attach(excerpt, roles, spare, taken, labs, grade)
    groups = group_by_time(source, header, whens, values, labs)
    used.update(i for columns in details.values() for i in columns)
    used.update(i for group in groups for i in (*group.when, *group.columns))
    unused = [i for i in range(len(header.names)) if i not in used and i != grade]
    doubt = _doubt(excerpt, roles.unclear, doubts, option)
    return Layout(
        header, groups, reported, roles.single, roles.points, details, unused, doubt, grade
    )


def _grade_column(header: Header, options: ReadOptions, taken: set[int]) -> int | None:
    named = (i for i, name in enumerate(header.names) if options.is_grade(name) and i not in taken)
    return next(named, None)


def _doubt(excerpt: Excerpt, labels: list[int], marks: list[int], option: str) -> str:
    if not labels and not marks:
        return ""
    column, *others = labels or marks
    name, words = excerpt.names[column], sorted(excerpt.words(column))
    start = f"column {quoted(name or str(column + 1))} holds {listed(words, 6)}, which may "
    if labels:
        advice = f"name a series for each row; give {option} tag=NAME if it does"
    else:
        advice = (
            f"change what the values mean. If it is their quality, give {option} quality=NAME, and "
            f"--good-quality for its codes. For signs or units, give {option} qualifier=NAME or "
            "unit=NAME. Where it is about one of several columns, start its name with that one's"
        )
    alike = f". The same goes for {listed([excerpt.names[i] for i in others], 6)}" * bool(others)
    return f"{start}{advice}. To leave it out, give {option} ignore=NAME{alike}"


def _refuse_unread_clock(
    source: str, header: Header, when: When, clocks: list[int], option: str
) -> None:
    """A bare date must not stand for the time while a column beside it is meant to complete it."""
    filled = [i for i in clocks if header.samples[i]]
    if filled and len(when) == 1 and content(header, when[0]) == "date":
        name, cell = header.names[filled[0]], header.samples[filled[0]][0]
        raise DataError(
            f"{source}: column {quoted(name)} holds {quoted(cell)}, which is no time of day; "
            f"write it as 08:30, or if the dates need no time of day, give {option} ignore=NAME"
        )


def looks_like_labs(header: Header) -> bool:
    """Whether the columns are a lab's, not a historian's."""
    words = [plain(name) for name in header.names]
    tests = any(
        re.fullmatch(LAB_TAG, word) and content(header, i) == "text" for i, word in enumerate(words)
    )
    results = any(
        word.endswith("result") and is_called("value", word) and content(header, i) == "number"
        for i, word in enumerate(words)
    ) and any(content(header, i) == "text" for i in range(len(words)))
    signs = any(
        {"<", ">"} & set(cells)
        or (any(map(is_sign, set(cells) - {"U"})) and _is_sparse_text(header, i))
        for i, cells in enumerate(header.samples)
        if content(header, i) == "text"
    )
    samples = any(
        is_called("sampled", name) or (is_called("id", name) and word != "id")
        for name, word in zip(header.names, words, strict=True)
        if word != "sample"
    )
    return (
        tests
        or signs
        or ((samples or results) and len(words) <= 30)
        or bool(report_time(header, find_times(header), False))
    )


def _is_sparse_text(header: Header, column: int) -> bool:
    cells = [row[column] for row in header.rows]
    return "" in cells and not any(map(is_number, cells))


def _named(source: str, header: Header, names: str, option: str) -> tuple[int, ...]:
    """The columns for NAME or NAME+NAME. A name may be a column's number, or have * and ?."""
    known = [name.casefold() for name in header.names]
    parts = [names] if names.casefold() in known else [part.strip() for part in names.split("+")]
    columns: list[int] = []
    for part in map(str.casefold, parts):
        found = [i for i, name in enumerate(known) if name == part]
        found = found or [i for i, name in enumerate(known) if name and matches(part, name)]
        found = found or [i for i in range(len(known)) if part == str(i + 1)]
        if not found:
            raise DataError(
                f"{source} has no column for {option}{names}; it has {listed(header.names)}"
            )
        columns += found[: 1 if option.endswith(("time=", "reported=")) else None]
    return tuple(columns)
