"""Predictions to messages."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, Protocol

import msgpack
import numpy as np

from softsensor.tables import Array
from softsensor.wire.template import Template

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
    off_spec: Array | None

    def verdicts(self, row: int) -> Verdicts: ...

    def grades(self) -> np.ndarray: ...

    def turning_points(self) -> list[int]: ...


class PredictionWriter:
    def __init__(self, sensor: str, outputs: Sequence[str], specified: Sequence[str] = ()) -> None:
        """The `specified` outputs also get the chance of being off their specification."""
        self._sensor, self._outputs, self._specified = sensor, outputs, specified
        self._places = [outputs.index(name) for name in specified]
        self._good: Verdicts = dict.fromkeys(outputs, "good"), {}
        self._pack = msgpack.Packer(buf_size=1024).pack
        self._template: tuple[int, Verdicts, Template] | None = None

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
            return [self._row(rows, 0, self._verdicts(rows, 0))]
        messages: list[bytes] = []
        for first, end in pairwise(sorted({0, *rows.turning_points(), count})):
            verdicts = self._verdicts(rows, first)
            numbers = rows.numbers[first:end].reshape(end - first, -1)
            if rows.off_spec is not None:
                numbers = np.hstack([numbers, rows.off_spec[first:end, self._places]])
            if end - first < TEMPLATE_ROWS or np.isnan(numbers).any():
                messages += [self._row(rows, row, verdicts) for row in range(first, end)]
            else:
                table = np.column_stack([rows.times[first:end], numbers])
                messages += self._template_for(rows.model, verdicts).fill(table)
        return messages

    def _verdicts(self, rows: Rows, row: int) -> Verdicts:
        return rows.verdicts(row) if any(rows.flags[row].tolist()) else self._good

    def _row(self, rows: Rows, row: int, verdicts: Verdicts) -> bytes:
        numbers = rows.numbers[row].tolist()
        if rows.off_spec is not None:
            numbers.append(rows.off_spec[row, self._places].tolist())
        return self.message(rows.times.item(row), rows.model, numbers, verdicts)

    def _template_for(self, model: int, verdicts: Verdicts) -> Template:
        if self._template is None or self._template[:2] != (model, verdicts):
            size = len(self._outputs)
            made = Template(lambda x: self.message(x, model, [[x] * size] * 4, verdicts))
            self._template = model, verdicts, made
        return self._template[2]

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
        body["reasons"] = [[row, rows.verdicts(row)[1]] for row in rows.turning_points()]
        return msgpack.packb(body)
