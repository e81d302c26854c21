"""Lay out parts of a network as one vector with bounds, for an optimizer to search."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from softsensor.model.layer import Layer
from softsensor.tables import Array

SCALES = (0.02, 5.0)  # searched as logarithms
WIDTHS = (0.1, 2.0)  # times the range of an input
WEIGHTS = (-1.0, 1.0)
STUCK_SHARE = 0.25


class Vector:
    """Some of scales, centres, widths and weights, in that order. The rest stay as given."""

    def __init__(
        self, searched: Sequence[str], layer: Layer, weights: Array, x: Array, one_width: bool
    ) -> None:
        """`layer` has scales of 1, and `weights` is (terms, outputs)."""
        low, high = np.minimum(x.min(axis=0), 0), np.maximum(x.max(axis=0), 1)
        bounds = {
            "scales": np.log(SCALES),
            "centres": (low, high),
            "widths": np.median(high - low) * np.array(WIDTHS),
            "weights": WEIGHTS,
        }
        self._layer = layer
        self._given = {
            "scales": np.zeros(len(layer.scales)),
            "centres": layer.centres,
            "widths": layer.widths[:1] if one_width else layer.widths,
            "weights": weights,
        }
        ends = np.cumsum([0, *(self._given[name].size for name in searched)]).tolist()
        self.parts = dict(zip(searched, map(slice, ends, ends[1:]), strict=True))
        self.lower, self.upper = (
            self.pack({name: np.broadcast_to(bounds[name][end], given.shape)
                       for name, given in self._given.items()})
            for end in range(2)
        )  # fmt: skip
        self.start = self.pack(self._given).clip(self.lower, self.upper)

    def pack(self, parts: dict[str, Array]) -> Array:
        return np.concatenate([parts[name].ravel() for name in self.parts])

    def part(self, name: str, points: Array) -> Array:
        """Of one point, or with one more axis in front, of each row."""
        given = self._given[name]
        shape = points.shape[:-1] + given.shape
        if name in self.parts:
            return points[..., self.parts[name]].reshape(shape)
        return np.broadcast_to(given, shape)

    def layer(self, point: Array) -> Layer:
        scales = np.exp(self.part("scales", point))
        widths = self.part("widths", point) * np.ones(len(self._layer))
        centres = self.part("centres", point) * scales
        return replace(self._layer, scales=scales, centres=centres, widths=widths)

    def stuck(self, point: Array) -> list[str]:
        """Such as "7 of 10 widths", for each part that the bounds hold back. The least scale is
        no such case: it is how an input is switched off."""
        slack = 0.005 * (self.upper - self.lower)
        low, high = point <= self.lower + slack, point >= self.upper - slack
        held = {
            name: (high if name == "scales" else low | high)[part]
            for name, part in self.parts.items()
        }
        return [
            f"{each.sum()} of {len(each)} {name.replace('centres', 'centre coordinates')}"
            for name, each in held.items()
            if each.mean() > STUCK_SHARE
        ]
