"""Centre selectors."""

import numpy as np
from pydantic import PositiveInt

from softsensor.api import Array, CenterSelector


class Random(CenterSelector):
    """Distinct training rows, drawn at random."""

    def select(self, x: Array, y: Array, count: int, rng: np.random.Generator) -> Array:
        rows = np.unique(x, axis=0)
        return rng.choice(rows, min(count, len(rows)), replace=False)


class KMeans(CenterSelector):
    """k-means from a k-means++ start."""

    rounds: PositiveInt = 10

    def select(self, x: Array, y: Array, count: int, rng: np.random.Generator) -> Array:
        centres = spread_out(x, count, rng)
        for _ in range(self.rounds):
            nearest = np.argmin((centres**2).sum(axis=1) - 2 * x @ centres.T, axis=1)
            members = nearest == np.arange(len(centres))[:, None]
            sizes = members.sum(axis=1, keepdims=True)
            centres = np.where(sizes > 0, members @ x / np.maximum(sizes, 1), centres)
        return centres


def spread_out(x: Array, count: int, rng: np.random.Generator) -> Array:
    """k-means++: draw each row in proportion to its squared distance from those drawn before."""
    chosen, distance = [int(rng.integers(len(x)))], np.full(len(x), np.inf)
    while len(chosen) < count:
        offsets = x - x[chosen[-1]]
        distance = np.minimum(distance, np.einsum("ij,ij->i", offsets, offsets))
        cumulative = distance.cumsum()
        if cumulative[-1] <= 0:
            break
        chosen.append(int(cumulative.searchsorted(rng.random() * cumulative[-1], side="right")))
    return x[chosen]
