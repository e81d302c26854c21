"""One output's lab results: the standing revision of each, and what became of it."""

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from softsensor.engine.stream import Moment
from softsensor.model.bundle import MEMORY_LABS
from softsensor.model.codec import stored
from softsensor.model.output import residual
from softsensor.model.samples import CENSORING, Samples
from softsensor.tables import Array, Lab

stored(Lab)

LabState = Literal["used", "pending", "held", "rejected", "duplicate"]


class Receipt(NamedTuple):
    id: str
    output: str
    state: LabState
    reason: str


class Published(NamedTuple):
    """How what was published compared with the labs."""

    times: Array
    errors: Array
    spreads: Array  # NaN for a censored lab
    half_widths: Array


@stored
@dataclass(eq=False, slots=True)
class Entry:
    lab: Lab
    key: int  # rises with each result or revision that a sensor accepts
    changes_from: float  # the earlier of its sample time and that of the revision it replaced
    state: LabState = "pending"
    reason: str = "waiting for the frames at its sample time"
    waiting: bool = True  # not yet matched to the frames
    moment: Moment | None = None  # set if it can be learned
    error: float = np.nan  # of the value published at its sample time

    def settle(self, state: LabState, reason: str, moment: Moment | None = None) -> None:
        self.state, self.reason, self.moment, self.waiting = state, reason, moment, False
        if moment:
            self.error = residual(self.lab.value, CENSORING[self.lab.censored], moment.published)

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
        return self.retired + len(self.by_id) - sum(each.state == "rejected" for each in self.idle)

    def put(self, entry: Entry) -> None:
        if known := self.by_id.get(entry.lab.id):
            self.remove(known)
        self.by_id[entry.lab.id] = self.by_key[entry.key] = entry
        shelf = self._shelf(entry)
        shelf.insert(place := bisect_left(shelf, _order(entry), key=_order), entry)
        if moment := entry.moment:
            spread = np.nan if entry.lab.censored else moment.spread
            numbers = (entry.lab.sampled_at, entry.error, spread, moment.half_width)
            self._published[4 * place : 4 * place] = array("d", numbers)

    def remove(self, entry: Entry) -> None:
        shelf = self._shelf(entry)
        del shelf[place := bisect_left(shelf, _order(entry), key=_order)]
        if entry.moment:
            del self._published[4 * place : 4 * place + 4]
        del self.by_id[entry.lab.id], self.by_key[entry.key]

    def _shelf(self, entry: Entry) -> list[Entry]:
        return self.waiting if entry.waiting else self.usable if entry.moment else self.idle

    def published(self, count: int) -> Published:
        """Of the latest labs. Held ones count too, so that holding them cannot hide drift."""
        rows = np.array(self._published[-4 * count :]).reshape(-1, 4)
        return Published(*rows[~np.isnan(rows[:, 1])].T)

    def after(self, time: float) -> list[Entry]:
        return self.usable[bisect_right(self.usable, time, key=_time) :]

    def samples(self, entries: Sequence[Entry]) -> Samples:
        features = np.array(
            [entry.moment.features for entry in entries if entry.moment], np.float32
        )
        return Samples(
            np.array([entry.lab.sampled_at for entry in entries], float),
            features.reshape(len(entries), self._features),
            np.array([entry.lab.value for entry in entries], float),
            np.array([CENSORING[entry.lab.censored] for entry in entries], np.int8),
            np.array([entry.key for entry in entries], np.int64),
        )

    def retire(self, through: float) -> list[Entry]:
        """Let go of labs sampled by this time, keeping as many as a retrain uses."""
        gone: list[Entry] = []
        for shelf in (self.usable, self.idle):
            count = min(bisect_right(shelf, through, key=_time), len(shelf) - MEMORY_LABS)
            gone += shelf[: max(count, 0)]
        for entry in gone:
            self.remove(entry)
            self.retired += entry.state != "rejected"
        return gone
