"""Grey wolf optimisation for softsensor."""

import numpy as np
from pydantic import Field

from softsensor.api import Array, Optimizer, Problem, hookimpl

LEADERS = 3


class GreyWolves(Optimizer):
    """Grey wolf optimisation: the pack closes in on the three best points so far."""

    wolves: int = Field(15, ge=LEADERS)

    def minimize(self, problem: Problem, rng: np.random.Generator) -> Array:
        count = min(self.wolves, problem.budget)
        pack = rng.uniform(problem.lower, problem.upper, (count, len(problem.start)))
        pack[0] = problem.start
        leaders, losses, rounds = pack[:0], np.zeros(0), problem.budget // count
        for done in range(rounds):
            losses = np.r_[losses, problem.losses(pack)]
            order = losses.argsort(kind="stable")[:LEADERS]
            leaders, losses = np.r_[leaders, pack][order], losses[order]
            # The usual distance |C leader - wolf| shrinks towards the origin, and so favours optima
            # that lie there. Measuring from the pack's own middle removes that bias.
            middle, prey, shape = pack.mean(axis=0), leaders[:, None], (len(leaders), *pack.shape)
            distance = np.abs(rng.uniform(0, 2, shape) * (prey - middle) - (pack - middle))
            step = 2.5 * (1 - done / rounds) ** 0.25 * rng.uniform(-1, 1, shape)
            pack = (prey - step * distance).mean(axis=0).clip(problem.lower, problem.upper)
        return leaders[0]


@hookimpl
def softsensor_optimizers() -> dict[str, type[Optimizer]]:
    return {"grey-wolf": GreyWolves}
