"""Train several recipes with several seeds, and score them all on the same later labs."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from softsensor.backtest.composites import grade_features, sampled_features
from softsensor.backtest.fates import replayed_labs
from softsensor.backtest.replay import Run, predict, replay, unseen
from softsensor.definition.formula import parse
from softsensor.definition.schema import Definition, OutputDefinition
from softsensor.errors import ConfigError
from softsensor.model.bundle import Bundle
from softsensor.model.tags import needed_for
from softsensor.tables import Array, Frames, Lab, iso, standing
from softsensor.training.assembly import believable
from softsensor.training.classic.backprop import fit_backprop
from softsensor.training.fitting import Progress
from softsensor.training.options import TrainOptions
from softsensor.training.plugins import Registry
from softsensor.training.runner import StrategyRunner
from softsensor.training.train import train

PLAIN, BACKPROP = "plain", "back-propagation"
MOST_SEEDS = 1000

Errors = dict[str, tuple[np.ndarray, Array]]  # by output: the labs' ids, and the error at each


class Task(NamedTuple):
    name: str
    options: TrainOptions
    withheld: frozenset[str] = frozenset()  # tags that it must not see


class Outcome(NamedTuple):
    learning: Errors  # in replay; empty if that cannot be done
    fixed: Errors  # with no labs after training
    seconds: float  # of training


@dataclass(frozen=True)
class Row:
    """One recipe on one output. Each array has one entry a seed."""

    output: str
    recipe: str
    labs: int
    rmse: Array  # learning from labs as they are reported; NaN where that cannot be done
    rmse_without_labs: Array
    seconds: Array


def compare(
    frames: Frames,
    labs: Sequence[Lab],
    recipes: Mapping[str, TrainOptions],
    until: float,
    seeds: Iterable[int] = range(3),
    map: Callable[[Callable[[Task], Outcome], list[Task]], Iterable[Outcome]] = map,
    progress: Progress = lambda share, step: None,
) -> list[Row]:
    """The plain and back-propagation networks are always among the rows.

    `map` gets a picklable function and its tasks, and returns the outcomes in order.
    """
    seeds = list(seeds)
    if not 1 <= len(seeds) <= MOST_SEEDS:
        raise ConfigError(f"a comparison takes from 1 to {MOST_SEEDS} seeds, not {len(seeds)}")
    if not any(until <= lab.sampled_at <= frames.times[-1] for lab in labs):
        at = iso(until) if np.isfinite(until) else "training"
        raise ConfigError(f"no labs with frames come after {at}; choose an earlier --train-until")
    shared, withheld = _for_baselines(next(iter(recipes.values()), TrainOptions()))
    added = {} if PLAIN in recipes else {PLAIN: TrainOptions(recipe=PLAIN, **shared)}
    added[BACKPROP] = TrainOptions(recipe=PLAIN, scaling="standard", **shared)
    recipes = {**recipes, **added}
    registry = Registry.discover()
    for options in recipes.values():
        StrategyRunner(options, registry)  # refuse a wrong strategy before any work
    tasks = [
        Task(
            name,
            TrainOptions.check(options.model_dump() | {"seed": seed}),
            withheld if name in added else frozenset(),
        )
        for name, options in recipes.items()
        for seed in seeds
    ]
    outcomes: dict[str, list[Outcome]] = {name: [] for name in recipes}
    results = map(partial(attempt, frames, labs, until), tasks)
    for done, (task, outcome) in enumerate(zip(tasks, results, strict=True), 1):
        outcomes[task.name].append(outcome)
        progress(done / len(tasks), f"Tried {task.name} with seed {task.options.seed}")
    return [row for output in outcomes[PLAIN][0].fixed for row in _rows(output, outcomes)]


def _for_baselines(options: TrainOptions) -> tuple[dict[str, Any], frozenset[str]]:
    """The options that say when the unit runs and what a lab measures, with none of the engineer's
    help for the model; and the tags that are no inputs, unless that condition needs them."""
    if not (whole := options.definition):
        return {"running": options.running}, frozenset()
    named = (tag for text in (options.running, whole.running) if text for tag in parse(text).tags)
    needed = {tag.name for tag in needed_for(named, whole.calculated)}
    outputs = {
        name: OutputDefinition(
            sample_window=each.sample_window,
            incumbent=each.incumbent if each.incumbent in needed else None,
        )
        for name, each in whole.outputs.items()
    }
    definition = Definition(
        running=whole.running,
        grade=whole.grade if whole.grade in needed else None,
        calculated={name: text for name, text in whole.calculated.items() if name in needed},
        outputs=outputs,
    )
    no_inputs = [whole.grade, *(each.incumbent for each in whole.outputs.values())]
    withheld = frozenset(tag for tag in no_inputs if tag and tag not in needed)
    return {"running": options.running, "definition": definition}, withheld


def attempt(frames: Frames, labs: Sequence[Lab], until: float, task: Task) -> Outcome:
    """One recipe with one seed. Apart from the seconds, equal arguments give equal outcomes."""
    frames = frames.select([tag for tag in frames.tags if tag not in task.withheld])
    start, later = time.perf_counter(), frames.between(until)
    bundle = train(frames, labs, task.options, until)
    coming = unseen(labs, until)
    if task.name == BACKPROP:
        return _backprop(bundle, frames, labs, until)
    seconds, timed = time.perf_counter() - start, all(x.reported_at is not None for x in coming)
    learning = _errors(bundle, replay(bundle, later, coming), coming) if timed else {}
    return Outcome(learning, _errors(bundle, predict(bundle, later), coming), seconds)


def _errors(bundle: Bundle, run: Run, labs: Sequence[Lab]) -> Errors:
    found = {
        name: replayed_labs(run, labs, name, bundle.definition.output(name).sample_window)
        for name in run.outputs
    }
    return {
        name: (_ids(each.labs)[each.scored], (each.numbers[:, 0] - each.values)[each.scored])
        for name, each in found.items()
    }


def _ids(labs: Sequence[Lab]) -> np.ndarray:
    return np.array([lab.id for lab in labs], str)


def _backprop(bundle: Bundle, frames: Frames, labs: Sequence[Lab], until: float) -> Outcome:
    """The bundle lends its screening and scaling, so this network sees the same inputs."""
    rng, errors, start = np.random.default_rng(bundle.options["seed"]), {}, time.perf_counter()
    for name in bundle.output_names:
        own = [lab for lab in standing(labs) if lab.output == name and not lab.censored]
        times, values = np.array([(lab.sampled_at, lab.value) for lab in own]).T.copy()
        window = bundle.definition.output(name).sample_window
        matches = sampled_features(bundle, frames, times, window)
        x = matches.features[:, ~grade_features(bundle)].astype(float)
        tested = matches.found & (times >= until)
        known = np.flatnonzero(matches.found & [lab.known_by(until) for lab in own])
        known = known[believable(values[known])]
        with threadpool_limits(1):
            predicted = fit_backprop(x[known], values[known], rng)(x[tested])
        errors[name] = _ids(own)[tested], predicted - values[tested]
    return Outcome({}, errors, time.perf_counter() - start)


def _rows(output: str, outcomes: Mapping[str, list[Outcome]]) -> Iterable[Row]:
    """Only labs that are scored in every attempt count, so none gains by silence."""
    parts = [part for each in outcomes.values() for one in each for part in one[:2] if part]
    shared = reduce(np.intersect1d, (part[output][0] for part in parts))

    def scored(part: Errors) -> Array:
        return part[output][1][np.isin(part[output][0], shared)] if part else np.zeros(0)

    def rmse(part: Errors) -> float:
        return float(np.sqrt(np.mean(errors**2))) if len(errors := scored(part)) else np.nan

    for name, each in outcomes.items():
        columns = np.array([(rmse(one.learning), rmse(one.fixed), one.seconds) for one in each]).T
        yield Row(output, name, len(scored(each[0].fixed)), *columns)
