"""A real `softsensor run` process on free loopback ports, and a way to stream a plant to it."""

import itertools
import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress

import pytest

from softsensor.client import Client, NoAnswer

PATIENCE = 120  # seconds for anything that should happen; only a failing test waits that long
_TRIED = itertools.count()


def free_ports(count):
    """From below the range that the system hands out, so no outgoing connection takes one first."""
    ports = []
    while len(ports) < count:
        port = 20_000 + os.getpid() % 60 * 200 + next(_TRIED) % 200
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            ports.append(port)
    return ports


def softsensor(*arguments, **options):
    """Run a command to its end."""
    call = [sys.executable, "-m", "softsensor", *map(str, arguments)]
    return subprocess.run(call, capture_output=True, text=True, timeout=280, **options)


def install(requirement, site):
    """Install one package into a folder, over this environment's dependencies."""
    options = ["--no-deps", "--python", sys.executable, "--target", site]
    subprocess.run(
        [sys.executable, "-m", "uv", "pip", "install", *options, requirement], check=True
    )


def wait_until(condition, what="the condition"):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.02)
    return result


class Live:
    """Use it in `with`. After `stop` or `kill`, `start` brings it back on the same ports."""

    def __init__(self, source, folder, *arguments, keys=None, env=None, **popen):
        *ports, http = free_ports(4)
        self.frames, self.predictions, self.control = (f"tcp://127.0.0.1:{port}" for port in ports)
        self.http, self.state, self.log = f"127.0.0.1:{http}", folder / "state", folder / "log"
        self.source, self.arguments, self.keys = source, arguments, keys
        self._popen = popen | {"env": os.environ | (env or {})}
        folder.mkdir(exist_ok=True)

    def connect(self, **options):
        options = {"keys": self.keys, "timeout": PATIENCE} | options
        return Client(self.frames, self.predictions, self.control, **options)

    def start(self):
        call = [sys.executable, "-m", "softsensor", "run", self.source, "--state", self.state]
        for name in ("frames", "predictions", "control", "http"):
            call += [f"--{name}", getattr(self, name)]
        with self.log.open("ab") as log:
            self.process = subprocess.Popen([*call, *self.arguments], stderr=log, **self._popen)
        wait_until(self._answers, "the runtime to start")
        self.client = self.connect()
        self.subscription = self.client.subscribe(topics=("prediction", "event"))
        self.events = []
        return self

    def _answers(self):
        if self.process.poll() is not None:
            pytest.fail(f"the runtime ended: {self.log.read_text()[-2000:]}")
        try:
            with self.connect(timeout=0.5) as client:
                return client.status()
        except NoAnswer:
            return None

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        status = self.process.wait(PATIENCE)
        self.client.close()
        return status

    def kill(self):
        return self.stop(signal.SIGKILL)

    def __enter__(self):
        return self.start()

    def __exit__(self, *error):
        if self.process.poll() is None:
            self.kill()

    def logged(self):
        return [json.loads(line) for line in self.log.read_text().splitlines()]

    def _next(self, deadline):
        message = self.subscription.receive(max(deadline - time.monotonic(), 0))
        assert message and time.monotonic() < deadline, f"timed out: {self.log.read_text()[-2000:]}"
        if message.get("kind", "heartbeat") != "heartbeat":
            self.events.append(message)
        return message

    def receive(self, count=1, alarms=False):
        """The next predictions. Events that come meanwhile go to `events`."""
        found, deadline = [], time.monotonic() + PATIENCE
        while len(found) < count:
            message = self._next(deadline)
            if "values" in message and (
                alarms or ["no_data"] not in message.get("reasons", {}).values()
            ):
                found.append(message)
        return found

    def event(self, *kinds, count=1):
        """Wait for the `count`th event of these kinds since the start."""
        deadline = time.monotonic() + PATIENCE
        while len(found := [each for each in self.events if each["kind"] in kinds]) < count:
            self._next(deadline)
        return found[count - 1]

    def send(self, frames):
        """Send frames one a message, and return the predictions of a lone sensor for them."""
        for t, row in zip(frames.times.tolist(), frames.values.tolist(), strict=True):
            self.client.send(t, dict(zip(frames.tags, row, strict=True)))
        return self.receive(len(frames))

    def lab(self, lab, **more):
        return self.client.lab(lab.id, lab.output, lab.sampled_at, lab.value, **more)

    def play(self, frames, labs, patient=False):
        """Stream history in the order of a replay. If `patient`, wait for each retrain to end."""
        published, row = [], 0
        for lab in sorted(labs, key=lambda lab: lab.reported_at):
            due = int(frames.times.searchsorted(lab.reported_at))
            if due == len(frames):
                break
            published += self.send(frames.rows(row, max(row, due)))
            row = max(row, due)
            self.lab(lab)
            if patient:
                wait_until(self._is_idle, "the retrain")
        return published + self.send(frames.rows(row, len(frames)))

    def _is_idle(self):
        sensors = self.client.status()["sensors"].values()
        return all(each["stage"] != "retraining" for s in sensors for each in s["outputs"].values())
