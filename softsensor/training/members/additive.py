"""A member that adds up a bent line for each of a few features, and so cannot extrapolate.

Each line is a sum of ramps between quantiles of its feature. It follows thresholds, and a wild
reading moves it no further than the most extreme lab did.
"""

import numpy as np

from softsensor.model.member import Member
from softsensor.tables import Array
from softsensor.training.evidence import Hyperprior, Space
from softsensor.training.members.kind import Fitting

QUANTILES = np.array([0.0, 0.04, 0.15, 0.35, 0.65, 0.85, 0.96, 1.0])
CARRIED = 0.4  # of each lab, taken from the next
FEATURES, ROUNDS, STEP, EFFORT = 14, 150, 0.15, 0.4
HYPERPRIOR = Hyperprior(linear=(1.0, 1.0, 0.7), distance=None)


class Additive:
    name = "additive"

    def fit(self, fitting: Fitting) -> Member:
        labs, transform = fitting.recent, fitting.transform
        knots = np.quantile(labs.x, QUANTILES, axis=0)  # (knots, features)
        low, high = knots[:-1].T.ravel(), knots[1:].T.ravel()
        feature = np.repeat(np.arange(knots.shape[1]), len(knots) - 1)
        sizes = np.where(high - low > 1e-6, high - low, np.inf)
        ramps = (labs.x[:, feature].clip(low, high) - (low + high) / 2) / sizes
        best = _boosted(ramps, labs.values, 1 / fitting.noisiness, feature)[:FEATURES]
        kept = np.flatnonzero(np.isin(feature, best) & np.isfinite(sizes))
        space = Space(feature[kept], 0 * kept, np.zeros(len(kept)), HYPERPRIOR)
        problem = fitting.posed(space, 2 * ramps[:, kept], EFFORT)
        scales = problem.space.scales(fitting.tune(self.name, problem, None))
        scales = scales._replace(linear=scales.linear * (2 / sizes[kept]) ** 2)
        prior = fitting.prior(scales, np.arange(len(kept)), 0)
        clips = np.array([low, high])[:, kept]
        return Member(self.name, feature[kept], None, transform, prior, clips=clips)


def _boosted(ramps: Array, y: Array, weights: Array, feature: np.ndarray) -> np.ndarray:
    """The features, by how much boosting on single ramps gains from each. Labs and ramps are partly
    differenced first, so that drift does not pass for the effect of a slow tag."""
    table = np.c_[ramps, y]
    table = table[1:] - CARRIED * table[:-1]
    table = (table - table.mean(axis=0)) * np.minimum(weights[1:], weights[:-1])[:, None] ** 0.5
    x, left = table[:, :-1].astype(np.float32), table[:, -1].astype(np.float32)
    sizes, gains = (x * x).sum(axis=0) + 0.5, np.zeros(feature[-1] + 1)
    for _ in range(ROUNDS):
        pulls = left @ x
        best = int((pulls**2 / sizes).argmax())
        left -= STEP * pulls[best] / sizes[best] * x[:, best]
        gains[feature[best]] += pulls[best] ** 2 / sizes[best]
    return np.argsort(-gains, kind="stable")
