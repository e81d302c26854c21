"""The hidden layer: radial basis functions of a scaled distance.

h_u(x) = kernel(r_u),    r_u = | scales * (x[columns] @ mixing) - centres[u] | / widths[u]
"""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from scipy.special import xlogy

from softsensor.model.codec import pack, stored
from softsensor.model.compiled import compiled
from softsensor.model.windows import Indices
from softsensor.tables import Array

Kernel = Literal["gaussian", "multiquadric", "inverse-multiquadric", "thin-plate"]


def _gaussian(q: Array) -> Array:
    return np.exp(q, out=q)


def _multiquadric(q: Array) -> Array:
    return np.sqrt(1 - 2 * q)


def _inverse_multiquadric(q: Array) -> Array:
    return 1 / np.sqrt(1 - 2 * q)


def _thin_plate(q: Array) -> Array:
    """r^2 log r."""
    squared = np.maximum(-2 * q, 0)
    return 0.5 * xlogy(squared, squared)


# Each takes q = -r^2 / 2, which one matrix product gives, and may overwrite it.
KERNELS: dict[Kernel, Callable[[Array], Array]] = {
    "gaussian": _gaussian,
    "multiquadric": _multiquadric,
    "inverse-multiquadric": _inverse_multiquadric,
    "thin-plate": _thin_plate,
}


@stored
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

    def __len__(self) -> int:
        return len(self.widths)

    @cached_property
    def key(self) -> bytes:
        """Equal for equal layers, so that one shared by several outputs is computed once."""
        return hashlib.sha256(pack(self)).digest()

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
        rows = [-0.5 * (self.centres**2).sum(axis=1), np.full(len(self), -0.5), *self.centres.T]
        return np.array(rows) / self.widths**2

    @cached_property
    def _alone(self) -> "Stack":
        return Stack([self])

    def activations(self, x: Array) -> Array:
        """(rows, features) to (rows, units)."""
        return self._alone.activations(np.array(x.T, float, order="C"))[0].T

    def basis(self, x: Array) -> Array:
        """What the output weights multiply."""
        hidden = self.activations(x)
        return hidden if self.whitener is None else hidden @ self.whitener


class Stack:
    """Layers of one kernel, padded to one count of units, so a block costs two calls in all."""

    def __init__(self, layers: Sequence[Layer]) -> None:
        if len({layer.kernel for layer in layers}) > 1:
            raise ValueError("the layers of one sensor must share a kernel")
        self._kernel = KERNELS[layers[0].kernel if layers else "gaussian"]
        self.units = max(map(len, layers), default=0)
        inputs = max((len(layer.scales) for layer in layers), default=0)
        self._projection = np.zeros((len(layers), inputs + 2, self.units))
        entries = [np.zeros(0, ENTRY)]
        for k, layer in enumerate(layers):
            self._projection[k, : len(layer.scales) + 2, : len(layer)] = layer.projection()
            entries.append(np.rec.fromarrays(layer.entries(), dtype=ENTRY))
        self._entries, self._ends = np.concatenate(entries), np.cumsum([*map(len, entries)])
        self._sizes = np.array([len(layer.scales) + 2 for layer in layers], np.int64)
        self._features = max((int(layer.columns.max()) + 1 for layer in layers), default=0)

    def __len__(self) -> int:
        return len(self._projection)

    def activations(self, x: Array) -> Array:
        """(features, rows) to (layers, units, rows). Rows are innermost for vector instructions."""
        if len(x) < self._features:
            raise ValueError(f"the layer needs {self._features} features, not {len(x)}")
        return self._kernel(_exponents(x, self._entries, self._ends, self._sizes, self._projection))


ENTRY = np.dtype([("feature", np.uint32), ("input", np.uint32), ("factor", float)])


@compiled
def _exponents(x: Array, entries: Any, ends: Indices, sizes: Indices, projection: Array) -> Array:
    """q = -r^2 / 2 for each layer, unit and row."""
    rows = x.shape[1]
    out, lifted = (
        np.empty((len(sizes), projection.shape[2], rows)),
        np.empty((projection.shape[1], rows)),
    )
    for k in range(len(sizes)):
        for c in range(sizes[k]):
            for i in range(rows):
                lifted[c, i] = c == 0
        for e in range(ends[k], ends[k + 1]):
            target, feature, factor = entries[e].input + 2, entries[e].feature, entries[e].factor
            for i in range(rows):
                lifted[target, i] += x[feature, i] * factor
        for c in range(2, sizes[k]):
            for i in range(rows):
                lifted[1, i] += lifted[c, i] * lifted[c, i]
        np.dot(projection[k][: sizes[k]].T, lifted[: sizes[k]], out[k])
    return out
