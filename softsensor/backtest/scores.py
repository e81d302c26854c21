"""Compare what was published with the labs."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from softsensor.backtest.replay import Run
from softsensor.tables import Array, Lab, standing


class Scores(NamedTuple):
    labs: int
    rmse: float
    mae: float
    r2: float
    bias: float  # the mean of predicted less measured
    coverage: float


def at_labs(run: Run, labs: Iterable[Lab], output: str) -> tuple[Array, Array, Array]:
    """Sample times, lab values, and the value, low and high that stood then, as (labs, 3).

    Labs that were censored, or at which nothing was published, are left out.
    """
    pairs = [
        (lab.sampled_at, lab.value)
        for lab in standing(labs)
        if lab.output == output and not lab.censored
    ]
    times, values = np.array(pairs).reshape(-1, 2).T
    rows = run.times.searchsorted(times, "right") - 1
    numbers = run.numbers[rows, :, run.outputs.index(output)]
    # A value from before an outage says nothing about a sample taken during it.
    fresh = times - run.times[rows] <= 10 * np.median(np.diff(run.times, append=run.times[-1]))
    kept = (rows >= 0) & fresh & np.isfinite(numbers[:, 0])
    return times[kept], values[kept], numbers[kept]


def score(values: Array, numbers: Array) -> Scores:
    if not len(values):
        return Scores(0, *[np.nan] * 5)
    errors = numbers[:, 0] - values
    squared = float(np.mean(errors**2))
    r2 = 1 - squared / float(values.var()) if np.ptp(values) > 0 else np.nan
    covered = (numbers[:, 1] <= values) & (values <= numbers[:, 2])
    mae, bias = float(np.abs(errors).mean()), float(errors.mean())
    return Scores(len(values), squared**0.5, mae, r2, bias, float(covered.mean()))
