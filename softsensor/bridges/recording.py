"""Record one sensor's predictions as they come, in the form of a predictions file."""

import csv
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from softsensor.client import Message
from softsensor.data.writing import FORMULA
from softsensor.errors import ConfigError
from softsensor.tables import iso

PARTS = {"values": "", "low": "_low", "high": "_high", "quality": "_quality"}


@contextmanager
def recording(path: Path, outputs: Sequence[str]) -> Iterator[Callable[[Message], None]]:
    """A function that adds a row. An earlier recording of the same outputs is continued."""
    names = ["time", *(output + suffix for output in outputs for suffix in PARTS.values())]
    header = [f"'{name}" if re.match(FORMULA, name) else name for name in names]
    earlier = path.is_file() and path.stat().st_size > 0
    if earlier:
        with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
            if next(csv.reader([file.readline(100_000)])) != header:
                raise ConfigError(f"{path} exists and has other columns; choose another name")
    with path.open("a", encoding="utf-8", newline="", buffering=1) as file:
        writer = csv.writer(file, lineterminator="\n")
        if not earlier:
            writer.writerow(header)
        elif not _ends_a_line(path):
            file.write("\n")

        def add(prediction: Message) -> None:
            cells = (prediction[part].get(output) for output in outputs for part in PARTS)
            writer.writerow([iso(prediction["t"]), *cells])

        yield add


def _ends_a_line(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(-1, 2)
        return file.read() == b"\n"
