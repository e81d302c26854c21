"""Open, create and back up the SQLite file."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from softsensor.errors import StoreError

FILE_NAME = "state.sqlite"
APPLICATION_ID = 0x53534E53
FORMAT_VERSION = 1
# A larger file would delay start-up by many seconds. Its records' checksums still guard it.
CHECKED_BYTES = 1 << 30

SCHEMA = f"""
PRAGMA page_size = 8192;
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
CREATE TABLE sensors (
    name TEXT PRIMARY KEY, learning BLOB, motion BLOB, journaled INTEGER NOT NULL DEFAULT 0,
    configured TEXT
);
CREATE TABLE bundles (sensor TEXT, checksum TEXT, PRIMARY KEY (sensor, checksum));
CREATE TABLE models (hash BLOB PRIMARY KEY, record BLOB NOT NULL);
CREATE TABLE uses (hash BLOB, sensor TEXT, PRIMARY KEY (hash, sensor));
CREATE INDEX uses_by_sensor ON uses (sensor);
CREATE TABLE labs (
    sensor TEXT, output TEXT, id TEXT, key INTEGER, record BLOB, PRIMARY KEY (sensor, output, id)
);
CREATE TABLE frames (sensor TEXT, first REAL, last REAL, layout INTEGER, data BLOB);
CREATE INDEX frames_by_time ON frames (sensor, last);
CREATE TABLE journal (id INTEGER PRIMARY KEY, record BLOB NOT NULL);
CREATE TABLE audit (id INTEGER PRIMARY KEY, wall REAL, t REAL, sensor TEXT, kind TEXT, body TEXT);
"""


def damaged(file: Path, detail: object) -> StoreError:
    return StoreError(
        f"{file} is damaged ({detail}) and has been left as it is; restore a backup, "
        "or move the folder away to start afresh"
    )


@contextmanager
def reading(folder: Path) -> Iterator[sqlite3.Connection]:
    """A connection that cannot change the file. It is safe beside a running process."""
    file = folder / FILE_NAME
    if not file.is_file():
        raise StoreError(f"there is no state in {folder}; give the folder that `run` uses")
    try:
        with closing(sqlite3.connect(f"{file.absolute().as_uri()}?mode=ro", uri=True)) as db:
            if db.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
                raise damaged(file, "it is not a softsensor state file")
            if (version := db.execute("PRAGMA user_version").fetchone()[0]) > FORMAT_VERSION:
                raise StoreError(
                    f"{file} has format version {version}, newer than the {FORMAT_VERSION} that "
                    "this softsensor reads; upgrade softsensor"
                )
            yield db
    except sqlite3.OperationalError as error:
        raise StoreError(f"cannot read {file}: {error}") from None
    except sqlite3.DatabaseError as error:
        raise damaged(file, error) from None


def writing(folder: Path) -> tuple[sqlite3.Connection, sqlite3.Connection]:
    """A writing connection, and one for another thread. The caller holds the folder's lock."""
    file = folder / FILE_NAME
    try:
        if not file.exists():
            # Made aside and then renamed, so an empty or half-made file always means damage.
            draft = folder / "state.new"
            draft.unlink(missing_ok=True)
            with closing(sqlite3.connect(draft)) as db:
                db.executescript(
                    f"PRAGMA journal_mode = MEMORY; {SCHEMA} PRAGMA journal_mode = WAL"
                )
            draft.replace(file)
        with reading(folder) as db:
            if file.stat().st_size <= CHECKED_BYTES:
                (verdict,) = db.execute("PRAGMA quick_check(1)").fetchone()
                if verdict != "ok":
                    raise damaged(file, " ".join(verdict.split()))
        return _connect(file), _connect(file, check_same_thread=False)
    except sqlite3.Error as error:
        raise StoreError(f"cannot open {file}: {error}") from None


def _connect(file: Path, check_same_thread: bool = True) -> sqlite3.Connection:
    db = sqlite3.connect(file, isolation_level=None, check_same_thread=check_same_thread)
    db.executescript(f"PRAGMA journal_mode = WAL; PRAGMA journal_size_limit = {64 << 20}")
    db.execute("PRAGMA secure_delete = FAST")  # some builds would write zeros over old frames
    return db


def back_up(folder: Path, destination: Path) -> None:
    """Copy the state as of one moment into a new folder, from which `run` can start."""
    file, draft = destination / FILE_NAME, destination / "state.new"
    if file.exists():
        raise StoreError(f"{file} exists, and state is never overwritten; choose another folder")
    with reading(folder) as source:
        destination.mkdir(parents=True, exist_ok=True, mode=0o700)
        draft.unlink(missing_ok=True)
        with closing(sqlite3.connect(draft)) as copy:
            source.backup(copy)
    draft.replace(file)
