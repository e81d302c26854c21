"""Record one sensor's predictions as they come, in the form of a predictions file."""

import csv
import math
import re
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

import numpy as np

from softsensor.bridges.outbound import LOST
from softsensor.client import Message
from softsensor.data.writing import FORMULA
from softsensor.errors import ConfigError
from softsensor.tables import QUALITIES, iso

OFF_SPEC = "off_spec"
SUFFIXES = {"values": ""} | {part: f"_{part}" for part in ("low", "high", "quality", OFF_SPEC)}

Column = tuple[str, str]  # an output, and the part of a block that has its cells


class Recorder:
    """It takes blocks: at a message a row, a runtime that is played to would outrun it."""

    def __init__(self, file: TextIO, columns: Sequence[Column], most: float) -> None:
        self._file, self._columns, self.room = file, columns, most  # room for this many rows
        self._writer = csv.writer(file, lineterminator="\n")
        self._ahead: float | None = None  # frame time less monotonic time, while frames come

    def take(self, message: Message) -> None:
        """A block, or an event. The start of an outage is a bad row."""
        if "times" in message:
            times = message["times"][: int(min(self.room, len(message["times"])))].tolist()
            columns = [_cells(message, *column) for column in self._columns]
            self._writer.writerows(zip(map(iso, times), *columns, strict=False))
            self.room -= len(times)
            self._ahead = float(message["times"][-1]) - time.monotonic()
        elif self._ahead is not None and (message["kind"] == LOST or message.get("no_data")):
            now, self._ahead = round(self._ahead + time.monotonic(), 3), None
            self._writer.writerow([iso(now), *(_nothing(part) for _, part in self._columns)])
        self._file.flush()


def _nothing(part: str) -> str | None:
    return "bad" if part == "quality" else None


def _cells(block: Message, output: str, part: str) -> list[object]:
    if output not in block["outputs"] or part not in block:  # another bundle has been installed
        return [_nothing(part)] * len(block["times"])
    index = block["outputs"].index(output)
    if part == "quality":
        return np.array(QUALITIES, object)[block[part][:, index]].tolist()
    numbers = block[part][:, index]
    return np.where(np.isnan(numbers), np.array(None), numbers).tolist()


@contextmanager
def recording(
    path: Path, outputs: Sequence[str], most: float = math.inf, specified: Collection[str] = ()
) -> Iterator[Recorder]:
    """An earlier recording of the same outputs is continued. Those that are `specified` also get
    the chance of being off their specification."""
    columns = [
        (x, part) for x in outputs for part in SUFFIXES if part != OFF_SPEC or x in specified
    ]
    names = ["time", *(output + SUFFIXES[part] for output, part in columns)]
    header = [f"'{name}" if re.match(FORMULA, name) else name for name in names]
    earlier = path.is_file() and path.stat().st_size > 0
    if earlier:
        with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
            if next(csv.reader([file.readline(100_000)])) != header:
                raise ConfigError(f"{path} exists and has other columns; choose another name")
    with path.open("a", encoding="utf-8", newline="") as file:
        if not earlier:
            csv.writer(file, lineterminator="\n").writerow(header)
        elif not _ends_a_line(path):
            file.write("\n")
        yield Recorder(file, columns, most)


def _ends_a_line(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(-1, 2)
        return file.read() == b"\n"
