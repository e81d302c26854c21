"""The hidden layer: radial basis functions of a scaled distance.

h_u(x) = kernel(r_u),    r_u = | scales * (x[columns] @ mixing) - centres[u] | / widths[u]
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from softsensor.formats.codec import stored
from softsensor.model.compiled import compiled
from softsensor.model.kernels import KERNELS, Kernel, activate
from softsensor.model.windows import Indices
from softsensor.tables import Array


@stored("layer")
@dataclass(frozen=True, eq=False)
class Layer:
    columns: Indices  # the features that it uses
    scales: Array  # (inputs,)
    centres: Array  # (units, inputs), in the scaled space
    widths: Array  # (units,)
    kernel: Kernel = "gaussian"
    whitener: Array | None = None  # (units, units); the weights see h @ whitener
    mixing: Array | None = None  # (columns, inputs); without it each column is an input

    def __post_init__(self) -> None:
        inputs = len(self.scales)
        mixing = (inputs, inputs) if self.mixing is None else self.mixing.shape
        if (self.centres.shape, mixing) != ((len(self), inputs), (len(self.columns), inputs)):
            raise ValueError("a layer's centres, widths and scales differ in size")
        if self.whitener is not None and self.whitener.shape != (len(self), len(self)):
            raise ValueError("a layer's whitener does not fit its units")

    def __len__(self) -> int:
        return len(self.widths)

    @cached_property
    def key(self) -> bytes:
        """Equal for equal layers, so that one shared by several outputs is computed once."""
        arrays = (*self.entries(), self.centres, self.widths)
        return hashlib.sha256(
            b"".join([self.kernel.encode(), *(x.tobytes() for x in arrays)])
        ).digest()

    def scaled(self, x: Array) -> Array:
        """(rows, features) to the space of the centres."""
        used = x[:, self.columns]
        return (used if self.mixing is None else used @ self.mixing) * self.scales

    def entries(self) -> tuple[Indices, Indices, Array]:
        """The same map as (feature, input, factor) for each factor that is not zero."""
        if self.mixing is None:
            return self.columns, np.arange(len(self.scales)), self.scales
        rows, inputs = self.mixing.nonzero()
        return self.columns[rows], inputs, self.mixing[rows, inputs] * self.scales[inputs]

    def projection(self) -> Array:
        """P with [1, |u|^2, u] @ P = -r^2 / 2, for the scaled input u."""
        rows: list[Any] = [
            [-0.5 * (self.centres**2).sum(axis=1), np.full(len(self), -0.5)],
            self.centres.T,
        ]
        return np.concatenate(rows) / self.widths**2

    def activations(self, x: Array) -> Array:
        """(rows, features) to (rows, units)."""
        stack = Stack([self])
        stack.check(x.shape[1])
        out, x = np.empty((len(self), len(x))), np.array(x.T, float, order="C")
        evaluate(stack.layers[0], stack.entries, stack.projections, x, out)
        return out.T

    def basis(self, x: Array) -> Array:
        """What the output weights multiply."""
        hidden = self.activations(x)
        return hidden if self.whitener is None else hidden @ self.whitener


ENTRY = np.dtype([("feature", np.uint32), ("input", np.uint32), ("factor", float)])
# A layer as the compiled loop sees it. Its entries are `first` to `last` of its stack's, and its
# projection starts at `offset`.
LAYER = np.dtype([(name, int) for name in ("kernel", "inputs", "units", "first", "last", "offset")])


class Stack:
    """Several layers in a few arrays, which a compiled loop can take."""

    def __init__(self, layers: Sequence[Layer]) -> None:
        self.layers, last, offset = np.zeros(len(layers), LAYER), 0, 0
        entries, projections = [np.zeros(0, ENTRY)], [np.zeros(0)]
        for k, layer in enumerate(layers):
            columns = layer.entries()
            entries.append(own := np.empty(len(columns[0]), ENTRY))
            own["feature"], own["input"], own["factor"] = columns
            projections.append(layer.projection().T.ravel())
            first, last = last, last + len(entries[-1])
            sizes = len(layer.scales), len(layer)
            self.layers[k] = KERNELS.index(layer.kernel), *sizes, first, last, offset
            offset += len(projections[-1])
        self.entries, self.projections = np.concatenate(entries), np.concatenate(projections)
        self.units = max(map(len, layers), default=0)
        self._features = max((int(layer.columns.max()) + 1 for layer in layers), default=0)

    def check(self, features: int) -> None:
        if features < self._features:
            raise ValueError(f"the layer needs {self._features} features, not {features}")


@compiled
def evaluate(layer: Any, entries: Any, projections: Array, x: Array, out: Array) -> None:
    """(features, rows) to (units, rows). Rows are innermost, for vector instructions."""
    rows, size = x.shape[1], layer.inputs + 2
    lifted = np.zeros((size, rows))
    for i in range(rows):
        lifted[0, i] = 1.0
    for e in range(layer.first, layer.last):
        target, feature, factor = entries[e].input + 2, entries[e].feature, entries[e].factor
        for i in range(rows):
            lifted[target, i] += x[feature, i] * factor
    for c in range(2, size):
        for i in range(rows):
            lifted[1, i] += lifted[c, i] * lifted[c, i]
    matrix = projections[layer.offset :][: layer.units * size].reshape(layer.units, size)
    np.dot(matrix, lifted, out[: layer.units])
    activate(layer.kernel, out[: layer.units])
