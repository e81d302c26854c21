"""The path of a block of frames in two compiled calls, since a lone frame pays for each call."""

# mypy: disable-error-code="call-arg"

from typing import Any

import numpy as np

from softsensor.engine.frames.grading import follow, grade
from softsensor.engine.frames.history import write_rows
from softsensor.engine.frames.predictions import Flags
from softsensor.model.compiled import compiled, in_place
from softsensor.model.estimation import TILE_ROWS, estimate
from softsensor.model.screen import Codes, scan
from softsensor.model.windows import features, integrate
from softsensor.tables import Array
from softsensor.threads import side_by_side

SHARED_ROWS = 2 * TILE_ROWS  # a shorter block is done before another core has woken


@in_place
def take_in(
    screen: Any, buffer: Any, clock: Array, watched: Any, knots: int,
    times: Array, values: Array, marks: Codes, seen: Array, faults: Codes, states: Any,
) -> tuple[int, int, int]:  # fmt: skip
    """Fills in `seen` with values and imputation errors, `faults`, and `states` with which rows are
    stopped and which are warming up. Returns what `scan` and `integrate` do."""
    rows, stuck = scan(*screen, watched, times, values, marks, seen[0], seen[1], faults, states[0])
    follow(clock, buffer[5], buffer[4], times[:rows], states[0], states[1])
    return rows, stuck, integrate(*buffer, knots, times[:rows], seen[0], seen[1])


def work_out(*given: Any) -> None:
    """Given all but `first` of `_work_out`, it fills in `numbers`, `flags` and `records`."""
    starts = range(0, len(given[-1]), TILE_ROWS)
    if len(given[-1]) > SHARED_ROWS:
        side_by_side(lambda first: _work_out(first, *given), starts)
    else:
        for first in starts:
            _work_out(first, *given)


@in_place
def _work_out(
    first: int, buffer: Any, predictor: Any, grader: Any, knots: int,
    times: Array, seen: Array, faults: Codes, states: Any,
    numbers: Array, flags: Flags, records: np.ndarray,
) -> None:  # fmt: skip
    tile = slice(first, min(first + TILE_ROWS, len(times)))
    _work_out_tile(
        buffer, predictor, grader, knots, times[tile], seen[0][tile], seen[1][tile],
        faults[tile], states[0][tile], states[1][tile], numbers[tile], flags[tile], records[tile],
    )  # fmt: skip


@compiled
def _work_out_tile(
    buffer: Any, predictor: Any, grader: Any, knots: int,
    times: Array, values: Array, stds: Array, faults: Codes, stopped: Any, warming: Any,
    numbers: Array, flags: Flags, records: np.ndarray,
) -> None:  # fmt: skip
    x, feature_stds = features(*buffer, knots, times, values, stds)
    widths = np.empty((2, len(times), flags.shape[1]))
    grade(
        *grader, x, feature_stds, estimate(*predictor, times, x), times, values, faults,
        stopped, warming, numbers, widths[0], widths[1], flags,
    )  # fmt: skip
    write_rows(times, values, stds, numbers, widths, flags, records)
