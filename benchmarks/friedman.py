"""The recipes on Friedman's first function: 5,000 rows, of which the last 1,000 are the test.

uv run python -m benchmarks.friedman
"""

from typing import Any

import numpy as np

from benchmarks.landscapes import friedman
from softsensor import Frames, Lab, TrainOptions, predict, train
from softsensor.cli.output import print_table

ROWS, TESTED, SEEDS = 5000, 1000, 5
BASELINE = "60 k-means units, tuned spread"
ENTRIES: dict[str, dict[str, Any]] = {
    BASELINE: {"recipe": "grid", "units": 60},
    "plain": {"recipe": "plain"},
    "greedy": {"recipe": "greedy"},
    "grid": {"recipe": "grid"},
    "woa-scales": {"recipe": "woa-scales"},
    "woa-scales, no linear terms": {"recipe": "woa-scales", "linear": False},
    "woa-scales, with lbfgs": {"recipe": "woa-scales", "optimizer": "lbfgs"},
    "woa-rbf": {"recipe": "woa-rbf"},
    "woa-rbf, seeded": {"recipe": "woa-rbf", "seeded": True},
    "gradient": {"recipe": "gradient"},
    "default, reach 0": {"reach": 0},
}


def rmse(options: dict[str, Any], seed: int) -> float:
    """The seed draws both the data and the recipe's random choices."""
    x, y = friedman(ROWS, seed)
    frames = Frames(np.arange(ROWS, dtype=float), tuple(f"x{i}" for i in range(x.shape[1])), x)
    labs = [Lab(str(row), "y", row, value) for row, value in enumerate(y.tolist())]
    bundle = train(frames, labs, TrainOptions(**options, seed=seed), until=ROWS - TESTED)
    predicted = predict(bundle, frames.between(ROWS - TESTED)).values("y")
    return float(np.sqrt(np.mean((predicted - y[-TESTED:]) ** 2)))


def main() -> None:
    errors = {
        name: np.array([rmse(options, seed) for seed in range(SEEDS)])
        for name, options in ENTRIES.items()
    }
    print(f"Test RMSE over {SEEDS} seeds. The noise alone gives 1.")
    print_table(
        ("recipe", "mean", "deviation", "over the first row"),
        (
            [name, each.mean(), each.std(ddof=1), each.mean() / errors[BASELINE].mean()]
            for name, each in errors.items()
        ),
    )


if __name__ == "__main__":
    main()
