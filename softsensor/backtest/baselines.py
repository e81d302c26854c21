"""What a plant would use instead of the sensor: the last lab, filtered labs, PLS or ridge
regression with a bias update, and locally weighted PLS.

Each sees a lab only once it is reported. Those that read tags get the sensor's own screened tags
and dead-time windows, and have their settings chosen on the training history alone. For
composite samples they are fitted on the tags' means over the sample's window, and are scored as the
sensor is, by the mean of what they would have said during it.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from typing import Literal, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from softsensor.backtest.composites import (
    grade_features,
    points_within,
    sampled_features,
    window_means,
)
from softsensor.backtest.regression import pls, ridge
from softsensor.backtest.smoothing import filtered_labs
from softsensor.model.bundle import Bundle
from softsensor.model.windows import Indices
from softsensor.tables import Array, Frames, Lab
from softsensor.training.assembly import believable

LAST_LAB, PLS_BIAS, LOCAL_PLS = "Last lab", "PLS with a bias update", "Locally weighted PLS"
FILTERED_LABS, RIDGE_BIAS = "Filtered labs", "Ridge with a bias update"

MOST_COMPONENTS = 12
MOST_GRADES = 50  # the commonest, which get a constant each
# The share of each lab's error that is added to the bias. Never none: a calm training history would
# choose that, and leave the method helpless against later drift.
GAINS = np.array([0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 1])
PENALTIES = np.array([1e-4, 1e-3, 0.01, 0.1, 1, 10, 100])  # of ridge, beside the mean squared error
LOCALITIES = (0.5, 1.5, 4.0, 16.0)  # reach of the local weights, in deviations of the distances
STEPWISE = (4, 10)  # sizes of the short lists of windows
FIT_LABS, RECENT_LABS = 5000, 500  # behind the fixed model, and behind the bias and a local model
TUNING_SHARE, TUNING_LABS = 0.3, 100
FARTHEST = 8.0  # deviations; one wild reading must not decide a comparison
WINDOW_PARTS = 6  # of a composite's window, each with the labs that were known by its middle


class Baseline(NamedTuple):
    name: str
    settings: str  # what tuning chose, in words
    values: Array  # at each time asked for; NaN where it has none
    source: Literal["labs", "tags", "given"] = "tags"  # labs alone, the sensor's tags, or a Series


class Series(NamedTuple):
    """Any other estimate of an output, to be compared with the sensor as it is."""

    name: str
    description: str
    times: Array  # rising
    values: Array  # each holds until the next; NaN is none
    also_with_bias: bool = False  # compare it a second time, with a bias update

    def at(self, times: Array, window: float | None) -> Array:
        if window:
            return window_means(self.times, self.values[:, None], times, window, window)[:, 0]
        return np.r_[np.nan, self.values][self.times.searchsorted(times, "right")]


# From inputs and labs to slopes (features, settings) and intercepts (settings).
Regression = Callable[[Array, Array], tuple[Array, Array]]


@dataclass(frozen=True)
class Record:
    """Every revision of one output's labs, in order of sample time, and when each one stood."""

    sampled: Array
    values: Array
    stood_from: Array
    stood_until: Array
    x: np.ndarray  # (labs, features)
    matched: np.ndarray  # there were frames at the sample time

    def known(self, time: float, most: int = RECENT_LABS, matched: bool = True) -> Indices:
        """The latest labs known at this time. As a plant's own validation would, this drops a wild
        result unless the one before it was wild too."""
        end = self.sampled.searchsorted(time)
        stood = (self.stood_from[:end] <= time) & (time < self.stood_until[:end])
        rows = np.flatnonzero(stood & self.matched[:end] if matched else stood)[-most:]
        if not len(rows):
            return rows
        usual = believable(self.values[rows])
        return rows[usual | np.r_[False, ~usual[:-1]]]


def run_baselines(
    bundle: Bundle,
    frames: Frames,
    labs: Sequence[Lab],
    until: float,
    asked: Mapping[str, Array],
    series: Mapping[str, Sequence[Series]] | None = None,
) -> dict[str, list[Baseline]]:
    """Each output's baselines at the frame times in `asked`, trained on what was known by `until`.

    `frames` and `labs` hold the training history as well as the replayed stretch.
    """
    times = np.unique(np.concatenate([[lab.sampled_at for lab in labs], *asked.values()]))
    windows, found = {name: bundle.definition.output(name).sample_window for name in asked}, {}
    with threadpool_limits(1):
        plants = {w: sampled_features(bundle, frames, times, w) for w in set(windows.values())}
        for name, at in asked.items():
            plant, window = plants[windows[name]], windows[name]
            sampled, values, start, end = _revisions(lab for lab in labs if lab.output == name)
            rows = times.searchsorted(np.concatenate([sampled, at]))
            x, current = regressors(bundle, plant.features[rows])
            count = len(sampled)
            record = Record(sampled, values, start, end, x[:count], plant.found[rows[:count]])
            parts = points_within(at, window, WINDOW_PARTS) if window else at[:, None]
            moments, each = parts.ravel(), parts.shape[1]
            rivals = simple_methods(record, current, until, moments, x[count:].repeat(each, axis=0))
            for given in (series or {}).get(name, ()):
                own = given.at(at, window).repeat(each)
                rivals.append(Baseline(given.name, given.description, own, "given"))
                if given.also_with_bias:
                    at_labs = given.at(sampled, window)
                    rivals += _biased(rivals[-1], record, at_labs, until, moments)
            found[name] = [r._replace(values=r.values.reshape(-1, each).mean(1)) for r in rivals]
    return found


def regressors(bundle: Bundle, features: np.ndarray) -> tuple[np.ndarray, Indices]:
    """The features with an indicator for each grade in place of its id, and which of these columns
    are current values."""
    grade, windows = grade_features(bundle), bundle.windows
    nearest = np.argsort(windows.far[~grade], kind="stable")
    current = nearest[np.unique(windows.tag[~grade][nearest], return_index=True)[1]]
    x = features[:, ~grade].clip(-FARTHEST, FARTHEST)
    if grade.any():
        ids = features[:, grade][:, :1]
        seen, counts = np.unique(ids, return_counts=True)
        indicators = ids == seen[np.argsort(-counts, kind="stable")[:MOST_GRADES]]
        current = np.r_[current, x.shape[1] + np.arange(indicators.shape[1])]
        x = np.c_[x, indicators]
    return x, current


def simple_methods(
    record: Record, current: Indices, until: float, at: Array, x: np.ndarray
) -> list[Baseline]:
    """What each says at these times, where the regressors are `x`."""
    known = _recalled(record, until, at, matched=True)
    reported = known if record.matched.all() else _recalled(record, until, at, matched=False)
    return [*_from_labs(record, at, reported), *_from_tags(record, current, until, known, x)]


def _biased(
    given: Baseline, record: Record, at_labs: Array, until: float, at: Array
) -> Iterator[Baseline]:
    """The estimate with a bias update, unless the training history has too little of it."""
    record = replace(record, x=at_labs[:, None], matched=record.matched & np.isfinite(at_labs))
    if len(history := record.known(until, FIT_LABS)) > 1:
        column, known = np.zeros(1, int), _recalled(record, until, at, matched=True)
        gain = _Trial(record, history).fixed(_offset, column).argmin()
        values = _with_bias(_offset, record, history, column, known, given.values[:, None])
        name, settings = f"{given.name} with a bias update", f"bias gain {GAINS[gain]:g}"
        yield Baseline(name, settings, values[:, 0, gain], "given")


def _revisions(labs: Iterable[Lab]) -> Array:
    """The first four columns of a Record."""
    rows = []
    ordered = sorted(labs, key=lambda lab: (lab.id, -lab.revision, lab.reported_at or 0))
    for _, revisions in groupby(ordered, key=lambda lab: lab.id):
        replaced = np.inf
        for lab in revisions:
            reported = lab.sampled_at if lab.reported_at is None else lab.reported_at
            if not lab.withdrawn and np.isfinite(lab.value):
                rows.append((lab.sampled_at, lab.value, reported, replaced))
            replaced = min(replaced, reported)
    return np.array(sorted(rows)).T.copy()


def _recalled(record: Record, until: float, at: Array, matched: bool) -> list[Indices]:
    """The labs known at each time, or those of training if every one has been withdrawn."""
    trained = record.known(until, matched=matched)
    return [rows if len(rows := record.known(time, matched=matched)) else trained for time in at]


def _from_labs(record: Record, at: Array, known: Sequence[Indices]) -> Iterator[Baseline]:
    last = record.values[[rows[-1] for rows in known]]
    yield Baseline(LAST_LAB, "the latest plausible result that had been reported", last, "labs")
    known_at = partial(record.known, matched=False)
    filtered = filtered_labs(record.sampled, record.values, known_at, at, known)
    yield Baseline(FILTERED_LABS, "exponential smoothing, retuned as labs arrive", filtered, "labs")


def _from_tags(
    record: Record, current: Indices, until: float, known: Sequence[Indices], x: np.ndarray
) -> Iterator[Baseline]:
    history = record.known(until, FIT_LABS)
    trial = _Trial(record, history)
    choices = dict(_inputs(record, trial.fitted, current))
    final = dict(_inputs(record, history, current))

    for method, fit, setting in ((PLS_BIAS, _pls, _components), (RIDGE_BIAS, _ridge, _penalty)):
        errors = {name: trial.fixed(fit, each) for name, each in choices.items()}
        inputs, (chosen, gain) = _best(errors)
        fixed = _with_bias(fit, record, history, final[inputs], known, x)[:, chosen, gain]
        yield Baseline(method, f"{inputs}, {setting(chosen)}, bias gain {GAINS[gain]:g}", fixed)

    inputs, (reach, rank) = _best({name: trial.local(each) for name, each in choices.items()})
    local = _local(record, final[inputs], known, x, [LOCALITIES[reach]], rank + 1)[:, 0, rank]
    settings = f"{inputs}, {_components(rank)}, locality {LOCALITIES[reach]:g}"
    yield Baseline(LOCAL_PLS, settings, local)


class _Trial:
    """Squared errors on the later labs of the training history, met as the replay will be."""

    def __init__(self, record: Record, history: Indices) -> None:
        cut = len(history) - max(round(TUNING_SHARE * len(history)), 1)
        fitted, later = history[:cut], history[cut:]
        tested = later[:: math.ceil(len(later) / TUNING_LABS)]
        self.record, self.fitted = record, fitted
        known = [record.known(time) for time in record.sampled[tested]]
        self.known = [rows if len(rows) else fitted for rows in known]
        self.x, self.values = record.x[tested], record.values[tested, None, None]

    def fixed(self, fit: Regression, columns: Indices) -> Array:
        predicted = _with_bias(fit, self.record, self.fitted, columns, self.known, self.x)
        return ((predicted - self.values) ** 2).mean(axis=0)

    def local(self, columns: Indices) -> Array:
        predicted = _local(self.record, columns, self.known, self.x, LOCALITIES, MOST_COMPONENTS)
        return ((predicted - self.values) ** 2).mean(axis=0)


def _best(errors: Mapping[str, Array]) -> tuple[str, tuple[int, ...]]:
    name = min(errors, key=lambda name: errors[name].min())
    return name, tuple(map(int, np.unravel_index(errors[name].argmin(), errors[name].shape)))


def _components(index: int) -> str:
    return f"{index + 1} component{'s' * (index > 0)}"


def _penalty(index: int) -> str:
    return f"penalty {PENALTIES[index]:g}"


def _pls(x: Array, y: Array) -> tuple[Array, Array]:
    return pls(x, y, np.full(len(y), 1 / len(y)), MOST_COMPONENTS)


def _ridge(x: Array, y: Array) -> tuple[Array, Array]:
    return ridge(x, y, PENALTIES)


def _offset(x: Array, y: Array) -> tuple[Array, Array]:
    return np.ones((1, 1)), np.array([np.mean(y - x[:, 0])])


def _inputs(record: Record, rows: Indices, current: Indices) -> Iterator[tuple[str, Indices]]:
    """The sets of features that tuning chooses among. Stepwise selection stands in for an engineer
    who picks a few tags and their dead times."""
    yield "current values", current
    yield "all windows", np.arange(record.x.shape[1])
    x, y, chosen = record.x[rows].astype(float), record.values[rows], []
    x, y = x - x.mean(axis=0), y - y.mean()
    for _ in range(max(STEPWISE)):
        sizes = (x**2).sum(axis=0) + 1e-6 * len(x)
        chosen.append(best := int(((y @ x) ** 2 / sizes).argmax()))
        x -= np.outer(x[:, best], x[:, best] @ x / sizes[best])
        if len(chosen) in STEPWISE:
            yield f"{len(chosen)} windows picked stepwise", np.unique(chosen)


def _with_bias(
    fit: Regression,
    record: Record,
    fitted: Indices,
    columns: Indices,
    known: Sequence[Indices],
    x: np.ndarray,
) -> Array:
    """(times, settings, gains). Each lab moves the bias by the gain times the error left."""
    inputs = record.x[:, columns]
    slopes, levels = fit(inputs[fitted].astype(float), record.values[fitted])
    errors = record.values[:, None] - inputs @ slopes - levels
    fading = GAINS * (1 - GAINS) ** np.arange(RECENT_LABS)[::-1, None]
    biases = [errors[rows[-RECENT_LABS:]].T @ fading[-len(rows) :] for rows in known]
    return (x[:, columns] @ slopes + levels)[:, :, None] + np.array(biases)


def _local(
    record: Record,
    columns: Indices,
    known: Sequence[Indices],
    x: np.ndarray,
    localities: Sequence[float],
    components: int,
) -> Array:
    """(times, localities, components): a fresh model each time, from labs weighted by nearness."""
    inputs, out = record.x[:, columns], np.empty((len(x), len(localities), components))
    for row, (rows, point) in enumerate(zip(known, x[:, columns], strict=True)):
        offsets = (inputs[rows] - point).astype(float)  # so that the intercept is the prediction
        distances = np.sqrt(np.einsum("ij,ij->i", offsets, offsets))
        distances = (distances - distances.min()) / (distances.std() + 1e-12)
        for index, locality in enumerate(localities):
            weights = np.exp(-distances / locality)
            _, out[row, index] = pls(
                offsets, record.values[rows], weights / weights.sum(), components
            )
    return out
