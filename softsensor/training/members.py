"""Tune and build the members of one output's model."""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.spatial.distance import cdist

from softsensor.model.layer import Layer
from softsensor.model.member import Member, Warp
from softsensor.model.rls import Prior
from softsensor.model.samples import Samples
from softsensor.model.windows import Windows
from softsensor.tables import Array
from softsensor.training.evidence import JITTER, Belief, Scales, Space
from softsensor.training.host import Host
from softsensor.training.tuning import TUNING_LABS, Problem, tune
from softsensor.training.views import Kind, View, view

DISTANCE_FEATURES, DISTANCE_SHARE = 32, 0.995
CENTRE_LABS = 1500
OUTLYING = 3.5  # left-out deviations beyond which a lab counts less in tuning
OUTLIER_ROUNDS = 3
MILD = 4.0  # times the usual noise variance
FAVOUR = 1.5  # log units added to the prior scales of a window found at a dead time
# The agile member's bias and weights drift by at least this share of the noise variance a lab, so
# that a plant which never drifted in training is still followed when it does.
AGILITY = 0.05
KNEE = 0.3  # where a warp turns logarithmic, as a share of the range that most labs lie in
# The linear member treats all tags alike, so it is ready for one that has never mattered.
RIDGE = Belief(linear=(0.01, 1.0, 0.01), distance=None, named=1.0)


@dataclass(frozen=True)
class Design:
    name: str
    view: Kind
    linear_terms: int
    effort: float  # as a share of the optimizer's budget
    hidden: bool = True
    warped: bool = False
    agile: bool = False
    # It neither starts from an earlier fit nor gives up on outliers, which may be rare and real.
    independent: bool = False


# The first member's left-out errors tell the others which labs are outliers.
DESIGNS = (
    Design("rbf", "lagged", 32, effort=1),
    Design("rbf-changes", "changes", 48, effort=0.8, independent=True),
    Design("rbf-log", "recent", 16, effort=0.6, warped=True),
    Design("linear", "lagged", 96, effort=0.35, hidden=False, agile=True),
)


@dataclass
class Tuned:
    """Members, with what a later fit can start from and what the report shows."""

    members: list[Member] = field(default_factory=list)
    points: dict[str, Array] = field(default_factory=dict)
    curves: dict[str, list[float]] = field(default_factory=dict)


def fit_members(
    samples: Samples, windows: Windows, host: Host, rng: np.random.Generator, warm: Tuned | None
) -> Tuned:
    steps = np.diff(np.unique(samples.times))
    interval = float(np.median(steps)) if len(steps) else 1.0
    samples, recent = samples[-CENTRE_LABS:], samples[-TUNING_LABS:]
    t, noisiness = (recent.times - recent.times[0]) / interval, np.ones(len(recent))
    tuned = Tuned()
    for design in DESIGNS:
        seen = view(design.view, windows, recent.features)
        space = Space(
            seen.tag, seen.group, FAVOUR * seen.sharp, Belief() if design.hidden else RIDGE
        )
        warp = fit_warp(samples.values, design.warped)
        y = warp.forward(recent.values)
        start = warm.points.get(design.name) if warm and not design.independent else None
        doubts = noisiness.clip(max=MILD if design.independent else np.inf)
        problem = Problem(space, seen.of(recent.features), t, y, doubts, design.effort)
        point, curve = tune(problem, start, host, rng)
        if not tuned.members:
            point, noisiness = _discount_outliers(problem, point, host, rng)
        scales = space.scales(point)
        strength = scales.linear if space.hidden else problem.evidence().posterior(point)[1]
        linear = np.sort(np.argsort(-strength)[: design.linear_terms])
        layer = _layer(samples, seen, warp, scales, host, rng) if space.hidden else None
        prior = _prior(scales, linear, len(layer) if layer else 0, interval, design.agile)
        columns, mixing = seen.select(linear)
        tuned.members.append(Member(design.name, columns, layer, warp, prior, mixing))
        tuned.points[design.name], tuned.curves[design.name] = point, curve
    return tuned


def _discount_outliers(
    problem: Problem, point: Array, host: Host, rng: np.random.Generator
) -> tuple[Array, Array]:
    """The point tuned again, and each lab's noisiness. Mistyped labs inflate the noise, and so
    hide part of their own size at first."""
    for _ in range(OUTLIER_ROUNDS):
        excess = np.maximum((problem.evidence().posterior(point)[0] / OUTLYING) ** 2, 1)
        if excess.max() < 2:
            break
        problem = replace(problem, noisiness=problem.noisiness * excess**2)
        point, _ = tune(problem, point, host, rng)
    return point, problem.noisiness


def deviation(values: Array) -> float:
    """The standard deviation, or a stand-in where every lab gave the same result."""
    size = float(np.abs(values).max())
    return float(values.std()) if np.ptp(values) > 1e-12 * size else 0.01 * size or 1.0


def fit_warp(values: Array, warped: bool) -> Warp:
    """The knee lies on the side away from the longer tail."""
    if not warped:
        return Warp(float(values.mean()), deviation(values))
    rising = values.mean() >= np.median(values)
    foot, body = np.quantile(values, [0.02, 0.75] if rising else [0.98, 0.25]).tolist()
    knee = KNEE * max(abs(body - foot), 0.2 * deviation(values))
    u = np.arcsinh((values - foot) / knee)
    return Warp(float(u.mean()), deviation(u), foot, knee, float(u.min()), float(u.max()))


def _layer(
    samples: Samples, seen: View, warp: Warp, scales: Scales, host: Host, rng: np.random.Generator
) -> Layer:
    """Whitened by the centres' own Gram matrix, the units' weights are independent a priori and
    together approximate the kernel that the evidence was computed for."""
    order = np.argsort(-scales.distance)
    needed = np.searchsorted(
        scales.distance[order].cumsum(), DISTANCE_SHARE * scales.distance.sum()
    )
    inputs = np.sort(order[: min(needed + 1, DISTANCE_FEATURES)])
    (columns, mixing), roots, x = seen.select(inputs), np.sqrt(scales.distance[inputs]), samples.x
    live = host.live_centres(x, columns, np.ones(len(columns)))
    centres = host.select(
        x[:, columns] @ mixing * roots,
        warp.forward(samples.values)[:, None],
        min(host.options.units, len(samples)),
        rng,
        None if live is None else live @ mixing * roots,
    )
    identity = np.eye(len(centres))
    gram = np.exp(-0.5 * cdist(centres, centres, "sqeuclidean"))
    root = cholesky(gram + 1e-6 * identity, lower=True)
    whitener = solve_triangular(root, identity, lower=True).T.copy()
    return Layer(columns, roots, centres, np.ones(len(centres)), whitener=whitener, mixing=mixing)


def _prior(scales: Scales, linear: np.ndarray, units: int, interval: float, agile: bool) -> Prior:
    n = scales.named
    steady = np.r_[scales.linear[linear], np.full(units, n.rbf)]
    drifting = steady * np.repeat([n.linear_drift, n.rbf_drift], [len(linear), units])
    slow = n.slow
    if agile:
        slow = max(slow, AGILITY * n.noise * n.slow_time)
        drifting = np.maximum(drifting, AGILITY * n.noise * n.drift_time / len(steady))
    times = np.r_[np.repeat([np.inf, n.drift_time], len(steady)), n.fast_time, n.slow_time, np.inf]
    return Prior(np.r_[steady, drifting, n.fast, slow, 1], 1 / (times * interval), n.noise + JITTER)
