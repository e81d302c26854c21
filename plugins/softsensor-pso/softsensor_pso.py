"""Particle swarm optimisation for softsensor."""

import numpy as np
from pydantic import Field

from softsensor.api import Array, Optimizer, Problem, hookimpl


class ParticleSwarm(Optimizer):
    """Particle swarm: each particle is drawn to its own best point and to the swarm's."""

    particles: int = Field(20, ge=2)
    inertia: float = Field(0.6, ge=0, lt=1)
    pull: float = Field(1.5, gt=0, le=4)

    def minimize(self, problem: Problem, rng: np.random.Generator) -> Array:
        count = min(self.particles, problem.budget)
        swarm = rng.uniform(problem.lower, problem.upper, (count, len(problem.start)))
        swarm[0] = problem.start
        velocity, bests, losses = np.zeros(swarm.shape), swarm.copy(), problem.losses(swarm)
        for _ in range(problem.budget // count - 1):
            own, shared = rng.uniform(0, self.pull, (2, *swarm.shape))
            velocity = self.inertia * velocity + own * (bests - swarm)
            velocity += shared * (bests[losses.argmin()] - swarm)
            moved = (swarm + velocity).clip(problem.lower, problem.upper)
            swarm, velocity = moved, moved - swarm  # a bound takes the speed off
            trial = problem.losses(swarm)
            better = trial < losses
            bests[better], losses[better] = swarm[better], trial[better]
        return bests[losses.argmin()]


@hookimpl
def softsensor_optimizers() -> dict[str, type[Optimizer]]:
    return {"pso": ParticleSwarm}
