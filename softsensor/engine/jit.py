"""Compiled code loads at its first call, which must not be a plant's first frame or lab."""

import numpy as np

from softsensor.engine.sensor import SensorEngine
from softsensor.model.bundle import Bundle
from softsensor.tables import Frames


def warm_up_jit(bundle: Bundle) -> None:
    """Take a throwaway sensor through frames, a late frame and a lab."""
    sensor, tags = SensorEngine("warm-up", bundle), bundle.tags
    times = tags.period * np.arange(2.0)
    frames = Frames(times, tags.names, np.tile(tags.column("offset"), (2, 1)))
    for _ in range(2):
        for published in sensor.frames(frames.block()).predictions:
            published.turning_points()
    sensor.stream.values_at(sensor.clock)
    for model, labs in zip(bundle.outputs, bundle.memory, strict=True):
        model.learn(labs[-1:])
