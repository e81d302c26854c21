"""Compile the loops that must visit frames one at a time.

In numpy such a loop costs about a microsecond a step however small the block, and a single frame
takes some two hundred steps. Compiled loops do no bounds checks, so callers fix the shapes.
"""

from collections.abc import Callable
from typing import ParamSpec, TypeVar, cast

import numba

P = ParamSpec("P")
R = TypeVar("R")


def compiled(function: Callable[P, R]) -> Callable[P, R]:
    # Reordering sums lets them use vector instructions. The other fast-math flags break NaN.
    fastmath = {"reassoc", "contract"}
    flags = {"fastmath": fastmath, "error_model": "numpy", "nogil": True, "forceinline": True}
    try:
        return cast(Callable[P, R], numba.njit(cache=True, **flags)(function))  # type: ignore
    except RuntimeError:  # a read-only install with no home folder has nowhere to cache
        return cast(Callable[P, R], numba.njit(**flags)(function))  # type: ignore
