"""One output's lab results: the standing revision of each, and what became of it."""

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from softsensor.engine.frames.stream import MatchedSample
from softsensor.formats.codec import stored
from softsensor.model.bundle import MEMORY_LABS
from softsensor.model.samples import CENSORING, Samples
from softsensor.model.updater import residual
from softsensor.tables import Array, Lab

stored("lab")(Lab)

LabState = Literal["used", "pending", "held", "rejected", "duplicate"]


class Receipt(NamedTuple):
    id: str
    output: str
    state: LabState
    reason: str
    conflict: int | None = None  # the revision of another result that stands under this id


class Published(NamedTuple):
    """How what was published compared with the labs."""

    times: Array
    errors: Array
    spreads: Array  # NaN for a censored lab
    half_widths: Array
    values: Array


_WIDTH = len(Published._fields)


@stored("ledger_entry")
@dataclass(eq=False, slots=True)
class Entry:
    lab: Lab
    key: int  # rises with each result or revision that a sensor accepts
    state: LabState = "pending"
    reason: str = "waiting for the frames at its sample time"
    waiting: bool = True  # not yet matched to the frames
    sample: MatchedSample | None = None
    error: float = np.nan  # of the value published at its sample time
    trained_row: int | None = None  # the bundle's remembered lab that this is, or replaces
    results: tuple[Lab, ...] = ()  # the latest that came under this id before `lab`
    screened: bool = False  # an error code, or from a stuck analyser: no evidence of anything

    def resolve(self, state: LabState, reason: str, sample: MatchedSample | None = None) -> None:
        self.state, self.reason, self.sample, self.waiting = state, reason, sample, False
        if sample:
            self.error = residual(self.lab.value, CENSORING[self.lab.censored], sample.published)

    def reopened(self) -> "Entry":
        """To be matched again. It keeps its sample, in case the frames have gone."""
        return Entry(
            self.lab,
            self.key,
            sample=self.sample,
            trained_row=self.trained_row,
            results=self.results,
        )

    @property
    def is_usable(self) -> bool:
        return self.sample is not None and not (self.waiting or self.screened)

    @property
    def is_unmatched_withdrawal(self) -> bool:
        return self.lab.withdrawn and self.state == "pending"

    @property
    def counts(self) -> bool:
        return self.state != "rejected" and not self.is_unmatched_withdrawal

    @property
    def receipt(self) -> Receipt:
        return Receipt(self.lab.id, self.lab.output, self.state, self.reason)


def _order(entry: Entry) -> tuple[float, str]:
    """The id breaks ties, so that the order of arrival never shows in the weights."""
    return entry.lab.sampled_at, entry.lab.id


def _time(entry: Entry) -> float:
    return entry.lab.sampled_at


class Ledger:
    def __init__(self, features: int, retired: int = 0) -> None:
        self.by_id: dict[str, Entry] = {}
        self.by_key: dict[int, Entry] = {}
        # Each entry is in one of these, in order of sample time.
        self.usable: list[Entry] = []
        self.waiting: list[Entry] = []
        self.idle: list[Entry] = []
        self.retired = retired  # labs, other than rejected ones, that have left the ledger
        self._features = features
        self._published = array("d")  # the fields of Published, for each usable entry in turn

    def __len__(self) -> int:
        return self.retired + len(self.by_id) - sum(not each.counts for each in self.idle)

    def put(self, entry: Entry) -> None:
        if known := self.by_id.get(entry.lab.id):
            self.remove(known)
        self.by_id[entry.lab.id] = self.by_key[entry.key] = entry
        shelf = self._shelf(entry)
        shelf.insert(place := bisect_left(shelf, _order(entry), key=_order), entry)
        if shelf is self.usable and (sample := entry.sample):
            spread = np.nan if entry.lab.censored else sample.spread
            error = np.nan if sample.imputation[0] else entry.error  # no fault of the model's
            numbers = (entry.lab.sampled_at, error, spread, sample.half_width, sample.published)
            self._published[_WIDTH * place : _WIDTH * place] = array("d", numbers)

    def remove(self, entry: Entry) -> None:
        shelf = self._shelf(entry)
        del shelf[place := bisect_left(shelf, _order(entry), key=_order)]
        if shelf is self.usable:
            del self._published[_WIDTH * place : _WIDTH * (place + 1)]
        del self.by_id[entry.lab.id], self.by_key[entry.key]

    def _shelf(self, entry: Entry) -> list[Entry]:
        return self.waiting if entry.waiting else self.usable if entry.is_usable else self.idle

    def published(self, count: int) -> Published:
        """Of the latest labs. Held ones count too, so that holding them cannot hide drift."""
        rows = self.published_rows(count)
        return Published(*rows[~np.isnan(rows[:, 1])].T)

    def published_rows(self, count: int) -> Array:
        """The same as a table, in which a lab that does not count has NaN for its error."""
        return np.frombuffer(self._published[-_WIDTH * count :]).reshape(-1, _WIDTH)

    def after(self, time: float) -> list[Entry]:
        return self.usable[bisect_right(self.usable, time, key=_time) :]

    def between(self, start: float, end: float) -> list[Entry]:
        """Of those that are not waiting."""
        return [
            entry
            for shelf in (self.usable, self.idle)
            for entry in shelf[
                bisect_left(shelf, start, key=_time) : bisect_right(shelf, end, key=_time)
            ]
        ]

    def samples(self, entries: Sequence[Entry]) -> Samples:
        samples = [entry.sample for entry in entries if entry.sample]
        features = np.array([each.features for each in samples], np.float32)
        return Samples(
            np.array([entry.lab.sampled_at for entry in entries], float),
            features.reshape(len(entries), self._features),
            np.array([entry.lab.value for entry in entries], float),
            np.array([CENSORING[entry.lab.censored] for entry in entries], np.int8),
            np.array([entry.key for entry in entries], np.int64),
            np.array([each.imputation for each in samples], np.float32).reshape(-1, 2),
            np.array([each.bias_only for each in samples], bool),
        )

    def retire(self, through: float) -> list[Entry]:
        """Let go of labs sampled by this time, keeping as many as a retrain uses."""
        gone: list[Entry] = []
        for shelf in (self.usable, self.idle):
            count = min(bisect_right(shelf, through, key=_time), len(shelf) - MEMORY_LABS)
            # What amends the bundle's own labs stays, since it is applied again at each start.
            gone += [entry for entry in shelf[: max(count, 0)] if entry.trained_row is None]
        for entry in gone:
            self.remove(entry)
            self.retired += entry.counts
        return gone
