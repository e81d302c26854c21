"""The level of an output's errors, measured so that a mistyped lab barely moves it."""

import numpy as np

from softsensor.model.compiled import compiled
from softsensor.tables import Array

CAP = 3.0  # usual errors that one lab can count for


def level(errors: Array) -> float:
    """The root mean square, with each error capped at CAP times that."""
    return level_of_sorted(np.sort(np.abs(errors)))


@compiled
def level_of_sorted(sizes: Array) -> float:
    mean = sizes[int(0.8 * len(sizes))] ** 2
    for _ in range(3):
        total = 0.0
        for size in sizes:
            total += min(size * size, CAP**2 * mean)
        mean = total / len(sizes)
    return mean**0.5
