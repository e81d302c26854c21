"""Recipes: named sets of training options. An option given beside a recipe wins."""

from typing import Any

DEFAULT = "default"
_PLAIN = {"scaling": "minmax", "reach": 0.0, "units": 30, "search": "none", "forgetting": 0.995}
_JOINT = _PLAIN | {"search": "all", "widths": "each"}

RECIPES: dict[str, dict[str, Any]] = {
    DEFAULT: {},
    "plain": _PLAIN,
    "grid": _PLAIN | {"search": "grid"},
    "greedy": _PLAIN | {"centers": "greedy"},
    "woa-scales": _PLAIN | {"search": "scales", "optimizer": "woa", "units": 60, "linear": True},
    "woa-rbf": _JOINT | {"optimizer": "woa", "units": 10, "seeded": False},
    "gradient": _JOINT | {"optimizer": "lbfgs", "units": 20},
}
