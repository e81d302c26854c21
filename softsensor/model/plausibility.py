"""Tell a mistyped lab from a real upset. Holding back a real one costs more than it seems,
because upsets are what a model has seen least of."""

import numpy as np

IMPLAUSIBLE = 6.0  # usual errors
LEEWAY = 1.5  # deviations of the output; a smaller error is never held
FORESEEN = 4.0  # times as far as it was predicted that an upset may go
ORDINARY = 3.0  # usual errors; a lab this close ends a run of held ones
SUPPORT = 3  # this many in a run, their errors within AGREEMENT times each other, are believed
AGREEMENT = 3.0
LONGEST_RUN = 8
SWING_MEMORY = 0.999  # per lab


def largest_error(usual: float, deviation: float, excursion: float, swing: float) -> float:
    """Beyond this a lab is held. `excursion` is how far from normal any member expects this lab
    to be, and `swing` the furthest that the model has lately predicted, which marks a spiky
    quality. A wrong lab can raise neither."""
    z = max(excursion, swing / 2) / deviation
    return max(IMPLAUSIBLE * usual, deviation * max(z * min(z - 1, FORESEEN), LEEWAY))


def agreeing(errors: tuple[float, ...], error: float) -> np.ndarray:
    """Which errors are of the size of this one, or of one that is, as in an upset that grows."""
    sizes = np.log(np.abs([*errors, error]))
    near = np.abs(sizes[:, None] - sizes) < np.log(AGREEMENT)
    return near[near[-1]].any(axis=0)[:-1]
