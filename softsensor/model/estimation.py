"""The compiled loops that turn a tile of features into each output's value."""

from typing import Any

import numpy as np

from softsensor.model.bank import FEATURE
from softsensor.model.compiled import compiled, in_place
from softsensor.model.correction import BIAS, GAINS, MOST_GAINS, REGIME
from softsensor.model.kernels import decay
from softsensor.model.layer import evaluate
from softsensor.model.transform import inverse_transform
from softsensor.tables import Array

TILE_ROWS = 256  # worked out at once: few enough for a layer to stay in a core's own cache

# A member as the compiled loop sees it. Its linear terms are rows `first` to `last` of a table.
MEMBER = np.dtype(
    [
        *((name, np.int64) for name in ("output", "layer", "first", "last")),
        ("rates", float, 4), ("drift_variance", float, 3), ("transform", float, 6),
        ("drifts", np.bool_), ("share", float), ("biases", float, 3),
    ]
)  # fmt: skip
TERM = np.dtype([*FEATURE.descr, ("steady", float), ("drifting", float)])  # with its two weights

# An output's state. The weights and covariance of its correction are padded to one size.
SIZE = GAINS + MOST_GAINS
STATE = np.dtype(
    [
        ("time", float), ("until", float), ("ar1", float), ("fixed_gains", np.bool_),
        ("grade", np.int64), ("grade_slope", float), ("is_idle", np.bool_), ("gains", np.int64),
        ("seen_at", float), ("shown_for", float),
        ("change", float, SIZE), ("mean", float, SIZE), ("covariance", float, (SIZE, SIZE)),
    ]
)  # fmt: skip
LOW, HIGH, SHIFT, GATE = range(4)  # the rows of each output's table of features; then gain inputs
VALUE, VARIANCE, CORRECTION_VARIANCE, IN_REGIME, NEW_GRADE = range(5)


@compiled
def estimate(
    layers: Any, entries: Any, projections: Array, members: Any, terms: Any, hidden: Array,
    states: Any, tables: Array, grades: Array, times: Array, features: Array,
) -> Array:  # fmt: skip
    """From (features, rows) to (VALUE to NEW_GRADE, outputs, rows).

    Members come in the order of their layers, so each layer is worked out once.
    """
    rows, outputs, current = features.shape[1], len(states), -1
    units = np.zeros((hidden.shape[2], rows))
    sums, mixed = np.zeros((2, rows)), np.zeros((NEW_GRADE + 1, outputs, rows))
    shares, altered = np.zeros(outputs), _altered(tables, features)
    biases = _grade_biases(states, grades, features, mixed)
    x, source = features, -1  # the output whose own features x holds, if they differ
    for m in range(len(members)):
        member = members[m]
        if not member.share:
            continue
        o = member.output
        wanted = o if altered[o] else -1
        if wanted != source:
            x = features if wanted < 0 else _placed(tables[o], features, mixed[IN_REGIME, o])
        if member.layer > current or (wanted != source and current >= 0):
            current = member.layer
            evaluate(layers[current], entries, projections, x, units)
        source = wanted
        if current >= 0:
            np.dot(hidden[m], units, sums)
        else:
            sums.fill(0.0)
        for c in range(member.first, member.last):
            term = terms[c]
            column, low, high, middle = term.column, term.low, term.high, term.middle
            steady, drifting = term.steady, term.drifting
            for i in range(rows):
                seen = min(max(x[column, i], low), high) - middle
                sums[0, i] += seen * steady
                sums[1, i] += seen * drifting
        for i in range(rows if len(biases) else 0):
            sums[0, i] += biases[o, i] / member.transform[1]
        shares[o] += member.share
        _mix_in(member, states[o], times, sums, shares[o], mixed)
    for o in range(outputs):
        if not states[o].is_idle:
            x = _placed(tables[o], features, mixed[IN_REGIME, o]) if altered[o] else features
            _correct(states[o], tables[o], times, x, mixed[:, o])
    return mixed


@compiled
def _grade_biases(states: Any, grades: Array, x: Array, mixed: Array) -> Array:
    """(outputs, rows), or no outputs if none has grades. It adds their variance to `mixed`."""
    biases = np.zeros((len(states) if grades.shape[1] else 0, x.shape[1]))
    for o in range(len(biases)):
        state, known, k = states[o], grades[o], 0
        for i in range(x.shape[1] if state.grade >= 0 else 0):
            id = np.rint(x[state.grade, i])
            if known[k, 0] != id:
                k = len(known) - 1
                while k and known[k, 0] != id:
                    k -= 1
            biases[o, i], mixed[NEW_GRADE, o, i] = known[k, 1], 1 - known[k, 4]
            mixed[VARIANCE, o, i] += known[k, 2] * state.grade_slope**2
    return biases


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
    phi[BIAS], phi[REGIME] = 1.0, mixed[IN_REGIME]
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
            mixed[VALUE, i] += correction.mean[a] * phi[a, i]
            change += correction.change[a] * phi[a, i]
        over = ratio / (1 + ratio)  # the chance of that
        mixed[VALUE, i] -= over * change
        mixed[CORRECTION_VARIANCE, i] += (over * change) ** 2
    for a in range(size):
        for b in range(a + 1):
            weight = correction.covariance[a, b] * (1 + (a != b))
            for i in range(rows if weight else 0):
                mixed[CORRECTION_VARIANCE, i] += weight * phi[a, i] * phi[b, i]


@in_place
def _mix_in(member: Any, state: Any, times: Array, sums: Array, total: float, mixed: Array) -> None:
    """Add a member to its output's value and variance. `sums` has its steady and drifting part."""
    rates, biases, drift_variance = member.rates, member.biases, member.drift_variance
    o, share, rows = member.output, member.share, sums.shape[1]
    drift, ar1 = 0.0 if state.fixed_gains else rates[0], state.ar1 if member.drifts else 0.0
    for i in range(rows):
        age = abs(min(times[i], state.until) - state.time)
        kept, fast, slow = decay(-drift * age), decay(-rates[1] * age), decay(-rates[2] * age)
        sums[0, i] += kept * sums[1, i] + fast * biases[0] + slow * biases[1] + biases[2]
        sums[1, i] = slow * ar1  # it fades as the slow bias does
        mixed[VARIANCE, o, i] += share * (
            drift_variance[0] * (1 - kept**2)
            + drift_variance[1] * (1 - fast**2)
            + drift_variance[2] * (1 - slow**2)
        )
    for i in range(rows):
        sums[1, i] += inverse_transform(sums[0, i], member.transform)
    for i in range(rows):
        # Welford's form: the sum of squares would cancel for an output with a large offset.
        step = sums[1, i] - mixed[VALUE, o, i]
        mixed[VALUE, o, i] += step * (share / total)
        mixed[VARIANCE, o, i] += step * step * (share * (1 - share / total))
