"""Small plants, each with one thing that the data alone would get wrong."""

from typing import NamedTuple

import numpy as np

from softsensor import Frames, Lab, Sensor, TrainOptions, replay, train
from softsensor.backtest.plant import START, wander
from softsensor.backtest.replay import unseen
from softsensor.grades import grade_code


class Plant(NamedTuple):
    frames: Frames
    truth: np.ndarray
    labs: list[Lab]

    def trained(self, rows, definition, **options):
        options = TrainOptions(definition=definition, **options)
        return train(self.frames, self.labs, options, self.frames.times[rows])

    def replayed(self, bundle, rows, settings=None):
        until = self.frames.times[rows]
        return replay(bundle, self.frames.between(until), unseen(self.labs, until), settings)


def plant(tags, truth, rng, every=10, noise=0.02, period=60.0, results=None):
    times = START + period * np.arange(len(truth))
    results = truth if results is None else results
    labs = [
        Lab(f"S{row}", "y", times[row], results[row] + noise * rng.normal(), times[row] + period)
        for row in range(every, len(truth), every)
    ]
    return Plant(Frames(times, tuple(tags), np.array(list(tags.values())).T), truth, labs)


def late(signal, rows):
    return np.r_[np.full(rows, signal[0]), signal[:-rows]]


def closed_loop(rows, seed=0):
    """More reflux lowers y by 0.1, but it is raised against a disturbance that no tag shows."""
    rng = np.random.default_rng(seed)
    upset, feed, temp, dither = wander(rng, rows, 4, 15).T
    reflux = 50 + 4 * upset + 0.3 * dither
    truth = 5 + upset - 0.1 * (late(reflux, 3) - 50) + 0.3 * np.tanh(feed) + 0.2 * temp
    return plant({"reflux": reflux, "feed": 100 + 5 * feed, "temp": 80 + 2 * temp}, truth, rng)


def ratio(rows, doubled_at, seed=0):
    rng = np.random.default_rng(seed)
    share, load, temp = wander(rng, rows, 3, 15).T
    feed = (100 + 2 * load) * (1 + np.clip((np.arange(rows) - doubled_at) / 30, 0, 1))
    reflux = feed * (0.8 + 0.05 * share)
    truth = 3 - 8 * (late(reflux / feed, 4) - 0.8) + 0.2 * np.tanh(temp)
    tags = {"reflux": reflux, "feed": feed, "temp": 80 + 2 * temp}
    noisy = {name: x * (1 + 3e-4 * rng.normal(size=rows)) for name, x in tags.items()}
    return plant(noisy, truth, rng)


def composite(days, seed=0, memory=12):
    """Frames are ten minutes apart, and each lab is the mean of a day."""
    rng = np.random.default_rng(seed)
    signals = wander(rng, 144 * days, 5, memory).T
    truth = 10 + signals[0] - 0.6 * late(signals[1], 6) + 0.3 * late(signals[2], 2)
    means = np.convolve(truth, np.r_[0.5, np.ones(143), 0.5] / 144)[: len(truth)]
    tags = {f"T{k}": 50 + 3 * each for k, each in enumerate(signals)}
    return plant(tags, truth, rng, 144, 0.02, 600.0, means)


def graded(campaigns, biases, rows_each=200, seed=0):
    """`campaigns` is a grade's name for each, and `biases` each grade's own."""
    rng = np.random.default_rng(seed)
    names = np.repeat(list(campaigns), rows_each)
    a, b, drift = (*wander(rng, len(names), 2, 12).T, wander(rng, len(names), 1, 600)[:, 0])
    truth = 10 + 0.5 * late(a, 3) + 0.3 * np.tanh(b) + 0.1 * drift + [biases[x] for x in names]
    tags = {"a": 20 + a, "b": 30 + b, "product": [grade_code(name) for name in names]}
    return plant(tags, truth, rng, noise=0.04)


def settled(bundle, readings):
    """What a new sensor on this bundle publishes once these readings have stood for long."""
    limits = {name: {"frozen_after": np.inf, "max_step": 1e9} for name in bundle.tags.measured}
    sensor, step = Sensor(bundle, {"limits": limits}), bundle.tags.period
    rows = int(bundle.windows.reach / step) + 20
    times = bundle.outputs[0].state.time + step * (1 + np.arange(rows))
    frames = Frames(times, tuple(readings), np.tile(list(readings.values()), (rows, 1)))
    return sensor.frames(frames).values("y")[-1]


def step_gain(bundle, readings, tag, step):
    return (
        settled(bundle, readings | {tag: readings[tag] + step}) - settled(bundle, readings)
    ) / step


def rmse(errors):
    return float(np.sqrt(np.mean(np.square(errors))))
