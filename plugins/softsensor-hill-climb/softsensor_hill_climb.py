import numpy as np
from softsensor.api import Optimizer, hookimpl


class HillClimb(Optimizer):
    step: float = 0.1  # fields are the strategy's options, checked by pydantic

    def minimize(self, problem, rng):
        best, best_loss = problem.start, problem.loss(problem.start)
        scale = self.step * (problem.upper - problem.lower)
        for _ in range(problem.budget - 1):
            trial = np.clip(rng.normal(best, scale), problem.lower, problem.upper)
            if (loss := problem.loss(trial)) < best_loss:
                best, best_loss = trial, loss
        return best


@hookimpl
def softsensor_optimizers():
    return {"hill-climb": HillClimb}
