"""Messages that differ only in their numbers, which are then written without packing them anew."""

import struct
from collections.abc import Callable

import numpy as np

from softsensor.tables import Array

(NO_ZERO_BYTE,) = struct.unpack("d", b"\x11" * 8)
FEWEST_AT_ONCE = 12  # fewer are quicker to write one at a time


class Template:
    def __init__(self, pack: Callable[[float], bytes]) -> None:
        """`pack` gives a message with one number in all the places. Those are the bytes that
        change when the number does."""
        self._blank, other = (np.frombuffer(pack(x), np.uint8) for x in (0.0, NO_ZERO_BYTE))
        starts, blank = np.flatnonzero(self._blank != other)[::8].tolist(), self._blank.tobytes()
        names = [str(start) for start in starts]
        self._record = np.dtype(
            {
                "names": names,
                "formats": [">f8"] * len(names),
                "offsets": starts,
                "itemsize": len(blank),
            }
        )
        self._row = np.dtype([(name, float) for name in names])
        between = zip([0, *(start + 8 for start in starts)], [*starts, len(blank)], strict=True)
        fixed = [blank[first:end] for first, end in between]
        self._pack = struct.Struct(">" + "d".join(f"{len(each)}s" for each in fixed)).pack
        self._parts: list[bytes | float] = [0.0] * (2 * len(fixed) - 1)
        self._parts[::2] = fixed

    def one(self, numbers: list[float]) -> bytes:
        self._parts[1::2] = numbers
        return self._pack(*self._parts)

    def fill(self, numbers: Array) -> list[bytes]:
        """A message for each row."""
        if len(numbers) < FEWEST_AT_ONCE:
            return [*map(self.one, numbers.tolist())]
        messages = self._blank[None].repeat(len(numbers), axis=0)
        messages.view(self._record)[:] = numbers.view(self._row)
        return messages.view(f"V{len(self._blank)}")[:, 0].tolist()
