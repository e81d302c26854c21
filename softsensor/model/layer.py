"""The hidden layer: radial basis functions of a scaled distance.

h_u(x) = kernel(r_u),    r_u = | scales * x[columns] - centres[u] | / widths[u]
"""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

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
    columns: Indices  # (inputs,)
    scales: Array  # (inputs,)
    centres: Array  # (units, inputs), in the scaled space
    widths: Array  # (units,)
    kernel: Kernel = "gaussian"
    whitener: Array | None = None  # (units, units); the weights see h @ whitener

    def __post_init__(self) -> None:
        if self.centres.shape != (len(self.widths), len(self.scales)) or len(self.columns) != len(
            self.scales
        ):
            raise ValueError("a layer's centres, widths and scales differ in size")

    def __len__(self) -> int:
        return len(self.widths)

    @cached_property
    def key(self) -> bytes:
        """Equal for equal layers, so that one shared by several outputs is computed once."""
        return hashlib.sha256(pack(self)).digest()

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
        inputs = max((len(layer.columns) for layer in layers), default=0)
        self.units = max(map(len, layers), default=0)
        self._kernel = KERNELS[layers[0].kernel if layers else "gaussian"]
        self._columns = np.zeros((len(layers), inputs), np.uint32)
        self._scales = np.zeros((len(layers), inputs))
        self._projection = np.zeros((len(layers), inputs + 2, self.units))
        for k, layer in enumerate(layers):
            size = len(layer.columns)
            self._columns[k, :size], self._scales[k, :size] = layer.columns, layer.scales
            self._projection[k, : size + 2, : len(layer)] = layer.projection()
        self._features = int(self._columns.max(initial=0)) + 1 if inputs else 0

    def __len__(self) -> int:
        return len(self._columns)

    def activations(self, x: Array) -> Array:
        """(rows, features) to (layers, rows, units)."""
        if x.shape[1] < self._features:
            raise ValueError(f"the layer needs {self._features} features, not {x.shape[1]}")
        return self._kernel(_lift(x, self._columns, self._scales) @ self._projection)


@compiled
def _lift(x: Array, columns: np.ndarray, scales: Array) -> Array:
    out = np.empty((len(columns), len(x), columns.shape[1] + 2))
    for k in range(len(columns)):
        for i in range(len(x)):
            size = 0.0
            for c in range(columns.shape[1]):
                value = x[i, columns[k, c]] * scales[k, c]
                out[k, i, c + 2] = value
                size += value * value
            out[k, i, 0], out[k, i, 1] = 1.0, size
    return out
