"""Open, create and back up the SQLite file."""

import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path, PurePath

from softsensor.errors import StoreError
from softsensor.formats.envelopes import too_new
from softsensor.formats.records import VERSION

FILE_NAME = "state.sqlite"
UNFINISHED_BACKUP = "state.new"
APPLICATION_ID = 0x53534E53
# A larger file would delay start-up by many seconds. Its records' checksums still guard it.
CHECKED_BYTES = 1 << 30

# The script that makes each format version from the one before. Records keep the version that they
# were written with, and are migrated as they are read.
SCHEMA = {
    1: f"""
PRAGMA application_id = {APPLICATION_ID};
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
""",
    2: """
ALTER TABLE sensors RENAME COLUMN motion TO position;
ALTER TABLE sensors ADD COLUMN reloading_to TEXT;
CREATE TABLE inbox (sensor TEXT, key INTEGER, record BLOB, PRIMARY KEY (sensor, key));
CREATE TABLE hour_record (sensor TEXT, output TEXT, last REAL, hours INTEGER, tags TEXT, data BLOB);
CREATE INDEX hours_by_time ON hour_record (sensor, output, last, hours);
CREATE TABLE lab_record (
    sensor TEXT, output TEXT, id TEXT, sampled_at REAL, known_at REAL, value REAL, censored INTEGER,
    suspect INTEGER, published REAL, half_width REAL, PRIMARY KEY (sensor, output, sampled_at, id)
) WITHOUT ROWID;
CREATE TABLE gain_record (
    sensor TEXT, output TEXT, t REAL, gains TEXT, PRIMARY KEY (sensor, output, t)
);
CREATE TABLE marks (sensor TEXT, t REAL, body TEXT);
CREATE INDEX marks_by_sensor ON marks (sensor);
INSERT INTO marks SELECT sensor, t, body FROM audit
    WHERE kind IN ('drift', 'promoted', 'rolled_back') ORDER BY id;
CREATE TABLE conditions (sensor TEXT, kind TEXT, body TEXT, PRIMARY KEY (sensor, kind));
""",
}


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
        _refuse_unfinished_backup(folder)
        raise StoreError(f"there is no state in {folder}; give the folder that `run` uses")
    # SQLite makes files beside the one that it reads, unless it is told that nobody is writing.
    alone = not (os.access(folder, os.W_OK) or file.with_name(f"{FILE_NAME}-wal").exists())
    try:
        address = f"{uri(file.absolute())}?mode=ro&immutable={alone:d}"
        with closing(sqlite3.connect(address, uri=True)) as db:
            if db.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
                raise damaged(file, "it is not a softsensor state file")
            if (version := _version(db)) > VERSION:
                raise StoreError(too_new(file, version))
            yield db
    except sqlite3.OperationalError as error:
        raise StoreError(f"cannot read {file}: {error}") from None
    except sqlite3.DatabaseError as error:
        raise damaged(file, error) from None


def writing(folder: Path) -> sqlite3.Connection:
    """The caller holds the folder's lock."""
    file = folder / FILE_NAME
    try:
        if not file.exists():
            _refuse_unfinished_backup(folder)
            # Made aside and then renamed, so an empty or half-made file always means damage.
            draft = folder / "state.first"
            draft.unlink(missing_ok=True)
            with closing(sqlite3.connect(draft)) as db:
                db.executescript("PRAGMA page_size = 8192; PRAGMA journal_mode = MEMORY")
                upgrade(db)
                db.execute("PRAGMA journal_mode = WAL")
            draft.replace(file)
        with reading(folder) as db:
            if file.stat().st_size <= CHECKED_BYTES:
                (verdict,) = db.execute("PRAGMA quick_check(1)").fetchone()
                if verdict != "ok":
                    raise damaged(file, " ".join(verdict.split()))
        upgrade(db := _connect(file))
        return db
    except sqlite3.Error as error:
        raise StoreError(f"cannot open {file}: {error}") from None


def _connect(file: Path) -> sqlite3.Connection:
    db = sqlite3.connect(file, isolation_level=None)
    db.executescript(f"PRAGMA journal_mode = WAL; PRAGMA journal_size_limit = {64 << 20}")
    db.execute("PRAGMA secure_delete = FAST")  # some builds would write zeros over old frames
    return db


def _version(db: sqlite3.Connection) -> int:
    return db.execute("PRAGMA user_version").fetchone()[0]


def upgrade(db: sqlite3.Connection) -> None:
    """Bring the tables to the present version, in one transaction."""
    if steps := [SCHEMA[version] for version in range(_version(db) + 1, VERSION + 1)]:
        db.executescript(f"BEGIN; {''.join(steps)} PRAGMA user_version = {VERSION}; COMMIT")


def uri(file: PurePath) -> str:
    """SQLite takes no host in a URI, so a Windows share's is made part of the path."""
    return re.sub("^file://(?!/)", "file:////", file.as_uri())


def _refuse_unfinished_backup(folder: Path) -> None:
    if (folder / UNFINISHED_BACKUP).exists():
        raise StoreError(
            f"{folder} holds a backup that was interrupted; use another, or delete the folder "
            "to start afresh"
        )


def back_up(folder: Path, destination: Path) -> None:
    """Copy the state as of one moment into a new folder, from which `run` can start."""
    file, draft = destination / FILE_NAME, destination / UNFINISHED_BACKUP
    if file.exists():
        raise StoreError(f"{file} exists, and state is never overwritten; choose another folder")
    with reading(folder) as source:
        destination.mkdir(parents=True, exist_ok=True, mode=0o700)
        draft.write_bytes(b"")  # from here on, the folder is known to be unfinished
        draft.with_name(f"{draft.name}-journal").unlink(missing_ok=True)
        with closing(sqlite3.connect(draft)) as copy:
            source.backup(copy)
    draft.replace(file)
