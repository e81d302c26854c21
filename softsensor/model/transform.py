"""Between an output's own units and the scale that a member's weights work on."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from softsensor.formats.codec import stored
from softsensor.model.compiled import in_place
from softsensor.tables import Array


@stored("transform")
@dataclass(frozen=True)
class OutputTransform:
    """Lab values to the scale the weights work on: (u - offset) / scale.

    u = y, or with a knee u = asinh((y - foot) / knee), which is logarithmic for spiky qualities
    and yet needs no true zero, so it does not depend on the units.
    """

    offset: float
    scale: float
    foot: float = 0.0
    knee: float = 0.0
    low: float = -np.inf  # beyond these values of u the way back is a straight line
    high: float = np.inf

    @cached_property
    def numbers(self) -> Array:
        return np.array([self.offset, self.scale, self.foot, self.knee, self.low, self.high])

    def forward(self, y: Any) -> Any:
        """Of a number or an array."""
        if self.knee:
            ratio = (y - self.foot) / self.knee
            u = np.clip(np.arcsinh(ratio), self.low, self.high)
            y = u + (ratio - np.sinh(u)) / np.cosh(u)
        return (y - self.offset) / self.scale


@in_place
def inverse_transform(value: float, transform: Array) -> float:
    u = transform[0] + transform[1] * value
    if transform[3] == 0:
        return u
    inside = min(max(u, transform[4]), transform[5])
    rise = np.exp(inside)
    return transform[2] + 0.5 * transform[3] * (rise - 1 / rise + (rise + 1 / rise) * (u - inside))
