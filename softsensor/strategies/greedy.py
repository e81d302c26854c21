"""Forward selection of centres by orthogonal least squares."""

from typing import ClassVar

import numpy as np
from pydantic import Field, PositiveInt
from scipy.spatial.distance import cdist

from softsensor.api import Array, CenterSelector

MOST_ROWS = 5000  # a random sample of more rows stands for them all
# A unit of which less than this share is new would only help through a huge weight.
LEAST_NOVELTY = 1e-8


class Greedy(CenterSelector):
    """Add the row whose unit removes most error from all outputs, until a goal or the count."""

    uses_width: ClassVar[bool] = True

    goal: float = Field(0.0, ge=0, lt=1)  # mean squared error, as a share of the outputs' variance
    candidates: PositiveInt = 1000  # rows that are tried as centres

    def select(self, x: Array, y: Array, count: int, rng: np.random.Generator) -> Array:
        rows = rng.permutation(len(x))[:MOST_ROWS]
        x, left = x[rows], y[rows] - y[rows].mean(axis=0)
        left /= np.where(left.any(axis=0), np.linalg.norm(left, axis=0), 1)
        centres = x[: max(self.candidates, count)]
        units = np.exp(-0.5 * cdist(centres, x, "sqeuclidean"))
        least = LEAST_NOVELTY * np.einsum("ij,ij->i", units, units)
        units -= units.mean(axis=1, keepdims=True)  # the bias is always there
        # For each candidate, less its part along the chosen units: its squared size, and its
        # product with each output.
        sizes, pulls = np.einsum("ij,ij->i", units, units), units @ left
        error = total = float((left**2).sum())
        chosen: list[int] = []
        basis = np.zeros((0, len(x)))
        while len(chosen) < count and error > self.goal * total and (sizes > least).any():
            gains = np.where(sizes > least, (pulls**2).sum(axis=1) / np.maximum(sizes, least), -1)
            best = int(gains.argmax())
            new = units[best]
            for _ in range(2):  # once leaves rounding errors that grow with each unit
                new = new - (basis @ new) @ basis
            new /= np.linalg.norm(new)
            overlaps = units @ new
            sizes, pulls = sizes - overlaps**2, pulls - np.outer(overlaps, new @ left)
            chosen, basis, error = [*chosen, best], np.vstack([basis, new]), error - gains[best]
        return centres[chosen or [0]]
