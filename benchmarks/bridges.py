"""Each bridge, `play` and `watch`, as real processes on loopback, at sizes in steps of ten.

It needs mosquitto and node-opcua, which .ci/install-bridge-tools installs.
"""

import json
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from queue import SimpleQueue

import numpy as np
import paho.mqtt.client as paho
import psutil

from benchmarks.synthetic import EPOCH, history
from softsensor.data import write_labs, write_table
from softsensor.tables import Lab, iso
from tests.bridges.rig import PASSWORD, Bridge, Mosquitto, OpcuaServer, endpoints, node, write_toml
from tests.live import PATIENCE, Live, softsensor, wait_until

TAGS, LABS, ROWS = (5, 50, 500), (50, 500, 5000, 50_000), (10_000, 100_000, 1_000_000)
OPCUA_SIZES = ((5, 1), (50, 1), (500, 1), (50, 20))  # tags and outputs
HISTORY, PINGS, STREAMED, IN_FLIGHT = 2000, 100, 2000, 200
BURSTS, BURST = 20, 500  # of messages with one tag each
PERIOD, SCANS, FAILURES = 0.1, 30, 5  # of the OPC UA bridge
SETTLE = 0.1  # of the lab folder, and part of its figures


@cache
def trained(tags, outputs):
    return history(HISTORY, tags, outputs, lab_every=10).bundle(HISTORY)


@contextmanager
def runtime(tags, outputs=1):
    with tempfile.TemporaryDirectory() as name:
        trained(tags, outputs).save((folder := Path(name)) / "plant.bundle")
        sensor = {"bundle": "plant.bundle", "retrain": False, "max_gap": "1m"}
        sensor |= {"no_data_after": "1h", "labs_overdue_after": "100d"}
        with Live(write_toml(folder / "plant.toml", sensors={"plant": sensor}), folder) as live:
            live.subscription.close()
            yield live, folder


def later(rows, tags):
    """The frames that follow training."""
    return history(HISTORY + rows, tags, 1).frames.rows(HISTORY, None)


def seconds(work, *arguments):
    began = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - began


@contextmanager
def mqtt_client(broker):
    """Yields functions that publish a message and receive one."""
    client, heard = paho.Client(paho.CallbackAPIVersion.VERSION2), SimpleQueue()
    client.username_pw_set("engineer", PASSWORD)
    client.on_message = lambda _, __, message: heard.put(message.payload)
    client.connect("127.0.0.1", broker.port)
    client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    client.subscribe([("echo", 0), ("soft/status", 0), ("soft/prediction/#", 0)])
    client.loop_start()
    try:
        yield client.publish, lambda: heard.get(timeout=PATIENCE)
    finally:
        client.disconnect(), client.loop_stop()


def mqtt(tags):
    frames = later(PINGS + STREAMED + BURSTS, tags)
    messages = [
        json.dumps({"t": t, "values": dict(zip(frames.tags, row, strict=True))})
        for t, row in zip(frames.times.tolist(), frames.values.round(4).tolist(), strict=True)
    ]

    def delay(topic):
        trips = [seconds(lambda m: (send(topic, m), receive()), m) for m in messages[:PINGS]]
        return 1e3 * np.median(trips)

    def stream():
        for sent, message in enumerate(messages[PINGS:-BURSTS]):
            send("frames", message)
            if sent >= IN_FLIGHT:
                receive()
        last = json.loads([receive() for _ in range(IN_FLIGHT)][-1])
        assert last["t"] == frames.times[-BURSTS - 1] and None not in last["values"].values()

    def bursts():
        """A frame follows each, and its prediction shows that the bridge has read them all."""
        for message in messages[-BURSTS:]:
            for number in range(BURST):
                send(f"spare/{number % tags}", "81.25")
            send("frames", message), receive()

    with runtime(tags) as (live, folder), Mosquitto(folder, "set_tcp_nodelay true") as broker:
        settings = {"broker": broker.settings(), "runtime": endpoints(live), "frames": "frames"}
        settings["tags"] = {f"spare{number}": f"spare/{number}" for number in range(tags)}
        with Bridge("mqtt", folder, **settings, publish="soft"), mqtt_client(broker) as pipe:
            send, receive = pipe
            wait_until(lambda: receive() == b"online")
            return {
                "the broker's round trip, ms": delay("echo"),
                "frame to prediction, ms": delay("frames"),
                "frames/s": STREAMED / seconds(stream),
                "messages of one tag/s": BURSTS * BURST / seconds(bursts),
            }


def opcua(tags, outputs):
    """Every tag changes in every period. The delay is from their failing to a bad quality node."""
    frames, roles = (
        later(2 * HISTORY, tags).rows(HISTORY, None),
        ("value", "low", "high", "quality"),
    )
    targets = {f"q{n}": {role: f"{role}{n}" for role in roles} for n in range(outputs)}
    written = ["heartbeat", *(name for each in targets.values() for name in each.values())]
    nodes = {name: {"type": "Double", "value": 0, "writable": True} for name in written}
    nodes |= {tag: {"type": "Double", "value": 50} for tag in frames.tags}
    rows = iter(frames.values.tolist())

    def scan(status="Good"):
        values = zip(frames.tags, next(rows), strict=True)
        return server.set(**{tag: {"value": value, "status": status} for tag, value in values})

    def run_for(scans):
        for _ in range(scans):
            time.sleep(PERIOD - time.time() % PERIOD)
            scan()

    def fail():
        scan("BadSensorFailure")
        while server.value(written[-1]):
            time.sleep(0.005)

    def delay(phase):
        wait_until(lambda: (run_for(1), server.value(written[-1]))[1], "a usable value")
        time.sleep(phase)
        return 1e3 * seconds(fail)

    with runtime(tags, outputs) as (live, folder):
        server = OpcuaServer(folder, nodes)
        past = later(HISTORY, tags)  # so that the model need not warm up
        live.client.send_rows(past.times - past.times[-1] + time.time(), past.tags, past.values)
        outs = {q: {role: node(name) for role, name in each.items()} for q, each in targets.items()}
        settings = {"server": server.settings(), "runtime": endpoints(live), "period": PERIOD}
        settings["tags"] = {tag: node(tag) for tag in frames.tags}
        settings["write"] = {"heartbeat": node("heartbeat"), "outputs": outs}
        with server, Bridge("opcua", folder, **settings) as bridge:
            delays = [delay(phase) for phase in np.arange(FAILURES) * PERIOD / FAILURES]
            process = psutil.Process(bridge.process.pid)
            before = sum(process.cpu_times()[:2])
            took = seconds(run_for, SCANS)
            share = (sum(process.cpu_times()[:2]) - before) / took
    return {"reading to written node, ms": np.mean(delays), "share of a core": share}


def lab_folder(count):
    """One export of years of labs. The runtime learns the last 2%; the rest are too late."""
    plant = history(HISTORY + count // 50 + 2, tags=5, outputs=1, lab_every=1)
    *recent, appended, dropped = plant.labs[HISTORY:]
    hours = range(count - len(recent), 0, -1)
    labs = [Lab(f"old{n}", "q0", EPOCH - 3600 * (n + 400), n % 97) for n in hours] + recent

    def line(lab):
        return f"{lab.id},{iso(lab.sampled_at)},{lab.output},{lab.value:.4f}\n"

    def answered():
        counts = live.client.status(brief=True)["sensors"]["plant"]["counts"]
        return sum(counts.get(f"receipts_{state}", 0) for state in ("used", "held", "rejected"))

    def deliver(name, text, count):
        """The newest lab comes first, so only their count shows that all have come."""
        done = answered() + count
        with (exports / name).open("a") as file:
            file.write(text)
        while (so_far := answered()) < done:
            wait_until(lambda before=so_far: answered() > before)

    with runtime(5) as (live, folder):
        frames, header = plant.frames.rows(HISTORY, None), "id,sampled_at,output,value\n"
        live.client.send_rows(frames.times, frames.tags, frames.values)
        wait_until(lambda: live.client.status()["sensors"]["plant"]["t"] == frames.times[-1])
        (exports := folder / "exports").mkdir()
        with Bridge("labs", folder, folder=exports, settle=SETTLE, runtime=endpoints(live)) as it:
            it.wait_for("watching")
            first = seconds(deliver, "log.csv", header + "".join(map(line, labs)), len(labs))
            one_more = seconds(deliver, "log.csv", line(appended), 1)
            it.stop(), it.start()
            restart = seconds(deliver, "new.csv", header + line(dropped), 1)
    return {
        "all delivered, s": first,
        "a line more, s": one_more,
        "restart to a lab, s": restart,
    }


def playing(rows):
    """From the start of `play`, reading its files included. A lab comes every 1,000 rows."""
    plant = history(HISTORY + rows, tags=5, outputs=1, lab_every=1000)
    frames = plant.frames
    with runtime(5) as (live, folder):
        files = {name: folder / f"{name}.csv" for name in ("frames", "labs", "out")}
        columns = dict(zip(frames.tags, frames.values.round(4).T, strict=True))
        write_table(files["frames"], frames.times, columns), write_labs(files["labs"], plant.labs)
        watch = [sys.executable, "-m", "softsensor", "watch", "--out", files["out"]]
        watch += ["--predictions", live.predictions, "--control", live.control, f"--count={rows}"]
        play = ["play", files["frames"], "--labs", files["labs"], "--from", iso(EPOCH + HISTORY)]
        pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
        with subprocess.Popen([*watch, f"--duration={PATIENCE}s"], **pipes) as recorder:
            recorder.stderr.readline()
            began = time.perf_counter()
            softsensor(*play, "--frames", live.frames, "--control", live.control, check=True)
            played = time.perf_counter() - began
        recorded = time.perf_counter() - began
        assert (lines := files["out"].read_text().count("\n")) == rows + 1, f"{lines} lines"
    return {"played, s": played, "recorded, s": recorded}


def measure() -> dict[str, float]:
    runs = {f"MQTT, {tags} tags": mqtt(tags) for tags in TAGS}
    runs |= {f"OPC UA, {t} tags, {n} outputs": opcua(t, n) for t, n in OPCUA_SIZES}
    runs |= {f"lab folder, {count:,} labs": lab_folder(count) for count in LABS}
    runs |= {f"play, {rows:,} rows": playing(rows) for rows in ROWS}
    return {f"{run}: {name}": float(x) for run, each in runs.items() for name, x in each.items()}
