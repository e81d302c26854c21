"""Compile the loops that must visit frames one at a time.

In numpy such a loop costs about a microsecond a step however small the block, and a single frame
takes some two hundred steps. Compiled loops do no bounds checks, so callers fix the shapes.
"""

import dis
import hashlib
from collections.abc import Callable
from contextlib import suppress
from enum import EnumType
from types import CodeType
from typing import Any, ParamSpec, TypeVar, cast

import numba
import numpy as np
from numba.core.caching import FunctionCache

P = ParamSpec("P")
R = TypeVar("R")


def compiled(function: Callable[P, R]) -> Callable[P, R]:
    return _compile(function, allocates=True)


def in_place(function: Callable[P, R]) -> Callable[P, R]:
    """As `compiled`, for one that neither makes nor returns an array. It is spared the counting of
    references, which costs an atomic instruction for each slice and each array passed on."""
    return _compile(function, allocates=False)


def _compile(function: Callable[P, R], allocates: bool) -> Callable[P, R]:
    # Reordering sums lets them use vector instructions. The other fast-math flags break NaN.
    fastmath = {"reassoc", "contract"}
    flags = {"fastmath": fastmath, "error_model": "numpy", "nogil": True, "_nrt": allocates}
    # Inlining a function of several loops gains nothing, and takes seconds to compile.
    loops = sum(step.opname == "FOR_ITER" for step in dis.get_instructions(function))
    flags |= {"forceinline": loops < 2, "no_cfunc_wrapper": True}
    dispatcher = numba.njit(**flags)(function)  # type: ignore[call-overload]
    with suppress(RuntimeError):  # a read-only install with no home folder has nowhere to cache
        dispatcher._cache = _Cache(function)
    return cast(Callable[P, R], dispatcher)


class _Cache(FunctionCache):
    """numba's own cache notices changes only to the function's file, and stops at a damaged one."""

    def _index_key(self, sig: Any, codegen: Any) -> tuple[Any, ...]:
        return *super()._index_key(sig, codegen), _fingerprint(self._py_func)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except Exception:  # unpickling may raise anything; compiling anew is always right
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(Exception):
            super().save_overload(sig, data)


def _fingerprint(function: Any) -> str:
    """Of all that goes into the machine code: the function, its callees and their constants."""

    def describe(item: Any) -> object:
        if isinstance(item, CodeType):
            used = [function.__globals__.get(name) for name in item.co_names]
            return item.co_code, item.co_names, [*map(describe, (*item.co_consts, *used))]
        if isinstance(item, EnumType):
            return list(item)
        if hasattr(item, "py_func"):
            return _fingerprint(item.py_func), item.targetoptions["_nrt"]
        return item if isinstance(item, int | float | str | tuple | np.generic) else None

    return hashlib.sha256(repr(describe(function.__code__)).encode()).hexdigest()
