"""The dashboard of a real `softsensor run`, and what its viewers cost the predictions.

Each route is timed at its first request, when nothing has been worked out for it. The page is timed
after a restart for the same reason, in a Chromium that is already open, until all of it is drawn.
Frames keep coming meanwhile, one a second for each sensor.
"""

import multiprocessing
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import count
from pathlib import Path

import msgpack

from benchmarks.fleet import configure, stream
from benchmarks.growth import full_store
from benchmarks.synthetic import history
from benchmarks.wire import round_trips, sockets
from softsensor.cli.output import print_table
from tests.browser import visit
from tests.live import Live, wait_until
from tests.web.viewing import get

HISTORY, DAY = 10_000, 86_400
VIEWERS, PINGS, PING_EVERY = 20, 2000, 0.005
ROUTES = {
    "overview": "/api/overview",
    "sensor": "/api/sensor?sensor={}",
    "history": "/api/history?sensor={}",
    "10 min": "/api/trend?sensor={}&span=10m",
    "24 h": "/api/trend?sensor={}&span=24h",
    "7 days": "/api/trend?sensor={}&span=7d",
    "metrics": "/metrics",
}


def _message(t, tags, row):
    return msgpack.packb({"t": t, "values": dict(zip(tags, row.tolist(), strict=True))})


@contextmanager
def feeding(live, frames, prefixes):
    """Send the last row again and again, each second later than the sensors' clock."""
    start = max(each["t"] for each in live.client.status()["sensors"].values())
    names, done = [[p + tag for tag in frames.tags] for p in prefixes], threading.Event()

    def feed():
        began, row = time.monotonic(), frames.values[-1].tolist()
        with live.connect() as client:
            for sent in count():
                if done.wait(began + sent / len(names) - time.monotonic()):
                    return
                second, sensor = divmod(sent, len(names))
                client.send(start + 1 + second, dict(zip(names[sensor], row, strict=True)))

    with ThreadPoolExecutor(1) as pool:
        fed = pool.submit(feed)
        try:
            yield
        finally:
            done.set()
        fed.result()


def route_seconds(live, route):
    began = time.perf_counter()
    response = get(live.http, route)
    assert response.status == 200, response.text
    return time.perf_counter() - began


def page_seconds(live):
    with visit("about:blank") as seen:
        seen.page.unroute_all()  # which would pass each request through this process
        began = time.perf_counter()
        seen.page.goto(f"http://{live.http}/")
        seen.page.wait_for_selector("#sensors a, .output:last-child path.line", timeout=120_000)
        return time.perf_counter() - began


def look(live, frames, sensor="plant", prefixes=("",)):
    """Seconds for each route and for the page."""
    live.subscription.close()
    with feeding(live, frames, prefixes):
        found = {name: route_seconds(live, path.format(sensor)) for name, path in ROUTES.items()}
    live.stop(), live.start(), live.subscription.close()
    with feeding(live, frames, prefixes):
        return found | {"page": page_seconds(live)}


@contextmanager
def one_sensor(folder, tags, outputs):
    """After a day of frames, with a lab of each output every half hour."""
    frames, labs = history(HISTORY + DAY, tags, outputs, 1800)
    history(HISTORY, tags, outputs, 100).bundle(HISTORY).save(file := folder / "plant.bundle")
    (config := folder / "plant.toml").write_text(
        f"sensors.plant = {{ bundle = '{file}', retrain = false }}"
    )
    with Live(config, folder) as live:
        live.subscription.close()
        for first in range(HISTORY, len(frames), 1000):
            part = frames.rows(first, first + 1000)
            live.client.send_rows(part.times, part.tags, part.values)
            wait_until(lambda t=part.times[-1]: live.client.status()["sensors"]["plant"]["t"] == t)
        for lab in labs:
            if lab.sampled_at > frames.times[HISTORY]:
                live.lab(lab)
        yield live, frames


@contextmanager
def after_two_weeks(folder):
    store, sensor, plant = full_store(folder / "state", 5000)
    store.release([sensor.name]), store.close()
    sensor.bundle.save(file := folder / "plant.bundle")
    with Live(file, folder) as live:
        yield live, plant.frames


@contextmanager
def fleet(folder, sensors):
    plant = history(HISTORY + 2, outputs=1)
    with Live(configure(folder, plant.bundle(HISTORY), sensors), folder) as live:
        stream(live, plant.frames.rows(HISTORY, None), sensors, paced=False)
        yield live, plant.frames, "s0", [f"u{number}." for number in range(sensors)]


def _watch(address, watching):
    """Ask as the pages of many viewers do: three requests each, every two seconds."""

    def follow(path, delay):
        time.sleep(delay)
        while True:
            assert get(address, path.format("plant")).status == 200
            answered.release()
            time.sleep(2)

    spans, answered = ("10 min", "24 h", "7 days"), threading.Semaphore(0)
    for viewer in range(VIEWERS):
        for name in ("sensor", "history", spans[viewer % len(spans)]):
            threading.Thread(target=follow, args=[ROUTES[name], 2 * viewer / VIEWERS]).start()
    for _ in range(2 * 3 * VIEWERS):
        answered.acquire()
    watching.set()


@contextmanager
def viewers(live):
    """In a process of their own, so that they do not hold up the client that measures."""
    spawn = multiprocessing.get_context("spawn")
    process = spawn.Process(target=_watch, args=[live.http, watching := spawn.Event()])
    process.start()
    try:
        assert watching.wait(120), "the viewers got no answers"
        yield
        assert process.is_alive(), "the viewers gave up"
    finally:
        process.kill(), process.join()


def trips(live, frames):
    """The median and the 99th percentile in microseconds, of frames sent at a steady pace."""
    start = live.client.status()["sensors"]["plant"]["t"]

    def paced():
        for number in range(1, PINGS + 1):
            time.sleep(PING_EVERY)
            yield _message(start + number, frames.tags, frames.values[number])

    with sockets(live.frames, live.predictions) as pipe:
        return round_trips(*pipe, paced()).tolist()


CASES = {
    "5 tags, 1 output, a day": partial(one_sensor, tags=5, outputs=1),
    "500 tags, 1 output, a day": partial(one_sensor, tags=500, outputs=1),
    "16 tags, 20 outputs, a day": partial(one_sensor, tags=16, outputs=20),
    "100 sensors": partial(fleet, sensors=100),
    "1,000 sensors": partial(fleet, sensors=1000),
}


def measure(cases=CASES) -> dict[str, float]:
    table = {}
    for name, serving in cases.items():
        with tempfile.TemporaryDirectory() as folder, serving(Path(folder)) as served:
            table[name] = look(*served)
    with tempfile.TemporaryDirectory() as folder, after_two_weeks(Path(folder)) as (live, frames):
        table["16 tags, 1 output, 14 days"] = look(live, frames)
        alone = trips(live, frames)
        with viewers(live):
            watched = trips(live, frames)
    print_table(("seconds", *ROUTES, "page"), ([n, *row.values()] for n, row in table.items()))
    return {
        "slowest route, seconds": max(row[name] for row in table.values() for name in ROUTES),
        "slowest page, seconds": max(row["page"] for row in table.values()),
        "median round trip with no viewer, µs": alone[0],
        f"median round trip with {VIEWERS} viewers, µs": watched[0],
        "p99 with no viewer, µs": alone[1],
        f"p99 with {VIEWERS} viewers, µs": watched[1],
    }
