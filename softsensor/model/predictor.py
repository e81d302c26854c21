"""Evaluate every output for a block of window features, in a handful of calls."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from softsensor.model.compiled import compiled
from softsensor.model.correction import BIAS, GAINS, MOST_GAINS, REGIME
from softsensor.model.grades import Grade
from softsensor.model.kernels import decay
from softsensor.model.layer import Stack, evaluate
from softsensor.model.member import Member
from softsensor.model.output import OutputModel
from softsensor.model.transform import inverse_transform
from softsensor.tables import Array

TILE_ROWS = 256  # worked out at once: few enough for a layer to stay in a core's own cache

# A member as the compiled loop sees it. Its linear terms are rows `first` to `last` of a table.
MEMBER = np.dtype(
    [
        *((name, np.int64) for name in ("output", "layer", "first", "last")),
        ("share", float), ("time", float), ("rates", float, 4), ("biases", float, 3),
        ("drift_variance", float, 3), ("transform", float, 6), ("ar1", float),
        ("until", float),
    ]
)  # fmt: skip


# An output's correction. Its weights and covariance are padded to one size.
SIZE = GAINS + MOST_GAINS
CORRECTION = np.dtype(
    [
        ("gains", np.int64),
        ("is_idle", np.bool_),
        ("until", float),
        ("seen_at", float),
        ("shown_for", float),
        ("change", float, SIZE),
        ("mean", float, SIZE),
        ("covariance", float, (SIZE, SIZE)),
    ]
)
LOW, HIGH, SHIFT, GATE = range(4)  # the rows of each output's table of features; then gain inputs
_NO_GRADES = np.zeros((0, 0, 0))


class Estimates(NamedTuple):
    """Each is (rows, outputs)."""

    values: Array
    variances: Array  # that the members' disagreement and ageing add to the usual error
    correction_variances: Array
    in_regime: Array  # 1 at the new operating point, or else 0


class Predictor:
    """Predicting changes nothing. Make a new predictor when a model has learned."""

    def __init__(
        self,
        models: Sequence[OutputModel],
        previous: "Predictor | None" = None,
        until: Sequence[float] | None = None,
    ) -> None:
        """`previous` lends its hidden layers, if they are the same. For each output, nothing fades
        after the time `until`."""
        until = until or [np.inf] * len(models)
        self._graded = [(o, each) for o, each in enumerate(models) if each.state.grades]
        active = [
            (o, model, k) for o, model in enumerate(models) for k in model.shares.nonzero()[0]
        ]
        layers = {m.key: m for _, model, k in active if (m := model.members[k].layer)}
        self._keys: list[bytes] = list(layers)
        reusable = previous and previous._keys == self._keys
        self._stack: Stack = previous._stack if previous and reusable else Stack([*layers.values()])
        self._outputs, self._features = len(models), len(models[0].sensitivity)
        self._stack.check(self._features)
        active.sort(key=lambda each: self._place(each[1].members[each[2]]))
        self._hidden = np.zeros((len(active), 2, self._stack.units))
        rows, columns, weights, first = [], [], [], 0
        for row, (output, model, k) in enumerate(active):
            member = model.members[k]
            linear, hidden, biases = member.split(model.state.weights[k].mean)
            self._hidden[row, :, : hidden.shape[1]] = hidden
            columns.append(member.linear)
            weights.append(np.vstack([linear, member.limits]))
            place = (self._place(member), first)
            first += len(member.linear)
            rates = member.rates * (not model.state.fixed_gains, 1, 1, 1)
            timing = (model.shares[k], model.state.time, rates)
            ar1 = model.state.ar1.correction if member.drifts else 0.0
            numbers = (biases, model.drift_variance[k], member.transform.numbers, ar1)
            rows.append((output, *place, first, *timing, *numbers, until[output]))
        self._members = np.array(rows, MEMBER)
        self._columns = np.concatenate(columns).astype(np.uint32)
        self._linear = np.ascontiguousarray(np.concatenate(weights, axis=1))
        gains = max(len(m.gain_inputs) * (not m.state.correction.is_idle) for m in models)
        self._corrections = np.zeros(len(models), CORRECTION)
        self._corrections["until"] = until
        self._tables = np.zeros((len(models), GATE + 1 + gains, self._features + 1))
        for model, record, table in zip(models, self._corrections, self._tables, strict=True):
            correction, size = model.state.correction, len(model.state.correction.mean)
            table[LOW : HIGH + 1, 1:], record["is_idle"] = model.bounds, correction.is_idle
            if not correction.is_idle:
                record["gains"], record["mean"][:size] = size - GAINS, correction.mean
                record["change"][:size] = correction.mean - correction.before
                record["change"][REGIME] = 0  # the tags themselves say when that is over
                record["seen_at"] = correction.seen_at
                record["shown_for"] = max(correction.seen_at - correction.changed_at, 1e-9)
                record["covariance"][:size, :size] = correction.covariance
                table[SHIFT, 1:], table[GATE] = correction.shift, model.gate(correction.shift)
                table[GATE + 1 :, 1:][: size - GAINS] = model.gain_inputs

    def _place(self, member: Member) -> int:
        return self._keys.index(member.layer.key) if member.layer else -1

    def predict(self, times: Array, x: Array) -> Estimates:
        if x.shape != (len(times), self._features):
            raise ValueError(f"expected {len(times)} rows of {self._features} features")
        out = np.empty((4, len(x), self._outputs))
        stack, grades = self._stack, self.grades(x) if self._graded else _NO_GRADES
        for first in range(0, len(x), TILE_ROWS):
            _predict(
                stack.layers, stack.entries, stack.projections,
                self._members, self._columns, self._linear, self._hidden,
                self._corrections, self._tables, grades,
                times, np.ascontiguousarray(x[first : first + TILE_ROWS].T, float), first, out,
            )  # fmt: skip
        for o, model in self._graded:
            out[1, :, o] += grades[1, o] * model.structure.slope(model.state.centre) ** 2
        return Estimates(*out)

    def grades(self, x: Array) -> Array:
        """(fields of `Grade`, outputs, rows)."""
        found = np.ones((len(Grade._fields), self._outputs, len(x)))
        found[:2] = 0
        for o, model in self._graded:
            found[:, o] = model.state.grades.each(x[:, model.structure.grade])  # type: ignore[union-attr]
        return found


@compiled
def _predict(
    layers: Any, entries: Any, projections: Array,
    members: Any, columns: np.ndarray, linear: Array, hidden: Array,
    corrections: Any, tables: Array, grades: Array,
    times: Array, features: Array, first: int, out: Array,
) -> None:  # fmt: skip
    """Members come in the order of their layers, so each layer is worked out once."""
    rows, outputs, current = features.shape[1], out.shape[2], -1
    units = np.zeros((hidden.shape[2], rows))
    sums, mixed = np.zeros((2, rows)), np.zeros((4, outputs, rows))
    shares, altered = np.zeros(outputs), _altered(tables, features)
    x, source = features, -1  # the output whose own features x holds, if they differ
    for m in range(len(members)):
        member = members[m]
        wanted = member.output if altered[member.output] else -1
        if wanted != source:
            x = features if wanted < 0 else _placed(tables[wanted], features, mixed[3, wanted])
        if member.layer > current or (wanted != source and current >= 0):
            current = member.layer
            evaluate(layers[current], entries, projections, x, units)
        source = wanted
        if current >= 0:
            np.dot(hidden[m], units, sums)
        else:
            sums.fill(0.0)
        for c in range(member.first, member.last):
            column, steady, drifting = columns[c], linear[0, c], linear[1, c]
            low, high, middle = linear[2, c], linear[3, c], linear[4, c]
            for i in range(rows):
                term = min(max(x[column, i], low), high) - middle
                sums[0, i] += term * steady
                sums[1, i] += term * drifting
        for i in range(rows if len(grades) else 0):
            sums[0, i] += grades[0, member.output, first + i] / member.transform[1]
        shares[member.output] += member.share
        _mix_in(member, times[first:], sums, shares[member.output], mixed)
    for o in range(outputs):
        if not corrections[o].is_idle:
            x = _placed(tables[o], features, mixed[3, o]) if altered[o] else features
            _correct(corrections[o], tables[o], times[first:], x, mixed[:, o])
    for part in range(4):
        for o in range(outputs):
            for i in range(rows):
                out[part, first + i, o] = mixed[part, o, i]


@compiled
def _altered(tables: Array, x: Array) -> np.ndarray:
    """Which outputs see some of these features shifted or clipped."""
    altered = np.zeros(len(tables), np.bool_)
    for f in range(len(x)):
        low, high = -np.inf, np.inf
        for o in range(len(tables)):
            low, high = max(low, tables[o, LOW, f + 1]), min(high, tables[o, HIGH, f + 1])
            altered[o] |= tables[o, SHIFT, f + 1] != 0
        beyond = 0
        for i in range(x.shape[1]):
            beyond += (x[f, i] < low) | (x[f, i] > high)
        if beyond:
            altered[:] = True
    return altered


@compiled
def _placed(table: Array, features: Array, gates: Array) -> Array:
    """The features as one output's members see them. It fills in `gates`."""
    x = np.empty_like(features)
    gates[:] = table[GATE, 0]
    for f in range(len(x)):
        for i in range(x.shape[1] if table[SHIFT, f + 1] else 0):
            gates[i] += table[GATE, f + 1] * features[f, i]
    for i in range(x.shape[1]):
        gates[i] = gates[i] > 0
    for f in range(len(x)):
        low, high, shift = table[LOW, f + 1], table[HIGH, f + 1], table[SHIFT, f + 1]
        for i in range(x.shape[1]):
            x[f, i] = min(max(features[f, i] - gates[i] * shift, low), high)
    return x


@compiled
def _correct(correction: Any, table: Array, times: Array, x: Array, mixed: Array) -> None:
    """The weight for imputed tags is left to grading, which knows their error."""
    size, rows = GAINS + correction.gains, x.shape[1]
    phi = np.zeros((size, rows))
    phi[BIAS], phi[REGIME] = 1.0, mixed[3]
    for k in range(correction.gains):
        for f in range(len(x)):
            for i in range(rows if table[GATE + 1 + k, f + 1] else 0):
                phi[GAINS + k, i] += table[GATE + 1 + k, f + 1] * x[f, i]
    for i in range(rows):
        ratio = (
            max(min(times[i], correction.until) - correction.seen_at, 0.0) / correction.shown_for
        ) ** 4
        change = 0.0
        for a in range(size):
            mixed[0, i] += correction.mean[a] * phi[a, i]
            change += correction.change[a] * phi[a, i]
        over = ratio / (1 + ratio)  # the chance of that
        mixed[0, i] -= over * change
        mixed[2, i] += (over * change) ** 2
    for a in range(size):
        for b in range(a + 1):
            weight = correction.covariance[a, b] * (1 + (a != b))
            for i in range(rows if weight else 0):
                mixed[2, i] += weight * phi[a, i] * phi[b, i]


@compiled
def _mix_in(member: Any, times: Array, sums: Array, total: float, mixed: Array) -> None:
    """Add a member to its output's value and variance. `sums` has its steady and drifting part."""
    rates, biases, drift_variance = member.rates, member.biases, member.drift_variance
    o, share, rows = member.output, member.share, sums.shape[1]
    for i in range(rows):
        age = abs(min(times[i], member.until) - member.time)
        kept, fast, slow = decay(-rates[0] * age), decay(-rates[1] * age), decay(-rates[2] * age)
        sums[0, i] += kept * sums[1, i] + fast * biases[0] + slow * biases[1] + biases[2]
        sums[1, i] = slow * member.ar1  # it fades as the slow bias does
        mixed[1, o, i] += share * (
            drift_variance[0] * (1 - kept**2)
            + drift_variance[1] * (1 - fast**2)
            + drift_variance[2] * (1 - slow**2)
        )
    for i in range(rows):
        sums[1, i] += inverse_transform(sums[0, i], member.transform)
    for i in range(rows):
        # Welford's form: the sum of squares would cancel for an output with a large offset.
        step = sums[1, i] - mixed[0, o, i]
        mixed[0, o, i] += step * (share / total)
        mixed[1, o, i] += step * step * (share * (1 - share / total))
