"""The chance that a lab would find the product off its specification."""

import numpy as np

from softsensor.model.bundle import Bundle
from softsensor.tables import Array


class Specifications:
    def __init__(self, bundle: Bundle) -> None:
        from scipy.special import ndtr

        given = (bundle.definition.output(name).specification for name in bundle.output_names)
        self._ends = np.array([each.ends if each else (np.nan,) * 2 for each in given]).T
        self._cdf = ndtr

    def chances(self, values: Array, stds: Array) -> Array:
        """For a normal error of the deviation that the interval stands for."""
        return self._cdf((self._ends[0] - values) / stds) + self._cdf(
            (values - self._ends[1]) / stds
        )
