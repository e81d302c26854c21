"""Names a table's columns from the rows of titles above it."""

import re
from collections import Counter
from collections.abc import Sequence

from softsensor.data.grid import Row
from softsensor.data.numbers import is_number
from softsensor.data.units import is_plainly_unit, is_unit
from softsensor.data.words import UNIT, clean_name, is_called, is_timing


def says_time(name: str) -> bool:
    return is_called("time", name) or is_called("sampled", name)


def is_unit_title(cell: str) -> bool:
    return bool(UNIT.fullmatch(cell)) or is_plainly_unit(cell)


def units_in_titles(
    names: list[str], columns: list[int], rows: list[Sequence[str]]
) -> dict[str, str]:
    """The units of these columns: from a row of units, or else from brackets that end a name."""
    found = {}
    for name in (names[i] for i in columns):
        if (ending := re.search(r"[\[(]\s*([^\[\]()]+?)\s*[\])]$", name)) and is_unit(ending[1]):
            found[name] = ending[1]
    for row in rows:
        cells = {names[i]: row[i] for i in columns if i < len(row) and row[i]}
        if any(is_number(cell) or cell == name for name, cell in cells.items()):
            continue
        titled = any(is_called("unit", cell) for cell in row[:1])
        if titled or 2 * sum(map(is_unit_title, cells.values())) >= len(cells):
            bare = {name: re.sub(r"^[\[(](.*)[\])]$", r"\1", cell) for name, cell in cells.items()}
            found |= {name: unit for name, unit in bare.items() if unit.strip("- ")}
    return found


def column_names(
    above: list[Row], data: list[Sequence[str]], time_column: int | None, last_blank: int
) -> tuple[set[int], list[str]]:
    """The lines of the header, and its names. It takes more rows if columns would share one."""
    filled = {i for cells in data for i, cell in enumerate(cells) if cell}
    some = data[:: 1 + len(data) // 8] if len(above) > 1 else []
    numeric = [i for i in sorted(filled) if any(map(is_number, _column(some, i)))]
    ranked = sorted(above, key=lambda r: _merit(r, time_column, last_blank, filled), reverse=True)
    line, titles = ranked[0]
    names = [clean_name(title) for title in titles]
    names[0] = names[0].lstrip("#% ") if time_column == 0 else names[0]
    others = [row for row in ranked[1:] if (row[0] > last_blank) == (line > last_blank)]
    numeric = [i for i in numeric if i < len(names)]
    stack = {line: names}
    for number, cells in others:
        if not (before := _unnamed(_joined(stack, numeric), numeric)):
            break
        deeper = stack | {number: [clean_name(cell) for cell in cells]}
        if _unnamed(_joined(deeper, numeric), numeric) < before:
            stack = deeper
    return set(stack), _joined(stack, numeric)[: len(names)]


def _column(rows: list[Sequence[str]], column: int) -> list[str]:
    return [cells[column] for cells in rows if column < len(cells)]


def _merit(row: Row, time_column: int | None, last_blank: int, filled: set[int]) -> tuple[int, ...]:
    """A header names most filled columns; ties go to one that says "time", then to the first."""
    line, cells = row
    names = [c for i, c in enumerate(cells) if c and i != time_column and i in filled]
    names = [name for name in names if not is_called("statistic", name) and not is_unit_title(name)]
    distinct = len(set(names))
    timed = any(is_timing(c) or (i == time_column and says_time(c)) for i, c in enumerate(cells))
    worded = not any(map(is_number, names))
    return (
        2 * len(cells) > len(filled) + 1,  # not a line such as "Site, North"
        (len(names) if distinct > 1 else distinct) + timed,
        timed,
        not any(cells[max(filled) + 1 :]),
        worded,
        distinct,
        line > last_blank,
    )


def _unnamed(names: list[str], numeric: list[int]) -> int:
    """How many columns of numbers have no name of their own."""
    first = next((i for i, name in enumerate(names) if name), len(names))
    # Row numbers come before any name. A name above a tag's times is moved to its values later.
    counts = Counter(names[i] for i in numeric if names[i] or (i > first and i - 1 in numeric))
    return sum(
        count - bool(name)
        for name, count in counts.items()
        if not (is_timing(name) or is_called("quality", name))
    )


def _joined(stack: dict[int, list[str]], numeric: list[int]) -> list[str]:
    """Each column's titles from the top down. One over merged cells stands for those it spans."""
    rows = [stack[line] for line in sorted(stack)]
    if len(rows) == 1:
        return rows[0]
    width = max(map(len, rows))
    rows = [[*cells, *[""] * (width - len(cells))] for cells in rows]
    for cells in rows[:-1]:
        for i in range(1, width):
            cells[i] = cells[i] or cells[i - 1] * bool(rows[-1][i] and not is_timing(cells[i - 1]))
    names = []
    for i, titles in enumerate(zip(*rows, strict=True)):
        parts = [title for title in dict.fromkeys(titles) if title]
        timing = [title for title in parts if is_timing(title) and i not in numeric]
        names.append(" ".join(timing[-1:] or [p for p in parts if p.lower() != "value"] or parts))
    return names
