"""The mean squared error of the network that a vector describes, and its gradient.

Weights that are not in the vector are solved at each point, and their penalty is part of the
loss. They are then at a minimum, so the gradient needs no term for their change.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

import numpy as np

from softsensor.model.kernels import Kernel
from softsensor.model.layer import Layer
from softsensor.model.windows import Indices
from softsensor.tables import Array
from softsensor.training.classic.population import Scorer
from softsensor.training.classic.solving import Batch, Equations, basis, numbers_in
from softsensor.training.classic.vector import Vector

MOST_AT_ONCE = 64  # points; each holds an error for every lab

# dh/dq for q = -r^2 / 2, from q and h.
SLOPES: dict[Kernel, Callable[[Array, Array], Array]] = {
    "gaussian": lambda q, h: h,
    "multiquadric": lambda q, h: -1 / h,
    "inverse-multiquadric": lambda q, h: h**3,
    "thin-plate": lambda q, h: -1 - np.log(np.maximum(-2 * q, 1e-300)),
}


class Loss:
    def __init__(
        self, vector: Vector, linear: Indices, batches: Sequence[Batch], ridge: float
    ) -> None:
        self.vector, self.linear, self.batches, self.ridge = vector, linear, batches, ridge
        self.count = numbers_in(batches)
        ends = np.cumsum([0, *(len(batch.outputs) for batch in batches)]).tolist()
        self.outputs = list(map(slice, ends, ends[1:]))

    def of_population(self, points: Array) -> Array:
        if len(points) > MOST_AT_ONCE:
            parts = np.array_split(points, -(-len(points) // MOST_AT_ONCE))
            return np.concatenate([self.of_population(part) for part in parts])
        if "weights" in self.vector.parts:
            centres, widths, weights = (
                self.vector.part(name, points) for name in ("centres", "widths", "weights")
            )
            errors = (
                each.squared_errors(centres, widths, weights[..., outputs])
                for each, outputs in zip(self._scorers, self.outputs, strict=True)
            )
            return np.sum(list(errors), axis=0) / self.count
        fits = (self._fits(point, self.vector.layer(point)) for point in points)
        return np.array([sum(loss for _, loss in each) for each in fits]) / self.count

    @cached_property
    def _scorers(self) -> list[Scorer]:
        kernel = self.vector.layer(self.vector.start).kernel
        return [Scorer(batch, self.linear, kernel) for batch in self.batches]

    def _fits(self, point: Array, layer: Layer) -> Iterator[tuple[Array, float]]:
        """Each batch's weights and summed loss."""
        for batch, outputs in zip(self.batches, self.outputs, strict=True):
            equations = Equations.of(layer, self.linear, batch, self.ridge)
            if "weights" in self.vector.parts:
                weights, penalty = self.vector.part("weights", point)[:, outputs], 0.0
            else:
                weights = equations.weights
                penalty = float((equations.penalty @ weights**2).sum())
            yield weights, float(equations.squared_errors(weights).sum()) + penalty

    def with_gradient(self, point: Array) -> tuple[float, Array]:
        layer = self.vector.layer(point)
        slopes = {
            name: np.zeros(self.vector.part(name, point).shape)
            for name in ("scales", "centres", "widths", "weights")
        }
        fits = list(self._fits(point, layer))
        for batch, outputs, (weights, _) in zip(self.batches, self.outputs, fits, strict=True):
            for chunk in batch.chunks():
                rows = basis(layer, self.linear, chunk.x)
                errors = 2 * (rows @ weights - chunk.y)
                slopes["weights"][:, outputs] += rows.T @ errors
                hidden = slice(len(self.linear), -1)
                _add_slopes(slopes, layer, chunk.x, rows[:, hidden], errors @ weights[hidden].T)
        return sum(loss for _, loss in fits) / self.count, self.vector.pack(slopes) / self.count


def _add_slopes(slopes: dict[str, Array], layer: Layer, x: Array, h: Array, pull: Array) -> None:
    """`pull` is dL/dh, and q = -|u - c|^2 / (2 width^2) with u and c both scaled."""
    u, c = x * layer.scales, layer.centres
    q = np.c_[np.ones(len(u)), (u**2).sum(axis=1), u] @ layer.projection()
    pull = pull * SLOPES[layer.kernel](q, h)
    by_width = -2 * (pull * q).sum(axis=0) / layer.widths
    slopes["widths"] += by_width if len(slopes["widths"]) == len(layer) else by_width.sum()
    pull /= layer.widths**2
    towards, total = pull.T @ u, pull.sum(axis=0)
    slopes["centres"] += (towards - total[:, None] * c) * layer.scales
    slopes["scales"] -= pull.sum(axis=1) @ u**2 - 2 * (towards * c).sum(axis=0) + total @ c**2
