"""A small Kalman filter on top of the members, which takes up sudden changes in a few labs.

    value = members(clip(x - g shift)) + w' [1, g, d, z]

It is zero, with zero variance, until labs show a change; the members keep what they know meanwhile.
    1   a bias, for a step in the quality or an offset in a transmitter
    g   1 while the tags are nearer to a new operating point, far from the trained range, than to
        that range. The members then see the tags less the `shift` between the two
    d   the deviation that imputed tags add, so this weight applies only while they are imputed
    z   one input for each tag that matters most, for a change in its gain

A change that the labs show may be an upset that is over by the time that they are reported. If they
have shown it for a time D, then at a time h after the last of them it counts for 1 / (1 + (h/D)^4).
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from softsensor.formats.codec import stored
from softsensor.tables import Array

BIAS, REGIME, IMPUTED, GAINS = range(4)  # where the weights start
MOST_GAINS = 12
SETTLED_LABS = 10  # after which a further change is a new one


@stored("correction")
@dataclass(frozen=True, eq=False)
class Correction:
    mean: Array
    covariance: Array
    shift: Array  # (features,)
    before: Array  # the weights before the latest change
    changed_at: float = -np.inf  # when that change began
    labs_since: int = SETTLED_LABS  # learned since the correction was last opened
    seen_at: float = 0.0  # the sample time of the last lab that it learned
    # For g = 0 and g = 1: whether a lab there has been close, since the last change.
    confirmed: tuple[bool, bool] = (True, False)
    imputed_at: float = 0.0  # the sample time of the last lab with imputed tags
    imputed_memory: float = 1.0  # and the time constant of their error

    @classmethod
    def none(cls, features: int, gains: int) -> "Correction":
        covariance = np.zeros((GAINS + gains,) * 2)
        covariance[IMPUTED, IMPUTED] = 1
        return cls(np.zeros(GAINS + gains), covariance, np.zeros(features), np.zeros(GAINS + gains))

    def resized(self, gains: int) -> "Correction":
        added = (0, GAINS + gains - len(self.mean))
        return replace(
            self,
            mean=np.pad(self.mean, added),
            before=np.pad(self.before, added),
            covariance=np.pad(self.covariance, added),
        )

    @cached_property
    def is_idle(self) -> bool:
        return not (self.covariance[BIAS, BIAS] or self.covariance[REGIME, REGIME])

    def variance(self, phi: Array) -> float:
        return max(float(phi.dot(self.covariance).dot(phi)), 0.0)

    def widened(self, added: Array) -> "Correction":
        return replace(self, covariance=self.covariance + np.diag(added))

    def changing(self, since: float, phi: Array, error: float) -> "Correction":
        """An error soon after a change is part of it, unless it is far larger."""
        if self.labs_since < SETTLED_LABS and abs(error) < 2 * abs(phi @ (self.mean - self.before)):
            return replace(self, labs_since=0)
        return replace(self, before=self.mean, changed_at=since, labs_since=0)

    def faded(self, weight: int, kept: float, prior: float) -> "Correction":
        """Keep this share of one weight, and let it return towards its prior variance."""
        factors = np.ones(len(self.mean))
        factors[weight] = kept
        covariance = self.covariance * np.outer(factors, factors)
        covariance[weight, weight] += prior * (1 - kept**2)
        return replace(self, mean=self.mean * factors, covariance=covariance)

    def with_gains_known(self) -> "Correction":
        if not self.covariance[GAINS:].any():
            return self
        kept = np.arange(len(self.mean)) < GAINS
        before = np.where(kept, self.before, self.mean)
        return replace(self, covariance=self.covariance * np.outer(kept, kept), before=before)

    def learned(self, time: float, phi: Array, error: float, noise: float) -> "Correction":
        cross = self.covariance @ phi
        size = max(float(cross @ phi), 0.0) + noise
        mean = self.mean + cross * (error / size)
        covariance = self.covariance - np.outer(cross, cross) / size
        return replace(
            self, mean=mean, covariance=covariance, seen_at=time, labs_since=self.labs_since + 1
        )
