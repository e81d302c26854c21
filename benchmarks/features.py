"""Time for definitions, cross-checks, backfill, explain, review and Sparkplug, as each grows."""

import gc
import time
from contextlib import closing

import numpy as np

from benchmarks.growth import timed_table
from benchmarks.synthetic import EPOCH, history
from softsensor import Frames, Sensor, Settings, TrainOptions, predict, train
from softsensor.backtest.plant import simulate
from softsensor.bridges.inbound import HeldTags
from softsensor.bridges.mqtt.config import MqttConfig
from softsensor.bridges.mqtt.sparkplug.host import Host
from softsensor.bridges.mqtt.sparkplug.schema import Payload
from softsensor.engine.explain import explain
from softsensor.review.page import as_html, review
from softsensor.service.store.store import Store
from tests.driving import Driven

TRAINED = 10_000
DOUBLE = 10  # Sparkplug's number for the type


def with_formulas(count):
    plant = history(TRAINED + 50_000, outputs=1)
    tags = plant.frames.tags
    calculated = {
        f"c{k}": f"log({tags[k % 16]}) * {tags[(k + 1 + k // 16) % 16]} / {tags[(k + 5) % 16]}"
        for k in range(count)
    }
    return plant, TrainOptions(definition={"calculated": calculated})


def training_formulas(folder, formulas):
    plant, options = with_formulas(formulas)
    return lambda: train(*plant, options, EPOCH + TRAINED)


def predicting_formulas(folder, formulas):
    bundle = training_formulas(folder, formulas)()
    frames = with_formulas(0)[0].frames.rows(TRAINED, None)
    return lambda: predict(bundle, frames)


def one_by_one(bundle, frames):
    sensor, rows = Sensor(bundle), frames.values.tolist()
    readings = [dict(zip(frames.tags, row, strict=True)) for row in rows]
    return lambda: [*map(sensor.frame, frames.times.tolist(), readings)]


def serving_formulas(folder, formulas):
    frames = with_formulas(0)[0].frames.rows(TRAINED, TRAINED + 1000)
    return one_by_one(training_formulas(folder, formulas)(), frames)


def cross_checking(folder, tags):
    """Each tag is a noisy copy of one of 16, so that all can be checked."""
    (base, labs), rng = history(5000, outputs=1), np.random.default_rng(0)
    values = base.values[:, np.arange(tags) % 16] + 0.3 * rng.normal(size=(len(base), tags))
    frames = Frames(base.times, [f"T{k}" for k in range(tags)], values)
    return one_by_one(train(frames, labs, until=EPOCH + 4000), frames.rows(4000, None))


def stored(folder, bundle, name="plant"):
    return Driven(name, bundle, Settings(retrain=False), store := Store(folder)), store


def backfilling(folder, days):
    rows = round(days * 86_400)
    plant = history(TRAINED + rows + 2000, outputs=1, lab_every=40)
    sensor, store = stored(folder, plant.bundle(TRAINED))
    start, end = TRAINED + 1000, TRAINED + 1000 + rows
    for part in (plant.frames.rows(TRAINED, start), plant.frames.rows(end, None)):
        sensor.frames(part.block())

    def fill():
        for first in range(start, end, 1000):
            sensor.frames(plant.frames.rows(first, min(first + 1000, end)).block())
            store.save()
        assert sensor.counts["frames_backfilled"] == rows

    return fill


def explaining(folder, tags):
    plant = history(TRAINED + 5000, tags, outputs=1)
    sensor, _ = stored(folder, plant.bundle(TRAINED))
    sensor.frames(plant.frames.rows(TRAINED, None).block())
    return lambda: explain(sensor.engine, "q0", sensor.clock - 3600)


def reviewing(folder, days=14, sensors=1):
    """Frames are ten minutes apart, with two labs a day."""
    plant = simulate(TRAINED + 144 * days, 0, 600.0, 72, 12, outputs=("butane",))
    start = plant.frames.times[TRAINED]
    bundle, store = train(plant.frames, plant.labs, until=start), Store(folder)
    with closing(store):
        for name in map(str, range(sensors)):
            sensor, sent = Driven(name, bundle, Settings(retrain=False), store), start
            for lab in (lab for lab in plant.labs if lab.sampled_at >= start):
                sensor.frames(plant.frames.between(sent, sent := lab.reported_at).block())
                sensor.lab(lab)
            store.release([name])
    return lambda: as_html(review(folder), "plant")


def sparkplug(folder, metrics):
    """The bridge's own work on 200 messages, in each of which every metric changes."""
    tags = {f"T{k}": {"edge_node": "Plant/Column", "metric": f"M{k}"} for k in range(metrics)}
    broker = {"host": "localhost", "client_id": "benchmark"}
    config = MqttConfig.check({"broker": broker, "tags": tags, "state": folder})
    warnings, messages = [], []
    gc.set_threshold(100_000)  # as the command does
    host = Host(config, HeldTags(config.tags), print, lambda *why, **_: warnings.append(why))
    for number in range(201):
        payload = Payload(seq=number, timestamp=int(1000 * time.time()))
        for k in range(metrics):
            named = {} if number else {"name": f"M{k}".encode(), "datatype": DOUBLE}
            payload.metrics.add(alias=k + 1, double_value=number + k / 7, **named)
        messages.append(payload.SerializeToString())
    host.take("spBv1.0/Plant/NBIRTH/Column", messages[0])

    def take():
        for message in messages[1:]:
            host.take("spBv1.0/Plant/NDATA/Column", message)
        assert host.nodes["Plant/Column"].session and not warnings

    return take


JOBS = [
    ("train", training_formulas, "formulas", (20, 200)),
    ("predict 50,000 rows", predicting_formulas, "formulas", (20, 200)),
    ("1,000 single frames", serving_formulas, "formulas", (20, 200)),
    ("1,000 single frames, cross-checked", cross_checking, "tags", (50, 200, 500, 2000)),
    ("backfill at a frame a second", backfilling, "days", (0.7, 7)),
    ("explain an hour", explaining, "tags", (20, 200)),
    ("review", reviewing, "days", (73, 730)),
    ("review of two weeks", reviewing, "sensors", (100, 1000)),
    ("200 Sparkplug messages", sparkplug, "metrics", (50, 500)),
]


def measure() -> dict[str, float]:
    return timed_table(JOBS)
