"""mealpy's whale optimisation. It pins an old numpy, so it runs in an environment of its own."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.landscapes import friedman, shifted

WHALES = 30


def ask(task: str, **arguments: Any) -> Any:
    """Call a function of this module in mealpy's environment, on one thread."""
    command = ["uv", "run", "--quiet", "--isolated", "--no-project", "--with", "mealpy"]
    done = subprocess.run(
        [*command, "python", "-m", "benchmarks.mealpy_peer", task, json.dumps(arguments)],
        cwd=Path(__file__).parents[1],
        env=os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
        stdout=subprocess.PIPE,
        check=True,
    )
    return json.loads(done.stdout)


def _solve(loss: Any, lower: np.ndarray, upper: np.ndarray, budget: int, seed: int) -> list[float]:
    """The least loss, and the processor seconds taken."""
    from mealpy import WOA, FloatVar

    problem = {"obj_func": loss, "bounds": FloatVar(lower, upper), "minmax": "min", "log_to": None}
    search, start = WOA.OriginalWOA(budget // WHALES - 1, WHALES), time.process_time()
    return [float(search.solve(problem, seed=seed).target.fitness), time.process_time() - start]


def least_losses(names: list[str], size: int, budget: int, seeds: int) -> dict[str, list[float]]:
    def least(name: str, seed: int) -> float:
        function, bound = shifted(name, size, seed)
        return _solve(function, -bound, bound, budget, seed)[0]

    return {name: [least(name, seed) for seed in range(seeds)] for name in names}


def joint_search(rows: int, units: int, budget: int) -> list[float]:
    """Classic WOA-RBF on Friedman's function, with the loss as careful numpy would write it."""
    x, y = friedman(rows, 0)
    y, sizes = (y - y.min()) / np.ptp(y), (x**2).sum(axis=1, keepdims=True)
    counts = [units * x.shape[1], units, units + 1]

    def loss(point: np.ndarray) -> float:
        centres, widths, weights = np.split(point, np.cumsum(counts[:2]))
        centres = centres.reshape(units, -1)
        squared = sizes - 2 * x @ centres.T + (centres**2).sum(axis=1)
        predicted = np.exp(squared * (-0.5 / widths**2)) @ weights[:-1] + weights[-1]
        return float(np.mean((predicted - y) ** 2))

    return _solve(loss, np.repeat([0, 0.1, -1], counts), np.repeat([1, 2, 1], counts), budget, 0)


if __name__ == "__main__":
    tasks: dict[str, Any] = {"least_losses": least_losses, "joint_search": joint_search}
    print(json.dumps(tasks[sys.argv[1]](**json.loads(sys.argv[2]))))
