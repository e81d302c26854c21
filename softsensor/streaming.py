"""A sensor inside a Python program: the runtime's engine, without its sockets."""

import time
from collections import deque
from collections.abc import Mapping
from contextlib import closing
from itertools import chain
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from softsensor.backtest.replay import Run, retrain_in_place, under_tag_names
from softsensor.data.dataframes import Time, as_frames, like, seconds
from softsensor.engine.effects import Effects, Event
from softsensor.engine.gains import steady_state
from softsensor.engine.labs.ledger import Receipt
from softsensor.engine.sensor import SensorEngine
from softsensor.engine.settings import Settings
from softsensor.engine.status import status
from softsensor.errors import DataError, StoreError
from softsensor.model.bundle import Bundle
from softsensor.service.store.store import Store
from softsensor.tables import Block, Frames, Mark
from softsensor.wire import LATEST_TIME
from softsensor.wire.control import LabResult
from softsensor.wire.frames import mark_of, text_code

EVENTS_KEPT = 10_000
SAVE_EVERY = 0.5  # seconds


class Prediction(NamedTuple):
    """Each field but `t` and `model` is by output. A number is None only where it is bad."""

    t: float
    model: int
    values: dict[str, float | None]
    low: dict[str, float | None]
    high: dict[str, float | None]
    quality: dict[str, str]
    reasons: dict[str, list[str]]
    off_spec: dict[str, float | None]  # of outputs with a specification


class Sensor:
    """Predicts as frames come, learns as labs come, and retrains within the call when it must.

    With `state`, it keeps all that it learns in that folder, as `softsensor run` does.
    """

    def __init__(
        self,
        bundle: Bundle | str | Path,
        settings: Settings | None = None,
        *,
        state: str | Path | None = None,
        name: str | None = None,
    ) -> None:
        if not isinstance(bundle, Bundle):
            name, bundle = name or Path(bundle).stem, Bundle.load(bundle)
        name, settings = name or "sensor", Settings.given(settings)
        self.events: deque[Event] = deque(maxlen=EVENTS_KEPT)
        self._store, self._next_save = None if state is None else Store(Path(state)), 0.0
        if self._store is None:
            self._engine = SensorEngine(name, bundle, settings)
            return
        try:
            if not self._store.knows(name, bundle.checksum):
                raise StoreError(
                    f"the state in {state} belongs to another bundle; open it with "
                    "that one, and call `install`"
                )
            self._engine, opened = self._store.open(name, bundle, settings, {})
            self._store.note_bundle(name, bundle.checksum, configured=True)
            self._apply(opened)
        except BaseException:
            self._store.close()
            raise

    def frame(
        self, t: Time, values: Mapping[str, Any], quality: Mapping[str, str] | None = None
    ) -> Prediction | None:
        """The prediction for one frame, or None if the frame is late, repeated or set aside."""
        bundle, at = self._engine.bundle, seconds(t)
        if not 0 <= at < LATEST_TIME:
            raise DataError(f"a frame needs its time in seconds since 1970, not {at}")
        row, marks = [np.nan] * len(bundle.tags), [Mark.ABSENT] * len(bundle.tags)
        columns, quality = bundle.columns, quality or {}
        for name in {**quality, **values}.keys() & columns.keys():
            row[columns[name]], marks[columns[name]] = _reading(values, name, quality.get(name))
        if all(mark is Mark.ABSENT for mark in marks):
            raise DataError(
                f"the frame has none of the model's tags, such as {bundle.tags.measured[0]}"
            )
        block = Block(np.array([at]), np.array([row]), np.array([marks], np.uint8))
        published = self._apply(self._engine.frames(block, time.time())).predictions
        if not published:
            return None
        last = published[-1]
        numbers = (
            {name: x if x == x else None for name, x in zip(last.outputs, part, strict=True)}
            for part in last.numbers[-1].tolist()
        )
        chances = (
            {}
            if last.off_spec is None
            else dict(zip(last.outputs, last.off_spec[-1].tolist(), strict=True))
        )
        off_spec = {
            name: x if x == x else None for name, x in chances.items() if name in bundle.specified
        }
        return Prediction(at, last.model, *numbers, *last.verdicts(-1), off_spec)  # type: ignore[call-arg,arg-type]

    def frames(self, frames: Any) -> Any:
        """Many frames at once, as `softsensor.predict` takes and returns them."""
        bundle = self._engine.bundle
        table = under_tag_names(as_frames(frames, bundle.tags.grade), bundle)
        table = table.select(bundle.tags.names)
        run = Run.of(bundle, table.times)
        run.record(self._apply(self._engine.frames(table.block(), time.time())))
        return run if isinstance(frames, Frames) else like(frames, run.columns())

    def lab(
        self,
        id: str | int | None,
        output: str,
        sampled_at: Time | None = None,
        value: float | None = None,
        **more: Any,
    ) -> Receipt:
        """`more` is `revision`, `censored` or `withdrawn`."""
        at = None if sampled_at is None else seconds(sampled_at)
        lab = LabResult.of(id=id, output=output, sampled_at=at, value=value, **more).lab()
        store, engine = self._store, self._engine
        receipt = self._apply(store.lab(engine, lab) if store else engine.lab(lab)).receipt
        assert receipt
        return receipt

    def status(self) -> dict[str, Any]:
        found = status(self._engine)
        for name, figures in steady_state(self._engine).items():
            found["outputs"][name] |= figures
        return found

    def export(self) -> Bundle:
        """The live model, with the labs that it has learned."""
        return self._noted(self._engine.export())

    def install(self, bundle: Bundle) -> None:
        """Put a newly trained bundle live, keeping the labs and the frames."""
        self._engine.check_install(bundle, self._engine.settings)
        self._apply(self._engine.install(self._noted(bundle)))

    def retrain(self, output: str | None = None) -> None:
        self._apply(self._engine.retrain(output))

    def promote(self, output: str | None = None) -> None:
        self._apply(self._engine.promote(output))

    def rollback(self) -> None:
        self._apply(self._engine.rollback())

    def freeze(self) -> None:
        self._apply(self._engine.freeze())

    def unfreeze(self) -> None:
        self._apply(self._engine.unfreeze())

    def close(self) -> None:
        store, self._store = self._store, None
        if store:
            with closing(store):
                store.release([self._engine.name])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _noted(self, bundle: Bundle) -> Bundle:
        """The state folder may be opened with any bundle that it has run or exported."""
        if self._store:
            self._store.note_bundle(self._engine.name, bundle.checksum)
        return bundle

    def _apply(self, effects: Effects) -> Effects:
        store, engine = self._store, self._engine
        for each in chain([effects], retrain_in_place(engine) if effects.learning_changed else ()):
            self.events.extend(store.take(engine, each) if store else each.events)
        if store and (effects.events or time.monotonic() >= self._next_save):
            self._next_save = time.monotonic() + SAVE_EVERY
            store.save(durable=bool(effects.events))
        return effects


def _reading(values: Mapping[str, Any], name: str, quality: str | None) -> tuple[float, Mark]:
    value, mark = values.get(name), mark_of(quality)
    if value is None:
        return np.nan, Mark.ABSENT if name not in values and mark is Mark.GOOD else mark
    if isinstance(value, Real | np.bool_):
        return float(value), mark
    return text_code(value), mark if mark is Mark.BAD else Mark.TEXT
