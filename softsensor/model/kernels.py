"""The radial basis functions, as compiled loops over q = -r^2 / 2, which a matrix product gives."""

from typing import Literal, get_args

import numpy as np

from softsensor.model.compiled import compiled
from softsensor.tables import Array

Kernel = Literal["gaussian", "multiquadric", "inverse-multiquadric", "thin-plate"]
KERNELS: tuple[Kernel, ...] = get_args(Kernel)
GAUSSIAN, MULTIQUADRIC, INVERSE_MULTIQUADRIC, THIN_PLATE = range(len(KERNELS))

LOG2_E = float(np.log2(np.e))
# Below 2 to this power, `decay` gives 0. Products of smaller numbers would be subnormal, and slow.
LEAST_POWER = -400.0
# (2^f - 1) / f for |f| <= 1/2, highest power first, through Chebyshev's points.
_NODES = 0.5 * np.cos(np.pi * (np.arange(8) + 0.5) / 8)
SERIES = tuple(np.polyfit(_NODES, np.expm1(_NODES / LOG2_E) / _NODES, 7).tolist())


@compiled
def decay(q: float) -> float:
    """exp(q) for q that is not far above 0, as 2^k 2^f, to a relative error of 2e-12.

    A loop that calls the C library's exp takes one number at a time. This has no call and no
    branch, so a loop around it uses vector instructions.
    """
    power = q * LOG2_E
    whole = np.rint(LEAST_POWER if power < LEAST_POWER else power)
    fraction, series = power - whole, SERIES[0]
    for index in range(1, len(SERIES)):
        series = series * fraction + SERIES[index]
    scale = np.int64((np.int32(whole) + 1023) << 52).view(np.float64)
    return 0.0 if power < LEAST_POWER else (1 + series * fraction) * scale


@compiled
def activate(kernel: int, exponents: Array) -> None:
    """Replace each q by its unit's activation. `kernel` is an index into KERNELS."""
    q = exponents.reshape(-1)
    if kernel == GAUSSIAN:
        for i in range(len(q)):
            q[i] = decay(q[i])
    elif kernel == MULTIQUADRIC:
        for i in range(len(q)):
            q[i] = np.sqrt(1 - 2 * q[i])
    elif kernel == INVERSE_MULTIQUADRIC:
        for i in range(len(q)):
            q[i] = 1 / np.sqrt(1 - 2 * q[i])
    else:  # r^2 log r
        for i in range(len(q)):
            q[i] = 0.0 if q[i] >= 0 else -q[i] * np.log(-2 * q[i])
