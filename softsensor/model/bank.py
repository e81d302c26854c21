"""An output's members in a few arrays, so that each step of a lab takes one compiled call."""

from functools import cached_property
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from softsensor.model.compiled import compiled, in_place
from softsensor.model.layer import ENTRY, Stack, evaluate
from softsensor.model.member import Member
from softsensor.model.rls import BIASES, JointWeights, fading, triangle_size, update
from softsensor.model.transform import inverse_transform
from softsensor.tables import Array

# Where a member's parts start and end: its weights, their triangle, its rows of the features and
# of the mixing, and its whitener. Without a layer or a whitener, that is -1.
_PLACES = """first last triangle first_feature last_feature first_entry last_entry layer whitener
    linear_terms terms"""
SLOT = np.dtype(
    [
        *((name, np.int64) for name in _PLACES.split()),
        ("drifts", np.bool_), ("noise", float), ("forgetting", float), ("transform", float, 6),
    ]
)  # fmt: skip
# A feature that linear terms use. They see it held between `low` and `high`, less `middle`.
FEATURE = np.dtype([("column", np.uint64), ("low", float), ("high", float), ("middle", float)])

_banks: WeakValueDictionary[tuple[Member, ...], "Bank"] = WeakValueDictionary()


class Bank:
    @classmethod
    def of(cls, members: tuple[Member, ...]) -> "Bank":
        """Models that differ only in what they have learned share one."""
        return _banks.get(members) or _banks.setdefault(members, cls(members))

    def __init__(self, members: tuple[Member, ...]) -> None:
        self.members, self.sizes = members, tuple(len(x.prior.variance) for x in members)
        self.stack = Stack([member.layer for member in members if member.layer])
        self.slots = np.zeros(len(members), SLOT)
        self.features = np.zeros(sum(len(member.linear) for member in members), FEATURE)
        entries, whiteners = [], [np.zeros(0)]
        first = triangle = feature = entry = layer = 0
        for k, (member, size) in enumerate(zip(members, self.sizes, strict=True)):
            own = self.features[feature : feature + len(member.linear)]
            own["column"], (own["low"], own["high"], own["middle"]) = member.linear, member.limits
            entries.append(_entries(member, feature))
            whitener = member.layer.whitener if member.layer else None
            self.slots[k] = (
                first, first + size, triangle, feature, feature + len(own),
                entry, entry + len(entries[-1]), layer if member.layer else -1,
                -1 if whitener is None else sum(map(len, whiteners)),
                member.linear_terms, member.terms, member.drifts, member.prior.noise,
                member.prior.forgetting, member.transform.numbers,
            )  # fmt: skip
            whiteners += [] if whitener is None else [whitener.ravel()]
            first, triangle = first + size, triangle + triangle_size(size)
            feature, entry = feature + len(own), entry + len(entries[-1])
            layer += bool(member.layer)
        self.entries, self.whiteners = np.concatenate(entries), np.concatenate(whiteners)
        self._needed = max(member.linear.max(initial=-1) for member in members) + 1
        self._variance = np.concatenate([member.prior.variance for member in members])
        self._rate = np.concatenate([member.prior.rate for member in members])
        self._transforms = [member.transform for member in members]
        self.scales = np.array([each.scale for each in self._transforms])
        self.rates = np.array([member.rates for member in members])

    @cached_property
    def _bias_rate(self) -> Array:
        """For fixed gains: only the biases fade."""
        lasts = self.slots["last"].repeat(self.sizes)
        return self._rate * (lasts - np.arange(len(lasts)) <= BIASES)

    def basis(self, x: Array) -> Array:
        """(rows, features) to (rows, the weights of all members)."""
        stack = self.stack
        stack.check(x.shape[1])
        if x.shape[1] < self._needed:
            raise ValueError(f"the members need {self._needed} features, not {x.shape[1]}")
        out = np.zeros((len(x), len(self._rate)))
        _basis(
            self.slots, self.features, self.entries, self.whiteners, stack.layers, stack.entries,
            stack.projections, np.ascontiguousarray(x, float), out,
        )  # fmt: skip
        return out

    def bases(self, x: Array) -> list[Array]:
        """Each member's part of `basis`."""
        return self.split(self.basis(x))

    def split(self, joint: Array) -> list[Array]:
        return np.split(joint, self.slots["first"][1:], axis=-1)

    def predict(
        self, mean: Array, phi: Array, elapsed: float, bias: float, fixed_gains: bool
    ) -> Array:
        """Each member's value, this long after its last lab. `bias` is a grade's."""
        out, rate = np.empty(len(self.sizes)), self._bias_rate if fixed_gains else self._rate
        _predict(self.slots, rate, mean, phi, elapsed, bias, out)
        return out

    def learn(
        self, weights: JointWeights, phi: Array, elapsed: float, value: float, bias: float,
        censored: int, usual_error: float, fixed_gains: bool, overwrite: bool,
    ) -> JointWeights:  # fmt: skip
        """The weights after a lab: `weights` themselves, changed, if it may `overwrite`."""
        targets = np.array([x.forward(value) - bias / x.scale for x in self._transforms])
        before = weights.triangles
        if not overwrite:
            free = None if weights.unbounded is None else weights.unbounded.copy()
            room = before.copy() if fixed_gains else np.empty(len(before))
            weights = JointWeights(weights.sizes, weights.mean.copy(), room, free)
        if fixed_gains:
            for member, own, part, y in zip(
                self.members, weights, self.split(phi), targets.tolist(), strict=True
            ):
                own.learn_biases(member.prior, part, elapsed, y, censored, usual_error)
            return weights
        _learn(
            self.slots, self._variance, self._rate, weights.estimate, before, weights.triangles,
            phi, elapsed, targets, censored, usual_error,
        )  # fmt: skip
        for k, member in enumerate(() if weights.unbounded is None else self.members):
            weights[k].keep_within(member.prior.bounds)
        return weights

    def add_slopes(self, weights: Array, factors: Array, slopes: Array) -> None:
        """Add to each feature's slope what these weights give it, leaving out ramps."""
        _add_slopes(self.slots, self.features, self.entries, weights, factors, slopes)


def _entries(member: Member, first_feature: int) -> np.ndarray:
    """The factors of its mixing that are not zero. Each "input" is a linear term."""
    mixing = np.eye(len(member.linear)) if member.mixing is None else member.mixing
    rows, terms = mixing.nonzero()
    entries = np.empty(len(rows), ENTRY)
    entries["feature"], entries["input"] = rows + first_feature, terms
    entries["factor"] = mixing[rows, terms]
    return entries


@compiled
def whitener_of(slot: Any, whiteners: Array) -> Array:
    units = slot.terms - slot.linear_terms
    return whiteners[slot.whitener :][: units * units].reshape(units, units)


@compiled
def _basis(
    slots: Any, features: Any, entries: Any, whiteners: Array,
    layers: Any, layer_entries: Any, projections: Array, x: Array, out: Array,
) -> None:  # fmt: skip
    columns = np.ascontiguousarray(x.T)
    for slot in slots:
        hidden = np.empty((slot.terms - slot.linear_terms, len(x)))
        if slot.layer >= 0 and len(x):
            evaluate(layers[slot.layer], layer_entries, projections, columns, hidden)
            if slot.whitener >= 0:
                hidden = whitener_of(slot, whiteners).T @ hidden
        _fill_in(slot, features, entries, x, hidden, out)


@in_place
def _fill_in(slot: Any, features: Any, entries: Any, x: Array, hidden: Array, out: Array) -> None:
    for i in range(len(x)):
        own = out[i, slot.first : slot.last]
        for entry in entries[slot.first_entry : slot.last_entry]:
            used = features[entry.feature]
            seen = min(max(x[i, used.column], used.low), used.high) - used.middle
            own[entry.input] += entry.factor * seen
        for u in range(len(hidden)):
            own[slot.linear_terms + u] = hidden[u, i]
        for c in range(slot.terms if slot.drifts else 0):
            own[slot.terms + c] = own[c]
        for c in range(len(own) - BIASES, len(own)):
            own[c] = 1.0


@compiled
def _predict(
    slots: Any, rate: Array, mean: Array, phi: Array, elapsed: float, bias: float, out: Array
) -> None:
    fade = fading(rate, elapsed)
    for k, slot in enumerate(slots):
        total = bias / slot.transform[1]
        for i in range(np.uint64(slot.first), np.uint64(slot.last)):
            total += mean[i] * phi[i] * fade[i]
        out[k] = inverse_transform(total, slot.transform)


@in_place
def _learn(
    slots: Any, variance: Array, rate: Array, mean: Array, before: Array, after: Array,
    phi: Array, elapsed: float, targets: Array, censored: int, usual_error: float,
) -> None:  # fmt: skip
    for k, slot in enumerate(slots):
        own = slice(slot.first, slot.last)
        update(
            mean[own], before[slot.triangle :], after[slot.triangle :], variance[own], rate[own],
            slot.noise, slot.forgetting, phi[own], elapsed, targets[k], censored, usual_error,
        )  # fmt: skip


@in_place
def _add_slopes(
    slots: Any, features: Any, entries: Any, weights: Array, factors: Array, slopes: Array
) -> None:
    for k, slot in enumerate(slots):
        for entry in entries[slot.first_entry : slot.last_entry if factors[k] else 0]:
            used, place = features[entry.feature], slot.first + entry.input
            weight = weights[place] + (weights[place + slot.terms] if slot.drifts else 0.0)
            slopes[used.column] += (
                factors[k] * entry.factor * weight if np.isinf(used.high) else 0.0
            )
