"""A first, linear fit of what the definition fixes: bounded gains, the formula, the grades' biases.

The members are then designed on what this leaves, and get the same terms beside their own.
"""

from dataclasses import dataclass, replace

import numpy as np

from softsensor.model.grades import FIRST_LABS, Grade, Grades
from softsensor.model.member import Member
from softsensor.model.rls import BIASES, Prior, Weights
from softsensor.model.samples import Samples
from softsensor.model.structure import Structure
from softsensor.model.windows import Windows
from softsensor.tables import Array
from softsensor.training.defined.terms import Terms, gain_bounds
from softsensor.training.evidence import Hyperprior, Space
from softsensor.training.members.kind import Fitting
from softsensor.training.runner import StrategyRunner
from softsensor.training.runs import JITTER

HYPERPRIOR = Hyperprior(linear=(1.5, 0.3, 2.0), distance=None)
EFFORT = 1.0
LEAST_VARIANCE = 0.01  # of a bounded weight, so that labs can always move it
CONFIRMING_LABS = 2


@dataclass(frozen=True)
class Pilot:
    terms: Terms
    grades: Grades | None
    left: Samples  # the labs on the output's transform, less what this explains
    biases: Member  # with no terms: the drift and the noise that it found


def fit_pilot(
    labs: Samples,
    structure: Structure,
    free: Windows,
    runner: StrategyRunner,
    rng: np.random.Generator,
) -> Pilot:
    """`free` has the windows of the features that the members may use."""
    y, x = structure.transform.forward(labs.values), labs.x
    ids = np.rint(x[:, structure.grade]).astype(int) if structure.grade >= 0 else np.zeros(0, int)
    grades, counts = np.unique(ids, return_counts=True)
    bounded = np.concatenate([np.zeros(0, int), *(each.features for each in structure.bounded)])
    known = np.c_[x[:, bounded], (ids[:, None] == grades).reshape(len(x), len(grades))]
    own = replace(labs, features=labs.features[:, structure.free], values=y)
    inputs = np.c_[
        known, _other_inputs(Fitting.of(own, free, runner, rng, {}), known, x[:, structure.free])
    ]
    inputs -= inputs.mean(axis=0)

    fitting = Fitting.of(own, free, runner, rng, {})
    sizes = [len(each.features) for each in structure.bounded] + [len(grades)]
    sizes += [1] * (inputs.shape[1] - known.shape[1])
    tag = np.repeat(np.arange(len(sizes)), sizes)
    space = Space(tag, 0 * tag, np.full(len(tag), 1.0), HYPERPRIOR)
    problem = fitting.posed(space, inputs[-len(fitting.recent) :], EFFORT)
    scales = space.scales(fitting.tune("pilot", problem, None))
    scale, biases = fitting.transform.scale, fitting.prior(scales, np.zeros(0, int), 0)

    variance = scales.linear.copy()
    needed = [(np.clip(0, each.low, each.high) / scale) ** 2 for each in structure.bounded]
    counts_of = np.array(sizes[: len(needed)], int)
    least = np.repeat((LEAST_VARIANCE + 0.1 * np.array(needed)) / counts_of, counts_of)
    variance[: len(bounded)] = np.maximum(variance[: len(bounded)], least)
    variance[len(bounded) : known.shape[1]] = 4.0
    prior = Prior(np.r_[variance, biases.variance], np.r_[0 * variance, biases.rate], biases.noise)
    weights, steps = Weights.from_prior(prior), np.diff(labs.times, prepend=labs.times[0])
    basis, scaled = np.c_[inputs, np.ones((len(x), BIASES))], fitting.transform.forward(y)
    for phi, elapsed, value, censored in zip(
        basis, steps, scaled, labs.censored.tolist(), strict=True
    ):
        weights.learn(prior, phi, elapsed, value, censored, 0.0)
    prior = replace(prior, bounds=gain_bounds(structure.bounded, 0, scale, curved=False))
    found = scale * Weights.within(prior, weights.mean, weights.covariance).mean[: known.shape[1]]

    gains, offsets = np.split(found, [len(bounded)])
    offsets -= offsets @ counts / len(x)
    noise = scale**2 * (scales.hyper.noise + scales.hyper.fast + JITTER)
    each = {
        id: Grade(bias, noise / count, min(count, FIRST_LABS), count >= CONFIRMING_LABS)
        for id, bias, count in zip(grades.tolist(), offsets.tolist(), counts.tolist(), strict=True)
    }
    return Pilot(
        Terms.of(structure, x, gains, scale**2 * variance[: len(bounded)]),
        Grades(each, noise, max(float(offsets.std()), scale)) if each else None,
        replace(own, values=y - known @ found),
        Member("bounded", np.zeros(0, np.int64), None, fitting.transform, biases),
    )


def _other_inputs(fitting: Fitting, known: Array, x: Array) -> Array:
    """Those of the free features that clearly explain what the `known` columns do not."""
    if not x.shape[1]:
        return x
    labs = fitting.recent
    basis, sizes, _ = np.linalg.svd(np.c_[np.ones(len(labs)), known[-len(labs) :]], False)
    basis = basis[:, sizes > 0.03 * np.sqrt(len(labs))][:, : len(labs) // 3]
    features, values = (each - basis @ (basis.T @ each) for each in (labs.x, labs.values))
    left = replace(labs, features=features.astype(np.float32), values=values)
    return replace(fitting, samples=left).selected.of(x)
