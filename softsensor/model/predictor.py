"""Evaluate every output for a block of window features, in a handful of calls."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from softsensor.model.compiled import compiled
from softsensor.model.correction import BIAS, GAINS, MOST_GAINS, REGIME
from softsensor.model.grades import Grade
from softsensor.model.kernels import decay
from softsensor.model.layer import Stack, evaluate
from softsensor.model.member import multiplied
from softsensor.model.output import OutputModel
from softsensor.model.rls import BIASES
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
# Each term is its feature, held between `low` and `high`, less `middle`.
TERM = np.dtype(
    [("column", np.uint64), *((x, float) for x in ("low", "high", "middle", "steady", "drifting"))]
)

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


class Estimates(NamedTuple):
    """Each is (rows, outputs)."""

    values: Array
    variances: Array  # that the members' disagreement and ageing add to the usual error
    correction_variances: Array
    in_regime: Array  # 1 at the new operating point, or else 0


class _Layout:
    """All that learning leaves as it is."""

    def __init__(self, models: Sequence[OutputModel]) -> None:
        self.owners = [(model.members, model.bounds, model.drift_variance) for model in models]
        each = [(o, k, x) for o, model in enumerate(models) for k, x in enumerate(model.members)]
        layers = {x.layer.key: x.layer for *_, x in each if x.layer}
        places = {key: place for place, key in enumerate(layers)}
        self.stack, self.rows = Stack([*layers.values()]), dict[tuple[int, int], int]()
        self.stack.check(len(models[0].structure.free))
        each.sort(key=lambda item: places[item[2].layer.key] if item[2].layer else -1)
        self.members, first = np.zeros(len(each), MEMBER), 0
        self.terms = np.zeros(sum(len(x.linear) for *_, x in each), TERM)
        for row, (o, k, member) in enumerate(each):
            own = self.terms[first : (last := first + len(member.linear))]
            own["column"], (own["low"], own["high"], own["middle"]) = member.linear, member.limits
            self.members[row] = (
                o, places[member.layer.key] if member.layer else -1, first, last, member.rates,
                models[o].drift_variance[k], member.transform.numbers, member.drifts, 0, 0,
            )  # fmt: skip
            self.rows[o, k], first = row, last

    def fits(self, models: Sequence[OutputModel]) -> bool:
        return len(models) == len(self.owners) and all(
            model.members is members and model.bounds is bounds and model.drift_variance is drift
            for model, (members, bounds, drift) in zip(models, self.owners, strict=True)
        )


class Predictor:
    """Predicting changes nothing. Call `serve` when a model has learned."""

    def __init__(self, models: Sequence[OutputModel]) -> None:
        self.models, self._until = list(models), [np.inf] * len(models)
        self._lay_out()

    def _lay_out(self) -> None:
        models, features = self.models, len(self.models[0].structure.free)
        self._layout = layout = _Layout(models)
        self._hidden = np.zeros((len(layout.members), 2, layout.stack.units))
        self._states = np.zeros(len(models), STATE)
        gains = max(len(x.gain_inputs) * (not x.state.correction.is_idle) for x in models)
        self._tables = np.zeros((len(models), GATE + 1 + gains, features + 1))
        grades = max(len(x.state.grades.known) + 1 if x.state.grades else 0 for x in models)
        self._grades = np.zeros((len(models), grades, 1 + len(Grade._fields)))
        # The first arguments of `estimate`.
        self.parts = (
            layout.stack.layers, layout.stack.entries, layout.stack.projections, layout.members,
            layout.terms, self._hidden, self._states, self._tables, self._grades,
        )  # fmt: skip
        for index, model in enumerate(models):
            self._tables[index, LOW : HIGH + 1, 1:] = model.bounds
            self._load(index)

    def serve(self, index: int, model: OutputModel, until: float = np.inf) -> None:
        """Put this model in an output's place. Nothing in it fades after the time `until`."""
        if model is self.models[index] and until == self._until[index]:
            return
        self.models[index], self._until[index], state = model, until, model.state
        gains = 0 if state.correction.is_idle else len(model.gain_inputs)
        grades = len(state.grades.known) + 1 if state.grades else 0
        has_room = GATE + gains < self._tables.shape[1] and grades <= self._grades.shape[1]
        if has_room and self._layout.fits(self.models):
            self._load(index)
        else:
            self._lay_out()

    def _load(self, index: int) -> None:
        model, layout = self.models[index], self._layout
        state, correction = model.state, model.state.correction
        for k, (member, share) in enumerate(zip(model.members, model.shares.tolist(), strict=True)):
            row, mean = layout.rows[index, k], state.weights[k].mean
            _load(layout.members, layout.terms, self._hidden, row, share, mean, *member.matrices)
        grade = model.structure.grade if state.grades else -1
        numbers = state.time, self._until[index], state.ar1.correction, state.fixed_gains, grade
        _note(
            self._states, index, *numbers, model.structure.slope(state.centre), correction.is_idle
        )
        if state.grades:
            self._grades[index] = state.grades.table(self._grades.shape[1])
        record, table, size = self._states[index], self._tables[index], len(correction.mean)
        if correction.is_idle:
            table[SHIFT : GATE + 1] = 0
            return
        record["gains"], record["mean"][:size] = size - GAINS, correction.mean
        record["change"][:size] = correction.mean - correction.before
        record["change"][REGIME] = 0  # the tags themselves say when that is over
        record["seen_at"] = correction.seen_at
        record["shown_for"] = max(correction.seen_at - correction.changed_at, 1e-9)
        record["covariance"][:size, :size] = correction.covariance
        table[SHIFT, 1:], table[GATE] = correction.shift, model.gate(correction.shift)
        table[GATE + 1 :, 1:][: size - GAINS] = model.gain_inputs

    def predict(self, times: Array, x: Array, only: int | None = None) -> Estimates:
        """With `only`, the result has just that output."""
        if x.shape != (len(times), features := self._tables.shape[2] - 1):
            raise ValueError(f"expected {len(times)} rows of {features} features")
        out = np.empty((len(Estimates._fields), len(x), len(self.models)))
        parts, members = self.parts, self._layout.members
        if only is not None:
            members = members.copy()
            members["share"] *= members["output"] == only
            parts = *parts[:3], members, *parts[4:]
        _predict(parts, np.ascontiguousarray(times, float), np.ascontiguousarray(x, float), out)
        return Estimates(*(out if only is None else out[:, :, only : only + 1]))


@compiled
def _note(
    states: Any, index: int, time: float, until: float, ar1: float, fixed_gains: bool,
    grade: int, grade_slope: float, is_idle: bool,
) -> None:  # fmt: skip
    state = states[index]
    state.time, state.until, state.ar1, state.fixed_gains = time, until, ar1, fixed_gains
    state.grade, state.grade_slope, state.is_idle = grade, grade_slope, is_idle


@compiled
def _load(
    members: Any, terms: Any, hidden: Array, row: int, share: float, mean: Array,
    mixing: Array, whitener: Array,
) -> None:  # fmt: skip
    """Turn a member's weights into those on its features and on its raw units."""
    member = members[row]
    member.share, parts = share, 2 if member.drifts else 1
    count = (len(mean) - BIASES) // parts
    linear = mixing.shape[1] if len(mixing) else member.last - member.first
    for k in range(BIASES):
        member.biases[k] = mean[len(mean) - BIASES + k]
    for part in range(parts if share else 0):
        own = mean[part * count : (part + 1) * count]
        on_features, on_units = multiplied(mixing, own[:linear]), multiplied(whitener, own[linear:])
        for u in range(len(on_units)):
            hidden[row, part, u] = on_units[u]
        for c in range(len(on_features)):
            if part:
                terms[member.first + c].drifting = on_features[c]
            else:
                terms[member.first + c].steady = on_features[c]


@compiled
def _predict(parts: Any, times: Array, x: Array, out: Array) -> None:
    for first in range(0, len(x), TILE_ROWS):
        features = np.empty((x.shape[1], min(len(x) - first, TILE_ROWS)))
        for i in range(features.shape[1]):
            for f in range(len(features)):
                features[f, i] = x[first + i, f]
        found = estimate(*parts, times[first:], features)  # type: ignore[call-arg]
        for part in range(len(out)):
            for o in range(found.shape[1]):
                for i in range(found.shape[2]):
                    out[part, first + i, o] = found[part, o, i]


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
