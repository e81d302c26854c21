"""Keys, roles and malformed messages."""

import random

import msgpack
import numpy as np
import pytest
import zmq

from softsensor import wire
from softsensor.client import ClientKeys, NoAnswer, Refused
from softsensor.errors import ConfigError
from softsensor.model.bundle import Bundle
from softsensor.service.config import load_config
from tests.driving import labs_within
from tests.live import Live, softsensor, wait_until
from tests.malformed import malformed_frames, malformed_requests

ROLES = {"hmi": "read", "dcs": "write", "engineer": "admin"}


@pytest.fixture(scope="module")
def guarded(bundle_file, tmp_path_factory):
    folder = tmp_path_factory.mktemp("guarded")
    assert softsensor("keygen", "server", "stranger", *ROLES, cwd=folder).returncode == 0
    clients = [
        f"{name} = {{ key = '{name}.pub', role = '{role}' }}" for name, role in ROLES.items()
    ]
    lines = ["security.key = 'server.key'", f"sensors.column.bundle = '{bundle_file}'"]
    (folder / "plant.toml").write_text("\n".join([*lines, "[security.clients]", *clients]))

    def keys(name, server="server"):
        return ClientKeys.load(folder / f"{name}.key", folder / f"{server}.pub")

    with Live(folder / "plant.toml", folder, keys=keys("engineer")) as live:
        yield live, keys


def frames_taken(live):
    return live.client.status()["sensors"]["column"]["counts"]["frames"]


def try_to_send(live, keys, column):
    before = frames_taken(live)
    with live.connect(keys=keys, timeout=0.5) as client, pytest.raises(NoAnswer):
        client.send(column.frames.times[-1], {"feed_flow": 120.0})
    assert frames_taken(live) == before


@pytest.mark.parametrize("who", ["no key", "unknown key", "wrong server key"])
def test_wrong_and_missing_keys_are_refused(guarded, column, who):
    live, keys = guarded
    given = {"unknown key": keys("stranger"), "wrong server key": keys("dcs", "stranger")}.get(who)
    with live.connect(keys=given, timeout=0.5) as client:
        for attempt in (client.status, client.subscribe):
            with pytest.raises(NoAnswer):
                attempt()
    try_to_send(live, given, column)


def test_a_key_that_may_only_subscribe_cannot_send_frames_labs_or_commands(guarded, column):
    live, keys = guarded
    with live.connect(keys=keys("hmi")) as client:
        client.subscribe().close()
        assert client.status()["ok"]
        with pytest.raises(Refused, match="write role"):
            client.lab("1", "butane", 0.0, 1.0)
        for op in ("freeze", "export", "reload"):
            with pytest.raises(Refused, match="admin role"):
                client.request(op)
    try_to_send(live, keys("hmi"), column)
    assert live.client.status()["counts"]["connections_refused"]


def test_a_writer_sends_frames_and_labs_and_only_an_admin_commands(guarded, column):
    live, keys = guarded
    with live.connect(keys=keys("dcs")) as client:
        client.send(column.frames.times[0], {"feed_flow": 120.0})
        live.receive()
        assert client.lab("2", "butane", column.frames.times[5], 5.0)["state"] == "pending"
        with pytest.raises(Refused, match="admin role"):
            client.request("retrain")
    live.client.request("freeze")
    assert live.event("command")["client"] == "engineer"


def test_a_secret_key_is_private_and_never_overwritten(tmp_path):
    softsensor("keygen", "a", cwd=tmp_path)
    assert (tmp_path / "a.key").stat().st_mode & 0o077 == 0
    assert "never overwritten" in softsensor("keygen", "a", cwd=tmp_path).stderr


@pytest.mark.parametrize("socket", ["frames", "predictions", "control"])
@pytest.mark.parametrize("host", ["*", "0.0.0.0", "[::]", "eth0", "127.0.0.1.example"])
def test_listening_beyond_loopback_needs_keys(bundle_file, socket, host):
    with pytest.raises(ConfigError, match="keygen"):  # the setting is refused; nothing is bound
        load_config(bundle_file, {socket: f"tcp://{host}:5550"})


def test_malformed_messages_crash_nothing_and_change_no_weight(bundle_file, column, tmp_path):
    count, rng = 50_000, random.Random(0)

    def weights():
        outputs = Bundle.from_bytes(live.client.request("export")["bundle"]).outputs
        return np.concatenate([w.mean for model in outputs for w in model.state.weights])

    with Live(bundle_file, tmp_path) as live, zmq.Context() as context:
        live.play(column.frames.rows(0, 100), labs_within(column, 0, 50))
        before, now = weights(), float(column.frames.times[50])
        with context.socket(zmq.PUSH) as push, context.socket(zmq.DEALER) as dealer:
            push.connect(live.frames), dealer.connect(live.control)
            for body in malformed_frames(rng, count, now):
                push.send(body)
            for index, body in enumerate(malformed_requests(rng, count, now), 1):
                dealer.send(body)
                for _ in range(50 if index % 50 == 0 else 0):
                    reply = msgpack.unpackb(dealer.recv())
                    assert not reply["ok"] and "internal" not in reply["error"]
            wait_until(lambda: live.client.status()["counts"].get("frames_refused") == count)
            push.send(bytes(wire.MAX_MESSAGE_BYTES + 1))
        assert np.array_equal(weights(), before)
        assert live.send(column.frames.rows(100, 101))[0]["quality"]["butane"] == "good"
        assert live.client.status()["counts"]["requests_refused"] == count
        assert len(live.logged()) < 100
