"""Predictions to messages."""

import math
from collections.abc import Hashable, Sequence
from itertools import pairwise
from typing import Any, Protocol

import msgpack
import numpy as np

from softsensor.tables import Array
from softsensor.wire.template import Template

Verdicts = tuple[dict[str, str], dict[str, list[str]]]
MOST_FORMS = 128


class Rows(Protocol):
    """The engine's `Predictions`."""

    model: int
    outputs: tuple[str, ...]
    times: Array
    numbers: Array
    off_spec: Array | None

    def verdicts(self, row: int) -> Verdicts: ...

    def verdict_key(self, row: int) -> Hashable: ...

    def grades(self) -> np.ndarray: ...

    def turning_points(self) -> list[int]: ...


class PredictionWriter:
    def __init__(self, sensor: str, outputs: Sequence[str], specified: Sequence[str] = ()) -> None:
        """The `specified` outputs also get the chance of being off their specification."""
        self._sensor, self._outputs, self._specified = sensor, outputs, specified
        self._places = [outputs.index(name) for name in specified]
        self._pack = msgpack.Packer(buf_size=1024).pack
        self._forms: dict[Hashable, tuple[Verdicts, Template]] = {}

    def message(
        self, time: float, model: int, numbers: Sequence[Sequence[Any]], verdicts: Verdicts
    ) -> bytes:
        """`numbers` is the values, the lows, the highs and any chances."""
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
        if self._specified:
            body["off_spec"] = dict(zip(self._specified, numbers[3]))  # noqa: B905
        if reasons:
            body["reasons"] = reasons
        return self._pack(body)

    def nothing(self, time: float, model: int, reason: str) -> bytes:
        """A prediction that says there is none."""
        outputs = self._outputs
        verdicts = dict.fromkeys(outputs, "bad"), {name: [reason] for name in outputs}
        return self.message(time, model, [[None] * len(outputs)] * 4, verdicts)

    def each(self, rows: Rows) -> list[bytes]:
        """One message a row."""
        count = len(rows.times)
        if count == 1:
            return [self._row(rows, 0)]
        parts = [rows.times[:, None], rows.numbers.reshape(count, -1)]
        parts += [] if rows.off_spec is None else [rows.off_spec[:, self._places]]
        table, messages = np.concatenate(parts, axis=1), list[bytes]()
        has_nulls = math.isnan(table.sum())
        for first, end in pairwise(sorted({0, *rows.turning_points(), count})):
            if has_nulls and np.isnan(table[first:end]).any():
                messages += [self._row(rows, row) for row in range(first, end)]
            else:
                messages += self._form(rows, first)[1].fill(table[first:end])
        return messages

    def _row(self, rows: Rows, row: int) -> bytes:
        (verdicts, template), time = self._form(rows, row), rows.times.item(row)
        values, lows, highs = rows.numbers[row].tolist()
        chances = [] if rows.off_spec is None else rows.off_spec[row, self._places].tolist()
        if math.isnan(sum(values)):
            return self.message(time, rows.model, [values, lows, highs, chances], verdicts)
        return template.one([time, *values, *lows, *highs, *chances])

    def _form(self, rows: Rows, row: int) -> tuple[Verdicts, Template]:
        """Rows in a run mostly have the same reasons, and those are slow to put into words."""
        if (found := self._forms.get(key := rows.verdict_key(row))) is None:
            if len(self._forms) >= MOST_FORMS:
                self._forms.clear()
            verdicts, size = rows.verdicts(row), len(self._outputs)
            made = Template(lambda x: self.message(x, rows.model, [[x] * size] * 4, verdicts))
            found = self._forms[key] = verdicts, made
        return found

    def block(self, rows: Rows) -> bytes:
        """All rows in one message."""
        grades = rows.grades()
        body = {"sensor": self._sensor, "model": rows.model, "outputs": list(self._outputs)}
        body |= {"times": rows.times.astype("<f8").tobytes(), "quality": grades.tobytes()}
        for part, name in enumerate(("values", "low", "high")):
            body[name] = rows.numbers[:, part].astype("<f8").tobytes()
        if rows.off_spec is not None:
            body["off_spec"] = rows.off_spec.astype("<f8").tobytes()
        # Reasons come in runs, so they are given only for rows where they may have changed.
        body["reasons"] = [[row, self._form(rows, row)[0][1]] for row in rows.turning_points()]
        return msgpack.packb(body)
