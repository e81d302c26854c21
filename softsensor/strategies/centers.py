"""Centre selectors that look at the inputs alone."""

import numpy as np
from pydantic import PositiveInt

from softsensor.api import Array, CenterSelector

CHUNK_NUMBERS = 250_000  # distances held at once


class Random(CenterSelector):
    """Distinct training rows, drawn at random."""

    def select(self, x: Array, y: Array, count: int, rng: np.random.Generator) -> Array:
        rows = np.unique(x, axis=0)
        return rng.choice(rows, min(count, len(rows)), replace=False)


class KMeans(CenterSelector):
    """k-means from a k-means++ start, or from the live centres."""

    rounds: PositiveInt = 20
    restarts: PositiveInt = 1  # starts to try; the tightest clusters win
    batch: PositiveInt = 5000  # with more rows than this, each round sees a random batch

    def select(self, x: Array, y: Array, count: int, rng: np.random.Generator) -> Array:
        found = [self.refine(x, y, count, rng, x[:0]) for _ in range(self.restarts)]
        if len(found) == 1:
            return found[0]
        rows = self._batch(x, count, rng)
        return min(found, key=lambda centres: ((rows - centres[nearest(rows, centres)]) ** 2).sum())

    def refine(
        self, x: Array, y: Array, count: int, rng: np.random.Generator, live: Array
    ) -> Array:
        """Live centres that no row is nearest to give way to new ones."""
        rows = self._batch(x, count, rng)
        kept = live[np.unique(nearest(rows, live))][:count] if len(live) else live
        centres = spread_out(rows, count, rng, kept)
        seen: np.ndarray = np.zeros(len(centres))
        before = np.zeros(0, int)
        for _ in range(self.rounds):
            rows = self._batch(x, count, rng)
            owners = nearest(rows, centres)
            if np.array_equal(owners, before):
                break
            sizes, before = np.bincount(owners, minlength=len(centres)), owners
            # A batch moves a centre by its share of the rows seen lately; all rows move it fully.
            seen = sizes + (0 if rows is x else 0.5 * seen)
            pull = np.array([np.bincount(owners, column, len(centres)) for column in rows.T]).T
            centres = centres + (pull - sizes[:, None] * centres) / np.maximum(seen, 1)[:, None]
        return centres

    def _batch(self, x: Array, count: int, rng: np.random.Generator) -> Array:
        size = max(self.batch, 4 * count)
        return x if len(x) <= size else x[rng.choice(len(x), size, replace=False)]


def nearest(x: Array, centres: Array) -> np.ndarray:
    """For each row, the number of the centre closest to it."""
    half, rows = 0.5 * (centres**2).sum(axis=1), max(CHUNK_NUMBERS // len(centres), 1)
    chunks = (x[first : first + rows] for first in range(0, len(x), rows))
    return np.concatenate([(half - chunk @ centres.T).argmin(axis=1) for chunk in chunks])


def spread_out(x: Array, count: int, rng: np.random.Generator, given: Array) -> Array:
    """k-means++: add rows, each drawn in proportion to its squared distance from the centres."""
    centres = list(given) or [x[rng.integers(len(x))]]
    offsets = x - np.array(centres)[nearest(x, np.array(centres))]
    distance = np.full(len(x), np.inf)
    while len(centres) < count:
        distance = np.minimum(distance, np.einsum("ij,ij->i", offsets, offsets))
        cumulative = distance.cumsum()
        if cumulative[-1] <= 0:
            break
        centres.append(x[cumulative.searchsorted(rng.random() * cumulative[-1], side="right")])
        offsets = x - centres[-1]
    return np.array(centres)
