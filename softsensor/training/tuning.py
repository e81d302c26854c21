"""Pose the search for scales to an optimizer, in the form that suits it."""

import math
from dataclasses import dataclass

import numpy as np

from softsensor.tables import Array
from softsensor.training.evidence import Evidence, Space
from softsensor.training.runner import Search, StrategyRunner
from softsensor.training.runs import HYPERPARAMETERS

BOUND = 5.0  # prior deviations
GRADIENT_BUDGET, SHORT_BUDGET = 50, 600
WARM_SHARE = 3  # a search that starts from an earlier answer gets the budget over this
# Cost grows with the square of a run's length, but a short history is too poor to split.
TUNING_LABS, RUN_LABS, UNSPLIT_LABS = 700, 240, 360
SHORT_TUNING_LABS, SHORT_RUN_LABS = 400, 200
SHORT_TAGS = 12  # tags that get an entry of their own in the short vector
SHORT_RANGE = 4.0  # in log units, either side of the start


@dataclass(frozen=True)
class Problem:
    space: Space
    x: np.ndarray
    t: Array  # in lab intervals
    y: Array  # standardised
    noisiness: Array
    effort: float = 1.0  # share of the optimizer's budget

    def evidence(self, labs: int = TUNING_LABS, run: int | None = None) -> Evidence:
        x, t, y, noisiness = (part[-labs:] for part in (self.x, self.t, self.y, self.noisiness))
        run = run or (RUN_LABS if len(y) > UNSPLIT_LABS else UNSPLIT_LABS)
        return Evidence(self.space, x, t, y, noisiness, run)


def tune(
    problem: Problem, start: Array | None, runner: StrategyRunner, rng: np.random.Generator
) -> tuple[Array, list[float]]:
    """The best point in the problem's space, and the convergence curve."""
    gradient = runner.optimizer().uses_gradient
    budget = runner.options.budget or (GRADIENT_BUDGET if gradient else SHORT_BUDGET)
    budget = math.ceil(budget * problem.effort / (1 if start is None else WARM_SHARE))
    if not gradient:
        return _tune_short(problem, start, budget, runner, rng)
    evidence, bound = problem.evidence(), np.full(len(problem.space), BOUND)

    def score(points: Array) -> Array:
        return np.array([evidence.fit(point) + 0.5 * point @ point for point in points])

    first = np.zeros(len(bound)) if start is None else start
    search = Search(first, -bound, bound, budget, score, evidence.loss_and_gradient)
    return runner.minimize(search, rng), search.curve


def _tune_short(
    problem: Problem,
    start: Array | None,
    budget: int,
    runner: StrategyRunner,
    rng: np.random.Generator,
) -> tuple[Array, list[float]]:
    """Search a few dozen directions around a start that the data suggest."""
    space, evidence = problem.space, problem.evidence(SHORT_TUNING_LABS, SHORT_RUN_LABS)
    origin = _screened_start(problem) if start is None else start
    directions = _directions(space, evidence.loss_and_gradient(origin)[1], origin)
    sizes = np.abs(directions).max(axis=1)

    def score(points: Array) -> Array:
        prior = 0.5 * ((points * sizes) ** 2).sum(axis=1)
        return prior + [evidence.fit(origin + point @ directions) for point in points]

    def slope(point: Array) -> tuple[float, Array]:
        full = origin + point @ directions
        loss, gradient = evidence.loss_and_gradient(full)
        prior = 0.5 * float((point * sizes) @ (point * sizes) - full @ full)
        return loss + prior, directions @ (gradient - full) + point * sizes**2

    bound = np.full(len(directions), SHORT_RANGE)
    search = Search(np.zeros(len(bound)), -bound, bound, budget, score, slope)
    return origin + runner.minimize(search, rng) @ directions, search.curve


def _screened_start(problem: Problem) -> Array:
    """Start each feature's scales from its weight in a reweighted ridge regression."""
    space, point = problem.space, np.zeros(len(problem.space))
    x, y = problem.x[-TUNING_LABS:].astype(float), problem.y[-TUNING_LABS:]
    x, y = (part - part.mean(axis=0) for part in (x, y))
    variance, noise = np.full(x.shape[1], 1 / x.shape[1]), 0.3
    for _ in range(6):
        # MacKay's updates, in the form whose cost does not depend on the count of features.
        inverse = np.linalg.inv((x * variance) @ x.T + noise * np.eye(len(y)))
        alpha = inverse @ y
        ratio = (alpha @ x) ** 2 / ((x * (inverse @ x)).sum(axis=0) + 1e-12)
        variance = (variance * np.sqrt(ratio)).clip(1e-3 / x.shape[1], 4)
        noise = max(noise * (alpha @ alpha) / np.trace(inverse), 1e-3)
    flat = space.scales(point)
    own = space.part(0, 2)
    if space.deviation[own].min() > 0.1:
        point[own] = np.log(variance / flat.linear) / space.deviation[own]
    if space.hidden:
        own = space.part(1, 2)
        wanted = 0.5 * (flat.distance + variance / variance.sum() * flat.distance.sum())
        point[own] = np.log(wanted / flat.distance) / space.deviation[own]
    point[HYPERPARAMETERS - 1] = (
        np.log(min(noise, 0.1) / flat.hyper.noise) / space.deviation[HYPERPARAMETERS - 1]
    )
    return point


def _directions(space: Space, gradient: Array, origin: Array) -> Array:
    """Rows that each move one named value, or one group of scales, by one log unit."""
    groups = [[index] for index in range(HYPERPARAMETERS) if space.hidden or index not in (0, 3)]
    indices = np.arange(len(space))
    groups.append(indices[space.part(0, 1)].tolist())
    if space.hidden:
        by_tag = indices[space.part(1, 0)]
        # Screening: a tag is promising if it has linear weight, or the loss falls with its scale.
        strength = np.bincount(space.tag, space.scales(origin).linear)
        pull = (origin - gradient)[by_tag]
        rank = np.minimum(*(np.argsort(np.argsort(-value)) for value in (strength, pull)))
        order = by_tag[np.argsort(rank, kind="stable")].tolist()
        groups += [[index] for index in [*order[:SHORT_TAGS], *indices[space.part(1, 1)]]]
        groups += [order[SHORT_TAGS:]] if order[SHORT_TAGS:] else []
    directions = np.zeros((len(groups), len(space)))
    for row, group in zip(directions, groups, strict=True):
        row[group] = 1 / space.deviation[group]
    return directions
