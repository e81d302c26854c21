"""The plugin contract. A plugin is a package with an entry point in the group `softsensor`.

Hooks only announce strategies, by name. A strategy's fields are its options, checked by pydantic.
Strategies run in training and in the retraining worker, never for a frame.
"""

from abc import abstractmethod
from typing import ClassVar, Protocol

import numpy as np
import pluggy
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

__all__ = ["Array", "CenterSelector", "Optimizer", "Problem", "hookimpl"]

Array = NDArray[np.float64]
hookimpl = pluggy.HookimplMarker("softsensor")
hookspec = pluggy.HookspecMarker("softsensor")


class Problem(Protocol):
    """A vector to search within bounds. Lower loss is better.

    Each point scored costs one unit of `budget`. Past the budget or the deadline the host stops
    the search by raising from these methods, and keeps the best point scored; do not catch that.
    """

    start: Array
    lower: Array
    upper: Array
    budget: int
    has_gradient: bool

    def loss(self, point: Array) -> float:
        """The loss at one point, shaped like `start`."""

    def losses(self, population: Array) -> Array:
        """The loss at each row."""

    def loss_and_gradient(self, point: Array) -> tuple[float, Array]:
        """Only where `has_gradient` is true."""


class Strategy(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Optimizer(Strategy):
    # An optimizer that sets this gets long vectors and a budget of tens of points. Others get,
    # where there is one, a short vector with a cheaper loss, and a budget of hundreds or more.
    uses_gradient: ClassVar[bool] = False

    @abstractmethod
    def minimize(self, problem: Problem, rng: np.random.Generator) -> Array:
        """Return the best point found. Draw all randomness from `rng`."""


class CenterSelector(Strategy):
    # A selector that judges centres by what their units explain sets this. It then gets x scaled
    # so that a unit is exp(-|x - centre|^2 / 2), and the units keep that width.
    uses_width: ClassVar[bool] = False

    @abstractmethod
    def select(self, x: Array, y: Array, count: int, rng: np.random.Generator) -> Array:
        """Return from 1 to `count` centres, as rows.

        x is (rows, inputs), already scaled so that plain distance is the right one, and y is
        (rows, outputs). Draw all randomness from `rng`.
        """

    def refine(
        self, x: Array, y: Array, count: int, rng: np.random.Generator, live: Array
    ) -> Array:
        """Called instead of `select` in a retrain, with the live model's centres to start from."""
        return self.select(x, y, count, rng)


@hookspec
def softsensor_optimizers() -> dict[str, type[Optimizer]]:
    """Optimizers by name."""
    raise NotImplementedError


@hookspec
def softsensor_center_selectors() -> dict[str, type[CenterSelector]]:
    """Centre selectors by name."""
    raise NotImplementedError
