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

from softsensor.model.compiled import compiled
from softsensor.model.windows import Indices
from softsensor.tables import Array

JITTER = 2e-4  # least noise variance; the products below are single precision
FLOOR = -30.0  # least exponent, which keeps clear of slow subnormal numbers


class Hyperparameters(NamedTuple):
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


HYPERPARAMETERS = len(Hyperparameters._fields)


class Scales(NamedTuple):
    hyper: Hyperparameters
    linear: Array  # l, the prior variance of each feature's linear weight
    distance: Array  # s


@dataclass(frozen=True)
class Hyperprior:
    """Normal priors on the log factors, each as (tag, window, own) deviations."""

    linear: tuple[float, float, float] = (2.0, 2.0, 1.5)
    distance: tuple[float, float, float] | None = (2.0, 2.0, 1.0)  # None: no hidden layer
    hyper: float = 2.0


class Space:
    """The searched vector, in prior deviations: hyperparameters, then each kind of factor."""

    def __init__(
        self, tag: Indices, window: Indices, favoured: Array, hyperprior: Hyperprior
    ) -> None:
        """`favoured` is added to each feature's own log factors."""
        self.tag, self.window = (np.unique(ids, return_inverse=True)[1] for ids in (tag, window))
        self.sizes = [int(self.tag.max()) + 1, int(self.window.max()) + 1, len(tag)]
        self.hidden = hyperprior.distance is not None
        kinds = [
            (hyperprior.linear, -1.0),
            *([(hyperprior.distance, -1.5)] if hyperprior.distance else []),
        ]
        means, deviations = (
            [np.log(Hyperparameters())],
            [np.full(HYPERPARAMETERS, hyperprior.hyper)],
        )
        for spreads, level in kinds:
            means += [np.repeat([0, level], self.sizes[:2]), favoured]
            deviations.append(np.repeat(spreads, self.sizes))
        self.mean, self.deviation = np.concatenate(means), np.concatenate(deviations)

    def __len__(self) -> int:
        return len(self.mean)

    def part(self, kind: int, factor: int) -> slice:
        """Where the linear (0) or distance (1) factors by tag (0), window (1) or own (2) are."""
        start = HYPERPARAMETERS + kind * sum(self.sizes) + sum(self.sizes[:factor])
        return slice(start, start + self.sizes[factor])

    def scales(self, point: Array) -> Scales:
        logs = self.mean + self.deviation * point

        def product(kind: int) -> Array:
            by_tag, by_window, own = (logs[self.part(kind, factor)] for factor in range(3))
            return np.exp(np.minimum(by_tag[self.tag] + by_window[self.window] + own, 12)) / len(
                own
            )

        hyper = Hyperparameters(*np.exp(logs[:HYPERPARAMETERS]).tolist())
        return Scales(hyper, product(0), product(1) if self.hidden else np.zeros(len(self.tag)))

    def chain(self, slopes: Scales) -> Array:
        """From slopes against log scales to slopes against the searched vector."""
        parts = [np.array(slopes.hyper)]
        for own in (slopes.linear, slopes.distance)[: 1 + self.hidden]:
            parts += [np.bincount(self.tag, own), np.bincount(self.window, own), own]
        return np.concatenate(parts) * self.deviation


class _Run:
    """Consecutive labs, with their joint covariance. Only lower triangles are filled in."""

    def __init__(self, x: np.ndarray, t: Array, y: Array, noisiness: Array) -> None:
        self.x, self.t, self.y, self.noisiness = np.array(x, float), np.array(t), y, noisiness
        self.single = self.x.astype(np.float32)
        self.centred = self.single - self.single.mean(axis=0)
        self.squares = self.centred**2

    def factor(self, scales: Scales) -> float:
        """Factorise the covariance and return the loss, which is infinite if that fails."""
        # In double precision, because this term can dwarf the noise.
        self.linear = blas.dsyrk(1, (self.x * np.sqrt(scales.linear)).T, trans=True).T
        self.rbf = np.zeros(self.linear.shape, np.float32)
        if scales.distance.any():
            scaled = self.centred * np.sqrt(scales.distance).astype(np.float32)
            q = blas.ssyrk(1, scaled.T, trans=True).T
            self.rbf = np.exp(_exponents(q), out=q)
        total = _covariance(self.linear, self.rbf, self.t, scales.hyper)
        total.flat[:: len(total) + 1] += (scales.hyper.noise + JITTER) * self.noisiness
        self.root, failed = lapack.dpotrf(total.T, overwrite_a=True, clean=False)
        if failed:
            return np.inf
        self.alpha = lapack.dpotrs(self.root, self.y)[0]
        return float(0.5 * self.y @ self.alpha + np.log(self.root.diagonal()).sum())

    def inverse(self) -> np.ndarray:
        root = self.root.astype(np.float32)
        _invert_upper(root)
        return lapack.slauum(root, overwrite_c=True)[0].T

    def slopes(self, scales: Scales) -> Scales:
        """d loss / d log(parameter) = sum(G * dK), with G = (K^-1 - alpha alpha') / 2."""
        n, g, x = scales.hyper, self.inverse(), self.single
        noise = 0.5 * n.noise * float((g.diagonal() - self.alpha**2) @ self.noisiness)
        sums = _weigh(g, self.alpha, self.linear, self.rbf, self.t, n)
        linear, distance = 2 * _quadratic(g, x), 0.0
        if scales.distance.any():
            x, pulls = self.centred, self.rbf.sum(axis=0) + self.rbf.sum(axis=1)
            distance = _quadratic(self.rbf, x) - 0.5 * pulls @ self.squares
        return Scales(
            Hyperparameters(*sums, noise), scales.linear * linear, 2 * scales.distance * distance
        )


def _quadratic(lower: np.ndarray, x: np.ndarray) -> np.ndarray:
    """x' L x for each column of x."""
    return np.einsum("ji,ij->j", blas.strmm(1, lower.T, x.T, side=1), x)


def _invert_upper(root: np.ndarray) -> None:
    """In place. By halves it is mostly matrix products, and twice as fast as LAPACK's."""
    if len(root) <= 64:
        root[:] = lapack.strtri(root)[0]
        return
    half = len(root) // 2
    first, last = root[:half, :half], root[half:, half:]
    _invert_upper(first)
    _invert_upper(last)
    root[:half, half:] = -(first @ root[:half, half:]) @ last


@compiled
def _exponents(products: np.ndarray) -> np.ndarray:
    """In place, from the inputs' inner products to minus half their squared distances."""
    half = np.float32(0.5) * np.diag(products)
    for i in range(len(half)):
        row = products[i]
        for j in range(i + 1):
            row[j] = min(max(row[j] - half[i] - half[j], np.float32(FLOOR)), np.float32(0))
    return products


@compiled
def _decay(decays: Array, t: Array, i: int, n: Hyperparameters) -> None:
    """Move the three rows of exp(-(t[i] - t) / T) on from lab i - 1, which spares the exp."""
    for k, time in enumerate((n.drift_time, n.fast_time, n.slow_time)):
        row, step = decays[k], np.exp(-(t[i] - t[max(i - 1, 0)]) / time)
        for j in range(i):
            row[j] = max(row[j] * step, 1e-12)


@compiled
def _covariance(linear: Array, rbf: np.ndarray, t: Array, n: Hyperparameters) -> Array:
    total, decays = np.zeros(linear.shape), np.ones((3, len(t)))
    fade, fast, slow = decays[0], decays[1], decays[2]
    for i in range(len(t)):
        _decay(decays, t, i, n)
        for j in range(i + 1):
            weights = linear[i, j] * (1 + n.linear_drift * fade[j])
            weights += n.rbf * rbf[i, j] * (1 + n.rbf_drift * fade[j])
            total[i, j] = weights + n.fast * fast[j] + n.slow * slow[j] + 1
    return total


@compiled
def _weigh(
    inverse: np.ndarray, alpha: Array, linear: Array, rbf: np.ndarray, t: Array, n: Hyperparameters
) -> tuple[float, float, float, float, float, float, float, float]:
    """The slopes against the hyperparameters, less the noise. It leaves G (1 + d_lin f) in
    `inverse` and G times the hidden layer's covariance in `rbf`, each as the L of L + L'."""
    decays = np.ones((3, len(t)))
    fade, fast, slow = decays[0], decays[1], decays[2]
    units = drift = lines = curves = quick = quick_time = late = late_time = 0.0
    for i in range(len(t)):
        _decay(decays, t, i, n)
        for j in range(i + 1):
            g, gap = (inverse[i, j] - alpha[i] * alpha[j]) * (1 if j < i else 0.5), t[i] - t[j]
            line = g * linear[i, j] * n.linear_drift * fade[j]
            steady = g * n.rbf * rbf[i, j]
            curve = steady * n.rbf_drift * fade[j]
            units, lines, curves = units + steady + curve, lines + line, curves + curve
            drift += (line + curve) * gap
            quick, quick_time = quick + g * fast[j], quick_time + g * fast[j] * gap
            late, late_time = late + g * slow[j], late_time + g * slow[j] * gap
            inverse[i, j] = 0.5 * g * (1 + n.linear_drift * fade[j])
            rbf[i, j] = 0.5 * (steady + curve)
        rbf[i, i + 1 :] = 0
    return (
        units, drift / n.drift_time, lines, curves,
        n.fast * quick, n.fast * quick_time / n.fast_time,
        n.slow * late, n.slow * late_time / n.slow_time,
    )  # fmt: skip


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
