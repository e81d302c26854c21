"""Standard problems for optimizers. This needs numpy alone, so mealpy's environment can load it."""

from collections.abc import Callable

import numpy as np

Function = Callable[[np.ndarray], np.ndarray]


def _ackley(z: np.ndarray) -> np.ndarray:
    bowl, ripple = np.sqrt((z**2).mean(axis=-1)), np.cos(2 * np.pi * z).mean(axis=-1)
    return 20 + np.e - 20 * np.exp(-0.2 * bowl) - np.exp(ripple)


def _griewank(z: np.ndarray) -> np.ndarray:
    ripple = np.cos(z / np.sqrt(np.arange(1, z.shape[-1] + 1))).prod(axis=-1)
    return 1 + (z**2).sum(axis=-1) / 4000 - ripple


def _rosenbrock(z: np.ndarray) -> np.ndarray:
    return (100 * (z[..., 1:] + 1 - (z[..., :-1] + 1) ** 2) ** 2 + z[..., :-1] ** 2).sum(axis=-1)


# Each is zero at the origin, and is searched from minus to plus its bound.
FUNCTIONS: dict[str, tuple[Function, float]] = {
    "sphere": (lambda z: (z**2).sum(axis=-1), 100.0),
    "schwefel 1.2": (lambda z: (z.cumsum(axis=-1) ** 2).sum(axis=-1), 100.0),
    "rosenbrock": (_rosenbrock, 30.0),
    "rastrigin": (lambda z: (z**2 + 10 - 10 * np.cos(2 * np.pi * z)).sum(axis=-1), 5.12),
    "ackley": (_ackley, 32.0),
    "griewank": (_griewank, 600.0),
}


def shifted(name: str, size: int, seed: int) -> tuple[Function, np.ndarray]:
    """The function with its optimum at a random point in the inner 80% of the box, and the
    box's upper corner."""
    function, bound = FUNCTIONS[name]
    optimum = np.random.default_rng([seed, size]).uniform(-0.8, 0.8, size) * bound
    return lambda x: function(x - optimum), np.full(size, bound)


def friedman(rows: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Friedman's first function of 10 inputs, of which 5 matter, with noise of deviation 1."""
    rng = np.random.default_rng([seed, rows])
    x = rng.random((rows, 10))
    y = 10 * np.sin(np.pi * x[:, 0] * x[:, 1]) + 20 * (x[:, 2] - 0.5) ** 2
    return x, y + 10 * x[:, 3] + 5 * x[:, 4] + rng.normal(size=rows)
