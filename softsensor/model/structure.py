"""What a sensor's definition says of one output, in the terms of the model's features."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from softsensor.formats.codec import stored
from softsensor.model.transform import OutputTransform
from softsensor.model.windows import Indices
from softsensor.tables import Array


@stored("bounded_input")
@dataclass(frozen=True, eq=False)
class BoundedInput:
    """An input whose settled gain is bounded. An output's formula is one, with a gain of 1."""

    name: str
    features: Indices  # its windows
    low: float  # on the output's `transform`, for a unit on the model's scale
    high: float
    is_formula: bool = False
    through_formula: float = 0.0  # the usual gain that the output's formula adds to this


@stored("structure")
@dataclass(frozen=True, eq=False)
class Structure:
    free: np.ndarray  # for each feature, whether the members may use it as they like
    bounded: tuple[BoundedInput, ...] = ()
    grade: int = -1  # the feature that holds the grade's id, if any
    log_between: tuple[float, float] | None = None  # beyond these the log goes on as a line
    range: tuple[float, float] = (-np.inf, np.inf)
    sample_window: float = 0.0  # of a composite
    swings: Array | None = None  # (some frames, features), less their means over that window

    @cached_property
    def is_plain(self) -> bool:
        return bool(self.free.all()) and not (self.log_between or self.sample_window)

    @cached_property
    def transform(self) -> OutputTransform:
        if not self.log_between:
            return OutputTransform(0.0, 1.0)
        knee = 1e-6 * self.log_between[0]  # so small that asinh(y / knee) is log(2 y / knee)
        low, high = np.arcsinh(np.array(self.log_between) / knee).tolist()
        return OutputTransform(0.0, 1.0, 0.0, knee, low, high)

    def slope(self, value: float) -> float:
        """Of the output against its transform."""
        return float(np.clip(value, *self.log_between)) if self.log_between else 1.0
