"""Retraining: a pure job that can run in any process, and gives the same result in each."""

import time
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from softsensor.model.job import Candidate, Job
from softsensor.model.output import Lesson
from softsensor.model.samples import Samples
from softsensor.training.assembly import believable, settle, untaught
from softsensor.training.classic.design import design
from softsensor.training.host import Host
from softsensor.training.members import fit_members
from softsensor.training.options import TrainOptions
from softsensor.training.plugins import Registry

FEWEST_SINCE_CHANGE = 20


def retrain(job: Job, seconds: float = np.inf, registry: Registry | None = None) -> list[Candidate]:
    """Candidates from the longer history and, if there are enough, from labs since the change."""
    options = TrainOptions.check(job.options)
    host = Host(options, registry or Registry.discover(), time.monotonic() + seconds, job.layer)
    rng = np.random.default_rng([options.seed, job.number])
    variants = {"history": np.ones(len(job.samples), bool)}
    recent = job.samples.times >= job.changed_at
    if FEWEST_SINCE_CHANGE <= (recent & job.trusted).sum() < job.trusted.sum():
        variants["since_change"] = recent
    with threadpool_limits(1):
        return [
            _candidate(job, name, job.samples[rows], job.trusted[rows], host, rng)
            for name, rows in variants.items()
        ]


def _candidate(
    job: Job, name: str, samples: Samples, trusted: np.ndarray, host: Host, rng: np.random.Generator
) -> Candidate:
    kept = np.flatnonzero(trusted)[believable(samples.values[trusted])]
    sound = samples[kept]
    # Labs that can still be corrected are learned after a state that the runtime can go back to.
    final = (samples.times <= job.final_through) | (samples.keys == 0)
    if host.options.classic:
        network = design({job.output: sound}, host, rng)
        taught = sound[final[kept]]
        solved = network.model(job.output, sound, job.limits, taught)
        # Labs solved all at once were never predicted, so the usual error stands in for theirs.
        base = Lesson(solved, np.full(len(taught), solved.usual_error), [])
    else:
        members = fit_members(sound, job.windows, host, rng, None).members
        base = untaught(job.output, members, sound, job.limits).learn(samples[final])
    head = base.model.learn(samples[~final])
    errors = np.r_[base.errors, head.errors][-len(samples) // 2 :]
    model = replace(settle(head.model, sound, job.windows), past_errors=errors[-300:])
    base_state = replace(base.model.state, region=model.state.region)
    since = max(job.final_through, float(np.nextafter(samples.times[0], -np.inf)))
    held = set(samples.keys[~final].tolist()) - set(head.keys)
    return Candidate(name, model, base_state, since, tuple(sorted(held)))
