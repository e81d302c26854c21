"""Score a whole population of networks at once, in single precision.

This is nearly all the work of a search over weights. One matrix product gives q = -r^2 / 2 for
every unit of every network, for as many labs as stay in a core's own cache.
"""

import numpy as np

from softsensor.model.compiled import compiled
from softsensor.model.kernels import KERNELS, Kernel, activate
from softsensor.model.windows import Indices
from softsensor.tables import Array
from softsensor.training.classic.solving import Batch

BLOCK_LABS = 256
CACHE_NUMBERS = 60_000
Single = np.float32


class Scorer:
    def __init__(self, batch: Batch, linear: Indices, kernel: Kernel) -> None:
        x, self._kernel, self._linear = batch.x, kernel, len(linear)
        # One column a lab: [1, |x|^2, x], then what the error holds besides the hidden layer.
        self._lifted = np.array([np.ones(len(x)), (x**2).sum(axis=1), *x.T], Single)
        self._direct = np.array([*x.T[linear], np.ones(len(x)), *batch.y.T], Single)

    def squared_errors(self, centres: Array, widths: Array, weights: Array) -> Array:
        """Summed for each network. The shapes are (networks, units, inputs), (networks, units
        or 1) and (networks, terms, outputs)."""
        (networks, units, _), first, outputs = centres.shape, self._linear, weights.shape[2]
        projection = np.empty((networks, units, len(self._lifted)), Single)
        projection[..., 0] = -0.5 * np.einsum("nui,nui->nu", centres, centres)
        projection[..., 1], projection[..., 2:] = -0.5, centres
        projection /= widths[..., None] ** 2
        own = np.array(weights.mT, Single, order="C")
        less_y = np.broadcast_to(-np.eye(outputs, dtype=Single), (networks, outputs, outputs))
        direct = np.concatenate([own[..., :first], own[..., -1:], less_y], axis=2)
        errors = (direct.reshape(-1, len(self._direct)) @ self._direct).reshape(*own.shape[:2], -1)
        step = max(CACHE_NUMBERS // (units * BLOCK_LABS), 1)
        for some in (slice(start, start + step) for start in range(0, networks, step)):
            self._add_hidden(projection[some], own[some, :, first:-1].copy(), errors[some])
        return np.einsum("nol,nol->n", errors, errors).astype(float)

    def _add_hidden(self, projection: np.ndarray, weights: np.ndarray, errors: np.ndarray) -> None:
        units = projection.reshape(-1, len(self._lifted))
        for start in range(0, errors.shape[2], BLOCK_LABS):
            q = units @ self._lifted[:, start : start + BLOCK_LABS]
            if not (gaussian := self._kernel == "gaussian"):
                activate(KERNELS.index(self._kernel), q)
            _add(q, gaussian, weights, errors, start)


@compiled
def _add(q: np.ndarray, gaussian: bool, weights: np.ndarray, errors: np.ndarray, at: int) -> None:
    networks, outputs, units = weights.shape
    for network in range(networks):
        for unit in range(units):
            hidden = q[network * units + unit]
            for output in range(outputs):
                weight, row = weights[network, output, unit], errors[network, output, at:]
                if gaussian and output == 0:
                    for lab in range(len(hidden)):
                        hidden[lab] = value = _exp(hidden[lab])
                        row[lab] += weight * value
                else:
                    for lab in range(len(hidden)):
                        row[lab] += weight * hidden[lab]


@compiled
def _exp(q: Single) -> Single:
    """exp(q / 32) by its series, squared five times: within 2e-6 for q <= 0. Unlike a library's
    exp it joins the loop around it, and never gives a slow subnormal number."""
    t = max(q, Single(-32)) * Single(1 / 32)
    value = Single(1 / 6) + t * Single(1 / 24)
    value = Single(1) + t * (Single(1) + t * (Single(1 / 2) + t * value))
    for _ in range(5):
        value *= value
    return value
