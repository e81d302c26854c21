"""What systemd hears, on a real datagram socket."""

import os
import signal
import socket
import time
from contextlib import closing

import pytest

from softsensor.service.config import load_config
from softsensor.service.runtime import Runtime
from softsensor.service.systemd import Notifier
from tests.fleet.site import Site, toml
from tests.live import PATIENCE, wait_until


def listen(address):
    manager = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    manager.bind(address)
    manager.settimeout(PATIENCE)
    return manager


def hear(manager, but=None):
    while but in (told := dict(x.split("=", 1) for x in manager.recv(4096).decode().split("\n"))):
        pass
    return told


def test_readiness_reloads_and_the_watchdog(column, bundle_file, tmp_path):
    env = {"NOTIFY_SOCKET": str(tmp_path / "notify"), "WATCHDOG_USEC": "200000"}
    plain = {"bundle": bundle_file}
    with listen(env["NOTIFY_SOCKET"]) as manager, Site(tmp_path, {"a": plain}, env=env) as site:
        assert hear(manager) == {"READY": "1", "STATUS": "Sensors: 1"}
        assert [hear(manager) for _ in range(3)] == [{"WATCHDOG": "1"}] * 3
        for text, status in (
            (toml({"a": plain, "b": plain}), "Sensors: 2"),
            ("[sensors", "Sensors: 2; the last reload failed, see the log"),
        ):
            site.source.write_text(text)
            asked_at = time.monotonic_ns() // 1000
            site.process.send_signal(signal.SIGHUP)
            told = hear(manager, but="WATCHDOG")
            assert told["RELOADING"] == "1" and int(told["MONOTONIC_USEC"]) >= asked_at
            assert hear(manager, but="WATCHDOG") == {"READY": "1", "STATUS": status}
        wait_until(lambda: "systemd_not_told" in site.log.read_text(), "the queue to fill")
        site.answers(column.frames.rows(0, 5), ["a", "b"])  # a deaf manager holds nothing up


def test_only_a_turn_of_the_main_loop_feeds_the_watchdog(bundle_file, tmp_path, monkeypatch):
    name = f"softsensor-test-{os.getpid()}"
    monkeypatch.setenv("NOTIFY_SOCKET", f"@{name}")  # an abstract socket
    monkeypatch.setenv("WATCHDOG_USEC", "1")
    anywhere = dict.fromkeys(("frames", "predictions", "control"), "tcp://127.0.0.1:*")
    notifier = Notifier(lambda: load_config(bundle_file, anywhere | {"state": tmp_path}))
    assert "NOTIFY_SOCKET" not in os.environ
    with listen(f"\0{name}") as manager, closing(Runtime(notifier.load)) as runtime:
        notifier.follow(runtime)
        runtime.step(0)
        assert "READY" in hear(manager) and "WATCHDOG" in hear(manager)
        manager.settimeout(0.3)
        with pytest.raises(TimeoutError):
            hear(manager)
        runtime.step(0)
        assert "WATCHDOG" in hear(manager)
