"""First training: from frames and labs to a bundle."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from softsensor.definition.schema import Definition
from softsensor.model.bundle import Bundle, LabIds
from softsensor.model.calculation import with_calculated
from softsensor.model.composite import Composite
from softsensor.model.samples import Samples
from softsensor.model.structure import Structure
from softsensor.model.tags import Tags
from softsensor.model.windows import Windows
from softsensor.tables import Array, Frames, Lab
from softsensor.threads import spare_cores
from softsensor.training.classic.scaling import to_unit_range
from softsensor.training.cores import Cores
from softsensor.training.defined.disagreement import bound_findings, bound_warning
from softsensor.training.defined.plan import Plan
from softsensor.training.diagnostics import merged
from softsensor.training.fitting import Progress, fit_outputs, fitted_count
from softsensor.training.lags import Target, choose_windows
from softsensor.training.matching import match
from softsensor.training.options import TrainOptions
from softsensor.training.plugins import Registry
from softsensor.training.profile import learn_tags
from softsensor.training.runner import StrategyRunner
from softsensor.training.sets import TrainingSet, labs_by_output, match_all
from softsensor.training.stops import find_stops
from softsensor.training.tuning import TUNING_LABS

MOST_LABS, MOST_CLASSIC_LABS = 20_000, 1_000_000  # of each output; older ones are left out
SHARED_LABS = 1200  # with fewer to tune on, training is over before a helper has started
TAIL_NUMBERS, SWING_ROWS = 500_000, 100


def train(
    frames: Frames,
    labs: Iterable[Lab],
    options: TrainOptions | None = None,
    until: float = np.inf,
    progress: Progress = lambda share, step: None,
    registry: Registry | None = None,
) -> Bundle:
    """Fit every output that has labs, from the frames before `until` and labs reported by then."""
    options = options or TrainOptions()
    runner = StrategyRunner(options, registry or Registry.discover())
    frames = frames.between(end=until)
    most = MOST_CLASSIC_LABS if options.classic else MOST_LABS
    by_output = {name: each[-most:] for name, each in labs_by_output(labs, frames, until).items()}
    warnings = list(runner.registry.problems)
    # A helper finds strategies by their names, so it cannot serve a registry made by hand.
    is_long = sum(min(len(each), TUNING_LABS) for each in by_output.values()) >= SHARED_LABS
    helpers = min(spare_cores(), len(by_output) - 1) * (
        is_long and not (options.classic or registry)
    )
    # One thread each: these matrices are too small to gain, and results must not depend on cores.
    with threadpool_limits(1), Cores(helpers) as cores:
        progress(0.0, "Learning each tag's limits")
        definition, whole = options.definition or Definition(), frames
        plan = Plan(definition, options.running, frames.tags, by_output)
        if not (plan.running or options.classic):
            frames = _without_stops(frames, by_output, definition.grade, warnings)
        bare = plan.bare_tags()
        tags, ranges, unused = learn_tags(
            with_calculated(frames, bare), bare, plan.all_inputs, plan.formulas.values()
        )
        if options.scaling == "minmax":
            tags, ranges = to_unit_range(tags, ranges)
        if unused:
            warnings.append(f"Left out because they are constant or empty: {', '.join(unused)}.")
        warnings += plan.warnings
        progress(0.05, "Finding dead times")
        targets = [_target(plan, name, each, tags, unused) for name, each in by_output.items()]
        windows = choose_windows(frames, tags, targets, options.reach)
        structures = {name: plan.structure(name, tags, windows, frames) for name in by_output}
        sets = match_all(frames, tags, windows, by_output, structures, warnings)
        structures = {
            name: _with_swings(x, frames, tags, windows) for name, x in structures.items()
        }
        sets = [replace(x, bias_only=definition.output(x.name).update == "bias") for x in sets]
        shared = structures, windows, ranges[:, windows.tag], options, registry
        if options.classic or len(sets) == 1:
            parts = [fit_outputs(sets, *shared, progress)]
        else:

            def done(count: int) -> None:
                progress(0.15 + 0.84 * count / len(sets), f"Fitted {count} of {len(sets)} outputs")

            parts = cores.map(fit_outputs, [([each], *shared, None) for each in sets], done)
        fits, findings = [fit for part in parts for fit in part.fits], parts[0].findings
        warnings += [warning for part in parts for warning in part.warnings]
        for model, labs_of, own in fits:
            if bounds := bound_findings(model, labs_of, tags, definition.output(model.name)):
                own["bounds"] = bounds
                warnings += [bound_warning(model.name, x) for x in bounds if x["disagrees"]]
    progress(1.0, "Trained")
    models, memory, reports = zip(*fits, strict=True)
    report = {
        "outputs": dict(zip(by_output, reports, strict=True)),
        "warnings": merged(warnings, by_output),
        "frames": len(whole),
        "first_frame": float(whole.times[0]),
        "last_frame": float(whole.times[-1]),
        "data_hash": _hash(whole, by_output),
        "grid": [],
    }
    ids = {name: _ids(by_output[name], each) for name, each in zip(by_output, memory, strict=True)}
    reach = windows.reach + max(each.sample_window for each in structures.values())
    return Bundle(
        tags, windows, models, memory, *_tail(whole, tags, reach, sets), options.model_dump(),
        report | findings, lab_delay=_delay(sets, 0.9), lab_ids=ids,
    )  # fmt: skip


def _without_stops(
    frames: Frames, labs: dict[str, list[Lab]], grade: str | None, warnings: list[str]
) -> Frames:
    stops = find_stops(frames.select([tag for tag in frames.tags if tag != grade]), labs)
    if not stops.spans:
        return frames
    warnings.append(stops.warning())
    return Frames(frames.times[stops.running], frames.tags, frames.values[stops.running])


def _target(plan: Plan, output: str, labs: list[Lab], tags: Tags, unused: list[str]) -> Target:
    """Dead times are found from the labs that the first fit may see."""
    times, values = np.array([(x.sampled_at, x.value) for x in labs[: fitted_count(len(labs))]]).T
    inputs = sorted(tags.columns[name] for name in set(plan.inputs_of(output)) - set(unused))
    seconds = plan.definition.output(output).sample_window or 0.0
    return Target(times, values, np.array(inputs, np.int64), seconds)


def _with_swings(structure: Structure, frames: Frames, tags: Tags, windows: Windows) -> Structure:
    if not structure.sample_window:
        return structure
    at = np.unique(
        frames.times[np.linspace(len(frames) // 2, len(frames) - 1, SWING_ROWS, dtype=int)]
    )
    composite = Composite(windows, structure.sample_window, tags.period, structure.grade)
    now, means = (match(frames, tags, each, at) for each in (windows, composite.windows))
    swings = now.features - composite.fold(means.features, means.feature_stds)[0]
    return replace(structure, swings=swings * now.found[:, None])


def _ids(labs: Sequence[Lab], memory: Samples) -> LabIds:
    kept = set(memory.times.tolist())
    return {x.id: (x.sampled_at, x.value, x.revision) for x in labs if x.sampled_at in kept}


def _delay(sets: Sequence[TrainingSet], share: float) -> float:
    """The time from sample to report that this share of the slowest output's labs keep to."""
    return max(float(np.quantile(each.reported - each.samples.times, share)) for each in sets)


def _tail(
    frames: Frames, tags: Tags, reach: float, sets: Sequence[TrainingSet]
) -> tuple[Array, Array]:
    """Enough frames to fill the windows, also for the labs that were still being analysed."""
    start = frames.times[-1] - reach - 2 * _delay(sets, 0.99) - 2 * tags.max_gap
    start = max(start, frames.times[-min(len(frames), TAIL_NUMBERS // len(tags))])
    tail = frames.between(start).select(tags.names)
    return tail.times.copy(), tail.values.copy()


def _hash(frames: Frames, labs: dict[str, list[Lab]]) -> str:
    digest = hashlib.sha256(repr((frames.tags, list(labs))).encode())
    digest.update(frames.times.tobytes())
    for first in range(0, len(frames), 10_000):
        digest.update(frames.values[first : first + 10_000].tobytes())
    for each in labs.values():
        digest.update(np.array([(lab.sampled_at, lab.value) for lab in each]).tobytes())
    return digest.hexdigest()
