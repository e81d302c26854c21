"""Find the exports in a folder that have been written to their end, and read them."""

import re
import time
from fnmatch import translate
from pathlib import Path
from stat import S_ISREG
from tempfile import TemporaryDirectory
from typing import NamedTuple

from softsensor.bridges.labs.config import LabsConfig
from softsensor.data import read_labs
from softsensor.errors import DataError
from softsensor.tables import Lab

MOST_BYTES = 100 << 20  # decades of a site's results
UNFINISHED_WAIT = 12  # times `settle`, for text that ends in the middle of a line
WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # cut off, these cannot be read at all


class Stamp(NamedTuple):
    modified: float
    size: int


def exports(config: LabsConfig) -> dict[Path, Stamp]:
    """Oldest first. Hidden files and the lock files of spreadsheets are left out."""
    chosen = re.compile("|".join(map(translate, config.files)), re.IGNORECASE).match
    found = [
        (stamp, path.name, path)
        for path in config.folder.iterdir()
        if chosen(path.name) and not path.name.startswith((".", "~")) and (stamp := stamp_of(path))
    ]
    found.sort(key=lambda each: (each[0].modified, each[1]))
    return {path: stamp for stamp, _, path in found}


def stamp_of(path: Path) -> Stamp | None:
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    return Stamp(status.st_mtime, status.st_size) if S_ISREG(status.st_mode) else None


def contents(path: Path, stamp: Stamp) -> bytes:
    if stamp.size > MOST_BYTES:
        raise DataError(f"{path.name} is over {MOST_BYTES >> 20} MB; export a shorter time")
    return path.read_bytes()


def is_unfinished(data: bytes) -> bool:
    """Whether the last result may be cut short, as 5.2 of 5.27. UTF-16 has a zero byte there."""
    return not (
        data.startswith(WORKBOOK_STARTS) or data.removesuffix(b"\0").endswith((b"\n", b"\r"))
    )


def results(name: str, data: bytes, config: LabsConfig) -> tuple[list[Lab], list[str]]:
    """Read from a copy, since the lab may write to its file again at any moment."""
    with TemporaryDirectory() as folder:
        (copy := Path(folder, name)).write_bytes(data)
        labs, notes = read_labs([copy], config.reading.options())
    if config.outputs:
        if others := sorted({lab.output for lab in labs} - set(config.outputs)):
            notes.append(f"Not in `outputs`, so left out: {', '.join(others[:20])}.")
        labs = [lab for lab in labs if lab.output in config.outputs]
    return labs, notes


class Settling:
    """How long each file has stayed as it is, by our own clock and not the file server's."""

    def __init__(self) -> None:
        self._since: dict[tuple[Path, Stamp], float] = {}
        self.done: set[tuple[Path, Stamp]] = set()

    def waiting(self, found: dict[Path, Stamp]) -> list[tuple[Path, Stamp, float]]:
        now = time.monotonic()
        self._since = {each: self._since.get(each, now) for each in found.items()}
        self.done &= self._since.keys()
        return [
            (*each, now - since) for each, since in self._since.items() if each not in self.done
        ]
