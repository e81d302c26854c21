"""Messages that differ only in their numbers, which numpy can then write or read all at once."""

import struct
from collections.abc import Callable, Sequence

import numpy as np

from softsensor.tables import Array

(NO_ZERO_BYTE,) = struct.unpack("d", b"\x11" * 8)


class Template:
    def __init__(self, pack: Callable[[float], bytes]) -> None:
        """`pack` gives a message with one number in all the places. Those are the bytes that
        change when the number does."""
        self._blank, other = (np.frombuffer(pack(x), np.uint8) for x in (0.0, NO_ZERO_BYTE))
        self._fixed = self._blank == other
        self._places = np.flatnonzero(~self._fixed)

    def fill(self, numbers: Array) -> list[bytes]:
        """A message for each row."""
        messages = np.tile(self._blank, (len(numbers), 1))
        messages[:, self._places] = numbers.astype(">f8").view(np.uint8)
        return messages.view(f"V{len(self._blank)}")[:, 0].tolist()

    def read(self, bodies: Sequence[bytes]) -> Array | None:
        """A row for each of these messages of one length, or None unless they all fit."""
        if len(bodies[0]) != len(self._blank):
            return None
        messages = np.frombuffer(b"".join(bodies), np.uint8).reshape(len(bodies), -1)
        if ((messages != self._blank) & self._fixed).any():
            return None
        return messages.take(self._places, axis=1).view(">f8").astype(float)
