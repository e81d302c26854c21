"""Fit each output to its earlier labs and test it on the rest; then fit it to all of them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from softsensor.data.notes import counted
from softsensor.model.bundle import MEMORY_LABS
from softsensor.model.output import OutputModel
from softsensor.model.samples import Samples
from softsensor.model.structure import Structure
from softsensor.model.windows import Windows
from softsensor.tables import Array
from softsensor.training.assembly import believable, with_sensitivities
from softsensor.training.defined.method import Defined
from softsensor.training.diagnostics import diagnose, fitted_error, gap
from softsensor.training.holdout import Trial, hold_out
from softsensor.training.methods import Design
from softsensor.training.options import TrainOptions
from softsensor.training.plugins import Registry
from softsensor.training.runner import StrategyRunner
from softsensor.training.sets import FEWEST_LABS, TrainingSet

Progress = Callable[[float, str], None]

HELD_OUT_SHARE, MOST_HELD_OUT = 0.2, 300


class Fit(NamedTuple):
    model: OutputModel
    memory: Samples
    report: dict[str, Any]


class _Tested(NamedTuple):
    sound: np.ndarray  # which of the output's labs had inputs that it can learn from
    trial: Trial
    fitted_error: float


def fitted_count(labs: int) -> int:
    """How many labs come before the stretch that is held out."""
    return labs - min(max(round(HELD_OUT_SHARE * labs), 3), MOST_HELD_OUT)


class Fitted(NamedTuple):
    fits: list[Fit]
    findings: dict[str, object]  # the method's own entries for the report
    warnings: list[str]


def fit_outputs(
    sets: Sequence[TrainingSet], structures: Mapping[str, Structure], windows: Windows,
    limits: Array, options: TrainOptions, registry: Registry | None, progress: Progress | None,
) -> Fitted:  # fmt: skip
    """With the default recipe, an output's fit does not depend on which others are with it."""
    runner = StrategyRunner(options, registry or Registry.discover())
    method = Defined(structures, windows, runner, [options.seed])
    names, warnings = [each.name for each in sets], list[str]()

    def fit(parts: Sequence[Samples], warm: bool) -> tuple[Design, list[OutputModel]]:
        def begun(name: str) -> None:
            if progress:
                progress(0.15 + 0.42 * (warm + names.index(name) / len(names)), f"Fitting {name}")

        sound = {name: x[believable(x.values)] for name, x in zip(names, parts, strict=True)}
        design = method.design(sound, warm, begun)
        return design, [
            with_sensitivities(design.teach(name, labs, limits, part).model, labs, windows)
            for (name, labs), part in zip(sound.items(), parts, strict=True)
        ]

    earlier = [each[: fitted_count(len(each.samples))] for each in sets]
    first, models = fit([each.preferring(each.mostly_measured) for each in earlier], warm=False)
    tests = [_test(*pair, windows, warnings) for pair in zip(models, sets, strict=True)]
    final, models = fit([x.preferring(t.sound) for x, t in zip(sets, tests, strict=True)], True)
    fits = []
    for each, model, (sound, trial, fitted) in zip(sets, models, tests, strict=True):
        warnings += diagnose(model, each.preferring(sound & believable(each.samples.values)))
        model = replace(
            model, past_errors=trial.errors, past_scores=trial.scores, past_values=trial.values
        )
        state = replace(model.state, losses=trial.losses, fixed_gains=each.bias_only)
        model = replace(model, first_losses=trial.losses, state=state)
        report = {"labs": int(sound.sum()), "convergence": first.convergence(each.name)}
        memory = each.samples[sound][-MEMORY_LABS:]
        fits.append(Fit(model, memory, trial.metrics | report | {"fitted_rmse": fitted}))
    more, findings = final.findings()
    return Fitted(fits, findings, warnings + more)


def _test(model: OutputModel, labs: TrainingSet, windows: Windows, warnings: list[str]) -> _Tested:
    name, times, cut = labs.name, labs.samples.times, fitted_count(len(labs.samples))
    sound = model.learnable(labs.feature_stds, windows)
    if sound[cut:].sum() < 3 or sound.sum() < FEWEST_LABS:
        warnings.append(f"{name}: tags that matter were faulty at most labs; check the frames.")
        sound[:] = True
    # The first labs come before the windows have filled, which is nobody's fault.
    elif faulty := (~sound[times > times[0] + windows.reach]).sum():
        warnings.append(f"{name}: left out {counted(faulty, 'lab')} for faulty inputs.")
    later, plausible = labs[cut:][sound[cut:]], believable(labs.samples.values)
    scored = plausible[cut:][sound[cut:]]
    if not plausible.all():
        count = counted((~plausible).sum(), "lab")
        warnings.append(f"{name}: found {count} far outside the rest; check for typos.")
    live = replace(later.samples, bias_only=np.full(len(later.samples), labs.bias_only))
    trial = hold_out(model, live, later.reported, scored | ~scored.any())
    fitted = fitted_error(model, labs[:cut].preferring((sound & plausible)[:cut]))
    warnings += gap(model, fitted, trial.metrics["rmse"])
    return _Tested(sound, trial, fitted)
