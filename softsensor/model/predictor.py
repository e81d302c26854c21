"""Evaluate every output for a block of window features, in a handful of calls."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from softsensor.model.compiled import compiled
from softsensor.model.layer import Stack
from softsensor.model.member import unwarp
from softsensor.model.output import OutputModel
from softsensor.tables import Array

# Hidden activations computed at once: small enough to stay in a core's own cache.
CACHE_NUMBERS = 40_000

# A member as the compiled loop sees it. Its linear terms are rows `first` to `last` of a table.
MEMBER = np.dtype(
    [
        *((name, np.int64) for name in ("output", "layer", "first", "last")),
        ("share", float), ("time", float), ("rates", float, 4), ("biases", float, 3),
        ("wander", float, 3), ("warp", float, 6), ("echo", float),
    ]
)  # fmt: skip


class Predictor:
    """Predicting changes nothing. Make a new predictor when a model has learned."""

    def __init__(self, models: Sequence[OutputModel], previous: "Predictor | None" = None) -> None:
        """`previous` lends its hidden layers, if they are the same."""
        active = [
            (o, model, k) for o, model in enumerate(models) for k in model.shares.nonzero()[0]
        ]
        layers = {m.key: m for _, model, k in active if (m := model.members[k].layer)}
        self._keys: list[bytes] = list(layers)
        reusable = previous and previous._keys == self._keys
        self._stack: Stack = previous._stack if previous and reusable else Stack([*layers.values()])
        self._outputs, self._features = len(models), len(models[0].sensitivity)
        self._hidden = np.zeros((len(active), 2, self._stack.units))
        rows, columns, weights, first = [], [], [], 0
        for row, (output, model, k) in enumerate(active):
            member = model.members[k]
            linear, hidden, biases = member.split(model.state.weights[k].mean)
            self._hidden[row, :, : hidden.shape[1]] = hidden
            columns.append(member.linear)
            weights.append(linear)
            place = (self._keys.index(member.layer.key) if member.layer else -1, first)
            first += len(member.linear)
            timing = (model.shares[k], model.state.time, member.rates)
            echo = model.state.echo.correction if member.drifts else 0.0
            numbers = (biases, model.wander[k], member.warp.numbers, echo)
            rows.append((output, *place, first, *timing, *numbers))
        self._members = np.array(rows, MEMBER)
        self._columns = np.concatenate(columns).astype(np.uint32)
        self._linear = np.ascontiguousarray(np.concatenate(weights, axis=1))
        self._rows = (
            max(CACHE_NUMBERS // max(len(self._stack) * self._stack.units, 1) // 16, 1) * 16
        )

    def predict(self, times: Array, x: Array) -> tuple[Array, Array]:
        """Values (rows, outputs), and the variance that the members' disagreement and the time
        since the last lab add to the usual error."""
        if x.shape != (len(times), self._features):
            raise ValueError(f"expected {len(times)} rows of {self._features} features")
        values, variances = out = np.zeros((2, len(x), self._outputs))
        for first in range(0, len(x), self._rows):
            part = np.array(x[first : first + self._rows].T, float, order="C")
            _combine(
                self._members, self._columns, self._linear, self._hidden,
                times, part, self._stack.activations(part), first, out,
            )  # fmt: skip
        return values, variances


@compiled
def _combine(
    members: Any, columns: np.ndarray, linear: Array, hidden: Array,
    times: Array, x: Array, activations: Array, first: int, out: Array,
) -> None:  # fmt: skip
    values, variances = out[0, first:], out[1, first:]
    rows, total = x.shape[1], np.zeros(out.shape[2])
    sums = np.empty((2, rows))
    steady, drifting = sums[0], sums[1]
    for m in range(len(members)):
        member = members[m]
        o = member.output
        total[o] += member.share
        if member.layer >= 0:
            np.dot(hidden[m], activations[member.layer], sums)
        else:
            sums.fill(0.0)
        for c in range(member.first, member.last):
            column, fixed, moving = columns[c], linear[0, c], linear[1, c]
            for i in range(rows):
                steady[i] += x[column, i] * fixed
                drifting[i] += x[column, i] * moving
        for i in range(rows):
            age, value, ageing = (
                abs(times[first + i] - member.time),
                steady[i] + member.biases[2],
                0.0,
            )
            for part in range(3):
                kept = np.exp(-member.rates[part] * age) if member.rates[part] else 1.0
                value += kept * (member.biases[part - 1] if part else drifting[i])
                ageing += member.wander[part] * (1 - kept * kept)
            value = (
                unwarp(value, member.warp) + kept * member.echo
            )  # it fades as the slow bias does
            # Welford's form: the sum of squares would cancel for an output with a large offset.
            step = value - values[i, o]
            values[i, o] += step * (member.share / total[o])
            variances[i, o] += member.share * (step * step * (1 - member.share / total[o]) + ageing)
