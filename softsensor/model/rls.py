"""Recursive least squares in Kalman form, with a covariance that cannot exceed its prior.

Weight i has prior variance v_i and fades back to that prior at rate r_i, which is zero for a
steady weight. Over a time dt, with a = exp(-r dt):
    w <- a w,    P <- (a a') * P + diag(v (1 - a^2))
A lab y with basis phi and noise variance n then gives
    k = P phi,    s = phi' k + n,    w <- w + k (y - phi' w) / s,    P <- P - k k' / s
With every rate zero this is ridge regression, exactly.
"""

import math
from dataclasses import dataclass

import numpy as np

from softsensor.formats.codec import stored
from softsensor.model.compiled import compiled, in_place
from softsensor.model.gain_bounds import GainBounds
from softsensor.tables import Array

BIASES = 3  # fast, slow and steady; they are the last weights


@stored("prior")
@dataclass(frozen=True, eq=False)
class Prior:
    variance: Array
    rate: Array  # per second
    noise: float
    forgetting: float = 1.0  # the classic factor, applied at each lab
    bounds: GainBounds | None = None


@stored("weights")
@dataclass(frozen=True, eq=False)
class Weights:
    """`learn` changes the arrays in place, so copy first what must be kept."""

    mean: Array
    triangle: Array  # the covariance's lower triangle, row by row
    unbounded: Array | None = None  # the mean that the labs alone give, if the prior has bounds

    def __post_init__(self) -> None:
        if self.triangle.shape != (len(self.mean) * (len(self.mean) + 1) // 2,):
            raise ValueError("the weights and their covariance differ in size")

    @classmethod
    def from_prior(cls, prior: Prior) -> "Weights":
        return cls.within(prior, np.zeros(len(prior.variance)), np.diag(prior.variance))

    @classmethod
    def within(cls, prior: Prior, mean: Array, covariance: Array) -> "Weights":
        triangle = covariance[np.tri(len(mean), dtype=bool)]
        if prior.bounds is None:
            return cls(mean, triangle)
        return cls(prior.bounds.project(mean, covariance).copy(), triangle, mean)

    @property
    def covariance(self) -> Array:
        return _square(self.triangle, len(self.mean))

    @property
    def estimate(self) -> Array:
        return self.mean if self.unbounded is None else self.unbounded

    def copy(self) -> "Weights":
        unbounded = None if self.unbounded is None else self.unbounded.copy()
        return Weights(self.mean.copy(), self.triangle.copy(), unbounded)

    def predict(self, prior: Prior, phi: Array, elapsed: float) -> float:
        return _predict(self.mean, prior.rate, phi, elapsed)

    def learn(
        self,
        prior: Prior,
        phi: Array,
        elapsed: float,
        y: float,
        censored: int = 0,
        usual_error: float = np.inf,
    ) -> None:
        """`censored` is -1 if the truth is below y and 1 if above. An error far beyond both
        `usual_error` and the filter's own expectation counts as if the lab were noisier."""
        _learn(
            self.estimate, self.triangle, prior.variance, prior.rate, prior.noise,
            prior.forgetting, phi, elapsed, y, censored, usual_error,
        )  # fmt: skip
        if prior.bounds:
            self.mean[:] = prior.bounds.project(self.estimate, self.covariance)

    def learn_biases(
        self, prior: Prior, phi: Array, elapsed: float, y: float, censored: int, usual_error: float
    ) -> None:
        """As `learn`, with the other weights taken as known."""
        p, rest, own = self.covariance, slice(-BIASES), slice(-BIASES, None)
        block = p[own, own].copy()
        if p[rest, own].any():
            block -= p[own, rest] @ np.linalg.lstsq(p[rest, rest], p[rest, own], rcond=1e-10)[0]
            block, p[rest, own], p[own, rest] = (block + block.T) / 2, 0, 0
        block = block[np.tri(BIASES, dtype=bool)]
        _learn(
            self.mean[own], block, prior.variance[own], prior.rate[own], prior.noise,
            prior.forgetting, phi[own], elapsed, y - float(phi[rest] @ self.mean[rest]), censored,
            usual_error,
        )  # fmt: skip
        p[own, own], self.estimate[:] = _square(block, BIASES), self.mean
        self.triangle[:] = p[np.tri(len(p), dtype=bool)]


# Deviations beyond which an error's pull on the weights stops growing.
HUBER = 3.0


@compiled
def _predict(mean: Array, rate: Array, phi: Array, elapsed: float) -> float:
    fade, total = _fade(rate, elapsed), 0.0
    for i in range(len(mean)):
        total += mean[i] * phi[i] * fade[i]
    return total


@compiled
def _fade(rate: Array, elapsed: float) -> Array:
    fade, last, factor = np.empty(len(rate)), 0.0, 1.0
    for i in range(len(rate)):
        if rate[i] != last:
            last, factor = rate[i], np.exp(-rate[i] * abs(elapsed))
        fade[i] = factor
    return fade


@compiled
def _learn(
    mean: Array, triangle: Array, variance: Array, rate: Array, noise: float, forgetting: float,
    phi: Array, elapsed: float, y: float, censored: int, usual_error: float,
) -> None:  # fmt: skip
    if not len(phi) == len(mean) == len(variance) == len(rate):
        raise ValueError("the basis, the weights and their prior differ in size")
    cross, size, expected = _advance(mean, triangle, variance, rate, forgetting, phi, elapsed)
    size, error, share = size + noise, y - expected, 1.0
    if censored:
        # Match the mean and variance of the normal distribution cut off at y.
        z = -censored * error / np.sqrt(size)
        tail = math.erfc(-z / np.sqrt(2))
        hazard = np.sqrt(2 / np.pi) * np.exp(-0.5 * z * z) / tail if z > -30 else -z - 1 / z
        error, share = censored * hazard * np.sqrt(size), min(hazard * (hazard + z), 1.0)
    size *= max(1.0, abs(error) / (HUBER * max(np.sqrt(size), usual_error)))
    _correct(mean, triangle, cross, error / size, share / size)


@compiled
def _advance(
    mean: Array, triangle: Array, variance: Array, rate: Array,
    forgetting: float, phi: Array, elapsed: float,
) -> tuple[Array, float, float]:  # fmt: skip
    """Move the state on in time. Returns P phi, phi' P phi and phi' w."""
    count, fade, cross = len(mean), _fade(rate, elapsed), np.empty(len(mean))
    growth, size, expected = 1 / forgetting, 0.0, 0.0
    for i in range(count if forgetting < 1 else 0):
        growth = min(growth, max(variance[i] / triangle[i * (i + 3) // 2], 1.0))
    for i in range(count):
        row, own, total = triangle[i * (i + 1) // 2 :], fade[i] * growth, 0.0
        for j in range(np.uint64(i)):
            entry = row[j] * (own * fade[j])
            row[j] = entry
            total += entry * phi[j]
            cross[j] += entry * phi[i]
        row[i] = row[i] * (own * fade[i]) + variance[i] * (1 - fade[i] * fade[i])
        cross[i] = total + row[i] * phi[i]
    for i in range(count):
        mean[i] *= fade[i]
        size += cross[i] * phi[i]
        expected += mean[i] * phi[i]
    # Once a direction without news has wound up to its prior, forget only along this lab's own
    # direction. The covariance stays bounded, and a change is still followed.
    rest = 1 / (forgetting * growth) - 1
    if rest > 1e-12 and size > 0:
        _correct(mean, triangle, cross, 0.0, -rest / size)
        for i in range(count):
            cross[i] *= 1 + rest
        size *= 1 + rest
    return cross, max(size, 0.0), expected


@in_place
def _correct(mean: Array, triangle: Array, cross: Array, step: float, shrink: float) -> None:
    for i in range(len(mean)):
        mean[i] += cross[i] * step
        row, factor = triangle[i * (i + 1) // 2 :], cross[i] * shrink
        for j in range(np.uint64(i + 1)):
            row[j] -= factor * cross[j]


@compiled
def _square(triangle: Array, count: int) -> Array:
    out = np.empty((count, count))
    for i in range(count):
        for j in range(i + 1):
            out[i, j] = out[j, i] = triangle[i * (i + 1) // 2 + j]
    return out
