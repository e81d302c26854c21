"""The mean squared error of the network that a vector describes, and its gradient.

Weights that are not in the vector are solved at each point, and their penalty is part of the
loss. They are then at a minimum, so the gradient needs no term for their change.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

import numpy as np

from softsensor.model.layer import KERNELS, Kernel, Layer
from softsensor.model.windows import Indices
from softsensor.tables import Array
from softsensor.training.classic.solving import Batch, Equations, basis, numbers_in
from softsensor.training.classic.vector import Vector

CACHE_NUMBERS = 100_000  # activations computed at once: small enough for a core's own cache
LEAST_EXPONENT = -30.0  # keeps a Gaussian clear of subnormal numbers, which are slow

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
        if "weights" in self.vector.parts:
            return self._all_at_once(points) / self.count
        fits = (self._fits(point, self.vector.layer(point)) for point in points)
        return np.array([sum(loss for _, loss in each) for each in fits]) / self.count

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

    @cached_property
    def _singles(self) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """For each batch, in single precision with one column a lab: [1, |x|^2, x], the linear
        terms and the outputs."""
        return [
            tuple(
                np.array(each, np.float32, order="C")
                for each in ([np.ones(len(x)), (x**2).sum(axis=1), *x.T], x.T[self.linear], y.T)
            )  # type: ignore[misc]
            for _, _, x, y in self.batches
        ]

    def _all_at_once(self, points: Array) -> Array:
        """Summed squared errors. One matrix product gives every unit of every point."""
        layers = [self.vector.layer(point) for point in points]
        projection = np.hstack([layer.projection() for layer in layers]).T.astype(np.float32)
        weights = np.array(self.vector.part("weights", points).mT, np.float32, order="C")
        kernel, first = layers[0].kernel, len(self.linear)
        rows, total = max(CACHE_NUMBERS // len(projection), 64), np.zeros(len(points))
        for (lifted, terms, y), outputs in zip(self._singles, self.outputs, strict=True):
            own = weights[:, outputs]
            errors = own[..., :first] @ terms + own[..., -1:] - y
            for start in range(0, y.shape[1], rows):
                q = projection @ lifted[:, start : start + rows]
                if kernel == "gaussian":
                    np.maximum(q, LEAST_EXPONENT, out=q)
                hidden = KERNELS[kernel](q).reshape(len(points), len(layers[0]), -1)
                errors[..., start : start + rows] += own[..., first:-1] @ hidden
            total += np.einsum("pol,pol->p", errors, errors)
        return total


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
