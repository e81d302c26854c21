"""Finds a plant's own number for "no value", such as -200, by how far it lies from the rest."""

from collections.abc import Sequence

import numpy as np

from softsensor.data.notes import Notes, quoted
from softsensor.tables import Array

_SAMPLE_ROWS = 500
_LEAST_REPEATS = 3
_FAR = 3  # in interquartile ranges of the other values


def note_far_values(
    source: str, names: Sequence[str], values: Array, notes: Notes, grade: str | None
) -> None:
    """Only a note: a valve that is sometimes wide open looks the same. So does a stop, at 0."""
    if not values.size:
        return
    sample = np.ascontiguousarray(values[:: 1 + len(values) // _SAMPLE_ROWS].T)
    for extremes in (np.fmin.reduce(values, axis=0), np.fmax.reduce(values, axis=0)):
        for column, extreme in enumerate(extremes.tolist()):
            if extreme and names[column] != grade and _is_far(extreme, sample[column]):
                cells = values[:, column]
                if (cells == extreme).sum() >= _LEAST_REPEATS and _is_far(extreme, cells):
                    fate = f"with {extreme:g} repeated far outside the other values, and kept; if "
                    fate += f"that means 'no value', give --sentinel {extreme:g}"
                    notes.count(source, 1, "column", fate, quoted(names[column]))


def _is_far(extreme: float, cells: Array) -> bool:
    others = np.sort(cells[(cells != extreme) & ~np.isnan(cells)])
    if len(others) < 4 or others[0] == others[-1]:
        return False
    low, middle, high = (others[len(others) * quarters // 4] for quarters in (1, 2, 3))
    spread = high - low or others[-1] - others[0]
    gap = max(others[0] - extreme, extreme - others[-1])
    if not extreme.is_integer():  # such as 3276.7; nearer ones are the limits of an instrument
        return bool(gap > 10 * max(others[-1] - others[0], abs(middle)))
    return bool(
        (extreme < 0 <= others[0] and gap > spread) or gap > max(_FAR * spread, abs(middle) / 2)
    )
