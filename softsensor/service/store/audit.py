"""The audit trail: every lab, command and change of model, in order."""

import json
import math
import sqlite3
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from softsensor.service.store.database import reading

ROWS_A_SENSOR = 200_000  # over fifty years of ten labs a day
Record = dict[str, Any]


def append(db: sqlite3.Connection, records: Iterable[Record], sensors: int) -> None:
    rows = [(r["wall"], r["t"], r["sensor"], r["kind"], json.dumps(r)) for r in records]
    if rows:
        db.executemany("INSERT INTO audit VALUES (NULL, ?, ?, ?, ?, ?)", rows)
        newest = db.execute("SELECT max(id) FROM audit").fetchone()[0]
        db.execute("DELETE FROM audit WHERE id <= ?", [newest - ROWS_A_SENSOR * max(sensors, 1)])


def read(
    folder: Path, sensor: str | None = None, since: float = -math.inf, until: float = math.inf
) -> Iterator[Record]:
    """Times are on the plant's clock. Records from before any frame count as the earliest."""
    query = """SELECT body FROM audit
        WHERE (:sensor IS NULL OR sensor = :sensor) AND coalesce(t, 0) BETWEEN :since AND :until
        ORDER BY id"""
    with reading(folder) as db:
        for (body,) in db.execute(query, {"sensor": sensor, "since": since, "until": until}):
            yield json.loads(body)


def in_force(records: Iterable[Record]) -> dict[str, Record]:
    """For each sensor after these records: its model, mode, labs and last command."""
    found: dict[str, Record] = {}
    for record in records:
        now = found.setdefault(record["sensor"], {"mode": "learning", "labs": {}, "command": None})
        now["model"], kind = record["model"], record["kind"]
        if kind == "lab":
            state = "withdrawn" if record.get("withdrawn") else record["state"]
            now["labs"][record["output"], record["id"]] = record | {"state": state}
        elif kind == "command":
            now["command"] = record
        elif kind in ("started", "frozen", "unfrozen"):
            now["mode"] = record.get("mode", "frozen" if kind == "frozen" else "learning")
    return found
