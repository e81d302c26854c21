"""Output weights by ridge regression, from sums that are gathered a chunk of labs at a time.

w = (B'B + diag(penalty))^-1 B'y,    B = [x[linear], hidden layer(x), 1]
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from softsensor.model.layer import Layer
from softsensor.model.windows import Indices
from softsensor.tables import Array

CHUNK_ROWS = 1024
LEAST_RIDGE = 1e-12  # times the trace of B'B; with less, rounding decides the weights
BIAS_RIDGE = 1e-6  # the most that the bias is penalised


class Batch(NamedTuple):
    """The labs of outputs that are sampled together. Outputs with other schedules have theirs."""

    outputs: tuple[str, ...]
    times: Array
    x: Array  # (labs, features)
    y: Array  # (labs, outputs), scaled

    def take(self, rows: slice | np.ndarray) -> "Batch":
        return Batch(self.outputs, self.times[rows], self.x[rows], self.y[rows])

    def thinned(self, most: int) -> "Batch":
        if len(self.y) <= most:
            return self
        return self.take(np.linspace(0, len(self.y) - 1, most).astype(int))

    def chunks(self) -> Iterator["Batch"]:
        return (self.take(slice(i, i + CHUNK_ROWS)) for i in range(0, len(self.y), CHUNK_ROWS))


def basis(layer: Layer, linear: Indices, x: Array) -> Array:
    return np.concatenate([x[:, linear], layer.activations(x), np.ones((len(x), 1))], axis=1)


@dataclass(frozen=True)
class Equations:
    gram: Array  # B'B
    moments: Array  # B'y
    squares: Array  # y'y, for each output
    ridge: float

    @classmethod
    def of(cls, layer: Layer, linear: Indices, batch: Batch, ridge: float) -> "Equations":
        terms = len(linear) + len(layer) + 1
        gram, moments = np.zeros((terms, terms)), np.zeros((terms, len(batch.outputs)))
        for chunk in batch.chunks():
            rows = basis(layer, linear, chunk.x)
            gram += rows.T @ rows
            moments += rows.T @ chunk.y
        return cls(gram, moments, (batch.y**2).sum(axis=0), ridge)

    @cached_property
    def penalty(self) -> Array:
        penalty = np.full(len(self.gram), self.ridge)
        penalty[-1] = min(self.ridge, BIAS_RIDGE)
        return np.maximum(penalty, LEAST_RIDGE * max(self.gram.trace(), 1))

    def solve(self, right: Array) -> Array:
        return cho_solve(cho_factor(self.gram + np.diag(self.penalty)), right)

    @cached_property
    def weights(self) -> Array:
        """(terms, outputs)"""
        return self.solve(self.moments)

    def squared_errors(self, weights: Array) -> Array:
        """Summed over the labs, for each output."""
        explained = (weights * (2 * self.moments - self.gram @ weights)).sum(axis=0)
        return np.maximum(self.squares - explained, 0)


def numbers_in(batches: Iterable[Batch]) -> int:
    return sum(batch.y.size for batch in batches)
