"""Choose the labs to train on, and match each to the plant at its sample time."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from softsensor.data.notes import counted
from softsensor.errors import DataError
from softsensor.model.composite import Composite
from softsensor.model.samples import CENSORING, Samples
from softsensor.model.structure import Structure
from softsensor.model.tags import Tags
from softsensor.model.windows import Windows
from softsensor.tables import MAX_OUTPUTS, MAX_TAGS, Array, Frames, Lab, iso, standing
from softsensor.training.matching import Matches, match

FEWEST_LABS = 10


@dataclass(frozen=True)
class TrainingSet:
    """One output's labs, matched to the plant."""

    name: str
    samples: Samples
    reported: Array
    feature_stds: np.ndarray
    bias_only: bool = False  # once it is live, labs move only its bias

    def __getitem__(self, rows: slice | np.ndarray) -> "TrainingSet":
        return TrainingSet(
            self.name,
            self.samples[rows],
            self.reported[rows],
            self.feature_stds[rows],
            self.bias_only,
        )

    @property
    def mostly_measured(self) -> np.ndarray:
        """Which labs had mostly sound inputs, before any model says which inputs matter."""
        return self.feature_stds.mean(axis=1) < 0.15

    def preferring(self, sound: np.ndarray) -> Samples:
        return self.samples[sound] if sound.sum() >= FEWEST_LABS else self.samples


def labs_by_output(labs: Iterable[Lab], frames: Frames, until: float) -> dict[str, list[Lab]]:
    """The latest revision of each lab known by `until`, by output and in order of sample time."""
    if len(frames) < 3:
        before = f" before {iso(until)}" if np.isfinite(until) else ""
        raise DataError(f"training needs a history, not {counted(len(frames), 'frame')}{before}")
    known = [lab for lab in labs if lab.known_by(until)]
    by_output: dict[str, list[Lab]] = {lab.output: [] for lab in known}
    start, end = frames.times[[0, -1]]
    for lab in standing(known):
        if start <= lab.sampled_at <= end:
            by_output[lab.output].append(lab)
    if not by_output:
        raise DataError("there are no lab results to train on; check the labs and --train-until")
    if len(frames.tags) > MAX_TAGS or len(by_output) > MAX_OUTPUTS:
        raise DataError(
            f"a sensor takes at most {MAX_TAGS} tags and {MAX_OUTPUTS} outputs, not "
            f"{len(frames.tags)} and {len(by_output)}; choose some with --tags and --outputs"
        )
    for name, each in by_output.items():
        if name in frames.tags:
            raise DataError(f"{name} is both a tag and an output; leave it out of the frames")
        _require(name, len({lab.sampled_at for lab in each}), f"from {iso(start)} to {iso(end)}")
    return by_output


def _require(name: str, count: int, where: str) -> None:
    if count < FEWEST_LABS:
        raise DataError(
            f"{name} has {counted(count, 'usable lab result')} {where}, and training needs "
            f"{FEWEST_LABS}; give a longer history, check that both files use one time zone, "
            "or leave this output out with --outputs"
        )


def match_all(
    frames: Frames, tags: Tags, windows: Windows, labs: dict[str, list[Lab]],
    structures: Mapping[str, Structure], warnings: list[str],
) -> list[TrainingSet]:  # fmt: skip
    times = np.unique([lab.sampled_at for each in labs.values() for lab in each])
    by_window, sets = dict[float, Matches](), []
    for name, each in labs.items():
        seconds = structures[name].sample_window
        if seconds not in by_window:
            composite = Composite(windows, seconds, tags.period, structures[name].grade)
            raw = match(frames, tags, composite.windows, times)
            by_window[seconds] = Matches(*composite.fold(raw.features, raw.feature_stds), raw.found)
        matches = by_window[seconds]
        rows = np.searchsorted(times, [lab.sampled_at for lab in each])
        samples = Samples.of(times[rows], matches.features[rows], np.array([x.value for x in each]))
        samples.censored[:] = [CENSORING[lab.censored] for lab in each]
        reported = np.array([lab.reported_at or lab.sampled_at for lab in each])
        found = matches.found[rows]
        _require(name, found.sum(), "at times with frames and a running unit")
        if not found.all():
            count = counted((~found).sum(), "lab")
            warnings.append(f"{name}: left out {count} in gaps or stops.")
        sets.append(TrainingSet(name, samples, reported, matches.feature_stds[rows])[found])
    return sets
