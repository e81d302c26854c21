"""Predictions to messages."""

import struct
from collections.abc import Iterator, Sequence
from typing import Any, Protocol

import msgpack
import numpy as np

from softsensor.tables import Array

Verdicts = tuple[dict[str, str], dict[str, list[str]]]
# Below this many rows, packing each by itself is quicker than filling in a template.
TEMPLATE_ROWS = 6


class Rows(Protocol):
    """The engine's `Predictions`."""

    model: int
    outputs: tuple[str, ...]
    times: Array
    numbers: Array
    flags: Any

    def verdicts(self, row: int) -> Verdicts: ...

    def grades(self) -> np.ndarray: ...

    def turning_points(self) -> list[int]: ...


class PredictionWriter:
    def __init__(self, sensor: str, outputs: Sequence[str]) -> None:
        self._sensor, self._outputs = sensor, outputs
        self._good: Verdicts = dict.fromkeys(outputs, "good"), {}
        self._pack = msgpack.Packer(buf_size=1024).pack
        self._template: tuple[int, np.ndarray, np.ndarray] | None = None

    def message(
        self, time: float, model: int, numbers: Sequence[Sequence[Any]], verdicts: Verdicts
    ) -> bytes:
        """`numbers` is the values, the lows and the highs."""
        outputs, (quality, reasons) = self._outputs, verdicts
        if reasons:
            numbers = [[each if each == each else None for each in part] for part in numbers]
        body = {
            "t": time,
            "sensor": self._sensor,
            "model": model,
            "values": dict(zip(outputs, numbers[0])),  # noqa: B905 (a keyword slows zip)
            "low": dict(zip(outputs, numbers[1])),  # noqa: B905
            "high": dict(zip(outputs, numbers[2])),  # noqa: B905
            "quality": quality,
        }
        if reasons:
            body["reasons"] = reasons
        return self._pack(body)

    def nothing(self, time: float, model: int, reason: str) -> bytes:
        """A prediction that says there is none."""
        outputs = self._outputs
        verdicts = dict.fromkeys(outputs, "bad"), {name: [reason] for name in outputs}
        return self.message(time, model, [[None] * len(outputs)] * 3, verdicts)

    def each(self, rows: Rows) -> Iterator[bytes]:
        """One message a row."""
        if len(rows.times) < TEMPLATE_ROWS:
            return iter([self._row(rows, row) for row in range(len(rows.times))])
        messages = self._filled(rows)
        for row in np.flatnonzero(rows.flags.any(axis=1)).tolist():
            messages[row] = self._row(rows, row)
        return iter(messages)

    def _row(self, rows: Rows, row: int) -> bytes:
        verdicts = rows.verdicts(row) if any(rows.flags[row].tolist()) else self._good
        return self.message(rows.times.item(row), rows.model, rows.numbers[row].tolist(), verdicts)

    def _filled(self, rows: Rows) -> list[bytes]:
        """Good predictions differ only in their numbers, so those are written into a template."""
        count = len(rows.times)
        if self._template is None or self._template[0] != rows.model:
            self._template = rows.model, *self._find_numbers(rows.model)
        _, template, places = self._template
        numbers = np.empty((count, 1 + 3 * len(self._outputs)), ">f8")
        numbers[:, 0], numbers[:, 1:] = rows.times, rows.numbers.reshape(count, -1)
        messages = np.tile(template, (count, 1))
        messages[:, places] = numbers.view(np.uint8)
        return messages.view(f"V{len(template)}")[:, 0].tolist()

    def _find_numbers(self, model: int) -> tuple[np.ndarray, np.ndarray]:
        """A message, and where its numbers lie: the bytes that change when all of them do."""
        zeros, ones = (
            np.frombuffer(self.message(x, model, [[x] * len(self._outputs)] * 3, self._good), "u1")
            for x in (0.0, *struct.unpack("d", b"\x11" * 8))
        )
        return zeros, np.flatnonzero(zeros != ones)

    def block(self, rows: Rows) -> bytes:
        """All rows in one message."""
        grades = rows.grades()
        body = {"sensor": self._sensor, "model": rows.model, "outputs": list(self._outputs)}
        body |= {"times": rows.times.astype("<f8").tobytes(), "quality": grades.tobytes()}
        for part, name in enumerate(("values", "low", "high")):
            body[name] = rows.numbers[:, part].astype("<f8").tobytes()
        # Reasons come in runs, so they are given only for rows where they may have changed.
        body["reasons"] = [[row, rows.verdicts(row)[1]] for row in rows.turning_points()]
        return msgpack.packb(body)
