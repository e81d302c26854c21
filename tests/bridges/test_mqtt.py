"""The MQTT bridge between a real runtime and mosquitto."""

import json
import subprocess
import threading
import time
from contextlib import contextmanager
from importlib.util import find_spec

import pytest

from softsensor.backtest.plant import TAGS
from tests.bridges.rig import PASSWORD, Bridge, Mosquitto, endpoints, program, require
from tests.live import PATIENCE, wait_until

USUAL = {tag: usual for tag, (usual, _) in TAGS.items()}
ALL_BAD = dict.fromkeys(TAGS, "bad")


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


def link(broker, **changes):
    login = {"username": "engineer", "password_env": "PASSWORD"}
    plain = {"host": "127.0.0.1", "port": broker.port, "client_id": "bridge", "tls": False}
    return plain | {"login": login} | changes


def bridge_to(broker, live, folder, /, **changes):
    settings = {"broker": link(broker), "runtime": endpoints(live, timeout=3), "publish": "soft"}
    return Bridge("mqtt", folder, **settings | {"labs": "plant/labs/#"} | changes)


def sensor(live):
    return live.client.status()["sensors"]["column"]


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


def test_a_dry_run_checks_tls_login_and_tags_and_sends_nothing(live, tmp_path, monkeypatch):
    from softsensor.bridges.mqtt.bridge import dry_run
    from softsensor.bridges.mqtt.config import MqttConfig

    key, ca = tmp_path / "broker.key", tmp_path / "broker.crt"
    make = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    call = [program("openssl"), *make.split(), "-keyout", key, "-out", ca]
    subprocess.run(call, check=True, capture_output=True)
    (secure := tmp_path / "secure").mkdir()

    def problems(**changes):
        settings = {"broker": link(broker, tls=True, **changes), "runtime": endpoints(live)}
        config = MqttConfig.check(settings | {"state": tmp_path, "publish": "soft"})
        return [text for level, text in dry_run(config, 30) if level == "problem"]

    with Mosquitto(secure, f"certfile {ca}", f"keyfile {key}") as broker:
        tags = {"feed_flow": "plant/feed_flow", "spare": "plant/spare"}
        secured = link(broker, tls=True, ca=ca)
        bridge = bridge_to(broker, live, tmp_path, broker=secured, tags=tags, period=0.1)
        done = bridge.run("--dry-run", "--listen", "1s")
        assert done.returncode == 0, done.stdout + done.stderr
        for words in ("reached the broker", "value of feed_flow, spare", "no sensor uses spare"):
            assert words in done.stdout
        monkeypatch.setenv("PASSWORD", PASSWORD)
        assert "CERTIFICATE_VERIFY_FAILED" in problems()[0]
        monkeypatch.setenv("PASSWORD", "wrong")
        assert "check [broker.login]" in problems(ca=ca)[0]
    assert sensor(live)["t"] is None and not (tmp_path / "mqtt.state").exists()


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
