"""Tags check one another: each has a residual from its regression on the rest."""

import numpy as np

from softsensor.model.compiled import compiled
from softsensor.model.tags import Tags
from softsensor.model.windows import Indices, Windows
from softsensor.tables import Array

RELATED = 0.5  # a tag can be checked if the others leave at most this share of its deviation
RELATIVE = 0.25  # a tag with this weight in another's regression could stand in for it
MOST_CHECKED = 32
DEPARTS = 4.0  # times what the others usually leave unexplained


class CrossCheck:
    def __init__(self, tags: Tags, windows: Windows, effects: Array) -> None:
        """`effects` says how much each tag matters. Relatives of those that do are checked too, so
        that the one at fault is named."""
        unexplained = tags.column("unexplained")
        related = np.flatnonzero(unexplained < RELATED * tags.column("spread"))
        relevance = (effects + effects @ np.abs(tags.peers))[related]
        self.tags = related[np.argsort(-relevance, kind="stable")[:MOST_CHECKED]]
        self.matrix = -tags.peers[self.tags]
        self.matrix[np.arange(len(self.tags)), self.tags] += 1
        self.limits, self._means = DEPARTS * unexplained[self.tags], tags.column("mean")
        self._relatives = np.ascontiguousarray(np.abs(tags.peers[:, self.tags].T) > RELATIVE)
        self._current = np.flatnonzero(windows.far == 0)
        self._columns = windows.tag[self._current]

    def expect(self, vouched: np.ndarray, effects: Array, out: Array) -> None:
        """Fill in (3, checked): the least and most for `matrix @ values`, and each tag's effect.

        The first two are as in training, unless labs with the `vouched` features have shown
        something else. The model may lean on a relative of the tag that really matters.
        """
        _expect(
            self.tags, self.matrix, self.limits, self._means, self._relatives, self._current,
            self._columns, vouched, effects, out,
        )  # fmt: skip


@compiled
def _expect(
    tags: Indices, matrix: Array, limits: Array, means: Array, relatives: np.ndarray,
    current: Indices, columns: Indices, vouched: np.ndarray, effects: Array, out: Array,
) -> None:  # fmt: skip
    for k in range(len(tags)):
        usual, effect = 0.0, effects[tags[k]]
        for j in range(len(means)):
            usual += matrix[k, j] * means[j]
            effect = max(effect, effects[j] if relatives[k, j] else 0.0)
        least = most = 0.0
        for i in range(len(vouched)):
            residual = 0.0
            for c in range(len(current)):
                residual += matrix[k, columns[c]] * (vouched[i, current[c]] - means[columns[c]])
            residual = residual if abs(residual) > limits[k] / 2 else 0.0
            least, most = (min(least, residual), max(most, residual)) if i else (residual, residual)
        out[0, k], out[1, k], out[2, k] = usual + least, usual + most, effect
