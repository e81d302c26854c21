"""Gradient search."""

from typing import ClassVar

import numpy as np
from scipy.optimize import Bounds, minimize

from softsensor.api import Array, Optimizer, Problem


class LBFGS(Optimizer):
    """Bounded quasi-Newton search with exact gradients."""

    uses_gradient: ClassVar[bool] = True

    def minimize(self, problem: Problem, rng: np.random.Generator) -> Array:
        return minimize(
            problem.loss_and_gradient if problem.has_gradient else problem.loss,
            problem.start,
            jac=problem.has_gradient,
            method="L-BFGS-B",
            bounds=Bounds(problem.lower, problem.upper),
            options={"maxiter": problem.budget, "maxfun": problem.budget, "maxcor": 20},
        ).x
