"""A smooth, mildly nonlinear plant of any size, at a frame a second, for timing."""

from typing import NamedTuple

import numpy as np

from softsensor import Bundle, Frames, Lab, train

EPOCH = 1.7e9


class History(NamedTuple):
    frames: Frames
    labs: list[Lab]

    def bundle(self, rows: int) -> Bundle:
        return train(self.frames, self.labs, until=EPOCH + rows)


def history(
    rows: int, tags: int = 16, outputs: int = 4, lab_every: int = 40, seed: int = 1
) -> History:
    rng = np.random.default_rng(seed)
    x = np.empty((rows, tags))
    for column, period in enumerate(rng.uniform(40, 400, tags)):
        phase = np.arange(rows) / period
        x[:, column] = np.sin(phase) + 0.5 * np.sin(2.7 * phase + 1) + 0.05 * rng.normal(size=rows)
    sampled, labs = np.arange(0, rows, lab_every), []
    for output in range(outputs):
        a, b, c = (x[sampled, (output + step) % tags] for step in (0, 4, 8))
        values = np.tanh(a * b) + 0.3 * c + 0.02 * rng.normal(size=len(sampled))
        labs += [
            Lab(str(row), f"q{output}", EPOCH + row, value, EPOCH + row + 30)
            for row, value in zip(sampled.tolist(), values.tolist(), strict=True)
        ]
    x *= 5
    x += 50
    frames = Frames(EPOCH + np.arange(rows), tuple(f"TI{100 + i}" for i in range(tags)), x)
    return History(frames, sorted(labs, key=lambda lab: lab.sampled_at))
