"""Recursive least squares in Kalman form, with a covariance that cannot exceed its prior.

Weight i has prior variance v_i and fades back to that prior at rate r_i, which is zero for a
steady weight. Over a time dt, with a = exp(-r dt):
    w <- a w,    P <- (a a') * P + diag(v (1 - a^2))
A lab y with basis phi and noise variance n then gives
    k = P phi,    s = phi' k + n,    w <- w + k (y - phi' w) / s,    P <- P - k k' / s
With every rate zero this is ridge regression, exactly.
"""

import math
from collections.abc import Sequence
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


@dataclass(frozen=True, eq=False)
class Weights:
    """`learn` changes the arrays in place, so copy first what must be kept."""

    mean: Array
    triangle: Array  # the covariance's lower triangle, row by row
    unbounded: Array | None = None  # the mean that the labs alone give, if the prior has bounds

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
        update(
            self.estimate, self.triangle, self.triangle, prior.variance, prior.rate, prior.noise,
            prior.forgetting, phi, elapsed, y, censored, usual_error,
        )  # fmt: skip
        self.keep_within(prior.bounds)

    def keep_within(self, bounds: GainBounds | None) -> None:
        if (free := self.unbounded) is not None:
            self.mean[:] = bounds.project(free, self.covariance) if bounds else free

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
        update(
            self.mean[own], block, block, prior.variance[own], prior.rate[own], prior.noise,
            prior.forgetting, phi[own], elapsed, y - float(phi[rest] @ self.mean[rest]), censored,
            usual_error,
        )  # fmt: skip
        p[own, own], self.estimate[:] = _square(block, BIASES), self.mean
        self.triangle[:] = p[np.tri(len(p), dtype=bool)]


@stored("joint_weights")
@dataclass(frozen=True, eq=False)
class JointWeights(Sequence[Weights]):
    """Those of several members, end to end, so that one compiled call can take them all."""

    sizes: tuple[int, ...]
    mean: Array
    triangles: Array
    unbounded: Array | None = None

    @classmethod
    def of(cls, each: Sequence[Weights]) -> "JointWeights":
        bounded = any(x.unbounded is not None for x in each)
        return cls(
            tuple(len(x.mean) for x in each),
            np.concatenate([x.mean for x in each]),
            np.concatenate([x.triangle for x in each]),
            np.concatenate([x.estimate for x in each]) if bounded else None,
        )

    def __len__(self) -> int:
        return len(self.sizes)

    def __getitem__(self, member: int) -> Weights:  # type: ignore[override]
        """It shares these arrays."""
        size, earlier = self.sizes[member], self.sizes[:member]
        own = slice(sum(earlier), sum(earlier) + size)
        triangle = self.triangles[sum(map(triangle_size, earlier)) :][: triangle_size(size)]
        return Weights(
            self.mean[own], triangle, None if self.unbounded is None else self.unbounded[own]
        )

    @property
    def estimate(self) -> Array:
        return self.mean if self.unbounded is None else self.unbounded

    def fits(self, sizes: tuple[int, ...]) -> bool:
        lengths = sum(sizes), sum(sizes), sum(map(triangle_size, sizes))
        shapes = [each.shape for each in (self.mean, self.estimate, self.triangles)]
        return self.sizes == sizes and shapes == [(each,) for each in lengths]


def triangle_size(weights: int) -> int:
    return weights * (weights + 1) // 2


# Deviations beyond which an error's pull on the weights stops growing.
HUBER = 3.0


@compiled
def fading(rate: Array, elapsed: float) -> Array:
    fade, last, factor = np.empty(len(rate)), 0.0, 1.0
    for i in range(len(rate)):
        if rate[i] != last:
            last, factor = rate[i], np.exp(-rate[i] * abs(elapsed))
        fade[i] = factor
    return fade


@compiled
def update(
    mean: Array, before: Array, after: Array, variance: Array, rate: Array, noise: float,
    forgetting: float, phi: Array, elapsed: float, y: float, censored: int, usual_error: float,
) -> None:  # fmt: skip
    """`before` is the covariance's triangle. The new one goes to `after`, which may be the same."""
    count, fade, growth = len(mean), fading(rate, elapsed), 1 / forgetting
    if not len(phi) == count == len(variance) == len(rate):
        raise ValueError("the basis, the weights and their prior differ in size")
    for i in range(count if forgetting < 1 else 0):
        growth = min(growth, max(variance[i] / before[i * (i + 3) // 2], 1.0))
    seen, cross, size, error = np.empty(count), np.empty(count), 0.0, y
    for i in range(count):
        seen[i] = fade[i] * phi[i]
    _multiply(before, seen, cross)
    for i in range(count):
        cross[i] = growth * fade[i] * cross[i] + variance[i] * (1 - fade[i] ** 2) * phi[i]
        size, error = size + cross[i] * phi[i], error - mean[i] * seen[i]
    # Once a direction without news has wound up to its prior, forget only along this lab's own
    # direction. The covariance stays bounded, and a change is still followed.
    stretch, shrink = 1 / (forgetting * growth), 0.0
    if stretch > 1 + 1e-12 and size > 0:
        shrink = (1 - stretch) / size
    else:
        stretch = 1.0
    step, share = _gain(stretch * max(size, 0.0) + noise, error, censored, usual_error)
    for i in range(count):
        mean[i] = mean[i] * fade[i] + stretch * step * cross[i]
    _renew(before, after, fade, growth, variance, cross, shrink + stretch**2 * share)


@compiled
def _gain(size: float, error: float, censored: int, usual_error: float) -> tuple[float, float]:
    """The factors of k in the change of the weights, and of k k' in that of their covariance."""
    share = 1.0
    if censored:
        # Match the mean and variance of the normal distribution cut off at y.
        z = -censored * error / np.sqrt(size)
        tail = math.erfc(-z / np.sqrt(2))
        hazard = np.sqrt(2 / np.pi) * np.exp(-0.5 * z * z) / tail if z > -30 else -z - 1 / z
        error, share = censored * hazard * np.sqrt(size), min(hazard * (hazard + z), 1.0)
    size *= max(1.0, abs(error) / (HUBER * max(np.sqrt(size), usual_error)))
    return error / size, share / size


@in_place
def _multiply(triangle: Array, x: Array, out: Array) -> None:
    for i in range(len(x)):
        row, own, total = triangle[i * (i + 1) // 2 :], x[i], 0.0
        for j in range(np.uint64(i)):
            total += row[j] * x[j]
            out[j] += row[j] * own
        out[i] = total + row[i] * own


@in_place
def _renew(
    before: Array, after: Array, fade: Array, growth: float, variance: Array, cross: Array,
    shrink: float,
) -> None:  # fmt: skip
    is_same = before.ctypes.data == after.ctypes.data
    for i in range(len(fade)):
        old, new = before[i * (i + 1) // 2 :], after[i * (i + 1) // 2 :]
        own, factor = growth * fade[i], shrink * cross[i]
        # Vector instructions are used only for arrays that are apart, or are seen to be one.
        if is_same:
            for j in range(np.uint64(i + 1)):
                new[j] = new[j] * (own * fade[j]) - factor * cross[j]
        else:
            for j in range(np.uint64(i + 1)):
                new[j] = old[j] * (own * fade[j]) - factor * cross[j]
        new[i] += variance[i] * (1 - fade[i] ** 2)


@compiled
def _square(triangle: Array, count: int) -> Array:
    out = np.empty((count, count))
    for i in range(count):
        for j in range(i + 1):
            out[i, j] = out[j, i] = triangle[i * (i + 1) // 2 + j]
    return out
