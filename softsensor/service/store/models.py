"""Large, immutable records, stored once under their hash however often they are referred to."""

import sqlite3
from typing import Any
from weakref import WeakKeyDictionary, WeakValueDictionary

from softsensor.engine.snapshots import Learning
from softsensor.formats.envelopes import checksum, contents, seal, unseal
from softsensor.model.bundle import Bundle
from softsensor.model.output import OutputModel

HASH_BYTES = 32  # a longer key names a bundle, and then the place of one of its models


class Models:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self._hashes: WeakKeyDictionary[object, bytes] = WeakKeyDictionary()
        self._loaded: WeakValueDictionary[bytes, Any] = WeakValueDictionary()

    def write(self, sensor: str, learning: Learning) -> bytes:
        """Seal a sensor's record, storing the models in it and deleting those it no longer has."""
        rows = self._db.execute("SELECT hash FROM uses WHERE sensor = ?", [sensor])
        before, now = {key for (key,) in rows}, set()
        own = {model: index for index, model in enumerate(learning.bundle.outputs)}

        def link(part: object) -> bytes | None:
            if not isinstance(part, Bundle | OutputModel):
                return None
            if isinstance(part, OutputModel) and part in own:  # the bundle holds it already
                return bytes(link(learning.bundle) or b"") + bytes([own[part]])
            key = self._hashes.get(part)
            if key not in before and key not in now:
                key = self._store(part, key)
                self._db.execute("INSERT OR IGNORE INTO uses VALUES (?, ?)", (key, sensor))
            now.add(key)
            return key

        sealed = seal(learning, link=link)
        for key in before - now:
            self._db.execute("DELETE FROM uses WHERE hash = ? AND sensor = ?", (key, sensor))
            unused = "NOT EXISTS (SELECT 1 FROM uses WHERE hash = :key)"
            self._db.execute(f"DELETE FROM models WHERE hash = :key AND {unused}", {"key": key})
        return sealed

    def _store(self, part: object, key: bytes | None) -> bytes:
        if key and self._db.execute("SELECT 1 FROM models WHERE hash = ?", [key]).fetchone():
            return key
        record = seal(part)
        # A bundle is stored under its identity, which its packed form no longer gives.
        name = part.checksum if isinstance(part, Bundle) else checksum(record)
        self._hashes[part] = key = bytes.fromhex(name)
        self._db.execute("INSERT OR IGNORE INTO models VALUES (?, ?)", (key, record))
        return key

    def read(self, sealed: bytes) -> Any:
        return unseal(sealed, follow=self._follow)

    def _follow(self, key: bytes) -> Any:
        """Sensors that use the same model share one copy of it."""
        if len(key) > HASH_BYTES:
            return self._follow(key[:HASH_BYTES]).outputs[key[-1]]
        if (part := self._loaded.get(key)) is None:
            row = self._db.execute("SELECT record FROM models WHERE hash = ?", [key]).fetchone()
            if row is None:
                raise ValueError("a model is missing")
            self._loaded[key] = part = unseal(row[0])
            self._hashes[part] = key
            if isinstance(part, Bundle):
                version, body = contents(row[0])
                part.identified(checksum(body) if version == 1 else key.hex())
        return part
