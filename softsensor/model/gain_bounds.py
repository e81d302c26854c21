"""Hold some weights inside linear bounds: the most probable weights that obey them.

With m and P the unbounded mean and covariance, and L L' the covariance of the bounded weights,
    minimise |z|^2  subject to  A (m + L z) <= b
is Lawson and Hanson's least-distance problem. The other weights follow by their covariance.
"""

from dataclasses import dataclass

import numpy as np

from softsensor.formats.codec import stored
from softsensor.model.windows import Indices
from softsensor.tables import Array

TOLERANCE = 1e-7  # of the largest limit; the limits are drawn in by far more


@stored("gain_bounds")
@dataclass(frozen=True, eq=False)
class GainBounds:
    terms: Indices  # the weights that are bounded
    matrix: Array  # A
    limits: Array  # b
    inside: Array  # weights that obey them

    def project(self, mean: Array, covariance: Array) -> Array:
        from scipy.optimize import nnls

        terms, matrix, limits = self.terms, self.matrix, self.limits
        own, slack = mean[terms], TOLERANCE * (1 + np.abs(limits).max())
        if (excess := matrix @ own - limits).max() <= 0:
            return mean
        variances, axes = np.linalg.eigh(covariance[np.ix_(terms, terms)])
        stds = np.sqrt(np.maximum(variances, 1e-12 * variances.max() + 1e-100))
        rows = -matrix @ (axes * stds)
        sizes = np.linalg.norm(rows, axis=1)
        distances = (excess - 0.1 * slack) / sizes
        unit, target = max(distances.max(), 1e-100), np.r_[0 * own, 1]
        system = np.vstack([rows.T / sizes, distances / unit])
        try:
            left = system @ nnls(system, target, maxiter=30 * len(limits))[0] - target
            wanted = own + axes @ (stds * left[:-1]) * (unit / max(-left[-1], 1e-100))
        except RuntimeError:
            wanted = own
        # Whatever rounding has done, go from inside towards that only as far as the bounds allow.
        room, used = limits + slack - matrix @ self.inside, matrix @ (wanted - self.inside)
        share = (room[used > room] / used[used > room]).min(initial=1.0)
        wanted = self.inside + share * (wanted - self.inside)
        found = mean + covariance[:, terms] @ (axes @ ((wanted - own) @ axes / stds**2))
        found[terms] = wanted
        return found
