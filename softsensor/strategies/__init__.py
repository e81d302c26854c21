"""The built-in strategies. They are announced through the same hooks as any plugin's."""

from softsensor.api import CenterSelector, Optimizer, hookimpl
from softsensor.strategies.centers import KMeans, Random
from softsensor.strategies.greedy import Greedy
from softsensor.strategies.lbfgs import LBFGS
from softsensor.strategies.whales import Whales


@hookimpl
def softsensor_optimizers() -> dict[str, type[Optimizer]]:
    return {"lbfgs": LBFGS, "woa": Whales}


@hookimpl
def softsensor_center_selectors() -> dict[str, type[CenterSelector]]:
    return {"greedy": Greedy, "kmeans": KMeans, "random": Random}
