"""The loss that optimizers minimise: minus the log evidence of the labs, with a prior on scales.

The evidence (marginal likelihood) scores each lab as a prediction from the others, with the output
weights integrated out. Two labs at times t, t' with features x, x' have covariance
    k = (1 + d_lin f) sum_i l_i x_i x'_i  +  v (1 + d_rbf f) exp(-sum_i s_i (x_i - x'_i)^2 / 2)
        + fast exp(-|t - t'| / T_fast) + slow exp(-|t - t'| / T_slow) + 1 + noise [same lab]
with f = exp(-|t - t'| / T_drift). Each of l_i and s_i is a product of factors for the tag, the
window and the feature itself. Runs of labs count as independent, so cost is linear in the labs.
"""

from dataclasses import dataclass

import numpy as np

from softsensor.model.windows import Indices
from softsensor.tables import Array
from softsensor.threads import side_by_side
from softsensor.training.runs import (
    HYPERPARAMETERS,
    Hyperparameters,
    Run,
    Scales,
    loss_of,
    slopes_of,
)


@dataclass(frozen=True)
class Hyperprior:
    """Normal priors on the log factors, each as (tag, window, own) deviations."""

    linear: tuple[float, float, float] = (2.0, 2.0, 1.5)
    distance: tuple[float, float, float] | None = (2.0, 2.0, 1.0)  # None: no hidden layer
    hyper: float = 2.0


class Space:
    """The searched vector, in prior deviations: hyperparameters, then each kind of factor."""

    def __init__(
        self, tag: Indices, window: Indices, favoured: Array, hyperprior: Hyperprior
    ) -> None:
        """`favoured` is added to each feature's own log factors."""
        self.tag, self.window = (np.unique(ids, return_inverse=True)[1] for ids in (tag, window))
        self.sizes = [int(self.tag.max()) + 1, int(self.window.max()) + 1, len(tag)]
        self.hidden = hyperprior.distance is not None
        kinds = [
            (hyperprior.linear, -1.0),
            *([(hyperprior.distance, -1.5)] if hyperprior.distance else []),
        ]
        means = [np.log(Hyperparameters())]
        deviations = [np.full(HYPERPARAMETERS, hyperprior.hyper)]
        for spreads, level in kinds:
            means += [np.repeat([0, level], self.sizes[:2]), favoured]
            deviations.append(np.repeat(spreads, self.sizes))
        self.mean, self.deviation = np.concatenate(means), np.concatenate(deviations)

    def __len__(self) -> int:
        return len(self.mean)

    def part(self, kind: int, factor: int) -> slice:
        """Where the linear (0) or distance (1) factors by tag (0), window (1) or own (2) are."""
        start = HYPERPARAMETERS + kind * sum(self.sizes) + sum(self.sizes[:factor])
        return slice(start, start + self.sizes[factor])

    def scales(self, point: Array) -> Scales:
        logs = self.mean + self.deviation * point

        def product(kind: int) -> Array:
            by_tag, by_window, own = (logs[self.part(kind, factor)] for factor in range(3))
            return np.exp(np.minimum(by_tag[self.tag] + by_window[self.window] + own, 12)) / len(
                own
            )

        hyper = Hyperparameters(*np.exp(logs[:HYPERPARAMETERS]).tolist())
        return Scales(hyper, product(0), product(1) if self.hidden else np.zeros(len(self.tag)))

    def chain(self, slopes: Array) -> Array:
        """From slopes against log scales, in their order, to slopes against the searched vector."""
        parts: list[np.ndarray] = [slopes[:HYPERPARAMETERS]]
        for own in slopes[HYPERPARAMETERS:].reshape(2, -1)[: 1 + self.hidden]:
            parts += [np.bincount(self.tag, own), np.bincount(self.window, own), own]
        return np.concatenate(parts) * self.deviation


class Evidence:
    def __init__(
        self, space: Space, x: np.ndarray, t: Array, y: Array, noisiness: Array, run_labs: int
    ) -> None:
        """`noisiness` multiplies each lab's noise variance."""
        self.space = space
        runs = np.array_split(np.arange(len(y)), -(-len(y) // run_labs))
        self._runs = [Run.of(x[rows], t[rows], y[rows], noisiness[rows]) for rows in runs]

    def fit(self, point: Array) -> float:
        """The loss without its prior."""
        scales = self.space.scales(point)
        loss = sum(side_by_side(lambda run: loss_of(run, scales), self._runs))
        return loss if np.isfinite(loss) else np.inf

    def loss_and_gradient(self, point: Array) -> tuple[float, Array]:
        scales, prior = self.space.scales(point), 0.5 * float(point @ point)

        def both(run: Run) -> tuple[float, Array]:
            loss, slopes = loss_of(run, scales), np.zeros(HYPERPARAMETERS + 2 * run.x.shape[1])
            slopes_of(run, scales, slopes)
            return loss, slopes

        losses, slopes = zip(*side_by_side(both, self._runs), strict=True)
        if not np.isfinite(loss := prior + sum(losses)):
            return 1e6 * (1 + prior), 1e6 * point  # back towards the prior
        return loss, point + self.space.chain(np.sum(slopes, axis=0))

    def left_out_errors(self, point: Array) -> Array:
        """Each lab's, in deviations."""
        scales, errors = self.space.scales(point), []
        for run in self._runs:
            if np.isfinite(loss_of(run, scales)):
                errors.append(run.alpha / np.linalg.norm(np.tril(run.whitener), axis=0))
            else:
                errors.append(np.zeros(len(run.y)))
        return np.concatenate(errors)
