"""Read a state folder of any version as of one moment, beside a running process or without one."""

import json
import math
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from softsensor.engine.frames.history import FrameHistory
from softsensor.engine.labs.ledger import Entry
from softsensor.formats.codec import MALFORMED
from softsensor.formats.envelopes import unseal
from softsensor.service.store import database, marks, record
from softsensor.service.store.audit import Record
from softsensor.service.store.frames import StoredArchive
from softsensor.service.store.hours import Hours, Tally
from softsensor.service.store.journal import read_journal
from softsensor.service.store.models import Models
from softsensor.service.store.record import RecordedLab


@contextmanager
def snapshot(folder: Path) -> Iterator["Snapshot"]:
    with database.reading(folder) as db:
        yield Snapshot(db, folder / database.FILE_NAME)


class Snapshot:
    def __init__(self, db: sqlite3.Connection, file: Path) -> None:
        self.db, self.file, self.models = db, file, Models(db)
        db.execute("BEGIN")
        self.names = [name for (name,) in db.execute("SELECT name FROM sensors ORDER BY name")]
        self.has_record = db.execute("PRAGMA user_version").fetchone()[0] > 1
        with self.decoding():
            self.journal = read_journal(db)[1]

    @contextmanager
    def decoding(self) -> Iterator[None]:
        try:
            yield
        except MALFORMED as error:
            raise database.damaged(self.file, error) from None


class SavedSensor:
    """Where the long-term record has yet to be written, its frames and its ledger stand in."""

    def __init__(self, state: Snapshot, name: str) -> None:
        self._state, self._db, self.name = state, state.db, name
        # By place, since version 1 has another name for the position.
        row = state.db.execute("SELECT * FROM sensors WHERE name = ?", [name]).fetchone()
        archive, position = StoredArchive(state.db, name), row[2]
        for _, chunks, position in state.journal[name]:  # noqa: B007 (the last position stands)
            for chunk in chunks:
                archive.add(chunk)
        with state.decoding():
            learning = state.models.read(row[1])
            self.clock: float = unseal(position).timeline.last if position else -math.inf
        self.bundle = bundle = learning.bundle
        self._tally, after = Tally(bundle.output_names, bundle.tags.names, bundle.tags.max_gap), 0.0
        if state.has_record:
            after = record.recorded_through(state.db, name, bundle.output_names[0], self.clock)
        self._tally.catch_up(FrameHistory(archive, learning.layouts), after, self.clock)

    def hours(self, output: str) -> Hours:
        pages = record.saved_hours(self._db, self.name, output) if self._state.has_record else ()
        saved = {number: part for page in pages for number, part in page.items()}
        return Hours.join([*(saved[number] for number in sorted(saved)), self._tally.hours(output)])

    def entries(self, output: str) -> list[Entry]:
        """The ledger: the latest labs, with the tags at their sample times."""
        query = "SELECT record FROM labs WHERE sensor = ? AND output = ?"
        with self._state.decoding():
            return [unseal(each) for (each,) in self._db.execute(query, (self.name, output))]

    def labs(self, output: str) -> list[RecordedLab]:
        if self._state.has_record and (found := record.saved_labs(self._db, self.name, output)):
            return found
        results, delay = filter(record.is_result, self.entries(output)), self.bundle.lab_delay
        found = [RecordedLab.of(entry, entry.lab.sampled_at + delay) for entry in results]
        return sorted(found, key=lambda lab: lab.sampled_at)

    def gains(self, output: str) -> list[tuple[float, dict[str, list[float]]]]:
        """Times, each with the gain and its deviation by tag."""
        query = "SELECT t, gains FROM gain_record WHERE sensor = ? AND output = ? ORDER BY t"
        rows = self._db.execute(query, (self.name, output)) if self._state.has_record else ()
        return [(time, json.loads(gains)) for time, gains in rows]

    def marks(self, output: str) -> list[Record]:
        """Drift and changes of model, oldest first."""
        from_audit = f"(SELECT * FROM audit WHERE kind IN {marks.MARKS})"
        table = "marks" if self._state.has_record else from_audit
        query = f"SELECT body FROM {table} WHERE sensor = ? AND t NOT NULL ORDER BY t"
        found = (json.loads(body) for (body,) in self._db.execute(query, [self.name]))
        return [mark for mark in found if marks.concerns(mark, output)]
