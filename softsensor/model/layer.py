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
        return self._alone.activations(np.require(x, float, ["C", "W"]))[0]

    def basis(self, x: Array) -> Array:
        """What the output weights multiply."""
        hidden = self.activations(x)
        return hidden if self.whitener is None else hidden @ self.whitener


class Stack:
    """Layers of one kernel, padded to one size, so that a block costs three calls in all."""

    def __init__(self, layers: Sequence[Layer]) -> None:
        self._kernel = KERNELS[layers[0].kernel if layers else "gaussian"]
        self.units = max(map(len, layers), default=0)
        inputs = max((len(layer.scales) for layer in layers), default=0)
        self._projection = np.zeros((len(layers), inputs + 2, self.units))
        entries = [np.zeros(0, ENTRY)]
        for k, layer in enumerate(layers):
            self._projection[k, : len(layer.scales) + 2, : len(layer)] = layer.projection()
            entries.append(np.rec.fromarrays(layer.entries(), dtype=ENTRY))
        self._entries, self._ends = np.concatenate(entries), np.cumsum([*map(len, entries)])
        self._features = max((int(layer.columns.max()) + 1 for layer in layers), default=0)

    def __len__(self) -> int:
        return len(self._projection)

    def activations(self, x: Array) -> Array:
        """(rows, features) to (layers, rows, units)."""
        if x.shape[1] < self._features:
            raise ValueError(f"the layer needs {self._features} features, not {x.shape[1]}")
        lifted = _lift(x, self._entries, self._ends, self._projection.shape[1])
        return self._kernel(lifted @ self._projection)


ENTRY = np.dtype([("feature", np.uint32), ("input", np.uint32), ("factor", float)])


@compiled
def _lift(x: Array, entries: Any, ends: Indices, width: int) -> Array:
    out = np.zeros((len(ends) - 1, len(x), width))
    for k in range(len(out)):
        own = entries[ends[k] : ends[k + 1]]
        for i in range(len(x)):
            row, u, size = x[i], out[k, i, 2:], 0.0
            for e in range(len(own)):
                u[own[e].input] += row[own[e].feature] * own[e].factor
            for c in range(len(u)):
                size += u[c] * u[c]
            out[k, i, 0], out[k, i, 1] = 1.0, size
    return out
