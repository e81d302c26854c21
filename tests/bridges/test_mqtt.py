"""The MQTT bridge between a real runtime and mosquitto."""

import json
import subprocess
import threading
import time
import tomllib
from contextlib import contextmanager
from importlib.util import find_spec

import pytest

from softsensor.backtest.plant import TAGS
from softsensor.bridges.checks import check_runtime
from softsensor.bridges.config import Runtime
from softsensor.errors import ConfigError
from softsensor.wire.keys import ClientKeys, write_pair
from tests.bridges.rig import (
    ALL_BAD,
    PASSWORD,
    USUAL,
    Bridge,
    Mosquitto,
    endpoints,
    program,
    sensor,
    write_toml,
)
from tests.live import PATIENCE, Live, free_ports, wait_until
from tests.tools import require


@pytest.fixture(autouse=True)
def extra():
    require(find_spec("paho"), "the mqtt extra")


@pytest.fixture
def broker(tmp_path):
    with Mosquitto(tmp_path) as broker:
        yield broker


class Plant:
    """Another client of the broker. It hears all that the bridge publishes."""

    def __init__(self, broker):
        import paho.mqtt.client as paho

        self.heard, subscribed = [], threading.Event()
        self.client = client = paho.Client(paho.CallbackAPIVersion.VERSION2)
        client.username_pw_set("engineer", PASSWORD)
        client.on_connect = lambda *_: client.subscribe("soft/#")
        client.on_subscribe = lambda *_: subscribed.set()
        client.on_message = lambda _, __, m: self.heard.append((m.topic, m.payload.decode()))
        client.connect("127.0.0.1", broker.port)
        client.loop_start()
        assert subscribed.wait(PATIENCE)

    def publish(self, topic, body, retain=False):
        payload = body if isinstance(body, bytes) else json.dumps(body)
        self.client.publish(topic, payload, qos=1, retain=retain).wait_for_publish(PATIENCE)

    def all(self, topic):
        return [json.loads(text) for each, text in self.heard[:] if each == f"soft/{topic}/column"]

    def wait_for_status(self, word):
        def latest():
            return [text for topic, text in self.heard[:] if topic == "soft/status"][-1:]

        wait_until(lambda: latest() == [word], f"the status {word}")

    def predict(self, t):
        self.publish("plant/frames", {"t": t, "values": USUAL})
        return wait_until(lambda: [p for p in self.all("prediction") if p["t"] == t])[0]


@contextmanager
def plant_at(broker):
    plant = Plant(broker)
    try:
        yield plant
    finally:
        plant.client.disconnect()
        plant.client.loop_stop()


def bridge_to(broker, live, folder, /, **changes):
    settings = {
        "broker": broker.settings(),
        "runtime": endpoints(live, timeout=3),
        "publish": "soft",
    }
    return Bridge("mqtt", folder, **settings | {"labs": "plant/labs/#"} | changes)


def lab(name, **more):
    return {"id": name, "output": "butane", "sampled_at": 2e9, "value": 5.1} | more


def test_frames_and_labs_survive_restarts_of_broker_bridge_and_runtime(broker, live, tmp_path):
    times = (1.9e9 + step / 10 for step in range(10_000))
    with bridge_to(broker, live, tmp_path, frames="plant/frames") as bridge:
        with plant_at(broker) as plant:
            plant.wait_for_status("online")
            plant.publish("plant/frames", b"{not json")
            wait_until(lambda: plant.predict(next(times))["quality"] == {"butane": "good"})
            assert "not JSON" in bridge.wait_for("message_refused")["reason"]
            for name in ("first", "second"):
                plant.publish("plant/labs/0", lab(name, value="5,1"))
            assert '"second"' in bridge.wait_for("lab_unreadable", 2)["reason"]

        broker.kill()
        wait_until(lambda: sensor(live)["faults"] == ALL_BAD, "bad tags")
        with broker, plant_at(broker) as plant:
            plant.wait_for_status("online")
            wait_until(lambda: plant.predict(next(times))["quality"] == {"butane": "good"})

            live.kill()
            plant.wait_for_status("no_runtime")
            wait_until(lambda: plant.all("prediction")[-1]["values"] == {"butane": None})
            last = plant.all("prediction")[-1]
            assert (last["quality"], last["reasons"]) == (
                {"butane": "bad"},
                {"butane": ["runtime_lost"]},
            )
            sampled_at = next(times) + 100
            plant.publish("plant/labs/1", lab("kept by the bridge", sampled_at=sampled_at))
            bridge.wait_for("labs_waiting")

            bridge.kill()
            plant.wait_for_status("offline")
            plant.publish("plant/labs/2", lab("kept by the broker", sampled_at=sampled_at))
            plant.publish("plant/frames", {"t": sampled_at, "values": USUAL}, retain=True)
            live.start()
            bridge.start()
            plant.wait_for_status("online")
            wait_until(lambda: sensor(live)["labs"] == 2, "both labs")
            assert sensor(live)["t"] != sampled_at and sensor(live)["aside"] == 0

            plant.predict(next(times))
            plant.publish("plant/labs/4", lab("later", sampled_at=sampled_at))
            wait_until(lambda: [e for e in plant.all("event") if e.get("id") == "later"])
            assert bridge.stop() == 0
            plant.wait_for_status("offline")
    assert PASSWORD not in bridge.log.read_text()


def test_a_tag_is_good_only_while_its_message_is_known_to_be_fresh(broker, live, tmp_path):
    tags = {tag: f"plant/{tag}" for tag in TAGS}
    tags["pressure"] = {"topic": "plant/pressure", "stale_after": 1.5}
    with plant_at(broker) as plant:
        plant.publish("plant/feed_flow", USUAL["feed_flow"], retain=True)
        for tag, age in (("top_temp", 7200), ("feed_temp", 60)):
            plant.publish(f"plant/{tag}", {"value": USUAL[tag], "t": time.time() - age}, True)
        with bridge_to(broker, live, tmp_path, tags=tags, period=0.1, stale_after="1h"):
            plant.wait_for_status("online")
            only_one = {tag: "bad" for tag in TAGS if tag != "feed_temp"}
            wait_until(lambda: sensor(live)["faults"] == only_one, "one good tag")

            def all_good():
                for tag, value in USUAL.items():
                    plant.publish(f"plant/{tag}", value)
                return sensor(live)["faults"] == {}

            wait_until(all_good)
            plant.publish("plant/top_temp", b"I/O Timeout")
            wait_until(lambda: sensor(live)["faults"] == {"pressure": "bad", "top_temp": "bad"})
            broker.kill()
            wait_until(lambda: sensor(live)["faults"] == ALL_BAD, "bad tags")


def certificate(folder, name):
    """A self-signed one, and its key."""
    files = {"certificate": folder / f"{name}.crt", "private_key": folder / f"{name}.key"}
    call = ["req", "-x509", "-newkey", "ed25519", "-nodes"]
    call += ["-addext", "subjectAltName=IP:127.0.0.1"]
    call += ["-subj", f"/CN={name}", "-out", files["certificate"], "-keyout", files["private_key"]]
    subprocess.run([program("openssl"), *call], check=True, capture_output=True)
    return files


def test_a_dry_run_checks_tls_login_and_tags_and_sends_nothing(live, tmp_path, monkeypatch):
    from softsensor.bridges.mqtt.check import dry_run
    from softsensor.bridges.mqtt.config import MqttConfig

    def problem(**changes):
        settings = {"broker": secured | changes, "runtime": endpoints(live), "labs": "labs"}
        findings = dry_run(MqttConfig.check(settings | {"state": tmp_path}), 30)
        (text,) = (text for level, text in findings if level == "problem")
        return text

    (ca, key), ours = certificate(tmp_path, "broker").values(), certificate(tmp_path, "ours")
    asks = f"cafile {ours['certificate']}", "require_certificate true"
    with Mosquitto(tmp_path, f"certfile {ca}", f"keyfile {key}", *asks) as broker:
        tags = {"feed_flow": "plant/feed_flow", "spare": "plant/spare"}
        secured = broker.settings(tls=True, ca=ca, **ours)
        bridge = bridge_to(broker, live, tmp_path, broker=secured, tags=tags, period=0.1)
        done = bridge.run("--dry-run", "--listen", "1s")
        assert done.returncode == 0, done.stdout + done.stderr
        for words in ("reached the broker", "value of feed_flow, spare", "no sensor uses spare"):
            assert words in done.stdout
        monkeypatch.setenv("PASSWORD", PASSWORD)
        assert "check `ca`" in problem(ca=None)
        assert "may want a `certificate`" in problem(**dict.fromkeys(ours))
        assert "trusts our `certificate`" in problem(**certificate(tmp_path, "stranger"))
        assert "may expect TLS" in problem(tls=False, ca=None, **dict.fromkeys(ours))
        with pytest.raises(ConfigError, match=r"ours\.crt and .*broker\.key: .* own key"):
            problem(private_key=key)
        monkeypatch.setenv("PASSWORD", "wrong")
        assert "check [broker.login]" in problem()
    assert sensor(live)["t"] is None and not (tmp_path / "mqtt.state").exists()


def test_everything_passes_with_a_client_certificate_and_curve_keys(quick_config, tmp_path):
    pairs = {name: write_pair(tmp_path / name) for name in ("runtime", "write", "read")}
    settings = tomllib.loads(quick_config.read_text())
    settings["sensors"]["column"]["bundle"] = quick_config.parent / "column.bundle"
    clients = {role: {"key": pairs[role][1], "role": role} for role in ("write", "read")}
    security = {"key": pairs["runtime"][0], "clients": clients}
    config = write_toml(tmp_path / "plant.toml", **settings, security=security)
    (ca, key), ours = certificate(tmp_path, "broker").values(), certificate(tmp_path, "ours")
    (port,), keys = free_ports(1), ClientKeys.load(pairs["read"][0], pairs["runtime"][1])
    secure = f"listener {port} 127.0.0.1", f"certfile {ca}", f"keyfile {key}"
    asks = f"cafile {ours['certificate']}", "require_certificate true"

    def runtime(role, **changes):
        keyed = {"key": pairs[role][0], "server_key": pairs["runtime"][1]}
        return endpoints(live, **keyed) | changes

    with (
        Live(config, tmp_path / "runtime", keys=keys) as live,
        Mosquitto(tmp_path, *secure, *asks) as broker,
        plant_at(broker) as plant,
    ):
        secured = broker.settings(port=port, tls=True, ca=ca, **ours)
        changes = {"broker": secured, "runtime": runtime("write"), "frames": "plant/frames"}
        with bridge_to(broker, live, tmp_path, **changes) as bridge:
            plant.wait_for_status("online")
            assert plant.predict(1.9e9)["values"]["butane"] is not None
            plant.publish("plant/labs/1", lab("S1", sampled_at=1.9e9 + 60))
            assert bridge.wait_for("lab_sent")["state"] == "pending"

        def problems(settings, timeout):
            hasty = Runtime.check(settings).model_copy(update={"timeout": timeout})
            found = check_runtime(hasty, TAGS, frame_time=1.9e9, listens=True)
            return [text for level, text in found if level == "problem"]

        assert problems(runtime("write"), PATIENCE) == []
        nowhere = f"tcp://127.0.0.1:{free_ports(1)[0]}"
        frames, predictions = problems(runtime("read", predictions=nowhere), 1.0)
        assert "has the write role" in frames and "check `predictions`" in predictions


def test_retained_frames_and_our_own_predictions_are_not_frames():
    from softsensor.bridges.mqtt.config import MqttConfig
    from softsensor.bridges.mqtt.intake import Intake

    broker, frames = {"host": "127.0.0.1", "client_id": "bridge"}, []
    config = MqttConfig.check({"broker": broker, "state": ".", "frames": "#", "publish": "soft"})
    intake = Intake(config, frames.append, pytest.fail)
    intake.take("plant/frames", b'{"t": 1, "a": 1}', retained=True)
    intake.take("soft/prediction/column", b'{"t": 2, "values": {"a": 1}}', retained=False)
    intake.take("plant/frames", b'{"t": 3, "a": 1}', retained=False)
    assert [frame.t for frame in frames] == [3]
