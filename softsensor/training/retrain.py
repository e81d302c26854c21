"""Retraining: a pure job that can run in any process, and gives the same result in each."""

import time
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from softsensor.model.domain import FAR
from softsensor.model.job import Candidate, Job
from softsensor.training.assembly import believable, with_sensitivities
from softsensor.training.defined.method import Defined
from softsensor.training.methods import Method
from softsensor.training.options import TrainOptions
from softsensor.training.plugins import Registry
from softsensor.training.runner import StrategyRunner


def retrain(job: Job, seconds: float = np.inf, registry: Registry | None = None) -> list[Candidate]:
    """Candidates from the longer history and, if there are enough, from labs since the change."""
    options = TrainOptions.check(job.options)
    runner = StrategyRunner(
        options,
        registry or Registry.discover(),
        time.monotonic() + seconds,
        job.layer if job.structure.is_plain else None,
    )
    method = Defined({job.output: job.structure}, job.windows, runner, [options.seed, job.number])
    variants = {"history": np.ones(len(job.samples), bool)}
    recent = job.samples.times >= job.changed_at
    if job.fewest_labs <= (recent & job.trusted).sum() < job.trusted.sum():
        variants["since_change"] = recent
    with threadpool_limits(1):
        return [_candidate(job, name, rows, method) for name, rows in variants.items()]


def _candidate(job: Job, name: str, rows: np.ndarray, method: Method) -> Candidate:
    samples, limits = job.samples[rows], job.limits
    sound = samples[job.trusted[rows] & samples.measured]
    sound = sound[believable(sound.values)] if len(sound) else samples
    margin = FAR * (limits[1] - limits[0])
    near = (sound.features >= limits[0] - margin) & (sound.features <= limits[1] + margin)
    inside = near[:, job.structure.free].all(axis=1)
    if inside.mean() >= 0.5:  # the rest are for the correction
        sound = sound[inside]
    else:  # the plant has moved
        moved = np.median(sound.features, axis=0) - limits.mean(axis=0)
        limits = limits + moved * job.structure.free
    # Labs that can still be corrected are learned after a state that the runtime can go back to.
    final = (samples.times <= job.final_through) | (samples.keys == 0)
    design = method.design({job.output: sound}, False, lambda output: None)
    first = design.teach(job.output, sound, limits, sound).model
    # The sensitivities shape how labs are learned, so they are measured on a first pass.
    first = replace(with_sensitivities(first, sound, job.windows), level_limit=job.level)
    base = design.teach(job.output, sound, limits, samples[final], first)
    if job.grades and (grades := base.model.state.grades):
        state = replace(base.model.state, grades=grades.remembering(job.grades))
        base = replace(base, model=replace(base.model, state=state))
    head = base.model.learn(samples[~final])
    errors = np.r_[base.errors, head.errors][-len(samples) // 2 :]
    model = replace(head.model, past_errors=errors[-300:], anchors=head.model.state.weights.mean)
    since = max(job.final_through, float(np.nextafter(samples.times[0], -np.inf)))
    held = set(samples.keys[~final].tolist()) - set(head.keys)
    return Candidate(name, model, base.model.state, since, tuple(sorted(held)), not rows.all())
