"""An output's applicability domain: it starts as the trained range and grows where labs
were predicted well."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from softsensor.formats.codec import stored
from softsensor.model.compiled import compiled, in_place
from softsensor.model.windows import Indices
from softsensor.tables import Array

# Features whose joint pattern is watched. A few keep the check cheap and its covariance sound.
WATCHED = 8
# Added to their variances, on the model's scale, so near-collinear tags are not judged on noise.
SLACK = 0.02
USUAL_NOVELTY, UNFAMILIAR_NOVELTY = 20.0, 60.0  # squared Mahalanobis distances
FAR = 0.4  # of the known range; further beyond it lies another operating point
MOST_OUTWEIGHED = 40  # a lab in a new pattern counts for at least one in this many


@stored("domain")
@dataclass(frozen=True, eq=False)
class ApplicabilityDomain:
    low: Array  # (features,)
    high: Array
    columns: Indices  # the features that matter most, one a tag
    moments: Array  # sum of [1, x]' [1, x] over labs, on those columns

    @classmethod
    def around(cls, low: Array, high: Array, columns: Indices, x: Array) -> "ApplicabilityDomain":
        lifted = np.c_[np.ones(len(x)), x[:, columns]]
        return cls(low, high, columns, lifted.T @ lifted)

    def including(
        self, features: np.ndarray, shifted: Array, bounds: Array
    ) -> "ApplicabilityDomain":
        """With one more lab. The range is of shifted features, as far as they are within `bounds`,
        and the pattern is of raw ones."""
        low, high, moments = self.low.copy(), self.high.copy(), self.moments.copy()
        _include(low, high, self.columns, moments, features, shifted, bounds)
        return ApplicabilityDomain(low, high, self.columns, moments)

    def excess(self, x: Array, free: np.ndarray) -> Array | None:
        """By how much each `free` feature lies far outside the known range, if any does."""
        out = np.empty(len(x))
        return out if _excess(self.low, self.high, x, free, out) else None

    @cached_property
    def novelty(self) -> tuple[np.ndarray, Array]:
        """Columns and M, padded to WATCHED: [1, x] M [1, x]' is 1 + the squared Mahalanobis
        distance of x from the labs."""
        columns = np.zeros(WATCHED, np.uint32)
        columns[: len(self.columns)] = self.columns
        return columns, _form(self.moments)


@in_place
def _excess(low: Array, high: Array, x: Array, free: np.ndarray, out: Array) -> bool:
    total = 0.0
    for f in range(len(x)):
        out[f] = free[f] * max(max(low[f] - x[f], x[f] - high[f]) - FAR * (high[f] - low[f]), 0.0)
        total += out[f]
    return total > 0


@compiled
def _form(moments: Array) -> Array:
    """The inverse of the mean moments, by Gauss-Jordan steps; they are positive definite."""
    size, form = len(moments), np.zeros((WATCHED + 1, WATCHED + 1))
    for a in range(size):
        for b in range(size):
            form[a, b] = moments[a, b] / moments[0, 0] + (SLACK if 0 < a == b else 0.0)
    for k in range(size):
        pivot, form[k, k] = form[k, k], 1.0
        for b in range(size):
            form[k, b] /= pivot
        for a in range(size):
            if a != k:
                factor, form[a, k] = form[a, k], 0.0
                for b in range(size):
                    form[a, b] -= factor * form[k, b]
    return form


@compiled
def _include(
    low: Array, high: Array, columns: Indices, moments: Array,
    features: np.ndarray, shifted: Array, bounds: Array,
) -> None:  # fmt: skip
    for f, x in enumerate(shifted):
        if bounds[0, f] <= x <= bounds[1, f]:
            low[f], high[f] = min(low[f], x), max(high[f], x)
    form, lifted, novelty = _form(moments), np.ones(len(moments)), 0.0
    for a, column in enumerate(columns):
        lifted[a + 1] = features[column]
    for a in range(len(lifted)):
        for b in range(len(lifted)):
            novelty += lifted[a] * form[a, b] * lifted[b]
    # However long the history, a few labs in a new pattern must make it familiar.
    weight = max(moments[0, 0] / MOST_OUTWEIGHED, 1.0) if novelty > UNFAMILIAR_NOVELTY / 2 else 1.0
    for a in range(len(lifted)):
        for b in range(len(lifted)):
            moments[a, b] += weight * lifted[a] * lifted[b]
