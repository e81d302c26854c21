"""The loss that optimizers minimise: minus the log evidence of the labs, with a prior on scales.

The evidence (marginal likelihood) scores each lab as a prediction from the others, with the output
weights integrated out. Two labs at times t, t' with features x, x' have covariance
    k = (1 + d_lin f) sum_i l_i x_i x'_i  +  v (1 + d_rbf f) exp(-sum_i s_i (x_i - x'_i)^2 / 2)
        + fast exp(-|t - t'| / T_fast) + slow exp(-|t - t'| / T_slow) + 1 + noise [same lab]
with f = exp(-|t - t'| / T_drift). Each of l_i and s_i is a product of factors for the tag, the
window and the feature itself. Runs of labs count as independent, so cost is linear in the labs.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from softsensor.model.windows import Indices
from softsensor.tables import Array

JITTER = 2e-4  # least noise variance; the products below are single precision
FLOOR = -30.0  # least exponent, which keeps clear of slow subnormal numbers


class Named(NamedTuple):
    """Variances are shares of the output's variance, and times are in lab intervals."""

    rbf: float = 0.3
    drift_time: float = 300.0
    linear_drift: float = 0.2
    rbf_drift: float = 0.2
    fast: float = 0.1
    fast_time: float = 3.0
    slow: float = 0.1
    slow_time: float = 100.0
    noise: float = 0.1


NAMED = len(Named._fields)


class Scales(NamedTuple):
    named: Named
    linear: Array  # l, the prior variance of each feature's linear weight
    distance: Array  # s


@dataclass(frozen=True)
class Belief:
    """Normal priors on the log factors, each as (tag, window, own) deviations."""

    linear: tuple[float, float, float] = (2.0, 2.0, 1.5)
    distance: tuple[float, float, float] | None = (2.0, 2.0, 1.0)  # None: no hidden layer
    named: float = 2.0


class Space:
    """The searched vector, in prior deviations: Named, linear factors, distance factors."""

    def __init__(self, tag: Indices, window: Indices, favoured: Array, belief: Belief) -> None:
        """`favoured` is added to each feature's own log factors."""
        self.tag, self.window = (np.unique(ids, return_inverse=True)[1] for ids in (tag, window))
        self.sizes = [int(self.tag.max()) + 1, int(self.window.max()) + 1, len(tag)]
        self.hidden = belief.distance is not None
        kinds = [(belief.linear, -1.0), *([(belief.distance, -1.5)] if belief.distance else [])]
        means, deviations = [np.log(Named())], [np.full(NAMED, belief.named)]
        for spreads, level in kinds:
            means += [np.repeat([0, level], self.sizes[:2]), favoured]
            deviations.append(np.repeat(spreads, self.sizes))
        self.mean, self.deviation = np.concatenate(means), np.concatenate(deviations)

    def __len__(self) -> int:
        return len(self.mean)

    def part(self, kind: int, factor: int) -> slice:
        """Where the linear (0) or distance (1) factors by tag (0), window (1) or own (2) are."""
        start = NAMED + kind * sum(self.sizes) + sum(self.sizes[:factor])
        return slice(start, start + self.sizes[factor])

    def scales(self, point: Array) -> Scales:
        logs = self.mean + self.deviation * point

        def product(kind: int) -> Array:
            by_tag, by_window, own = (logs[self.part(kind, factor)] for factor in range(3))
            return np.exp(np.minimum(by_tag[self.tag] + by_window[self.window] + own, 12)) / len(
                own
            )

        named = Named(*np.exp(logs[:NAMED]).tolist())
        return Scales(named, product(0), product(1) if self.hidden else np.zeros(len(self.tag)))

    def chain(self, slopes: Scales) -> Array:
        """From slopes against log scales to slopes against the searched vector."""
        parts = [np.array(slopes.named)]
        for own in (slopes.linear, slopes.distance)[: 1 + self.hidden]:
            parts += [np.bincount(self.tag, own), np.bincount(self.window, own), own]
        return np.concatenate(parts) * self.deviation


class _Run:
    """Consecutive labs, with their joint covariance."""

    def __init__(self, x: np.ndarray, t: Array, y: Array, noisiness: Array) -> None:
        self.x, self.y, self.noisiness = x.astype(np.float32), y, noisiness
        self.gap = np.abs(t[:, None] - t).astype(np.float32)

    def _decay(self, time: float) -> np.ndarray:
        return np.exp(np.maximum(self.gap * (-1 / time), FLOOR))

    def factor(self, scales: Scales) -> float:
        """Factorise the covariance and return the loss, which is infinite if that fails."""
        n = scales.named
        self.fade = self._decay(n.drift_time)
        self.fast, self.slow = n.fast * self._decay(n.fast_time), n.slow * self._decay(n.slow_time)
        rest = self.fast + self.slow
        if scales.distance.any():
            scaled = (self.x - self.x.mean(axis=0)) * np.sqrt(scales.distance).astype(np.float32)
            q = scaled @ scaled.T
            half = 0.5 * q.diagonal()
            q -= half
            q -= half[:, None]
            self.rbf = n.rbf * np.exp(q.clip(FLOOR, 0, out=q), out=q)
            rest += self.rbf * (1 + n.rbf_drift * self.fade)
        weighted = self.x * np.sqrt(scales.linear)  # double: this term can dwarf the noise
        self.linear = weighted @ weighted.T
        total = self.linear * (1 + n.linear_drift * self.fade)
        total += rest + 1
        total.flat[:: len(total) + 1] += (n.noise + JITTER) * self.noisiness
        self.root, failed = lapack.dpotrf(total.T, lower=True, overwrite_a=True)
        if failed:
            return np.inf
        self.alpha = lapack.dpotrs(self.root, self.y, lower=True)[0]
        return float(0.5 * self.y @ self.alpha + np.log(self.root.diagonal()).sum())

    def inverse(self) -> Array:
        """Its lower triangle. This uses up the factor."""
        return lapack.dpotri(self.root, lower=True, overwrite_c=True)[0]

    def slopes(self, scales: Scales) -> Scales:
        """d loss / d log(parameter) = sum(G * dK), with G = (K^-1 - alpha alpha') / 2."""
        n, x, gap = scales.named, self.x, self.gap
        half = blas.dsyr(-1, self.alpha, a=self.inverse(), lower=True, overwrite_a=True)
        g = half.astype(np.float32)
        g = 0.5 * (g + g.T)
        g.flat[:: len(g) + 1] *= 0.5
        faded, timed = g * self.fade, g * gap
        moving = n.linear_drift * faded * self.linear.astype(np.float32)
        linear = scales.linear * (x * ((g + n.linear_drift * faded) @ x)).sum(axis=0)
        linear_drift, rbf, rbf_drift, distance = moving.sum(), 0.0, 0.0, np.zeros(len(linear))
        if scales.distance.any():
            moving_rbf = n.rbf_drift * faded * self.rbf
            both = g * self.rbf + moving_rbf
            rbf, rbf_drift = both.sum(), moving_rbf.sum()
            moving += moving_rbf
            distance = scales.distance * ((x * (both @ x)).sum(axis=0) - both.sum(axis=1) @ x**2)
        named = Named(
            rbf, float(np.vdot(moving, gap)) / n.drift_time, linear_drift, rbf_drift,
            float(np.vdot(g, self.fast)), float(np.vdot(timed, self.fast)) / n.fast_time,
            float(np.vdot(g, self.slow)), float(np.vdot(timed, self.slow)) / n.slow_time,
            n.noise * float(g.diagonal() @ self.noisiness),
        )  # fmt: skip
        return Scales(named, linear, distance)


class Evidence:
    def __init__(
        self, space: Space, x: np.ndarray, t: Array, y: Array, noisiness: Array, run_labs: int
    ) -> None:
        """`noisiness` multiplies each lab's noise variance."""
        self.space = space
        runs = np.array_split(np.arange(len(y)), -(-len(y) // run_labs))
        self._runs = [_Run(x[rows], t[rows], y[rows], noisiness[rows]) for rows in runs]

    def fit(self, point: Array) -> float:
        """The loss without its prior."""
        scales = self.space.scales(point)
        return sum(run.factor(scales) for run in self._runs)

    def loss_and_gradient(self, point: Array) -> tuple[float, Array]:
        scales, loss, gradient = self.space.scales(point), 0.5 * float(point @ point), point.copy()
        for run in self._runs:
            loss += run.factor(scales)
            if not np.isfinite(loss):
                return 1e6 * (1 + 0.5 * float(point @ point)), 1e6 * point  # back towards the prior
            gradient += self.space.chain(run.slopes(scales))
        return loss, gradient

    def posterior(self, point: Array) -> tuple[Array, Array]:
        """Each lab's error when left out, in deviations, and the steady linear weights."""
        scales, errors, weights = self.space.scales(point), [], []
        for run in self._runs:
            if np.isfinite(run.factor(scales)):
                errors.append(run.alpha / np.sqrt(run.inverse().diagonal()))
                weights.append(scales.linear * (run.alpha @ run.x))
            else:
                errors.append(np.zeros(len(run.y)))
                weights.append(np.sqrt(scales.linear))
        return np.concatenate(errors), np.sqrt(np.mean(np.square(weights), axis=0))
