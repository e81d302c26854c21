"""A sensor's latest events and lab receipts, from the audit trail, and the marks for its trends.

This runs on HTTP threads with a connection of its own, and SQLite searches without the
interpreter's lock. After the first time, only newer records are searched.
"""

import json
import math
import sqlite3
import threading
import time
from dataclasses import dataclass, field
from pathlib import Path

from softsensor.service.store import marks
from softsensor.service.store.audit import Record
from softsensor.service.store.database import reading
from softsensor.service.web.desk import FRESH
from softsensor.service.web.views import encode

SHOWN = 50  # of events, and of receipts
SEARCHED = 1_000_000  # the newest records, of all sensors together
SENSORS_KEPT = 64
MARKED = {"t", "last_frame", "kind", "model", "output", "outputs"}  # what a trend needs


@dataclass
class _Known:
    through: int = 0
    events: list[Record] = field(default_factory=list)  # newest first
    receipts: list[Record] = field(default_factory=list)
    answer: bytes = b""
    expires: float = -math.inf


class History:
    def __init__(self, folder: Path) -> None:
        self._folder, self._lock = folder, threading.Lock()
        self._known: dict[str, _Known] = {}  # the one asked for last is last

    def read(self, sensor: str) -> bytes:
        with self._lock:
            known = self._known[sensor] = self._known.pop(sensor, _Known())
            if len(self._known) > SENSORS_KEPT:
                del self._known[next(iter(self._known))]
            if time.monotonic() > known.expires:
                with reading(self._folder) as db:
                    _catch_up(db, sensor, known)
                known.expires = time.monotonic() + FRESH
            return known.answer


def _catch_up(db: sqlite3.Connection, sensor: str, known: _Known) -> None:
    (newest,) = db.execute("SELECT coalesce(max(id), 0) FROM audit").fetchone()

    def latest(labs: bool) -> list[Record]:
        query = """SELECT body FROM audit WHERE id > ? AND id <= ? AND sensor = ?
            AND (kind IN ('lab', 'lab_refused')) = ? ORDER BY id DESC LIMIT ?"""
        given = max(known.through, newest - SEARCHED), newest, sensor, labs, SHOWN
        return [json.loads(body) for (body,) in db.execute(query, given)]

    events, receipts = latest(False) + known.events, latest(True) + known.receipts
    standing: dict[tuple[str, ...], Record] = {}
    for each in receipts:  # a lab that was pending and then used is one receipt
        standing.setdefault((each["kind"], each["output"], each["id"]), each)
    known.through = newest
    known.events = events[:SHOWN]
    known.receipts = [*standing.values()][:SHOWN]
    shown = [{key: each[key] for key in each.keys() & MARKED} for each in marks.read(db, sensor)]
    known.answer = encode({"events": known.events, "receipts": known.receipts, "marks": shown})
