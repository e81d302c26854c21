"""Record one sensor's predictions as they come, in the form of a predictions file."""

import csv
import math
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

import numpy as np

from softsensor.bridges.outbound import LOST
from softsensor.client import Message
from softsensor.data.writing import FORMULA
from softsensor.errors import ConfigError
from softsensor.tables import QUALITIES, iso

SUFFIXES = ("", "_low", "_high", "_quality")
NOTHING = (None, None, None, "bad")


class Recorder:
    """It takes blocks: at a message a row, a runtime that is played to would outrun it."""

    def __init__(self, file: TextIO, outputs: Sequence[str], most: float) -> None:
        self._file, self._outputs, self.room = file, outputs, most  # room for this many rows
        self._writer = csv.writer(file, lineterminator="\n")
        self._ahead: float | None = None  # frame time less monotonic time, while frames come

    def take(self, message: Message) -> None:
        """A block, or an event. The start of an outage is a bad row."""
        if "times" in message:
            times = message["times"][: int(min(self.room, len(message["times"])))].tolist()
            columns = [each for output in self._outputs for each in _columns(message, output)]
            self._writer.writerows(zip(map(iso, times), *columns, strict=False))
            self.room -= len(times)
            self._ahead = float(message["times"][-1]) - time.monotonic()
        elif self._ahead is not None and (message["kind"] == LOST or message.get("no_data")):
            now, self._ahead = round(self._ahead + time.monotonic(), 3), None
            self._writer.writerow([iso(now), *NOTHING * len(self._outputs)])
        self._file.flush()


def _columns(block: Message, output: str) -> list[list[object]]:
    if output not in block["outputs"]:  # a bundle without it has been installed
        return [[cell] * len(block["times"]) for cell in NOTHING]
    index = block["outputs"].index(output)
    numbers = (block[part][:, index] for part in ("values", "low", "high"))
    words = np.array(QUALITIES, object)[block["quality"][:, index]]
    return [*(np.where(np.isnan(x), np.array(None), x).tolist() for x in numbers), words.tolist()]


@contextmanager
def recording(path: Path, outputs: Sequence[str], most: float = math.inf) -> Iterator[Recorder]:
    """An earlier recording of the same outputs is continued."""
    names = ["time", *(output + suffix for output in outputs for suffix in SUFFIXES)]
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
        yield Recorder(file, outputs, most)


def _ends_a_line(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(-1, 2)
        return file.read() == b"\n"
