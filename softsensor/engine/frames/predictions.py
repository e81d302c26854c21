"""What a sensor publishes for a block of frames."""

from dataclasses import dataclass
from enum import IntFlag

import numpy as np
from numpy.typing import NDArray

from softsensor.engine.frames.reasons import TagReasons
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


SPOKEN = tuple(flag for flag in Flag if flag not in (Flag.INPUT, Flag.BAD))
MOST_NAMED = 10  # tags in one output's reasons, those that it depends on most first


def grade(flags: Flags) -> np.ndarray:
    """Indices into QUALITIES."""
    return (flags > 0).astype(np.uint8) + (flags & Flag.BAD.value > 0)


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
    off_spec: Array | None = None  # (rows, outputs): the chance, or NaN with no specification

    def grades(self) -> np.ndarray:
        return grade(self.flags)

    def turning_points(self) -> list[int]:
        """Rows whose reasons may differ from the row before's. Before the first there are none."""
        if not self.flags.any():
            return []
        marks = np.hstack([self.flags, self.faults * self.flags.any(axis=1, keepdims=True)])
        return np.flatnonzero(np.diff(marks, axis=0, prepend=0).any(axis=1)).tolist()

    def verdicts(self, row: int) -> tuple[dict[str, str], dict[str, list[str]]]:
        """Each output's quality, and the reasons of those that are not good."""
        qualities = [QUALITIES[level] for level in grade(self.flags[row])]
        reasons = {
            self.outputs[o]: self._reasons(row, o) for o in np.flatnonzero(self.flags[row]).tolist()
        }
        return dict(zip(self.outputs, qualities, strict=True)), reasons

    def _reasons(self, row: int, output: int) -> list[str]:
        flags, faults, weights = (
            int(self.flags[row, output]),
            self.faults[row],
            self.weights[output],
        )
        reasons = [str(flag.name).lower() for flag in SPOKEN if flags & flag]
        if flags & Flag.INPUT:
            blamed = np.flatnonzero((faults > 0) & (weights > 0) | (faults == Fault.INCONSISTENT))
            blamed = blamed if len(blamed) else np.flatnonzero(faults)
            blamed = blamed[np.argsort(-weights[blamed], kind="stable")][:MOST_NAMED]
            named = (each for tag in blamed.tolist() for each in self.tag_reasons.of(tag, faults))
            reasons += list(dict.fromkeys(named))[:MOST_NAMED]
        return reasons
