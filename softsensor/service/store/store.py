"""Save sensors and bring them back. Each save is one transaction, so the file is always whole."""

import sqlite3
import time
from collections import deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from softsensor.engine.effects import Effects
from softsensor.engine.labs.ledger import Entry, Receipt
from softsensor.engine.sensor import SensorEngine
from softsensor.engine.settings import Settings
from softsensor.errors import StoreError
from softsensor.formats.codec import MALFORMED
from softsensor.formats.envelopes import seal, unseal
from softsensor.model.bundle import Bundle
from softsensor.service.store import audit, database, marks
from softsensor.service.store.frames import Statement, StoredArchive
from softsensor.service.store.journal import Journaled, read_journal
from softsensor.service.store.models import Models
from softsensor.service.store.record import Recorder
from softsensor.tables import Lab

JOURNAL_ROWS = 240  # saves that a sensor's frames may stay in the journal for
MOST_UNSAVED_RECORDS = 100_000  # of the audit trail, while the disk refuses


@dataclass(eq=False)
class Kept:
    """A sensor, and how much of it the file has."""

    sensor: SensorEngine
    archive: StoredArchive
    recorder: Recorder
    learning_changed: bool = True
    labs: dict[tuple[str, str], Entry | None] = field(default_factory=dict)  # as in `Effects`
    journaled_from: int | None = None  # the first journal row that it still needs
    checksums: list[str] = field(default_factory=list)  # of bundles, yet to be recorded
    configured: str | None = None  # the checksum of the bundle that the configuration names


class Store:
    def __init__(self, folder: Path) -> None:
        try:
            folder.mkdir(parents=True, exist_ok=True, mode=0o700)
            self._lock = FileLock(folder / "lock", timeout=0, thread_local=False)
            self._lock.acquire()
        except Timeout:
            raise StoreError(
                f"another softsensor is using {folder}; stop it, or use --state"
            ) from None
        except OSError as error:
            raise StoreError(
                f"cannot keep state in {folder} ({error.strerror}); use --state"
            ) from None
        try:
            self.db, self.file = database.writing(folder), folder / database.FILE_NAME
            self._recovered = self._read_journal()
        except BaseException:
            self._lock.release()
            raise
        self._models = Models(self.db)
        self._kept: dict[str, Kept] = {}
        self._dirty: dict[Kept, None] = {}
        self._records: deque[audit.Record] = deque(maxlen=MOST_UNSAVED_RECORDS)
        self.error: str | None = None  # why the last save failed

    def close(self) -> None:
        self.db.close()
        self._lock.release()

    def _read_journal(self) -> dict[str, list[Journaled]]:
        try:
            self._journal, recovered = read_journal(self.db)
        except (ValueError, KeyError, sqlite3.Error) as error:
            raise database.damaged(self.file, error) from None
        return recovered

    def knows(self, name: str, checksum: str) -> bool:
        """Whether the sensor is new, or has run this bundle."""
        rows = self.db.execute("SELECT checksum FROM bundles WHERE sensor = ?", [name]).fetchall()
        return not rows or (checksum,) in rows

    def configured(self, name: str) -> str | None:
        """The checksum of the bundle that the sensor's configuration last named."""
        row = self.db.execute("SELECT configured FROM sensors WHERE name = ?", [name]).fetchone()
        return row[0] if row else None

    def expect_bundles(self, checksums: Mapping[str, str]) -> None:
        """A reload is about to install these, by sensor. After a kill, a start may finish that."""
        rows = [(checksum, name) for name, checksum in checksums.items()]
        try:
            self.db.executemany("UPDATE sensors SET reloading_to = ? WHERE name = ?", rows)
        except sqlite3.Error as error:
            raise StoreError(f"cannot write {self.file}: {error}") from None

    def expects(self, name: str, checksum: str) -> bool:
        query = "SELECT 1 FROM sensors WHERE name = ? AND reloading_to = ?"
        return bool(self.db.execute(query, (name, checksum)).fetchone())

    def open(
        self, name: str, bundle: Bundle, settings: Settings, retrain_options: Mapping[str, Any]
    ) -> tuple[SensorEngine, Effects]:
        """The sensor as it was saved, or a new one from this bundle; and what opening it did."""
        archive, journal = StoredArchive(self.db, name), self._recovered[name]
        query = "SELECT learning, position FROM sensors WHERE name = ?"
        labs = "SELECT record FROM labs WHERE sensor = :name UNION ALL " + (
            "SELECT record FROM inbox WHERE sensor = :name"
        )
        try:
            if row := self.db.execute(query, [name]).fetchone():
                learning, position = self._models.read(row[0]), row[1]
                for _, chunks, position in journal:  # noqa: B007 (the last position stands)
                    for chunk in chunks:
                        archive.add(chunk)
                archive.mark_journaled()
                sensor = SensorEngine(name, learning.bundle, settings, archive, retrain_options)
                entries = [unseal(each) for (each,) in self.db.execute(labs, {"name": name})]
                effects = sensor.restore(learning, unseal(position) if position else None, entries)
                recorder = Recorder(self.db, sensor)
        except (*MALFORMED, sqlite3.Error) as error:
            raise database.damaged(self.file, error) from None
        if not row:
            sensor = SensorEngine(name, bundle, settings, archive, retrain_options)
            effects, recorder = Effects(), Recorder(self.db, sensor)
        kept = Kept(sensor, archive, recorder, journaled_from=journal[0][0] if journal else None)
        del self._recovered[name]
        self._kept[name], self._dirty[kept] = kept, None
        return sensor, effects

    def release(self, names: Iterable[str]) -> None:
        """Save these sensors whole and let go of them. Their state stays in the file."""
        leaving = [self._kept[name] for name in names]
        self._dirty |= dict.fromkeys(leaving)
        self.save(whole=leaving)
        for kept in leaving:
            del self._kept[kept.sensor.name]

    def abandon(self, names: Iterable[str]) -> None:
        """Undo `open` for sensors that have not been saved since."""
        journal = self._read_journal()
        for name in names:
            if kept := self._kept.pop(name, None):
                del self._dirty[kept]
                self._recovered[name] = journal[name]

    def note_bundle(self, name: str, checksum: str, configured: bool = False) -> None:
        self._kept[name].checksums.append(checksum)
        self._kept[name].learning_changed, self._dirty[self._kept[name]] = True, None
        if configured:
            self._kept[name].configured = checksum

    def take(self, sensor: SensorEngine, effects: Effects) -> list[audit.Record]:
        """The next save will have these effects. Returns their events, with the wall clock."""
        kept = self._kept[sensor.name]
        self._dirty[kept] = None
        kept.recorder.take(effects)
        if not (effects.learning_changed or effects.events):
            return []
        kept.learning_changed |= effects.learning_changed
        kept.labs |= effects.labs
        now = time.time()
        self._records.extend(records := [event | {"wall": now} for event in effects.events])
        return records

    def recorder(self, name: str) -> Recorder:
        return self._kept[name].recorder

    def model_changes(self, name: str, output: str) -> list[float]:
        """The time of the last frame before each recent change of this output's model."""
        unsaved = [each for each in self._records if each["sensor"] == name]
        return [
            marks.frame_time(each)
            for each in marks.read(self.db, name) + unsaved
            if each["kind"] in marks.MODEL_CHANGES and each["t"] and marks.concerns(each, output)
        ]

    def lab(self, sensor: SensorEngine, lab: Lab) -> Effects:
        """Give a sensor a lab, which is on the disk before it touches the model."""
        outcome = sensor.review(lab)
        if isinstance(outcome, Receipt):
            return sensor.turn_away(lab, outcome)
        self.save(lab=(sensor.name, outcome))
        return sensor.accept(outcome)

    def save(
        self,
        lab: tuple[str, Entry] | None = None,
        durable: bool = False,
        whole: Iterable[Kept] = (),
    ) -> None:
        """Write all that has changed, and this lab. Raises StoreError if nothing was written.

        Any save survives a killed process. Labs and commands also wait for the disk, so that they
        survive a loss of power.
        """
        whole, number = set(whole), self._journal + 1
        if not (self._dirty or lab):
            return
        if number % 10 == 0:
            waiting = (kept for kept in self._kept.values() if self._is_overdue(kept))
            self._dirty |= dict.fromkeys(waiting)
        try:
            self.db.execute(f"PRAGMA synchronous = {2 if lab or durable or whole else 1}")
            self.db.execute("BEGIN IMMEDIATE")
            tabled = self._write(number, whole)
            if lab:
                row = lab[0], lab[1].key, seal(lab[1])
                self.db.execute("INSERT OR REPLACE INTO inbox VALUES (?, ?, ?)", row)
            self.db.execute("COMMIT")
        except sqlite3.Error as error:
            if self.db.in_transaction:
                self.db.execute("ROLLBACK")
            for kept in self._dirty:
                kept.archive.shed()
            self.error = f"cannot write {self.file}: {error}"
            raise StoreError(self.error) from None
        for kept in self._dirty:
            self._mark_saved(kept, number, kept in tabled)
        self._dirty, self._journal, self.error = {}, number, None
        self._records.clear()

    def _is_overdue(self, kept: Kept) -> bool:
        first = kept.journaled_from
        return first is not None and self._journal - first > JOURNAL_ROWS

    def _write(self, number: int, whole: set[Kept]) -> set[Kept]:
        """Returns the sensors whose frames went to the table and not the journal."""
        journal, tabled = [], set()
        for kept in self._dirty:
            sensor, archive = kept.sensor, kept.archive
            if kept.learning_changed or kept in whole:
                self._write_learning(kept, kept in whole)
            kept.recorder.write(kept in whole)
            position = sensor.save_position()
            if archive.is_ripe or kept in whole or self._is_overdue(kept):
                for statement in _tabling(kept, number):
                    self.db.execute(*statement)
                tabled.add(kept)
            else:
                journal.append([sensor.name, archive.unjournaled(), seal(position)])
        if journal:
            self.db.execute("INSERT INTO journal VALUES (?, ?)", (number, seal(journal)))
        if tabled:
            needed = [kept.journaled_from for kept in self._kept.values() if kept not in tabled]
            # Rows of a sensor that is no longer configured stay, in case it comes back.
            unopened = max((rows[-1][0] for rows in self._recovered.values() if rows), default=0)
            span = unopened, min(filter(None, needed), default=number)
            self.db.execute("DELETE FROM journal WHERE id > ? AND id < ?", span)
        audit.append(self.db, self._records, len(self._kept))
        marks.append(self.db, self._records)
        return tabled

    def _write_learning(self, kept: Kept, whole: bool) -> None:
        sensor, name = kept.sensor, kept.sensor.name
        record = self._models.write(name, sensor.save_learning(whole))
        self.db.execute("INSERT OR IGNORE INTO sensors (name) VALUES (?)", [name])
        query = "UPDATE sensors SET learning = ?, configured = ? WHERE name = ?"
        self.db.execute(query, (record, kept.configured, name))
        for checksum in kept.checksums:
            self.db.execute("INSERT OR IGNORE INTO bundles VALUES (?, ?)", (name, checksum))
        rows = [(name, *key, each.key, seal(each)) for key, each in kept.labs.items() if each]
        self.db.executemany("INSERT OR REPLACE INTO labs VALUES (?, ?, ?, ?, ?)", rows)
        gone = [(name, *key) for key, each in kept.labs.items() if each is None]
        self.db.executemany("DELETE FROM labs WHERE sensor = ? AND output = ? AND id = ?", gone)
        self.db.execute("DELETE FROM inbox WHERE sensor = ? AND key <= ?", (name, sensor.last_key))

    def _mark_saved(self, kept: Kept, number: int, tabled: bool) -> None:
        kept.learning_changed, kept.checksums, kept.labs = False, [], {}
        kept.recorder.mark_written()
        if tabled:
            kept.archive.mark_written()
            kept.journaled_from = None
        else:
            kept.archive.mark_journaled()
            kept.journaled_from = kept.journaled_from or number


def _tabling(kept: Kept, number: int) -> list[Statement]:
    """Move a sensor's frames to the table, in place of its journal rows up to this number."""
    query = "UPDATE sensors SET position = ?, journaled = ? WHERE name = ?"
    given = seal(kept.sensor.save_position()), number, kept.sensor.name
    return [*kept.archive.statements(), (query, given)]
