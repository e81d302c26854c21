"""First training: from frames and labs to a bundle."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from softsensor.data.notes import counted
from softsensor.model.bundle import MEMORY_LABS, Bundle
from softsensor.model.output import OutputModel
from softsensor.model.samples import Samples
from softsensor.model.tags import Tags
from softsensor.model.windows import Windows
from softsensor.tables import Array, Frames, Lab
from softsensor.training.assembly import believable, settle, untaught
from softsensor.training.classic.design import SEARCHED, design
from softsensor.training.classic.network import Network
from softsensor.training.classic.scaling import to_unit_range
from softsensor.training.diagnostics import diagnose, fitted_error, gap, merged
from softsensor.training.holdout import hold_out
from softsensor.training.host import Host
from softsensor.training.lags import choose_windows
from softsensor.training.lessons import FEWEST_LABS, Lessons, labs_by_output, match_all
from softsensor.training.members import Tuned, fit_members
from softsensor.training.options import TrainOptions
from softsensor.training.plugins import Registry
from softsensor.training.profile import learn_tags

Progress = Callable[[float, str], None]

MOST_LABS, MOST_CLASSIC_LABS = 20_000, 1_000_000  # of each output; older ones are left out
HELD_OUT_SHARE, MOST_HELD_OUT = 0.2, 300
TAIL_NUMBERS = 500_000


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
    host = Host(options, registry or Registry.discover())
    frames = frames.between(end=until)
    most = MOST_CLASSIC_LABS if options.classic else MOST_LABS
    by_output = {name: each[-most:] for name, each in labs_by_output(labs, frames, until).items()}
    warnings = list(host.registry.problems)
    # One thread: these matrices are too small to gain, and the result must not depend on the cores.
    with threadpool_limits(1):
        progress(0.0, "Learning each tag's limits")
        running = options.running.plain() if options.running else None
        tags, ranges, unused = learn_tags(frames, running)
        if options.scaling == "minmax":
            tags, ranges = to_unit_range(tags, ranges)
        if unused:
            warnings.append(f"Left out because they are constant or empty: {', '.join(unused)}.")
        progress(0.05, "Finding dead times")
        earlier = [labs[: _fitted(len(labs))] for labs in by_output.values()]
        columns = [np.array([(lab.sampled_at, lab.value) for lab in labs]).T for labs in earlier]
        windows = choose_windows(frames, tags, [(t, y) for t, y in columns], options.reach)
        tags = tags.with_running(running) if running else tags
        lessons = match_all(frames, tags, windows, by_output, warnings)
        networks = _design(lessons, host, progress, warnings) if options.classic else ()
        fits = []
        for index, each in enumerate(lessons):
            begun = 0.9 if networks else 0.15
            progress(begun + (1 - begun) * index / len(lessons), f"Fitting {each.name}")
            fits.append(_fit(each, windows, ranges[:, windows.tag], host, networks, warnings))
    progress(1.0, "Trained")
    models, memory, reports = zip(*fits, strict=True)
    report = {
        "outputs": dict(zip(by_output, reports, strict=True)),
        "warnings": merged(warnings, by_output),
        "frames": len(frames),
        "first_frame": float(frames.times[0]),
        "last_frame": float(frames.times[-1]),
        "lab_delay": _delay(lessons, 0.9),
        "data_hash": _hash(frames, by_output),
        "grid": networks[-1].grid if networks else [],
    }
    tail = _tail(frames, tags, windows, lessons)
    return Bundle(tags, windows, models, memory, *tail, options.model_dump(), report)


def _fitted(count: int) -> int:
    """How many labs come before the stretch that is held out."""
    return count - min(max(round(HELD_OUT_SHARE * count), 3), MOST_HELD_OUT)


def _design(
    lessons: Sequence[Lessons], host: Host, progress: Progress, warnings: list[str]
) -> tuple[Network, Network]:
    """The classic networks that the outputs share: one from the earlier labs, one from all."""

    def network(parts: Sequence[Lessons]) -> Network:
        sound = {part.name: part.preferring(part.doubtless) for part in parts}
        trusted = {name: each[believable(each.values)] for name, each in sound.items()}
        return design(trusted, host, np.random.default_rng(host.options.seed))

    progress(0.15, "Designing a network on the earlier labs")
    first = network([each[: _fitted(len(each.samples))] for each in lessons])
    progress(0.5, "Designing the network on all labs")
    final = network(lessons)
    if host.options.search not in SEARCHED and host.options.optimizer != TrainOptions().optimizer:
        warnings.append(f"{host.options.optimizer} was not used; give it work with --search.")
    if final.stuck:
        warnings.append(
            f"The search ended with {' and '.join(final.stuck)} stuck on a bound, so the best "
            "network may lie outside the bounds. Try more --units, or --search scales."
        )
    return first, final


def _fit(
    lessons: Lessons, windows: Windows, limits: Array, host: Host,
    networks: Sequence[Network], warnings: list[str],
) -> tuple[OutputModel, Samples, dict[str, Any]]:  # fmt: skip
    """Fit on the earlier labs and test on the rest; then fit on all, starting from there."""
    rng, name = np.random.default_rng(host.options.seed), lessons.name

    def fit(part: Lessons, sound: np.ndarray, warm: Tuned | None) -> tuple[OutputModel, Tuned]:
        samples = part.preferring(sound)
        trusted = samples[believable(samples.values)]
        if networks:
            network = networks[part is lessons]
            model = settle(network.model(name, trusted, limits), trusted, windows)
            return model, Tuned(curves=network.curves)
        tuned = fit_members(trusted, windows, host, rng, warm)
        model = untaught(name, tuned.members, trusted, limits).learn(samples).model
        return settle(model, trusted, windows), tuned

    cut = _fitted(len(lessons.samples))
    model, first = fit(lessons[:cut], lessons.doubtless[:cut], None)
    sound = model.learnable(lessons.doubts, windows)
    if sound[cut:].sum() < 3 or sound.sum() < FEWEST_LABS:
        warnings.append(f"{name}: tags that matter were faulty at most labs; check the frames.")
        sound[:] = True
    # The first labs come before the windows have filled, which is nobody's fault.
    elif faulty := (~sound[lessons.samples.times > lessons.samples.times[0] + windows.reach]).sum():
        warnings.append(f"{name}: left out {counted(faulty, 'lab')} for faulty inputs.")
    later, plausible = lessons[cut:][sound[cut:]], believable(lessons.samples.values)
    scored = plausible[cut:][sound[cut:]]
    if not plausible.all():
        count = counted((~plausible).sum(), "lab")
        warnings.append(f"{name}: found {count} far outside the rest; check for typos.")
    trial = hold_out(model, later.samples, later.reported, scored | ~scored.any())
    fitted = fitted_error(model, lessons[:cut].preferring((sound & plausible)[:cut]))
    warnings += gap(model, fitted, trial.metrics["rmse"])
    model, _ = fit(lessons, sound, first)
    warnings += diagnose(model, lessons.preferring(sound & plausible))
    model = replace(model, past_errors=trial.errors, past_scores=trial.scores)
    report = trial.metrics | {"labs": int(sound.sum()), "convergence": first.curves}
    report["fitted_rmse"] = fitted
    return model, lessons.samples[sound][-MEMORY_LABS:], report


def _delay(lessons: Sequence[Lessons], share: float) -> float:
    """The time from sample to report that this share of the slowest output's labs keep to."""
    return max(float(np.quantile(each.reported - each.samples.times, share)) for each in lessons)


def _tail(
    frames: Frames, tags: Tags, windows: Windows, lessons: Sequence[Lessons]
) -> tuple[Array, Array]:
    """Enough frames to fill the windows, also for the labs that were still being analysed."""
    start = frames.times[-1] - windows.reach - 2 * _delay(lessons, 0.99) - 2 * tags.max_gap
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
