"""`softsensor run` with its defaults over loopback TCP, beside three peers, with one client.

The plant has 16 tags and 4 outputs. As from a gateway, frames are numbered and two tags are whole
numbers. Each figure is the median of five interleaved rounds.
"""

import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path

import msgpack
import numpy as np
import psutil
import zmq

from benchmarks.synthetic import history
from softsensor.cli.output import print_table
from tests.live import Live, free_ports, wait_until

HISTORY, PINGS, STREAMED, IN_FLIGHT = 20_000, 3000, 50_000, 400
BLOCK_ROWS, BLOCKS, BLOCKS_IN_FLIGHT = 1000, 1000, 4


@contextmanager
def sockets(frames_at, predictions_at, topic=b"prediction/"):
    """Yields functions that send a message and receive one."""
    context = zmq.Context()
    push, sub = context.socket(zmq.PUSH), context.socket(zmq.SUB)
    push.immediate, push.sndtimeo, sub.rcvtimeo = True, 60_000, 60_000
    sub.subscribe(topic)
    sub.connect(predictions_at), push.connect(frames_at)
    push.poll(60_000, zmq.POLLOUT)
    time.sleep(1)  # a peer cannot say that it has the subscription
    try:
        yield push.send, lambda: sub.recv() and sub.recv()
    finally:
        context.destroy(linger=0)


def round_trips(send, receive, messages):
    """The median and the 99th percentile, in microseconds."""
    trips = []
    for message in messages:
        began = time.perf_counter()
        send(message), receive()
        trips.append(time.perf_counter() - began)
    return 1e6 * np.percentile(trips[len(trips) // 5 :], [50, 99])


def one_a_message(send, receive, messages):
    median, tail = round_trips(send, receive, messages[:PINGS])
    began = time.perf_counter()
    for sent, message in enumerate(messages[PINGS:]):
        send(message)
        if sent >= IN_FLIGHT:
            receive()
    last = msgpack.unpackb([receive() for _ in range(IN_FLIGHT)][-1])
    rate = (len(messages) - PINGS) / (time.perf_counter() - began)
    assert last["t"] == msgpack.unpackb(messages[-1])["t"] and None not in last["values"].values()
    return {"frames/s": rate, "median µs": median, "p99 µs": tail}


def many_a_message(live, frames):
    """Through the Python client, whose own work counts."""
    with live.client.subscribe(topics=["block"]) as blocks:
        began, answered = time.perf_counter(), 0
        for first in range(0, len(frames), BLOCK_ROWS):
            rows = slice(first, first + BLOCK_ROWS)
            live.client.send_rows(frames.times[rows], frames.tags, frames.values[rows])
            last = rows.stop >= len(frames)
            while answered < (len(frames) if last else first - BLOCKS_IN_FLIGHT * BLOCK_ROWS):
                answered += len((block := next(blocks)).get("times", ()))
        assert np.isfinite(block["values"]).all()
        return len(frames) / (time.perf_counter() - began)


def while_retraining(live, send, receive, messages):
    live.client.request("retrain")
    runtime = psutil.Process(live.process.pid)
    wait_until(runtime.children)
    tail = round_trips(send, receive, messages)[1]
    outputs = live.client.status()["sensors"]["plant"]["outputs"].values()
    assert any(each["stage"] == "retraining" for each in outputs), "the retrains ended too soon"
    return tail


def ours(bundle, folder, frames, messages, more):
    with Live(bundle, Path(tempfile.mkdtemp(dir=folder))) as live:
        live.subscription.close()
        with sockets(live.frames, live.predictions) as pipe:
            figures = one_a_message(*pipe, messages)
            figures["p99 µs retraining"] = while_retraining(live, *pipe, more)
        live.client.request("freeze")
        wait_until(lambda: not psutil.Process(live.process.pid).children())
        return figures | {"rows/s in blocks": many_a_message(live, frames)}


def peer(name, messages):
    endpoints = [f"tcp://127.0.0.1:{port}" for port in free_ports(2)]
    with subprocess.Popen(
        [sys.executable, "-m", "benchmarks.wire_peers", name, *endpoints]
    ) as server:
        try:
            with sockets(*endpoints) as pipe:
                return one_a_message(*pipe, messages)
        finally:
            server.terminate()


def readings(tags, row):
    return dict(zip(tags, [*row[:-2], *map(round, row[-2:])], strict=True))


def measure() -> dict[str, float]:
    singles = 2 * PINGS + STREAMED
    plant = history(HISTORY + singles + BLOCK_ROWS * BLOCKS)
    plant.frames.values[:, -2:] = plant.frames.values[:, -2:].round()
    first, rest = (
        plant.frames.rows(HISTORY, HISTORY + singles),
        plant.frames.rows(HISTORY + singles, None),
    )
    messages = [
        msgpack.packb({"t": t, "values": readings(first.tags, row), "seq": int(t)})
        for t, row in zip(first.times.tolist(), first.values.tolist(), strict=True)
    ]
    rounds = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        plant.bundle(HISTORY).save(bundle := Path(folder) / "plant.bundle")
        for _ in range(5):
            for name in ("echo", "script", "river"):
                rounds[name].append(peer(name, messages[:-PINGS]))
            rounds["softsensor"].append(
                ours(bundle, folder, rest, messages[:-PINGS], messages[-PINGS:])
            )
    table = {
        n: {k: float(np.median([r[k] for r in rs])) for k in rs[0]} for n, rs in rounds.items()
    }
    us = table["softsensor"]
    print_table(
        ["", *us], ([n, *(row.get(k) and round(row[k]) for k in us)] for n, row in table.items())
    )
    return {
        "frames/s over the script's": us["frames/s"] / table["script"]["frames/s"],
        "frames/s over River's": us["frames/s"] / table["river"]["frames/s"],
        "median round trip over the script's": us["median µs"] / table["script"]["median µs"],
        "median round trip over River's": us["median µs"] / table["river"]["median µs"],
        "median round trip over the echo's": us["median µs"] / table["echo"]["median µs"],
        "p99 while retraining over idle": us["p99 µs retraining"] / us["p99 µs"],
        "rows/s in blocks over the script's": us["rows/s in blocks"] / table["script"]["frames/s"],
    }
