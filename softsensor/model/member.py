"""One RBF network for one output: linear terms, a hidden layer, and weights that may drift.

transform(y) = b' w_steady + b' w_drifting + biases,    b = [x[linear] @ mixing, hidden layer(x)]
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from softsensor.formats.codec import stored
from softsensor.model.layer import Layer
from softsensor.model.rls import BIASES, Prior
from softsensor.model.transform import OutputTransform
from softsensor.model.windows import Indices
from softsensor.tables import Array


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
        used = (
            x[:, self.linear]
            if self.clips is None
            else x[:, self.linear].clip(*self.clips) - self.limits[2]
        )
        terms = [used if self.mixing is None else used @ self.mixing]
        terms += [self.layer.basis(x)] if self.layer else []
        return np.concatenate([*terms * (1 + self.drifts), np.ones((len(x), BIASES))], axis=1)

    def linear_weights(self, mean: Array) -> Array:
        """Steady and drifting together, on the features in `linear`."""
        count = self.linear_terms
        weights = mean[:count] + (mean[self.terms :][:count] if self.drifts else 0)
        return weights if self.mixing is None else self.mixing @ weights

    def split(self, mean: Array) -> tuple[Array, Array, Array]:
        """Weights on the features (2, linear), on the raw units (2, units), and biases.

        The two rows are the steady and the drifting part.
        """
        parts = np.zeros((2, self.terms))
        parts.flat[: len(mean) - BIASES] = mean[:-BIASES]
        linear, hidden = parts[:, : self.linear_terms], parts[:, self.linear_terms :]
        if self.mixing is not None:
            linear = linear @ self.mixing.T
        if self.layer and self.layer.whitener is not None:
            hidden = hidden @ self.layer.whitener.T
        return linear, hidden, mean[-BIASES:]

    @cached_property
    def rates(self) -> Array:
        """Of the drifting weights, then of each bias."""
        return np.r_[self.prior.rate[self.terms] if self.drifts else 0, self.prior.rate[-BIASES:]]
