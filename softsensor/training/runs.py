"""The evidence of one run of consecutive labs, and its slopes. `evidence` gives the covariance."""

from typing import NamedTuple

import numpy as np

from softsensor.model.compiled import compiled, in_place
from softsensor.model.kernels import decay
from softsensor.tables import Array
from softsensor.training.triangles import LEFT, PLAIN, add_gram, invert_root, multiply, square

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


class Run(NamedTuple):
    """The labs, and room to work in. Only the lower triangles of (labs, labs) are filled in."""

    x: Array
    centred: np.ndarray  # x less its mean, in single precision
    t: Array
    y: Array
    noisiness: Array
    scaled: Array
    single: np.ndarray
    linear: Array  # the covariance of the linear terms, in double since it can dwarf the noise
    rbf: np.ndarray
    whitener: Array  # the inverse of the Cholesky factor of the whole covariance K
    inverse: np.ndarray  # of K
    alpha: Array  # K^-1 y

    @classmethod
    def of(cls, x: np.ndarray, t: Array, y: Array, noisiness: Array) -> "Run":
        x, pairs = np.array(x, float, order="C"), (len(x), len(x))
        return cls(
            x, (x - x.mean(axis=0)).astype(np.float32),
            np.array(t, float), np.array(y, float), np.array(noisiness, float),
            np.empty(x.shape), np.empty(x.shape, np.float32),
            np.zeros(pairs), np.zeros(pairs, np.float32), np.zeros(pairs),
            np.zeros(pairs, np.float32), np.zeros(len(x)),
        )  # fmt: skip


@compiled
def loss_of(run: Run, scales: Scales) -> float:
    """It is not finite if the covariance cannot be factorised."""
    _scale(run.x, scales.linear, run.scaled)
    add_gram(1.0, run.scaled, 0.0, run.linear)
    if scales.distance.max() > 0:
        _scale(run.centred, scales.distance, run.single)
        add_gram(1.0, run.single, 0.0, run.rbf)
        _gaussians(run.rbf)
    _covariance(run.linear, run.rbf, run.t, run.noisiness, scales.hyper, run.whitener)
    invert_root(run.whitener)
    run.alpha.fill(0.0)
    loss = 0.0
    for i in range(len(run.y)):
        row, innovation = run.whitener[i], 0.0
        for j in range(i + 1):
            innovation += row[j] * run.y[j]
        for j in range(i + 1):
            run.alpha[j] += innovation * row[j]
        loss += 0.5 * innovation**2 - np.log(row[i])
    return loss


@compiled
def slopes_of(run: Run, scales: Scales, out: Array) -> None:
    """After `loss_of`: d loss / d log(parameter) = sum(G * dK), with G = (K^-1 - alpha alpha') / 2.
    They are added to `out`, in the order of the scales."""
    g, n, features, noise = run.inverse, scales.hyper, run.x.shape[1], 0.0
    for i in range(len(g)):
        for j in range(i + 1):
            g[i, j] = run.whitener[i, j]
    square(g)
    for i in range(len(g)):
        noise += (g[i, i] - run.alpha[i] ** 2) * run.noisiness[i]
    for k, slope in enumerate(_weigh(g, run.alpha, run.linear, run.rbf, run.t, n)):
        out[k] += slope
    out[HYPERPARAMETERS - 1] += 0.5 * n.noise * noise
    _add_quadratic(g, run.x, run.single, scales.linear, out[HYPERPARAMETERS:])
    if scales.distance.max() > 0:
        _balance(run.rbf)
        own = out[HYPERPARAMETERS + features :]
        _add_quadratic(run.rbf, run.centred, run.single, scales.distance, own)


@compiled
def _scale(x: np.ndarray, variances: Array, out: np.ndarray) -> None:
    roots = np.sqrt(variances)
    for i in range(len(x)):
        for f in range(len(roots)):
            out[i, f] = x[i, f] * roots[f]


@in_place
def _add_quadratic(
    lower: np.ndarray, x: np.ndarray, room: np.ndarray, scales: Array, out: Array
) -> None:
    """Add scale x' (L + L') x for each column of x."""
    for i in range(len(x)):
        for f in range(len(scales)):
            room[i, f] = x[i, f]
    multiply(LEFT, PLAIN, 2.0, lower, room)
    for i in range(len(x)):
        for f in range(len(scales)):
            out[f] += scales[f] * x[i, f] * room[i, f]


@compiled
def _balance(lower: np.ndarray) -> None:
    """Set the diagonal so that each row of L + L' adds up to zero. Then x' (L + L') x is a sum over
    the squared differences of pairs."""
    pulls = np.zeros(len(lower))
    for i in range(1, len(lower)):
        total = 0.0
        for j in range(i):
            total += lower[i, j]
            pulls[j] += lower[i, j]
        pulls[i] += total
    for i in range(len(lower)):
        lower[i, i] = -0.5 * pulls[i]


@compiled
def _gaussians(products: np.ndarray) -> None:
    """In place, from the inputs' inner products to the kernel."""
    half = 0.5 * np.diag(products)
    for i in range(len(half)):
        row = products[i]
        for j in range(i + 1):
            row[j] = decay(min(max(row[j] - half[i] - half[j], FLOOR), 0.0))


@in_place
def _decay(decays: Array, t: Array, i: int, n: Hyperparameters) -> None:
    """Move the three rows of exp(-(t[i] - t) / T) on from lab i - 1, which spares the exp."""
    for k, time in enumerate((n.drift_time, n.fast_time, n.slow_time)):
        row, step = decays[k], np.exp(-(t[i] - t[max(i - 1, 0)]) / time)
        for j in range(i):
            row[j] = max(row[j] * step, 1e-12)


@compiled
def _covariance(
    linear: Array, rbf: np.ndarray, t: Array, noisiness: Array, n: Hyperparameters, total: Array
) -> None:
    decays = np.ones((3, len(t)))
    fade, fast, slow = decays[0], decays[1], decays[2]
    for i in range(len(t)):
        _decay(decays, t, i, n)
        for j in range(i + 1):
            weights = linear[i, j] * (1 + n.linear_drift * fade[j])
            weights += n.rbf * rbf[i, j] * (1 + n.rbf_drift * fade[j])
            total[i, j] = weights + n.fast * fast[j] + n.slow * slow[j] + 1
        total[i, i] += (n.noise + JITTER) * noisiness[i]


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
    return (
        units, drift / n.drift_time, lines, curves,
        n.fast * quick, n.fast * quick_time / n.fast_time,
        n.slow * late, n.slow * late_time / n.slow_time,
    )  # fmt: skip
