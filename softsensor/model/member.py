"""One RBF network for one output: linear terms, a hidden layer, and weights that may drift.

transform(y) = b' w_steady + b' w_drifting + biases,    b = [x[linear] @ mixing, hidden layer(x)]
"""

from dataclasses import dataclass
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
        size, used = len(self.prior.variance), len(self.linear)
        if self.mixing is not None and self.mixing.shape != (used, self.linear_terms):
            raise ValueError("a member's mixing does not fit its features")
        if size - BIASES not in (self.terms, 2 * self.terms) or len(self.prior.rate) != size:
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

    @property
    def limits(self) -> Array:
        """(3, linear): each term is its feature, held between the first two, less the third."""
        if self.clips is None:
            return np.tile([[-np.inf], [np.inf], [0.0]], len(self.linear))
        return np.vstack([self.clips, np.nan_to_num(self.clips, posinf=0, neginf=0).mean(axis=0)])

    @cached_property
    def rates(self) -> Array:
        """Of the drifting weights, then of each bias."""
        return np.r_[self.prior.rate[self.terms] if self.drifts else 0, self.prior.rate[-BIASES:]]
