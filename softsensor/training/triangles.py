"""Lower triangles in compiled loops, worked on in place by SciPy's BLAS and LAPACK.

SciPy's Python wrappers copy each part of a matrix that they are given, and hold the interpreter's
lock. Fortran sees our arrays transposed, so to it each triangle is an upper one.
"""

from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address, intrinsic

from softsensor.model.compiled import in_place
from softsensor.tables import Array

UPPER, LEFT, RIGHT, PLAIN, TRANSPOSED = (np.uint8(ord(letter)) for letter in "ULRNT")
BLOCK, SMALL_BLOCK = 96, 16


def _routine(library: str, name: str) -> Any:
    """It takes a tuple of the Fortran arguments, and works in the precision of the arrays."""
    for prefix in "sd":
        address = get_cython_function_address(f"scipy.linalg.cython_{library}", prefix + name)
        binding.add_symbol(f"softsensor_{prefix}{name}", address)

    def typed(typing: Any, arguments: Any) -> Any:
        (real,) = {kind.dtype for kind in arguments if isinstance(kind, types.Array)}
        symbol = f"softsensor_{'s' if real == types.float32 else 'd'}{name}"

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
            pointers = []
            for kind, value in zip(
                arguments, cgutils.unpack_tuple(builder, values[0]), strict=True
            ):
                if isinstance(kind, types.Array):
                    pointer = context.make_array(kind)(context, builder, value).data
                else:
                    wanted = real if isinstance(kind, types.Float) else types.intc
                    value = context.cast(
                        builder, value, kind, kind if kind == types.uint8 else wanted
                    )
                    pointer = cgutils.alloca_once_value(builder, value)
                pointers.append(builder.bitcast(pointer, cgutils.voidptr_t))
            shape = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t] * len(pointers))
            builder.call(cgutils.get_or_insert_function(builder.module, shape, symbol), pointers)

        return types.void(arguments), generate

    return intrinsic(typed)


_syrk = _routine("blas", "syrk")
_trmm = _routine("blas", "trmm")
_lauum = _routine("lapack", "lauum")


@in_place
def _step(a: np.ndarray) -> int:
    return a.strides[0] // a.itemsize


@in_place
def add_gram(factor: float, x: np.ndarray, kept: float, lower: np.ndarray) -> None:
    """lower = factor x x' + kept lower"""
    _syrk((UPPER, TRANSPOSED, len(x), x.shape[1], factor, x, _step(x), kept, lower, _step(lower)))


@in_place
def multiply(side: Any, form: Any, factor: float, lower: np.ndarray, b: np.ndarray) -> None:
    """b = factor L b or factor b L, as the `side` of L says. Its `form` may be TRANSPOSED."""
    side, rows, columns = LEFT if side == RIGHT else RIGHT, b.shape[1], len(b)
    _trmm((side, UPPER, form, PLAIN, rows, columns, factor, lower, _step(lower), b, _step(b)))


@in_place
def square(lower: np.ndarray) -> None:
    """lower = L' L"""
    _lauum((UPPER, len(lower), lower, _step(lower), 0))


@in_place
def invert_root(a: Array) -> None:
    """From a positive definite matrix to the inverse of its Cholesky factor, which is NaN if there
    is none. By blocks it is nearly all matrix products, and faster than LAPACK's factor alone."""
    for first in range(0, len(a), BLOCK):
        end = first + BLOCK
        _eliminate(a, first, end)
        block = a[first:end, first:end]
        for start in range(0, len(block), SMALL_BLOCK):
            stop = start + SMALL_BLOCK
            _eliminate(block, start, stop)
            _invert_small(block[start:stop, start:stop])
            _join(block, start, stop)
        _join(a, first, end)


@in_place
def _invert_small(a: Array) -> None:
    for i in range(len(a)):
        row = a[i]
        for j in range(i - 1, -1, -1):  # the factor's own row
            total = 0.0
            for k in range(j + 1):
                total += row[k] * a[j, k]
            row[j] = total
            row[i] -= total * total
        row[i] = 1 / np.sqrt(row[i])
        for j in range(i):
            total = 0.0
            for k in range(j, i):
                total += row[k] * a[k, j]
            row[j] = -total * row[i]


@in_place
def _join(a: Array, first: int, end: int) -> None:
    """Both blocks on the diagonal are done; do the one between them."""
    if first:
        multiply(RIGHT, PLAIN, -1.0, a[:first, :first], a[first:end, :first])
        multiply(LEFT, PLAIN, 1.0, a[first:end, first:end], a[first:end, :first])


@in_place
def _eliminate(a: Array, first: int, end: int) -> None:
    """The rows before `first` are done; take their part out of the next block on the diagonal."""
    if first:
        multiply(RIGHT, TRANSPOSED, 1.0, a[:first, :first], a[first:end, :first])
        add_gram(-1.0, a[first:end, :first], 1.0, a[first:end, first:end])
