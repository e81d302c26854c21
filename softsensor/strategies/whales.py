"""Whale optimisation (Mirjalili and Lewis, 2016), with greedy selection."""

import numpy as np
from pydantic import Field

from softsensor.api import Array, Optimizer, Problem


class Whales(Optimizer):
    """Whale optimisation: encircling, spiral and random search."""

    whales: int | None = Field(None, ge=2)  # None: a fiftieth of the budget, from 12 to 30
    spiral: float = Field(1.0, ge=0, le=10)  # how fast the spiral opens

    def minimize(self, problem: Problem, rng: np.random.Generator) -> Array:
        count = min(self.whales or min(max(problem.budget // 50, 12), 30), problem.budget)
        pod = rng.uniform(problem.lower, problem.upper, (count, len(problem.start)))
        pod[0] = problem.start
        losses = problem.losses(pod)
        rounds = problem.budget // count - 1
        for done in range(rounds):
            moved = self._move(pod, pod[losses.argmin()], 2 * (1 - done / rounds), rng)
            moved = moved.clip(problem.lower, problem.upper)
            trial = problem.losses(moved)
            better = trial < losses
            pod[better], losses[better] = moved[better], trial[better]
        return pod[losses.argmin()]

    def _move(self, pod: Array, best: Array, a: float, rng: np.random.Generator) -> Array:
        """The published moves use |C X* - X|, which shrinks towards the origin and so favours
        optima that lie there. Measuring from the pod's own middle removes that bias."""
        middle = pod.mean(axis=0)
        step = a * rng.uniform(-1, 1, pod.shape)
        prey = np.where(np.abs(step) < 1, best, pod[rng.integers(len(pod), size=len(pod))])
        reach = rng.uniform(0, 2, pod.shape) * (prey - middle) - (pod - middle)
        encircling = prey - step * np.abs(reach)
        turn = rng.uniform(-1, 1, pod.shape).astype(np.float32)  # for a far quicker cosine
        spiral = best + np.abs(best - pod) * np.exp(self.spiral * turn) * np.cos(2 * np.pi * turn)
        return np.where(rng.random((len(pod), 1)) < 0.5, encircling, spiral)
