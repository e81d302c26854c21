"""Tables whose columns are set apart by spaces."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice

from softsensor.data.dates import CLOCK, kind_of_time
from softsensor.data.grid import Row
from softsensor.data.numbers import is_number
from softsensor.errors import DataError

# A date and its time of day count as one word, and so do their two titles.
WORD = re.compile(
    r'"[^"]*"|(?i:date +time|datum +(?:uhr)?zeit)\b'
    rf"|(?:\d{{1,4}}[-./]\w+[-./]\d{{1,4}}|\d\d? [A-Za-z]{{3,9}} \d{{4}})"
    rf"(?:\s+{CLOCK}\S*)?(?!\S)|\S+"
)


def spans_of(lines: list[str]) -> list[tuple[int, int] | None]:
    """Where each column of a spaced table lies; None for one that is not lined up."""
    rows = [[word.span() for word in WORD.finditer(line)] for line in lines if _has_data(line)]
    if not rows:
        return [None]
    width = Counter(map(len, rows)).most_common(1)[0][0]
    header = next((line for line in reversed(lines) if _is_wider_header(line, width, rows)), "")
    width = len(WORD.findall(header)) or width
    spans: list[tuple[int, int] | None] = []
    for column in zip(*(row for row in rows if len(row) == width), strict=True):
        starts, ends = zip(*column, strict=True)
        spans.append((min(starts), max(ends)) if max(starts) < min(ends) else None)
    return spans


def _is_wider_header(line: str, width: int, rows: list[list[tuple[int, int]]]) -> bool:
    """True of a header over a table in which most rows have a blank cell."""
    count = 0 if _has_data(line) else len(WORD.findall(line))
    return count > width and count == max(map(len, rows))


def _has_data(line: str) -> bool:
    words = (match[0] for match in islice(WORD.finditer(line), 3))
    return any(map(is_data, words))


def aligned_rows(
    source: str, spans: list[tuple[int, int] | None], text: str, after: int
) -> Iterator[Row]:
    for number, line in enumerate(text.split("\n")[:-1], after + 1):
        cells = WORD.findall(line)
        if not line.strip("-=+| "):
            cells = []
        elif len(cells) != len(spans):
            cells = re.split(r"\s{2,}", line.strip())
            if len(cells) != len(spans) and any(map(is_data, cells + WORD.findall(line)[:1])):
                cells = _placed(f"{source}, line {number}", line, spans)
            elif len(cells) == len(spans) - 1 and line.startswith(" "):
                cells = ["", *cells]
        yield number, [cell.strip('"') for cell in cells]


def is_data(cell: str) -> bool:
    return bool(is_number(cell) or kind_of_time(cell))


def _placed(where: str, line: str, spans: list[tuple[int, int] | None]) -> list[str]:
    """Put each word under the nearest column, which keeps a blank cell's neighbours in place."""
    if not all(spans):
        raise DataError(
            f"{where}: the row does not have {len(spans)} cells, and the columns are not lined up, "
            "so its values cannot be placed; write NaN in blank cells, or export as CSV"
        )
    cells = [""] * len(spans)
    for word in WORD.finditer(line):
        gaps = [max(span[0] - word.end(), word.start() - span[1]) for span in spans if span]
        column = gaps.index(min(gaps))
        cells[column] = f"{cells[column]} {word[0]}".strip()
    return cells
