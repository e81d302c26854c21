"""The terms through which a bounded input reaches an output, and the bounds on their weights.

Each window of the input has a weight, and so has each of three ramps across its trained range,
which let the response bend. The settled gain on a ramp is the windows' weights plus the ramp's own.
If a bound has one sign then so has each weight, and no part of a step response goes the other way.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import block_diag

from softsensor.model.gain_bounds import GainBounds
from softsensor.model.member import Member
from softsensor.model.structure import BoundedInput, Structure
from softsensor.model.windows import Indices
from softsensor.tables import Array

KNOTS = np.array([0, 0.3, 0.7, 1])  # quantiles of the input at the labs
RAMPS = len(KNOTS) - 1
RAMP_SHARE = 0.1  # of the input's prior variance
MARGIN = 1e-3  # of a unit on a member's scale, or of the bound; a gain stays this far inside


def _bends(each: BoundedInput, curved: bool) -> bool:
    return curved and each.low < each.high


def gain_bounds(
    inputs: Sequence[BoundedInput], first: int, scale: float, curved: bool
) -> GainBounds | None:
    """For weights from number `first` on, of a member whose output has this scale."""
    blocks, limits, inside = [], [], []
    for each in inputs:
        windows, ramps = len(each.features), RAMPS * _bends(each, curved)
        low, high = each.low / scale, each.high / scale
        nearest = float(np.clip(0, low, high))
        margin = min(MARGIN * max(abs(nearest), 1), (high - low) / 4)
        sums = np.c_[np.ones((ramps + 1, windows)), np.eye(ramps + 1, ramps)]
        sign = -1 if low >= 0 else 1 if high <= 0 else 0
        signs = sign * np.eye(windows + ramps)[: (windows + ramps) * abs(sign)]
        rows = np.vstack([sums, -sums, signs])
        ends = np.repeat([high - margin, -low - margin, 0], [len(sums), len(sums), len(signs)])
        blocks.append(rows[np.isfinite(ends)])
        limits.append(ends[np.isfinite(ends)])
        room = min(margin + 0.1 * max(abs(nearest), 1), (high - low) / 2)
        total = float(np.clip(0, low + room, max(high - room, low + room)))
        inside += [total / windows] * windows + [-sign * (room - margin) / 2] * ramps
    if not sum(map(len, limits)):
        return None
    terms = first + np.arange(len(inside))
    return GainBounds(terms, block_diag(*blocks), np.concatenate(limits), np.array(inside))


@dataclass(frozen=True)
class Terms:
    """The fields are as in `Member`; `variance` is on the scale of the output's transform."""

    inputs: tuple[BoundedInput, ...]
    curved: bool
    linear: Indices
    mixing: Array
    clips: Array
    variance: Array

    @classmethod
    def of(cls, structure: Structure, x: Array, weights: Array, variances: Array) -> "Terms":
        """`weights` and `variances` have an entry for each window of each bounded input."""
        curved, first = not structure.sample_window, 0
        linear, mixing = [np.zeros(0, np.int64)], [np.zeros((0, 0))]
        clips, variance = [np.zeros((2, 0))], [np.zeros(0)]
        for each in structure.bounded:
            own = slice(first, first := first + len(each.features))
            prior = np.maximum(variances[own], weights[own] ** 2)
            linear.append(each.features)
            mixing.append(np.eye(len(prior)))
            clips.append(_straight(len(prior)))
            variance.append(prior)
            if _bends(each, curved):
                sizes = np.abs(weights[own])
                used = sizes >= 0.1 * sizes.max()
                shares = (sizes[used] + 1e-300) / (sizes[used] + 1e-300).sum()
                knots = np.quantile(x[:, each.features[used]] @ shares, KNOTS)
                linear.append(np.tile(each.features[used], RAMPS))
                mixing.append(np.kron(np.eye(RAMPS), shares[:, None]))
                clips.append(np.repeat([knots[:-1], knots[1:]], len(shares), axis=1))
                variance.append(np.full(RAMPS, RAMP_SHARE * (prior.sum() + sizes.sum() ** 2)))
        parts = np.concatenate(linear), block_diag(*mixing), np.hstack(clips)
        return cls(structure.bounded, curved, *parts, np.concatenate(variance))

    def added_to(self, member: Member) -> Member:
        """These weights are steady: their drifting part has no variance."""
        if not self.inputs:
            return member
        prior, scale, first = member.prior, member.transform.scale, member.linear_terms
        own, places = self.variance / scale**2, np.full(len(self.variance), first)
        rates = 0 * own
        if member.drifts:
            places = np.r_[places, places + member.terms]
            own, rates = np.r_[own, rates], np.r_[rates, rates + member.rates[0]]
        variance = np.insert(prior.variance, places, own)
        variance[-1] += self.variance.sum() / scale**2  # the inputs' means are not quite zero
        bounds = gain_bounds(self.inputs, first, scale, self.curved)
        count = len(member.linear)
        return replace(
            member,
            linear=np.r_[member.linear, self.linear],
            mixing=block_diag(
                np.eye(count) if member.mixing is None else member.mixing, self.mixing
            ),
            clips=np.hstack(
                [_straight(count) if member.clips is None else member.clips, self.clips]
            ),
            prior=replace(
                prior, variance=variance, rate=np.insert(prior.rate, places, rates), bounds=bounds
            ),
        )


def _straight(count: int) -> Array:
    return np.tile([[-np.inf], [np.inf]], count)
