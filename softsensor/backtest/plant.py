"""A simulated distillation column, for the demo, the tests and the benchmarks."""

from dataclasses import dataclass

import numpy as np

from softsensor.tables import Array, Frames, Lab

START = 1_767_225_600.0  # 2026-01-01
# Name: usual value and deviation. The last three do not matter until the process changes.
TAGS = {
    "feed_flow": (120.0, 6.0),
    "reflux_flow": (85.0, 4.0),
    "steam_flow": (14.0, 0.8),
    "top_temp": (64.0, 1.5),
    "pressure": (8.2, 0.15),
    "feed_temp": (91.0, 2.5),
    "cooling_water": (24.0, 1.8),
    "ambient_temp": (15.0, 4.0),
}
OUTPUTS = {"butane": (5.2, 0.6), "pentane": (1.8, 0.25), "vapour_pressure": (68.0, 3.0)}
LAB_NOISE, SENSOR_NOISE = 0.06, 0.02  # in deviations


@dataclass(frozen=True)
class Plant:
    frames: Frames
    truth: Frames  # one column an output
    labs: list[Lab]  # in order of report time


def simulate(
    rows: int,
    seed: int = 0,
    period: float = 60.0,
    lab_every: int = 10,
    lab_delay: int = 30,
    change_at: int | None = None,
    outputs: tuple[str, ...] = tuple(OUTPUTS),
) -> Plant:
    """Counts are in rows. From `change_at` on, butane depends on tags that never mattered."""
    rng = np.random.default_rng(seed)
    lead = 200
    signals = wander(rng, rows + lead, len(TAGS), memory=12)
    feed, reflux, steam, top, pressure, feed_temp, water, _ = signals.T

    def late(signal: Array, by: int) -> Array:
        return signal[lead - by : len(signal) - by]

    qualities = {
        "butane": 0.7 * late(feed, 8) - 0.9 * np.tanh(late(steam, 4)) + 0.3 * late(pressure, 0),
        "pentane": 0.6 * late(top, 2) - 0.6 * late(reflux, 10) + 0.25 * late(top, 2) ** 2,
        "vapour_pressure": 0.8 * late(pressure, 1) + 0.5 * np.sin(1.5 * late(feed, 6)),
    }
    if change_at is not None:
        new = 0.9 * np.sin(1.3 * late(feed_temp, 3)) + 0.6 * late(water, 0) - 0.4 * late(feed, 8)
        qualities["butane"][change_at:] += new[change_at:]
    times = START + period * np.arange(rows)
    measured = signals[lead:] + SENSOR_NOISE * rng.normal(size=(rows, len(TAGS)))
    usual, deviation = np.array(list(TAGS.values())).T
    truth = np.array([OUTPUTS[name][0] + OUTPUTS[name][1] * qualities[name] for name in outputs]).T
    noise = LAB_NOISE * rng.normal(size=truth.shape) * [OUTPUTS[name][1] for name in outputs]
    labs = [
        Lab(
            f"S-{row}",
            name,
            float(times[row]),
            float(value),
            float(times[row] + lab_delay * period),
        )
        for row in range(0, rows, lab_every)
        for name, value in zip(outputs, truth[row] + noise[row], strict=True)
    ]
    frames = Frames(times, tuple(TAGS), usual + deviation * measured)
    return Plant(frames, Frames(times, outputs, truth), labs)


def wander(rng: np.random.Generator, rows: int, tags: int, memory: float) -> Array:
    """Smooth, independent signals of unit variance: white noise through two equal lags."""
    steps = np.arange(1, int(10 * memory) + 2)
    response = steps * np.exp(-steps / memory)
    noise = rng.normal(size=(tags, rows + len(response) - 1))
    return np.array(
        [np.convolve(each, response / np.linalg.norm(response), "valid") for each in noise]
    ).T
