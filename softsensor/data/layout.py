"""Works out which column of a table holds what."""

import re
from dataclasses import dataclass, field

from softsensor.data.header import Header
from softsensor.data.notes import listed, quoted
from softsensor.data.options import ReadOptions
from softsensor.data.roles import find_flags, find_roles, is_counter
from softsensor.data.timing import (
    Group,
    When,
    content,
    find_times,
    group_by_time,
    is_report,
    is_timing,
    report_time,
)
from softsensor.data.words import LAB_TAG, is_called, plain
from softsensor.errors import DataError


@dataclass
class Layout:
    header: Header
    groups: list[Group]
    reported: When = ()
    roles: dict[str, int] = field(default_factory=dict)  # with "tag" in it, the table is long
    flags: dict[int, int] = field(default_factory=dict)  # value column: its quality column
    unused: list[int] = field(default_factory=list)

    @property
    def summary(self) -> str:
        """The part that each column plays, unless that is plain from the layout and names."""
        parts = {"time": self.groups[0].when, "reported": self.reported}
        parts |= {role: (column,) for role, column in self.roles.items()}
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
    taken = {i for columns in given.values() for i in columns}
    whens = [when for when in find_times(header) if not taken & set(when)]
    reported = given.pop("reported", ())
    if labs and not reported:
        reported = report_time(header, whens, "time" in given)
    timed = {i for when in whens for i in when}
    free = [i for i in range(len(header.names)) if i not in taken | timed]
    whens = [given.pop("time")] if "time" in given else [w for w in whens if w != reported]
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
    if whens and not taken:
        _refuse_unread_clock(source, header, whens[0], clocks, option)
    # Beside real times, a number called "Time" is a measurement. Without them it counts the rows.
    free = [i for i in free if i not in clocks or (whens and content(header, i) == "number")]
    roles = find_roles(header, free, {role: found[0] for role, found in given.items()}, whens, labs)
    free = [i for i in free if i not in roles.values()]
    if "tag" not in roles:
        values, flags = _wide_columns(header, free, roles, labs)
    elif "value" in roles:
        values = [roles["value"]]
        flags = {roles["value"]: roles["quality"]} if "quality" in roles else {}
    else:
        raise DataError(f"{source}: which column holds the values? Give {option} value=NAME")
    groups = group_by_time(source, header, whens, values, labs)
    used = {*reported, *roles.values(), *flags.values()}
    used.update(i for group in groups for i in (*group.when, *group.columns))
    unused = [i for i in range(len(header.names)) if i not in used]
    return Layout(header, groups, reported, roles, flags, unused)


def _refuse_unread_clock(
    source: str, header: Header, when: When, clocks: list[int], option: str
) -> None:
    """A bare date must not stand for the time while a column beside it is meant to complete it."""
    filled = [i for i in clocks if header.samples[i]]
    if filled and len(when) == 1 and content(header, when[0]) == "date":
        name, cell = header.names[filled[0]], header.samples[filled[0]][0]
        raise DataError(
            f"{source}: column {quoted(name)} holds {quoted(cell)}, which is no time of day; "
            f"write it as 08:30, or give {option} time=NAME"
        )


def _wide_columns(
    header: Header, free: list[int], roles: dict[str, int], labs: bool
) -> tuple[list[int], dict[int, int]]:
    """The columns of values, and the quality column of each that has one."""
    remarks = [i for i in free if is_called("remark", header.names[i])]
    remarks = [i for i in remarks if labs or content(header, i) != "number"]
    values = [roles["value"]] if "value" in roles else free
    values = [i for i in values if not is_counter(header, i) and i not in remarks]
    flags = find_flags(header, values, roles.get("quality"))
    return [i for i in values if i not in flags.values()], flags


def looks_like_labs(header: Header) -> bool:
    """Whether the column names are a lab's, not a historian's."""
    words = [plain(name) for name in header.names]
    tests = any(
        re.fullmatch(LAB_TAG, word) and content(header, i) == "text" for i, word in enumerate(words)
    )
    samples = any(
        is_called("sampled", name) or (is_called("id", name) and word != "id")
        for name, word in zip(header.names, words, strict=True)
        if word != "sample"
    )
    return (
        tests
        or (samples and len(words) <= 30)
        or bool(report_time(header, find_times(header), False))
    )


def _named(source: str, header: Header, names: str, option: str) -> When:
    known = [name.casefold() for name in header.names]
    parts = [names] if names.casefold() in known else [part.strip() for part in names.split("+")]
    if not all(part.casefold() in known for part in parts):
        raise DataError(
            f"{source} has no column for {option}{names}; it has {listed(header.names)}"
        )
    return tuple(known.index(part.casefold()) for part in parts)
