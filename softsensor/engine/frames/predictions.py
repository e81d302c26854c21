"""What a sensor publishes for a block of frames."""

from collections.abc import Hashable
from dataclasses import dataclass
from enum import IntFlag

import numpy as np
from numpy.typing import NDArray

from softsensor.engine.frames.reasons import TagReasons
from softsensor.model.compiled import compiled
from softsensor.model.screen import Codes, Fault
from softsensor.tables import QUALITIES, Array

Flags = NDArray[np.uint16]


class Flag(IntFlag):
    """Why a value is not good. With none it is good, with BAD it is bad, else uncertain."""

    INPUT = 1  # a tag is to blame
    WARMING_UP = 2
    UNFAMILIAR = 4  # each tag is in range, but no lab has seen them in this combination
    DRIFT = 8  # labs have shown a change, and have yet to agree with the model again
    STOPPED = 16
    NO_DATA = 32
    BAD = 64
    # 128 is set in some frames that release 0.1.0 stored.
    LAB_DISAGREES = 256
    LABS_OVERDUE = 512
    LABS_STUCK = 1024
    UNCONFIRMED = 2048  # the model has been corrected in a way that no lab has tested here
    BLENDING = 4096  # the value is still well away from that of a new model
    NEW_GRADE = 8192  # no lab has confirmed the bias of this grade


INPUT, BAD = Flag.INPUT.value, Flag.BAD.value
SPOKEN = {flag.value: str(flag.name).lower() for flag in Flag if flag not in (INPUT, BAD)}
MOST_NAMED = 10  # tags in one output's reasons, those that it depends on most first


def grade(flags: Flags) -> np.ndarray:
    """Indices into QUALITIES."""
    return (flags > 0).astype(np.uint8) + (flags & BAD > 0)


@dataclass(slots=True)
class Predictions:
    model: int
    outputs: tuple[str, ...]
    tags: tuple[str, ...]
    times: Array
    numbers: Array  # (rows, 3, outputs): value, low, high. NaN only where bad.
    flags: Flags  # (rows, outputs)
    faults: Codes  # (rows, tags)
    weights: Array  # (outputs, tags): how much each tag matters; 0 if too little to be named
    tag_reasons: TagReasons
    revision: int = 0  # changes whenever `weights` does
    off_spec: Array | None = None  # (rows, outputs): the chance, or NaN with no specification

    def grades(self) -> np.ndarray:
        return grade(self.flags)

    def turning_points(self) -> list[int]:
        """Rows whose reasons may differ from the row before's. Before the first there are none."""
        return _turning_points(self.flags, self.faults).tolist()

    def verdict_key(self, row: int) -> Hashable:
        """Equal for rows of one sensor that have the same model and verdicts."""
        flags = self.flags[row].tolist()
        for each in flags:
            if each & INPUT:
                return self.model, self.revision, self.faults[row].tobytes(), *flags
        return self.model, *flags

    def verdicts(self, row: int) -> tuple[dict[str, str], dict[str, list[str]]]:
        """Each output's quality, and the reasons of those that are not good."""
        flags = dict(zip(self.outputs, self.flags[row].tolist(), strict=True))
        qualities = {name: QUALITIES[bool(x) + bool(x & BAD)] for name, x in flags.items()}
        return qualities, {
            name: self._reasons(row, o) for o, name in enumerate(flags) if flags[name]
        }

    def _reasons(self, row: int, output: int) -> list[str]:
        flags = int(self.flags[row, output])
        faults = self.faults[row]
        weights = self.weights[output]
        reasons = [word for flag, word in SPOKEN.items() if flags & flag]
        if flags & INPUT:
            blamed = np.flatnonzero((faults > 0) & (weights > 0) | (faults == Fault.INCONSISTENT))
            blamed = blamed if len(blamed) else np.flatnonzero(faults)
            blamed = blamed[np.argsort(-weights[blamed], kind="stable")][:MOST_NAMED]
            named = (each for tag in blamed.tolist() for each in self.tag_reasons.of(tag, faults))
            reasons += list(dict.fromkeys(named))[:MOST_NAMED]
        return reasons


@compiled
def _turning_points(flags: Flags, faults: Codes) -> np.ndarray:
    turns = np.zeros(len(flags), np.uint8)
    for i in range(len(flags)):
        blames = 0
        for o in range(flags.shape[1]):
            turns[i] |= flags[i, o] != (flags[i - 1, o] if i else 0)
            blames |= flags[i, o] & INPUT
        for j in range(faults.shape[1] if blames and i else 0):
            turns[i] |= faults[i, j] != faults[i - 1, j]
    return np.nonzero(turns)[0]
