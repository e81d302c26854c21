"""Lay the models of all outputs out in a few arrays, and evaluate them on window features."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from softsensor.model.bank import FEATURE, whitener_of
from softsensor.model.compiled import compiled, in_place
from softsensor.model.correction import GAINS, REGIME
from softsensor.model.estimation import (
    GATE,
    HIGH,
    LOW,
    MEMBER,
    SHIFT,
    STATE,
    TERM,
    TILE_ROWS,
    estimate,
)
from softsensor.model.grades import Grade
from softsensor.model.layer import Stack
from softsensor.model.output import OutputModel
from softsensor.model.rls import BIASES
from softsensor.tables import Array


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
        self.stack = models[0].bank.stack
        if [*layers.values()] != [x.layer for x in models[0].members if x.layer]:
            self.stack = Stack([*layers.values()])
        self.stack.check(len(models[0].structure.free))
        each.sort(key=lambda item: places[item[2].layer.key] if item[2].layer else -1)
        features = np.concatenate([model.bank.features for model in models])
        self.members, self.terms = np.zeros(len(each), MEMBER), np.zeros(len(features), TERM)
        self.terms[list(FEATURE.names or ())] = features
        # By output: where its terms start, and the row of each of its members.
        self.starts = [0, *accumulate(len(model.bank.features) for model in models)]
        self.rows = [np.zeros(len(model.members), np.int64) for model in models]
        for row, (o, k, member) in enumerate(each):
            first = self.starts[o] + models[o].bank.slots["first_feature"][k]
            self.members[row] = (
                o, places[member.layer.key] if member.layer else -1, first,
                first + len(member.linear), member.rates, models[o].drift_variance[k],
                member.transform.numbers, member.drifts, 0, 0,
            )  # fmt: skip
            self.rows[o][k] = row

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
        bank, terms = model.bank, layout.terms[layout.starts[index] :]
        _load(
            bank.slots, bank.entries, bank.whiteners, state.weights.mean, model.shares,
            layout.rows[index], layout.members, terms, self._hidden,
        )  # fmt: skip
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


@in_place
def _note(
    states: Any, index: int, time: float, until: float, ar1: float, fixed_gains: bool,
    grade: int, grade_slope: float, is_idle: bool,
) -> None:  # fmt: skip
    state = states[index]
    state.time, state.until, state.ar1, state.fixed_gains = time, until, ar1, fixed_gains
    state.grade, state.grade_slope, state.is_idle = grade, grade_slope, is_idle


@compiled
def _load(
    slots: Any, entries: Any, whiteners: Array, mean: Array, shares: Array, rows: Any,
    members: Any, terms: Any, hidden: Array,
) -> None:  # fmt: skip
    """Turn each member's weights into those on its features and on its raw units."""
    for k, slot in enumerate(slots):
        member, own = members[rows[k]], mean[slot.first : slot.last]
        member.share = shares[k]
        if not member.share:
            continue
        for b in range(BIASES):
            member.biases[b] = own[len(own) - BIASES + b]
        for term in terms[slot.first_feature : slot.last_feature]:
            term.steady = term.drifting = 0.0
        for entry in entries[slot.first_entry : slot.last_entry]:
            terms[entry.feature].steady += entry.factor * own[entry.input]
            if slot.drifts:
                terms[entry.feature].drifting += entry.factor * own[slot.terms + entry.input]
        for part in range(1 + slot.drifts):
            units = own[part * slot.terms :][slot.linear_terms : slot.terms]
            units = whitener_of(slot, whiteners) @ units if slot.whitener >= 0 else units
            for u in range(len(units)):
                hidden[rows[k], part, u] = units[u]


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
