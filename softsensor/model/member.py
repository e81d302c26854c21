"""One RBF network for one output: linear terms, a hidden layer, and weights that may drift.

transform(y) = b' w_steady + b' w_drifting + biases,    b = [x[linear] @ mixing, hidden layer(x)]
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from softsensor.formats.codec import stored
from softsensor.model.compiled import compiled
from softsensor.model.layer import Layer, Stack, evaluate
from softsensor.model.rls import BIASES, Prior
from softsensor.model.transform import OutputTransform
from softsensor.model.windows import Indices
from softsensor.tables import Array

_NO_LAYER = Stack([])


@stored("member")
@dataclass(frozen=True, eq=False)
class Member:
    """The weights are laid out as steady, drifting (all at one rate, or none), then biases."""

    name: str
    linear: Indices
    layer: Layer | None
    transform: OutputTransform
    prior: Prior
    mixing: Array | None = None  # (linear, linear terms); without it each feature is a term
    clips: Array | None = None  # (2, linear); each is held between these, which makes it a ramp

    def __post_init__(self) -> None:
        if len(self.prior.variance) - BIASES not in (self.terms, 2 * self.terms):
            raise ValueError("a member's prior does not fit its terms")

    @cached_property
    def linear_terms(self) -> int:
        return len(self.linear) if self.mixing is None else self.mixing.shape[1]

    @cached_property
    def terms(self) -> int:
        return self.linear_terms + (len(self.layer) if self.layer else 0)

    @cached_property
    def drifts(self) -> bool:
        return len(self.prior.variance) > self.terms + BIASES

    @cached_property
    def limits(self) -> Array:
        """(3, linear): each term is its feature, held between the first two, less the third."""
        if self.clips is None:
            return np.tile([[-np.inf], [np.inf], [0.0]], len(self.linear))
        return np.vstack([self.clips, np.nan_to_num(self.clips, posinf=0, neginf=0).mean(axis=0)])

    @cached_property
    def fixed_prior(self) -> Prior:
        """For fixed gains: only the biases fade."""
        rate = self.prior.rate
        return replace(self.prior, rate=np.r_[0 * rate[:-BIASES], rate[-BIASES:]])

    def basis(self, x: Array) -> Array:
        """(rows, features) to (rows, weights)."""
        stack = self.layer.alone if self.layer else _NO_LAYER
        if x.shape[1] < self._features:
            raise ValueError(f"the member needs {self._features} features, not {x.shape[1]}")
        return _basis(
            self.linear, self.limits, *self.matrices, stack.layers, stack.entries,
            stack.projections, self.drifts, np.ascontiguousarray(x, float),
        )  # fmt: skip

    @cached_property
    def _features(self) -> int:
        hidden = self.layer.columns.max() if self.layer else -1
        return int(max(self.linear.max(initial=-1), hidden)) + 1

    @cached_property
    def matrices(self) -> tuple[Array, Array]:
        """The mixing and the whitener; one with no rows stands for the identity."""
        given = self.mixing, self.layer and self.layer.whitener
        mixing, whitener = (
            np.ascontiguousarray(x) if isinstance(x, np.ndarray) else np.zeros((0, 0))
            for x in given
        )
        return mixing, whitener

    def add_slopes(self, weights: Array, factor: float, slopes: Array) -> None:
        """Add to each feature's slope what these weights give it, leaving out ramps."""
        drifting = self.terms * self.drifts
        _add_slopes(
            self.linear,
            self.limits,
            self.matrices[0],
            self.linear_terms,
            drifting,
            weights,
            factor,
            slopes,
        )

    @cached_property
    def rates(self) -> Array:
        """Of the drifting weights, then of each bias."""
        return np.r_[self.prior.rate[self.terms] if self.drifts else 0, self.prior.rate[-BIASES:]]


@compiled
def multiplied(matrix: Array, vector: Array) -> Array:
    return matrix @ vector if len(matrix) else vector


@compiled
def _basis(
    linear: Indices, limits: Array, mixing: Array, whitener: Array,
    layers: Any, entries: Any, projections: Array, drifts: bool, x: Array,
) -> Array:  # fmt: skip
    rows = len(x)
    used, hidden = (
        np.empty((len(linear), rows)),
        np.empty((layers[0].units if len(layers) else 0, rows)),
    )
    for c in range(len(linear)):
        for i in range(rows):
            used[c, i] = min(max(x[i, linear[c]], limits[0, c]), limits[1, c]) - limits[2, c]
    if len(layers) and rows:
        evaluate(layers[0], entries, projections, np.ascontiguousarray(x.T), hidden)
    used = mixing.T @ used if len(mixing) else used
    hidden = whitener.T @ hidden if len(whitener) else hidden
    terms = len(used) + len(hidden)
    out = np.ones((rows, terms * (1 + drifts) + BIASES))
    for i in range(rows):
        for c in range(terms):
            term = used[c, i] if c < len(used) else hidden[c - len(used), i]
            out[i, c] = out[i, c + terms * drifts] = term
    return out


@compiled
def _add_slopes(
    linear: Indices, limits: Array, mixing: Array, terms: int, drifting: int,
    weights: Array, factor: float, slopes: Array,
) -> None:  # fmt: skip
    own = weights[:terms].copy()
    for c in range(terms if drifting else 0):
        own[c] += weights[drifting + c]
    for c, slope in enumerate(multiplied(mixing, own)):
        slopes[linear[c]] += factor * slope if np.isinf(limits[1, c]) else 0.0
