"""Gradient search."""

from typing import ClassVar

import numpy as np
from scipy.optimize import Bounds, minimize

from softsensor.api import Array, Optimizer, Problem

# SciPy's own suit a loss near 1, and would stop early on a mean squared error near 0.001.
TOLERANCES = {"ftol": 1e-11, "gtol": 1e-9}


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
            options={"maxiter": problem.budget, "maxfun": problem.budget, "maxcor": 20}
            | TOLERANCES,
        ).x
