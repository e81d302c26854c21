"""Works out which column of a table holds what."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from softsensor.data.dates import kind_of_time
from softsensor.data.header import Header
from softsensor.data.notes import listed, quoted
from softsensor.data.numbers import is_number
from softsensor.data.options import ReadOptions
from softsensor.data.times import is_counted_time
from softsensor.data.words import BAD, GOOD, LAB_TAG, is_called, plain
from softsensor.errors import DataError

When = tuple[int, ...]  # the column of a time, or those of a date and a time of day
_LAB_ROLES = ("id", "revision", "point", "unit", "qualifier", "withdrawn")


class Group(NamedTuple):
    """Value columns that share their times. An empty `when` means rows a period apart."""

    when: When
    columns: list[int]


@dataclass
class Layout:
    header: Header
    groups: list[Group]
    reported: When = ()
    roles: dict[str, int] = field(default_factory=dict)  # with "tag" in it, the table is long
    flags: dict[int, int] = field(default_factory=dict)  # value column: its quality column
    unused: list[int] = field(default_factory=list)


def find_layout(source: str, header: Header, options: ReadOptions, labs: bool) -> Layout:
    option = "--lab-column" if labs else "--column"
    given = {
        role: _named(source, header, names, f"{option} {role}=")
        for role, names in (options.lab_columns if labs else options.columns).items()
    }
    taken = {i for columns in given.values() for i in columns}
    whens = [when for when in _whens(header) if not taken & set(when)]
    reported = given.pop("reported", ())
    if labs and not reported:
        reported = _reported(header, whens, "time" in given)
    timed = {i for when in whens for i in when}
    free = [i for i in range(len(header.names)) if i not in taken | timed]
    whens = [given.pop("time")] if "time" in given else [w for w in whens if w != reported]
    if not whens and (labs or not options.period):
        raise DataError(
            f"{source}: no column holds dates and times that can be read, such as 2024-03-12 06:00 "
            f"(the first row has {listed([s[0] for s in header.samples if s], 4)}); name it with "
            f"{option} time=NAME{'' if labs else ', or give the time between rows with --period'}"
        )
    clocks = [i for i in free if _is_timing(header.names[i]) or _holds(header, i) == "clock"]
    if whens and len(whens[0]) == 1 and _holds(header, whens[0][0]) == "date":
        for i in (i for i in clocks if header.samples[i] and not taken):
            raise DataError(
                f"{source}: column {quoted(header.names[i])} holds {quoted(header.samples[i][0])}, "
                "which is no time of day; write it as 08:30"
            )
    free = [i for i in free if i not in clocks or is_called("hour", header.names[i])]
    roles = _roles(header, free, {role: found[0] for role, found in given.items()}, whens, labs)
    free = [i for i in free if i not in roles.values()]
    if "tag" in roles:
        if "value" not in roles:
            raise DataError(f"{source}: which column holds the values? Give {option} value=NAME")
        values = [roles["value"]]
        flags = {roles["value"]: roles["quality"]} if "quality" in roles else {}
    else:
        values = [roles["value"]] if "value" in roles else free
        values = [i for i in values if not _is_counter(header, i)]
        flags = _flags(header, values, roles.get("quality"))
        values = [i for i in values if i not in flags.values()]
    groups = _groups(source, header, whens, values, labs)
    used = {
        *reported,
        *roles.values(),
        *flags.values(),
        *(i for g in groups for i in (*g[0], *g[1])),
    }
    unused = [i for i in range(len(header.names)) if i not in used]
    return Layout(header, groups, reported, roles, flags, unused)


def looks_like_labs(header: Header) -> bool:
    """Whether the column names are a lab's, not a historian's."""
    words = [plain(name) for name in header.names]
    tests = any(
        re.fullmatch(LAB_TAG, word) and _holds(header, i) == "text" for i, word in enumerate(words)
    )
    samples = any(
        is_called("sampled", name) or (is_called("id", name) and word != "id")
        for name, word in zip(header.names, words, strict=True)
        if word != "sample"
    )
    return tests or (samples and len(words) <= 30) or bool(_reported(header, _whens(header), False))


def _named(source: str, header: Header, names: str, option: str) -> When:
    known = [name.casefold() for name in header.names]
    parts = [names] if names.casefold() in known else [part.strip() for part in names.split("+")]
    if not all(part.casefold() in known for part in parts):
        raise DataError(
            f"{source} has no column for {option}{names}; it has {listed(header.names)}"
        )
    return tuple(known.index(part.casefold()) for part in parts)


def _is_timing(name: str) -> bool:
    # T is as often a temperature, and "data" is a date only in some languages.
    timing = is_called("time", name) or is_called("hour", name) or is_called("sampled", name)
    return timing and plain(name) not in ("t", "ts", "at", "on", "of", "data", "sample")


def _holds(header: Header, column: int) -> str:
    """What most cells of a column are: stamp, date, clock, number, text or nothing."""
    cells, name = header.samples[column], header.names[column]
    cells = cells[:: 1 + len(cells) // 8]
    kinds = [kind_of_time(cell) or ("number" if is_number(cell) else "text") for cell in cells]
    times = [kind for kind in kinds if kind not in ("number", "text")]
    if times and 2 * len(times) >= len(kinds):
        return "stamp" if "stamp" in times else times[0]
    counted = sum(map(is_counted_time, cells))
    if 2 * counted > len(cells) and counted >= kinds.count("number"):
        dated = is_called("reported", name) and not is_called("value", name)
        if _is_timing(name) or dated or (plain(name) in ("t", "ts", "") and len(cells[0]) > 9):
            whole = all(len(cell) <= 8 and cell.isdigit() for cell in cells)
            return "date" if whole else "stamp"
    return "number" if "number" in kinds else "text" if kinds else "nothing"


def _whens(header: Header) -> list[When]:
    """Every time in a row, with each date joined to its time of day."""
    kinds = {i: _holds(header, i) for i in range(len(header.names))}
    clocks = [i for i, kind in kinds.items() if kind == "clock"]
    whens: list[When] = []
    for i in (i for i, kind in kinds.items() if kind in ("stamp", "date")):
        midnights = all(re.search(r"[T ]0?0:00(:00(\.0+)?)?$", c) for c in header.samples[i])
        near = sorted(clocks, key=lambda clock: abs(clock - i))
        if near and (kinds[i] == "date" or midnights):
            clocks.remove(near[0])
            whens.append((i, near[0]))
        else:
            whens.append((i,))
    # A date beside a full time only repeats it.
    return sorted(whens, key=lambda when: len(when) == 1 and kinds[when[0]] == "date")


def _reported(header: Header, whens: list[When], sampled_is_known: bool) -> When:
    """The latest of the times that say when a result came out."""
    told = [when for when in whens if is_called("reported", header.names[when[0]])]
    if len(whens) + sampled_is_known < 2:
        return ()
    early = re.compile("analy|test|enter|entry", re.IGNORECASE)
    return min(told, key=lambda when: bool(early.search(header.names[when[0]])), default=())


def _roles(
    header: Header, free: list[int], given: dict[str, int], whens: list[When], labs: bool
) -> dict[str, int]:
    names, roles = header.names, dict(given)
    holds = {i: _holds(header, i) for i in free}

    def called(role: str) -> list[int]:
        return [i for i in free if i not in roles.values() and is_called(role, names[i])]

    for role in _LAB_ROLES if labs else ("unit",):
        for i in called(role):
            if role == "id" and not any(re.search(r"\d", cell) for cell in header.samples[i]):
                continue
            if role in ("id", "revision") or holds[i] != "number":
                roles.setdefault(role, i)
    spare = [i for i in free if i not in roles.values() and not is_called("quality", names[i])]
    spare = [i for i in spare if not is_called("remark", names[i]) and not _is_counter(header, i)]
    numbers = [i for i in spare if holds[i] == "number"]
    texts = [i for i in spare if holds[i] == "text" and len(header.samples[i]) >= header.rows - 1]
    values = called("value") or (numbers if len(numbers) == 1 else [])
    tags = [i for i in called("tag") if holds[i] == "text" or re.search("(?i)id|index", names[i])]
    tags.sort(key=lambda i: (holds[i] != "text", names[i].lower() in ("name", "analysis")))
    times = list(zip(*(header.samples[i] for i in whens[0]), strict=False)) if whens else []
    if not tags and len(texts) == 1 and (called("value") or len(set(times)) < len(times)):
        tags = texts
    if "tag" in roles or (tags and (values or "value" in roles)):
        for role, found in (("tag", tags), ("value", values), ("quality", called("quality"))):
            if found:
                roles.setdefault(role, found[0])
    elif labs and (states := [i for i in called("quality") if holds[i] == "text"]):
        roles.setdefault("quality", states[0])
    return roles


def _is_counter(header: Header, column: int) -> bool:
    name = header.names[column]
    # In capitals, NO is nitric oxide.
    whole = name != "NO" and all(cell.isdigit() for cell in header.samples[column])
    return not name or (whole and is_called("counter", name))


def _flags(header: Header, values: list[int], given: int | None) -> dict[int, int]:
    """Quality columns of a wide table: "TI101 quality", one after each tag, or one for the row."""
    owners = {plain(header.names[i]).removesuffix(" value"): i for i in values}
    flags, bare = {}, []
    for i in values:
        cells, name = {cell.lower() for cell in header.samples[i]}, plain(header.names[i])
        owner, _, last = name.rpartition(" ")
        if not is_called("quality", last) and last != "q":
            continue
        worded = any(GOOD.fullmatch(c) or BAD.fullmatch(c) for c in cells - {"true"})
        if (worded and _holds(header, i) == "text") or ("192" in cells and len(cells) < 6):
            if owner in owners:
                flags[owners[owner]] = i
            elif is_called("quality", name):
                bare.append(i)
    if len(bare) > 1:
        return {i - 1: i for i in bare} | flags
    return {i: row for row in ([given] if given is not None else bare) for i in values} | flags


def _groups(
    source: str, header: Header, whens: list[When], values: list[int], labs: bool
) -> list[Group]:
    if len(whens) < 2:
        return [Group(whens[0] if whens else (), values)]
    whens = [w for w in whens if len(w) > 1 or _holds(header, w[0]) != "date" or labs] or whens
    starts = sorted(whens)
    ends = [when[0] for when in starts[1:]] + [len(header.names)]
    own = [Group(w, [i for i in values if w[0] < i < e]) for w, e in zip(starts, ends, strict=True)]
    if all(group.columns for group in own) and starts[0][0] < min(values):
        return own  # each tag has its own time column, on its left
    for role in ("sampled", "time"):
        if named := [when for when in whens if is_called(role, header.names[when[0]])]:
            return [Group(max(named, key=lambda w: "utc" in header.names[w[0]].lower()), values)]
    raise DataError(
        f"{source}: {listed([header.names[when[0]] for when in whens])} all hold times; say when "
        + ("the sample was taken with --lab-column" if labs else "values apply with --column")
        + " time=NAME"
    )
