"""SciPy's differential evolution for softsensor: an example of wrapping a library's optimizer."""

import numpy as np
from pydantic import Field
from scipy.optimize import Bounds, differential_evolution

from softsensor.api import Array, Optimizer, Problem, hookimpl


class DifferentialEvolution(Optimizer):
    """SciPy's differential evolution."""

    members: int = Field(15, ge=5)
    recombination: float = Field(0.7, ge=0, le=1)

    def minimize(self, problem: Problem, rng: np.random.Generator) -> Array:
        # The library counts rounds, not points, so it runs until the host stops it.
        return differential_evolution(
            lambda columns: problem.losses(columns.T),
            Bounds(problem.lower, problem.upper),
            init=np.vstack([problem.start, self._others(problem, rng)]),
            recombination=self.recombination,
            maxiter=problem.budget,
            tol=0,
            polish=False,
            vectorized=True,
            updating="deferred",
            rng=rng,
        ).x

    def _others(self, problem: Problem, rng: np.random.Generator) -> Array:
        return rng.uniform(problem.lower, problem.upper, (self.members - 1, len(problem.start)))


@hookimpl
def softsensor_optimizers() -> dict[str, type[Optimizer]]:
    return {"differential-evolution": DifferentialEvolution}
