"""The OPC UA bridge between a real runtime and node-opcua."""

import signal
import time
from importlib.util import find_spec

import pytest

from softsensor.backtest.plant import TAGS
from tests.bridges.rig import ALL_BAD, PASSWORD, USUAL, Bridge, OpcuaServer, endpoints, node, sensor
from tests.live import Live, wait_until
from tests.tools import require

NODES = {tag: {"type": "Double", "value": value} for tag, value in USUAL.items()} | {
    "analyser": {"type": "Double", "value": 5.0},
    "sample_time": {"type": "DateTime", "value": 0, "status": "BadWaitingForInitialData"},
    "remark": {"type": "String", "value": "text"},
    "value": {"type": "Double", "value": 0, "writable": True},
    "low": {"type": "Float", "value": 0, "writable": True, "plain": True},
    "quality": {"type": "Int16", "value": -1, "writable": True},
    "heartbeat": {"type": "UInt16", "value": 0, "writable": True},
}


WRITE = {
    "heartbeat": node("heartbeat"),
    "outputs": {"butane": {role: node(role) for role in ("value", "low", "quality")}},
}


@pytest.fixture(scope="module")
def running_server(tmp_path_factory):
    require(find_spec("asyncua"), "the opcua extra")
    server = OpcuaServer(tmp_path_factory.mktemp("opcua"), NODES)
    with server:
        yield server


@pytest.fixture
def server(running_server):
    running_server.set(**NODES)
    return running_server


@pytest.fixture(scope="module")
def idle(quick_config, tmp_path_factory):
    """A runtime for the tests that send no frames."""
    with Live(quick_config, tmp_path_factory.mktemp("idle")) as live:
        yield live


def bridge_to(server, live, folder, **changes):
    settings = {
        "server": server.settings(),
        "runtime": endpoints(live, timeout=3),
        "period": 0.1,
        "tags": {tag: node(tag) for tag in TAGS},
        "write": WRITE,
    }
    return Bridge("opcua", folder, **settings | changes)


def wait_for_faults(live, faults):
    wait_until(lambda: sensor(live)["t"] and sensor(live)["faults"] == faults, f"faults {faults}")


def wait_for_quality(server, level):
    def written():
        nodes = server.set()
        agree = (nodes["value"]["status"] == "Good") == (level == 2)
        return nodes["quality"]["value"] == level and agree and nodes

    return wait_until(written, f"quality {level}")


def test_outages_of_either_side_are_bad_quality_and_mend_by_themselves(server, live, tmp_path):
    with bridge_to(server, live, tmp_path) as bridge:
        nodes = wait_for_quality(server, 2)
        published = sensor(live)["outputs"]["butane"]
        assert nodes["value"]["value"] == pytest.approx(published["value"], rel=0.05)
        assert nodes["low"]["value"] < nodes["value"]["value"]

        server.kill()
        wait_for_faults(live, ALL_BAD)
        wait_until(lambda: sensor(live)["outputs"]["butane"]["quality"] == "bad")
        server.start()
        wait_for_faults(live, {})
        wait_for_quality(server, 2)
        wait_until(lambda: server.value("heartbeat"))

        live.kill()
        nodes = wait_for_quality(server, 0)
        wait_until(lambda: server.value("low") is None, "NaN where no status code is taken")
        assert nodes["value"]["status"] == "Bad"
        bridge.wait_for("runtime_lost")
        # Everything is written again each second, so after two rounds a heartbeat would show.
        server.set(quality={"value": -1}, heartbeat={"value": 0})
        for _ in range(2):
            wait_until(lambda: server.value("quality") == 0)
            server.set(quality={"value": -1})
        assert server.value("heartbeat") == 0
        live.start()
        wait_for_quality(server, 2)

        assert bridge.stop() == 0
        assert server.value("quality") == 0
        wait_for_faults(live, ALL_BAD)
        assert PASSWORD not in bridge.log.read_text()


def test_status_codes_source_times_and_stalls_reach_the_runtime(server, live, tmp_path):
    tags = {tag: node(tag) for tag in TAGS} | {
        "pressure": {"node": node("pressure"), "stale_after": "1h"},
        "ambient_temp": node("no_such_node"),
    }
    with bridge_to(server, live, tmp_path, tags=tags) as bridge:
        assert bridge.wait_for("node_refused")["name"] == "ambient_temp"
        wait_for_faults(live, {"ambient_temp": "bad"})
        server.set(
            feed_flow={"value": USUAL["feed_flow"], "status": "BadSensorFailure"},
            top_temp={"value": USUAL["top_temp"], "status": "UncertainLastUsableValue"},
            pressure={"value": USUAL["pressure"], "time": time.time() - 7200},
        )
        faults = {"feed_flow": "bad", "top_temp": "uncertain", "pressure": "bad"}
        wait_for_faults(live, faults | {"ambient_temp": "bad"})
        server.set(**NODES)
        wait_for_faults(live, {"ambient_temp": "bad"})

        if hasattr(signal, "SIGSTOP"):  # the connection stays open, and nothing comes
            server.process.send_signal(signal.SIGSTOP)
            try:
                wait_for_faults(live, ALL_BAD)
            finally:
                server.process.send_signal(signal.SIGCONT)
            wait_for_faults(live, {"ambient_temp": "bad"})


def test_each_new_analyser_value_is_one_lab_at_its_sample_time(server, idle, tmp_path):
    labs = {
        "butane": {"node": node("analyser"), "delay": "20m"},
        "column/butane": {"node": node("analyser"), "sampled_at": node("sample_time")},
    }
    now = round(time.time())
    with bridge_to(server, idle, tmp_path, labs=labs, tags={}) as bridge:
        bridge.wait_for("result_unusable")  # the value that was there has no sample time
        server.set(analyser={"value": 9.9, "status": "BadDeviceFailure"})
        server.set(analyser={"value": 5.3, "time": now}, sample_time={"value": now - 3000})
        bridge.wait_for("lab_sent", 2)
        bridge.stop()
        server.set(analyser={"value": 5.3, "time": now + 1})  # stamped anew, as by a scan
        bridge.start().wait_for("connected", 2)
        server.set(analyser={"value": 5.4, "time": now + 2}, sample_time={"value": now - 2000})
        bridge.wait_for("lab_sent", 4)
    idle.event("lab", count=4)
    sent = {(e["sampled_at"] - now, e["value"]) for e in idle.events if e["kind"] == "lab"}
    assert sent == {(-1200, 5.3), (-3000, 5.3), (-1198, 5.4), (-2000, 5.4)}


def test_a_dry_run_names_each_mistake_and_changes_nothing(server, idle, tmp_path):
    before = server.set()
    done = bridge_to(server, idle, tmp_path).run("--dry-run")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "signed and encrypted" in done.stdout and "gets all its 8 tags" in done.stdout

    tags = {"feed_flow": node("missing"), "top_temp": node("remark"), "spare": node("pressure")}
    write = WRITE | {"outputs": {"octane": {"value": node("analyser"), "quality": node("quality")}}}
    done = bridge_to(server, idle, tmp_path, tags=tags, write=write, period=60).run("--dry-run")
    assert done.returncode == 1 and "found 4 problems" in done.stderr
    for words in (
        "s=missing) is BadNodeIdUnknown",
        "s=remark) is not a number",
        "s=analyser: this user may not write",
        "no output 'octane'",
        "no sensor uses spare",
        "must get ambient_temp, cooling_water",
        "frames will come every 60 s",
    ):
        assert words in done.stdout
    assert server.set() == before and sensor(idle)["t"] is None
    assert not (tmp_path / "opcua.state").exists()


def test_only_trusted_certificates_and_the_right_login_connect(server, tmp_path):
    from softsensor.bridges.opcua.certificate import make_certificate
    from softsensor.bridges.opcua.check import dry_run
    from softsensor.bridges.opcua.config import OpcuaConfig

    def config(**changes):
        (tmp_path / "password").write_text(changes.pop("password", PASSWORD) + "\n", "utf-8")
        login = {"username": "engineer", "password_file": tmp_path / "password"}
        settings = {"server": server.settings(login=login, **changes), "write": WRITE}
        return OpcuaConfig.check(settings | {"state": tmp_path})

    def first_finding(**changes):
        return ": ".join(next(dry_run(config(**changes))))

    stranger = {"certificate": tmp_path / "other.der", "private_key": tmp_path / "other.pem"}
    make_certificate(config(**stranger).server)
    assert first_finding().startswith("ok")
    assert "is not the trusted" in first_finding(server_certificate=stranger["certificate"])
    assert "have the server trust our certificate" in first_finding(**stranger)
    assert "encrypts with Basic256Sha256" in first_finding(security="Aes256Sha256RsaPss")
    refusal = first_finding(password="a wrong password")
    assert "[server.login]" in refusal and "a wrong password" not in refusal


def test_an_output_that_two_sensors_have_is_written_only_under_its_full_name():
    from softsensor.bridges.opcua.config import Write
    from softsensor.bridges.opcua.standing import Standing

    target = WRITE["outputs"]["butane"]
    standing = Standing(Write.check(WRITE | {"outputs": {"butane": target, "b/butane": target}}))
    for name, value in (("a", 1.0), ("b", 2.0), ("a", 3.0)):
        numbers = {part: {"butane": value} for part in ("values", "low", "high")}
        standing.take({"sensor": name, "quality": {"butane": "good"}} | numbers)
    assert standing.estimates["butane"].quality == "bad"
    assert standing.estimates["b/butane"] == (2.0, 2.0, 2.0, "good")
