"""The labs that a bundle remembers, and what has since been corrected or withdrawn among them."""

from dataclasses import replace

import numpy as np

from softsensor.model.bundle import LabIds
from softsensor.model.samples import CENSORING, Samples
from softsensor.tables import Array, Lab, iso

_CENSORED = {code: word for word, code in CENSORING.items()}


class TrainedLabs:
    def __init__(self, samples: Samples, ids: LabIds) -> None:
        self.original = self.samples = samples  # `samples` has the amendments
        self.ids = ids
        self._amended: dict[int, Lab] = {}
        self.lowest = _lowest(samples.values)
        self._last = max(samples.times.tolist(), default=-np.inf)

    def find(self, lab: Lab) -> int | None:
        """The row that this lab repeats, corrects or withdraws."""
        if known := self.ids.get(lab.id):
            time, value, revision = known
            # An id may be used again for another sample, but then not as a later revision.
            if lab.withdrawn or lab.revision > revision or lab.sampled_at == time:
                return self._row(time, value)
        if lab.sampled_at > self._last:
            return None
        if (row := self._row(lab.sampled_at, lab.value)) is not None:
            return row
        rows = np.flatnonzero(self.original.times == lab.sampled_at)
        if len(rows) == 1 and (lab.withdrawn or lab.revision):
            named = (name for name, (time, *_) in self.ids.items() if time == lab.sampled_at)
            # A lab that had no id of its own is known by its sample time.
            return int(rows[0]) if set(named) <= {iso(lab.sampled_at)} else None
        return None

    def _row(self, time: float, value: float) -> int | None:
        rows = np.flatnonzero((self.original.times == time) & (self.original.values == value))
        return int(rows[0]) if len(rows) else None

    def as_trained(self, row: int, lab: Lab) -> Lab:
        """That row, under this lab's id."""
        labs, revision = self.original, self.ids.get(lab.id, (0, 0, 0))[2]
        time, value, code = labs.times.item(row), labs.values.item(row), labs.censored.item(row)
        return Lab(lab.id, lab.output, time, value, None, revision, _CENSORED[code])  # type: ignore[arg-type]

    def is_amended(self, row: int) -> bool:
        return row in self._amended

    def amend(self, row: int, lab: Lab) -> None:
        """A correction takes the row's place. One that moves it in time removes it."""
        self._amended[row], labs = lab, self.original
        values, censored, kept = labs.values.copy(), labs.censored.copy(), np.ones(len(labs), bool)
        for row, lab in self._amended.items():
            values[row], censored[row] = lab.value, CENSORING[lab.censored]
            kept[row] = not lab.withdrawn and lab.sampled_at == labs.times[row]
        self.samples = replace(labs, values=values, censored=censored)[kept]
        self.lowest = _lowest(self.samples.values)


def _lowest(values: Array) -> float:
    """Not counting the lowest hundredth, which may be typing errors."""
    place = len(values) // 100
    return float(np.partition(values, place)[place]) if len(values) else np.inf
