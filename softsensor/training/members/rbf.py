"""A member with linear terms and a hidden layer, whose scales are found by ARD."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.spatial.distance import cdist

from softsensor.model.layer import Layer
from softsensor.model.member import Member
from softsensor.model.transform import OutputTransform
from softsensor.tables import Array
from softsensor.training.evidence import Hyperprior
from softsensor.training.members.kind import Fitting, strongest
from softsensor.training.runs import Scales
from softsensor.training.tuning import Problem
from softsensor.training.views import Kind, View, view

DISTANCE_FEATURES, DISTANCE_SHARE = 32, 0.995
OUTLYING = 3.5  # left-out deviations beyond which a lab counts less in tuning
OUTLIER_ROUNDS = 3
MILD = 4.0  # times the usual noise variance
FEWEST_UNITS = 32  # kept in any case, for a plant that moves on from its training
LOST_VARIANCE = 0.1  # of the noise's: the prior variance that leaving out units may cost


@dataclass(frozen=True)
class RBF:
    name: str
    view: Kind
    linear_terms: int
    effort: float
    finds_outliers: bool = False  # its left-out errors tell later members which labs to discount
    # It neither starts from an earlier fit nor gives up on outliers, which may be rare and real.
    independent: bool = False
    selective: bool = False  # it sees only the tags that stepwise regression picks

    def fit(self, fitting: Fitting) -> Member:
        inputs = view(self.view, fitting.windows, fitting.recent.features)
        if self.selective:
            inputs = inputs.only(np.flatnonzero(np.isin(inputs.tag, fitting.selected.tag)))
        transform = fitting.transform
        problem = fitting.problem(inputs, Hyperprior(), self.effort)
        start = None if self.selective else fitting.starts.get(self.name)
        if self.independent:
            problem, start = replace(problem, noisiness=problem.noisiness.clip(max=MILD)), None
        point = fitting.tune(self.name, problem, start)
        if self.finds_outliers:
            point = self._discount_outliers(fitting, problem, point)
        scales = problem.space.scales(point)
        linear = strongest(scales.linear, self.linear_terms)
        layer = _layer(fitting, inputs, transform, scales)
        columns, mixing = inputs.select(linear)
        prior = fitting.prior(scales, linear, len(layer))
        return Member(self.name, columns, layer, transform, prior, mixing)

    def _discount_outliers(self, fitting: Fitting, problem: Problem, point: Array) -> Array:
        """Mistyped labs inflate the noise, and so hide part of their own size at first."""
        for _ in range(OUTLIER_ROUNDS):
            excess = np.maximum((problem.evidence().left_out_errors(point) / OUTLYING) ** 2, 1)
            if excess.max() < 2:
                break
            fitting.noisiness = fitting.noisiness * excess**2
            problem = replace(problem, noisiness=fitting.noisiness)
            point = fitting.tune(self.name, problem, point)
        return point


def _layer(fitting: Fitting, seen: View, transform: OutputTransform, scales: Scales) -> Layer:
    """Whitened by the centres' own Gram matrix, the units' weights are independent a priori and
    together approximate the kernel that the evidence was computed for."""
    samples, runner, rng = fitting.samples, fitting.runner, fitting.rng
    order = np.argsort(-scales.distance)
    needed = np.searchsorted(
        scales.distance[order].cumsum(), DISTANCE_SHARE * scales.distance.sum()
    )
    inputs = np.sort(order[: min(needed + 1, DISTANCE_FEATURES)])
    (columns, mixing), roots, x = seen.select(inputs), np.sqrt(scales.distance[inputs]), samples.x
    live = runner.live_centres(x, columns, np.ones(len(columns)))
    scaled, hyper = x[:, columns] @ mixing * roots, scales.hyper
    centres = runner.select(
        scaled,
        transform.forward(samples.values)[:, None],
        min(runner.options.units, len(samples)),
        rng,
        None if live is None else live @ mixing * roots,
    )
    allowed = LOST_VARIANCE * hyper.noise / (hyper.rbf * (1 + hyper.rbf_drift))
    fewest = max(FEWEST_UNITS, runner.options.units // 2)
    centres = centres[needed_units(centres, scaled, allowed, fewest)]
    widths, whitener = np.ones(len(centres)), _whitener(centres)
    return Layer(columns, roots, centres, widths, whitener=whitener, mixing=mixing)


def needed_units(centres: Array, x: Array, allowed: float, fewest: int) -> np.ndarray:
    """Add the unit that explains most of the layer's variance at these rows, until the rest have
    only the `allowed` share of the kernel's. Every unit costs time and memory for years."""
    whitener = _whitener(centres)
    hidden = _gaussians(x, centres) @ whitener
    moments, directions = hidden.T @ hidden / len(x), np.linalg.inv(whitener)
    left, kept = np.trace(moments), list[int]()
    while len(kept) < len(centres) and (left > allowed or len(kept) < fewest):
        sizes = (directions**2).sum(axis=0) + 1e-12
        gains = ((moments @ directions) * directions).sum(axis=0) / sizes
        gains[kept] = -1
        kept.append(best := int(gains.argmax()))
        own, left = directions[:, best], left - gains[best]
        directions = directions - np.outer(own, own @ directions / sizes[best])
    return np.sort(kept)


def _gaussians(x: Array, centres: Array) -> Array:
    return np.exp(-0.5 * cdist(x, centres, "sqeuclidean"))


def _whitener(centres: Array) -> Array:
    identity = np.eye(len(centres))
    root = cholesky(_gaussians(centres, centres) + 1e-6 * identity, lower=True)
    return solve_triangular(root, identity, lower=True).T.copy()
