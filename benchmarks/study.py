"""A peer for timing: the simplest offline statement of one RBF member with drifting weights.

It counts time in rows, screens nothing, and retunes on a fixed schedule.
"""

import argparse
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.cluster.vq import kmeans2
from scipy.linalg import cho_factor, cho_solve, cholesky, solve_triangular
from scipy.optimize import minimize
from scipy.spatial.distance import cdist

WINDOW_EDGES = (0, 1, 3, 7, 13, 21, 33)
WINDOWS = len(WINDOW_EDGES) - 1
CENTRES, LINEAR_TERMS, TUNING_LABS, MEMORY_LABS, RETUNES = 64, 32, 700, 1500, 6

# Prior medians. Variances are in units of the output's variance, times in lab intervals.
# rbf variance; weight drift time; drifting share of linear and of rbf weights;
# fast bias variance and time; slow bias variance and time; lab noise variance.
MEDIANS = (0.3, 300, 0.2, 0.2, 0.1, 3, 0.1, 100, 0.1)


@dataclass(frozen=True)
class Labs:
    """One output's results in order of arrival, with times as frame row numbers."""

    sampled: np.ndarray
    reported: np.ndarray
    value: np.ndarray

    def known_at(self, row: int) -> int:
        """How many results have arrived when this row is predicted."""
        return int(np.searchsorted(self.reported, row, side="right"))


def read_table(path: Path) -> pd.DataFrame:
    table = pd.read_csv(path, index_col="time")
    return table.set_axis(pd.to_datetime(table.index, utc=True, format="ISO8601"))


def read_history(frames_file: Path, labs_file: Path, until: str):
    """Return (times, standardised inputs, first live row, labs by output)."""
    frames = read_table(frames_file)
    start = int(frames.index.searchsorted(pd.Timestamp(until)))
    frames = frames.ffill().fillna(frames[:start].median()).fillna(0.0)
    frames = frames.loc[:, frames[:start].std() > 1e-9]
    inputs = ((frames - frames[:start].mean()) / frames[:start].std()).clip(-8, 8).to_numpy()

    def rows(column: pd.Series) -> np.ndarray:
        return frames.index.searchsorted(pd.to_datetime(column, utc=True))

    labs = {
        name: Labs(rows(group.sampled_at), rows(group.reported_at), group.value.to_numpy())
        for name, group in pd.read_csv(labs_file).groupby("output", sort=False)
    }
    return frames.index, inputs, start, labs


def window_means(inputs: np.ndarray) -> np.ndarray:
    """Each input's mean over six back-to-back windows of the past, side by side."""
    reach, count = WINDOW_EDGES[-1], len(inputs)
    sums = np.cumsum(np.vstack([np.repeat(inputs[:1], reach + 1, axis=0), inputs]), axis=0)

    def back(rows: int) -> np.ndarray:
        return sums[reach + 1 - rows :][:count]

    edges = pairwise(WINDOW_EDGES)
    return np.hstack([(back(near) - back(far)) / (far - near) for near, far in edges])


def prior(tags: int) -> tuple[np.ndarray, np.ndarray]:
    """Mean and deviation of the log parameters: MEDIANS, linear scales, distance scales."""
    sizes = [len(MEDIANS)] + [tags, WINDOWS, tags * WINDOWS] * 2
    mean = np.repeat([0, 0, -1, 0, 0, -1.5, 0], sizes)
    mean[: len(MEDIANS)] = np.log(MEDIANS)
    return mean, np.repeat([2, 2, 2, 1.5, 2, 2, 1], sizes)


def unpack(logs: np.ndarray, tags: int):
    """A feature's scale is the product of its tag's, its window's and its own factor."""

    def scales(part):
        by_tag, by_window, own = np.split(part, [tags, tags + WINDOWS])
        return np.exp(np.tile(by_tag, WINDOWS) + np.repeat(by_window, tags) + own) / len(own)

    linear, distance = np.split(logs[len(MEDIANS) :], 2)
    return np.exp(logs[: len(MEDIANS)]), scales(linear), scales(distance)


def gaussian(a, b, distance):
    root = np.sqrt(distance)
    return np.exp(-0.5 * cdist(a * root, b * root, "sqeuclidean"))


def tune(x, t, y, start=None):
    """Maximise the evidence (marginal likelihood) of the labs, with exact gradients."""
    tags, gap, eye = x.shape[1] // WINDOWS, abs(t[:, None] - t), np.eye(len(y))
    mean, deviation = prior(tags)

    def spread(gradient):
        grid = gradient.reshape(WINDOWS, tags)
        return np.r_[grid.sum(axis=0), grid.sum(axis=1), gradient]

    def loss(z):
        named, linear, distance = unpack(mean + deviation * z, tags)
        rbf, drift_time, linear_drift, rbf_drift, fast, fast_time, slow, slow_time, noise = named
        fade = np.exp(-gap / drift_time)
        k_linear, k_rbf = (x * linear) @ x.T, rbf * gaussian(x, x, distance)
        moving_linear, moving_rbf = linear_drift * fade * k_linear, rbf_drift * fade * k_rbf
        k_fast, k_slow = fast * np.exp(-gap / fast_time), slow * np.exp(-gap / slow_time)
        total = k_linear + k_rbf + moving_linear + moving_rbf + k_fast + k_slow + 1
        factor = cho_factor(total + (noise + 1e-4) * eye, lower=True)
        inverse = cho_solve(factor, eye)
        alpha = inverse @ y
        g = 0.5 * (inverse - np.outer(alpha, alpha))
        g_rbf = g * (k_rbf + moving_rbf)
        terms = (
            k_rbf + moving_rbf, (moving_linear + moving_rbf) * gap / drift_time,
            moving_linear, moving_rbf, k_fast, k_fast * gap / fast_time,
            k_slow, k_slow * gap / slow_time, noise * eye,
        )  # fmt: skip
        gradient = np.r_[
            [np.vdot(g, term) for term in terms],
            spread(linear * (x * ((g * (1 + linear_drift * fade)) @ x)).sum(axis=0)),
            spread(-distance * (g_rbf.sum(axis=1) @ x**2 - (x * (g_rbf @ x)).sum(axis=0))),
        ]
        value = 0.5 * y @ alpha + np.log(np.diag(factor[0])).sum() + 0.5 * z @ z
        return value, gradient * deviation + z

    first = np.zeros(len(mean)) if start is None else (start - mean) / deviation
    best = minimize(
        loss, first, jac=True, method="L-BFGS-B", bounds=[(-5, 5)] * len(mean),
        options={"maxiter": 40 if start is None else 12},
    )  # fmt: skip
    return mean + deviation * best.x


@dataclass
class Weights:
    """Recursive least squares in Kalman form. Each weight fades back to its prior."""

    variance: np.ndarray
    time_constant: np.ndarray
    noise: float

    def __post_init__(self):
        self.mean, self.cov, self.time = np.zeros(len(self.variance)), np.diag(self.variance), 0.0

    def fade(self, t):
        return np.exp(-(t - self.time) / self.time_constant)

    def learn(self, phi, t, y):
        a, self.time = self.fade(t), t
        self.mean = a * self.mean
        self.cov = np.outer(a, a) * self.cov + np.diag(self.variance * (1 - a * a))
        cross = self.cov @ phi
        size = phi @ cross + self.noise
        self.mean += cross * (y - phi @ self.mean) / size
        self.cov -= np.outer(cross, cross) / size

    def predict(self, phi, t):
        a = self.fade(t)
        h = a * phi
        return h @ self.mean, h @ self.cov @ h + phi**2 @ (self.variance * (1 - a * a)) + self.noise


def build(logs, sample):
    """Return the feature map and fresh weights: steady, drifting, fast and slow bias, offset."""
    named, linear, distance = unpack(logs, sample.shape[1] // WINDOWS)
    rbf, drift_time, linear_drift, rbf_drift, fast, fast_time, slow, slow_time, noise = named
    kept, root, count = np.argsort(-linear)[:LINEAR_TERMS], np.sqrt(distance), len(sample) // 2
    centres = kmeans2(sample * root, min(CENTRES, count), minit="++", seed=0)[0] / root
    gram = gaussian(centres, centres, distance) + 1e-6 * np.eye(len(centres))
    whitener = cholesky(gram, lower=True)

    def features(x):
        hidden = solve_triangular(whitener, gaussian(centres, x, distance), lower=True).T
        both = np.hstack([x[:, kept], hidden])
        return np.hstack([both, both, np.ones((len(x), 3))])

    steady = np.r_[linear[kept], np.full(len(centres), rbf)]
    moving = steady * np.repeat([linear_drift, rbf_drift], [len(kept), len(centres)])
    times = np.r_[np.repeat([np.inf, drift_time], len(steady)), fast_time, slow_time, np.inf]
    return features, Weights(np.r_[steady, moving, fast, slow, 1], times, noise + 1e-3)


def replay(x, labs: Labs, start: int) -> np.ndarray:
    """Return (value, low, high) for each live row, with 90% intervals."""
    history = slice(labs.known_at(start))
    offset, scale = labs.value[history].mean(), labs.value[history].std()
    y, interval = (labs.value - offset) / scale, np.median(np.diff(labs.sampled[history]))
    t, logs, out = labs.sampled / interval, None, []
    edges = np.linspace(start, len(x), RETUNES + 1).astype(int)
    for first, last in pairwise(edges):
        known = labs.known_at(first)
        recent, used = slice(max(known - TUNING_LABS, 0), known), max(known - MEMORY_LABS, 0)
        logs = tune(x[labs.sampled[recent]], t[recent], y[recent], logs)
        features, weights = build(logs, x[labs.sampled[used:known]])
        at_labs = features(x[labs.sampled])
        for row, phi in enumerate(features(x[first:last]), first):
            for i in range(used, used := labs.known_at(row)):
                weights.learn(at_labs[i], t[i], y[i])
            out.append(weights.predict(phi, row / interval))
    mean, variance = np.transpose(out)
    return offset + scale * (mean[:, None] + np.sqrt(variance)[:, None] * [0, -1.645, 1.645])


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    for argument in ("verb", "frames", "--labs", "--train-until", "--out"):
        parser.add_argument(argument)
    args = parser.parse_args()
    times, inputs, start, outputs = read_history(args.frames, args.labs, args.train_until)
    table = pd.DataFrame(index=times[start:])
    for name, labs in outputs.items():
        table[[name, f"{name}_low", f"{name}_high"]] = replay(window_means(inputs), labs, start)
    table.to_csv(args.out)
