"""A bias for each product grade, on the scale of the output's transform.

Each is a Kalman filter of one number, which stands still between its campaigns. Slow drift that
all grades share stays with the members.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from softsensor.formats.codec import stored
from softsensor.tables import Array

MOST_GRADES = 500  # past this, the one that has gone longest without a lab is forgotten
FIRST_LABS = 3  # at most this many labs of a new grade teach nothing but its bias
RETURN_VARIANCE = 0.1  # of the noise; added when a campaign begins
NOISE_MEMORY, NOISE_CAP = 0.97, 16.0


@stored("grade")
class Grade(NamedTuple):
    bias: float
    variance: float
    labs: int
    confirmed: bool  # a lab has been close since the bias was first set


@stored("grades")
@dataclass(frozen=True, eq=False)
class Grades:
    known: Mapping[int, Grade]  # by id; the last is that of the latest lab
    noise: float  # the recent mean squared error
    spread: float  # the deviation of a new grade's bias

    def of(self, id: int) -> Grade:
        return self.known.get(id) or Grade(0.0, self.spread**2, 0, False)

    def table(self, rows: int) -> Array:
        """An id and the fields of `Grade` in each row. The first stands for any other grade."""
        known = [(id, *each) for id, each in self.known.items()]
        return np.array([(-1, *self.of(-1))] * (rows - len(known)) + known, float)

    def having(self, id: int, grade: Grade) -> "Grades":
        others = [each for each in self.known.items() if each[0] != id][1 - MOST_GRADES :]
        return replace(self, known=dict([*others, (id, grade)]))

    def started(self, id: int, error: float) -> "Grades":
        """A new grade takes up the whole of a lab's error."""
        grade = self.of(id)
        return self.having(id, Grade(grade.bias + error, self.noise, grade.labs + 1, False))

    def widened(self, id: int, variance: float) -> "Grades":
        grade = self.of(id)
        return self.having(id, grade._replace(variance=grade.variance + variance))

    def learned(self, id: int, error: float, close: bool) -> "Grades":
        grade, returns = self.of(id), next(reversed(self.known), id) != id
        variance = grade.variance + RETURN_VARIANCE * self.noise * returns
        gain = variance / (variance + self.noise)
        grade = Grade(
            grade.bias + gain * error,
            (1 - gain) * variance,
            grade.labs + 1,
            grade.confirmed or close,
        )
        squared = min((1 - gain) * error**2, NOISE_CAP * self.noise)
        noise = max(
            self.noise + (1 - NOISE_MEMORY) * (squared - self.noise), 1e-12 * self.spread**2
        )
        return replace(self.having(id, grade), noise=noise)

    def remembering(self, earlier: "Grades") -> "Grades":
        """With the grades that only an earlier model knew. A lab must confirm each again."""
        moved = [
            x.bias - earlier.known[id].bias for id, x in self.known.items() if id in earlier.known
        ]
        shift = float(np.median(moved)) if moved else 0.0
        lost = {
            id: Grade(each.bias + shift, each.variance + self.noise, 1, False)
            for id, each in earlier.known.items()
            if id not in self.known
        }
        return replace(self, known={**lost, **self.known})
