"""Lab results of one output, each matched to the window features at its sample time."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from softsensor.formats.codec import stored
from softsensor.tables import Array

CENSORING = {None: 0, "below": -1, "above": 1}


@stored("samples")
@dataclass(frozen=True, eq=False)
class Samples:
    """In order of sample time."""

    times: Array
    features: NDArray[np.float32]  # (labs, features)
    values: Array
    censored: NDArray[np.int8]  # as in CENSORING
    keys: NDArray[np.int64]  # the ledger's serial numbers; 0 for labs of the training history
    # (labs, 2): the deviation that imputed tags added to the prediction, and that error's time
    # constant. Both are 0 if the tags that matter were measured.
    imputation: NDArray[np.float32]
    bias_only: NDArray[np.bool_]  # it came while the gains were to stay fixed

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, rows: slice | np.ndarray | list[int]) -> "Samples":
        return Samples(*(column[rows] for column in self._columns))

    @property
    def _columns(self) -> tuple[np.ndarray, ...]:
        return (
            self.times, self.features, self.values, self.censored, self.keys, self.imputation,
            self.bias_only,
        )  # fmt: skip

    @property
    def x(self) -> Array:
        return np.array(self.features, float, order="C")

    @property
    def measured(self) -> np.ndarray:
        return self.imputation[:, 0] == 0

    @classmethod
    def of(cls, times: Array, features: np.ndarray, values: Array) -> "Samples":
        """Plain labs, none censored."""
        count = len(times)
        censored, keys = np.zeros(count, np.int8), np.zeros(count, np.int64)
        return cls(
            times,
            features.astype(np.float32),
            values,
            censored,
            keys,
            np.zeros((count, 2), np.float32),
            np.zeros(count, bool),
        )

    @classmethod
    def join(cls, parts: Sequence["Samples"]) -> "Samples":
        columns = zip(*(part._columns for part in parts), strict=True)
        joined = cls(*map(np.concatenate, columns))
        return joined[np.argsort(joined.times, kind="stable")]
