"""The OPC UA bridge between a real runtime and node-opcua."""

import time
from importlib.util import find_spec

import pytest

from softsensor.backtest.plant import TAGS
from softsensor.wire.keys import ClientKeys
from tests.bridges.rig import (
    ALL_BAD,
    PASSWORD,
    USUAL,
    Bridge,
    OpcuaServer,
    endpoints,
    keyed_config,
    node,
    sensor,
    stalled,
)
from tests.live import Live, wait_until
from tests.tools import require

FIGURES = ("settled", "bias", "gain", "gain_std", "no_gain")
NODES = {tag: {"type": "Double", "value": value} for tag, value in USUAL.items()} | {
    "analyser": {"type": "Double", "value": 5.0},
    "sample_time": {"type": "DateTime", "value": 0, "status": "BadWaitingForInitialData"},
    "remark": {"type": "String", "value": "text"},
    "value": {"type": "Double", "value": 0, "writable": True},
    "low": {"type": "Float", "value": 0, "writable": True, "plain": True},
    "high": {"type": "Double", "value": 7.5, "writable": True, "plain": True, "zeroes": True},
    **{name: {"type": "Double", "value": 0, "writable": True} for name in FIGURES},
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
    running_server.set(**NODES, server={})
    return running_server


@pytest.fixture(scope="module")
def idle(quick_config, tmp_path_factory):
    """A runtime for the tests that send no frames."""
    with Live(quick_config, tmp_path_factory.mktemp("idle")) as live:
        yield live


def reading_bridge(server, runtime, folder, /, **changes):
    settings = {"server": server.settings(), "runtime": endpoints(runtime, timeout=3)}
    settings |= {"period": 0.1, "tags": {tag: node(tag) for tag in TAGS}}
    return Bridge("opcua", folder, **settings | changes)


def bridge_to(server, runtime, folder, /, **changes):
    return reading_bridge(server, runtime, folder, **{"write": WRITE} | changes)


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


def test_gains_bias_and_settled_value_are_written_while_the_runtime_lives(server, live, tmp_path):
    gains = {"feed_flow": node("gain"), "unknown": node("no_gain")}
    target = WRITE["outputs"]["butane"] | {role: node(role) for role in ("settled", "bias")}
    target |= {"gains": gains, "gain_std": {"feed_flow": node("gain_std")}}
    bridge = bridge_to(server, live, tmp_path, write=WRITE | {"outputs": {"butane": target}})
    assert "butane has no gain for unknown" in bridge.run("--dry-run").stdout

    def written():
        nodes, now = server.set(), sensor(live)["outputs"]["butane"]
        wanted = [
            now["settled"],
            now["bias"],
            *(now[x]["feed_flow"] for x in ("gains", "gain_std")),
        ]
        found = [nodes[name]["value"] for name in FIGURES[:4]]
        return now["settled"] and found == pytest.approx(wanted) and nodes

    with bridge:
        assert wait_until(written, "the figures")["no_gain"]["status"] == "Bad"
        live.kill()
        wait_until(lambda: server.set()["gain"]["status"] == "Bad", "a bad gain")


def test_with_keys_a_bridge_that_was_refused_gets_in_once_it_is_listed(
    server, quick_config, tmp_path
):
    _, pairs = keyed_config(quick_config, tmp_path, tester="read", bridge="write")
    config, _ = keyed_config(quick_config, tmp_path, tester="read")
    keys = ClientKeys.load(pairs["tester"][0], pairs["runtime"][1])
    labs = {"butane": {"node": node("analyser"), "sampled_at": node("sample_time")}}
    with Live(config, tmp_path / "runtime", keys=keys) as live:
        settings = endpoints(live, key=pairs["bridge"][0], server_key=pairs["runtime"][1])
        with bridge_to(server, live, tmp_path, labs=labs, runtime=settings) as bridge:
            bridge.wait_for("frames_dropped")
            # With the read role it gets answers and predictions, and only its frames are refused.
            for role in ("read", "write"):
                assert sensor(live)["t"] is None
                live.kill()
                keyed_config(quick_config, tmp_path, tester="read", bridge=role)
                live.start()
                wait_until(lambda: server.value("heartbeat"), "the subscription")
                wait_until(lambda: "lacks write access" in live.log.read_text(), "refused frames")
            wait_for_quality(server, 2)
            server.set(sample_time={"value": time.time() + 3600})
            assert bridge.wait_for("lab_sent")["state"] == "pending"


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

        with stalled(server.process):
            wait_for_faults(live, ALL_BAD)
        wait_for_faults(live, {"ambient_temp": "bad"})


@pytest.mark.parametrize("fault", ["silent", "only keep-alives"])
def test_a_server_that_answers_reads_but_reports_nothing_has_bad_tags(
    fault, server, recorder, tmp_path
):
    with reading_bridge(server, recorder, tmp_path) as bridge:
        recorder.wait_for(**USUAL)
        server.set(server={"fault": fault}, feed_flow={"value": 1})
        recorder.wait_for(**dict.fromkeys(TAGS))
        assert "stopped reporting" in bridge.wait_for("server_lost")["reason"]
        server.set(server={})
        recorder.wait_for(feed_flow=1)


def test_a_change_whose_message_is_lost_does_not_leave_the_old_value(server, recorder, tmp_path):
    with reading_bridge(server, recorder, tmp_path) as bridge:
        recorder.wait_for(**USUAL)
        server.set(server={"fault": "lose one"}, feed_flow={"value": 1})
        recorder.wait_for(feed_flow=1)
        assert "was lost" in bridge.wait_for("server_lost")["reason"]


def test_quiet_tags_stay_good_on_a_server_that_reports_only_each_second(server, recorder, tmp_path):
    server.set(server={"interval": 1000})
    with reading_bridge(server, recorder, tmp_path) as bridge:
        recorder.wait_for(**USUAL)
        frames = recorder.next_frames(60)  # three times the timeout
        assert all(each["values"] == USUAL for each in frames)
        assert not bridge.logged("server_lost")


def test_a_dry_run_subscribes_and_so_finds_slow_and_silent_servers(server, tmp_path, monkeypatch):
    from softsensor.bridges.opcua.check import dry_run
    from softsensor.bridges.opcua.config import OpcuaConfig

    def third_finding(**behaviour):
        server.set(server=behaviour)
        settings = {"server": server.settings(), "tags": {"a": node("pressure")}, "period": 0.5}
        findings = dry_run(OpcuaConfig.check(settings | {"state": tmp_path}))
        return ": ".join([next(findings) for _ in range(3)][-1])

    monkeypatch.setenv("PASSWORD", PASSWORD)
    assert third_finding(interval=1000).startswith("warning: the server reports changes every 1 s")
    assert third_finding(fault="silent") == "problem: the server has stopped reporting changes"


def test_limits_on_a_call_a_subscription_and_the_server_lose_no_tag(recorder, tmp_path):
    require(find_spec("asyncua"), "the opcua extra")
    values = {f"tag{number}": number for number in range(40)}
    nodes = {tag: {"type": "Double", "value": value} for tag, value in values.items()}
    with OpcuaServer(tmp_path, nodes) as server:
        server.set(server={"perCall": 2, "perSubscription": 11, "items": 33})
        tags = {tag: node(tag) for tag in values}
        with reading_bridge(server, recorder, tmp_path, tags=tags) as bridge:
            recorder.wait_for(**values)
            assert bridge.wait_for("nodes_polled")["count"] == 10
            server.set(**{tag: {"value": -value} for tag, value in values.items()})
            recorder.wait_for(**{tag: -value for tag, value in values.items()})

            server.set(server={"perCall": 2, "perSubscription": 11, "fault": "silent"})
            bridge.wait_for("server_lost")
            server.set(server={"perCall": 2, "perSubscription": 11}, **nodes)
            recorder.wait_for(**values)
            assert len(bridge.logged("nodes_polled")) == 1 and not bridge.logged("node_refused")


def test_a_node_that_shows_nan_as_zero_holds_its_last_number(server, recorder, tmp_path):
    roles = {role: node(role) for role in ("value", "low", "high", "quality")}
    write = WRITE | {"outputs": {"butane": roles}}

    def rewritten():
        for _ in range(2):
            server.set(quality={"value": -1})
            wait_until(lambda: server.value("quality") == 0)
        return [server.value(role) for role in ("low", "high")]

    with bridge_to(server, recorder, tmp_path, write=write, tags={}) as bridge:
        assert bridge.wait_for("nan_not_kept")["shown"] == {node("high"): 0}
        assert rewritten() == [None, 7.5]
    server.set(low={"value": 2.5})
    with bridge_to(server, recorder, tmp_path, write=write | {"when_bad": "hold"}, tags={}):
        assert rewritten() == [2.5, 7.5]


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


def test_equal_results_of_different_samples_are_different_labs(server, recorder, tmp_path):
    labs = {
        "butane": {"node": node("analyser"), "sampled_at": node("sample_time")},
        "column/butane": {"node": node("pressure"), "stamps_results": True},
    }
    server.set(sample_time={"value": 1e9})
    with reading_bridge(server, recorder, tmp_path, labs=labs, tags={}) as bridge:
        bridge.wait_for("lab_sent")
        for count, later in ((3, 600), (5, 1200)):
            server.set(
                sample_time={"value": 1e9 + later}, pressure={"value": 8, "time": 1e9 + later}
            )
            bridge.wait_for("lab_sent", count)
    sent = sorted((each["value"], each["sampled_at"] - 1e9) for each in recorder.labs)
    assert sent == [(5, 0), (5, 600), (5, 1200), (8, 600), (8, 1200)]


def test_a_sample_time_that_is_set_before_its_result_ends_up_with_that_result():
    from softsensor.bridges.opcua.samples import Sample, pair_up

    shown = [(5.0, 10), (5.0, 20), (5.2, 20), (5.2, 30), (5.3, 30), (5.3, 40), (5.3, 50)]
    shown += [(None, 50), (5.3, 50), (5.3, 60), (5.4, 60)]  # the analysis at 50 fails
    last, sent = Sample(), []
    for value, moment in shown:
        last, labs = pair_up("butane", last, value, moment, watched=True)
        sent += [(lab.sampled_at, lab.value) for lab, _ in labs]
        assert all(overrule == "equal" for lab, overrule in labs if lab.value == 5.2)
    assert sent == [(10, 5.0), (20, 5.0), (20, 5.2), (30, 5.3), (40, 5.3), (60, 5.4)]


def test_a_dry_run_names_each_mistake_and_changes_nothing(server, idle, tmp_path):
    before = server.set()
    done = bridge_to(server, idle, tmp_path).run("--dry-run")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "signed and encrypted" in done.stdout and "gets all its 8 tags" in done.stdout

    tags = {"feed_flow": node("missing"), "top_temp": node("remark"), "spare": node("pressure")}
    write = WRITE | {"outputs": {"octane": {"value": node("analyser"), "quality": node("quality")}}}
    done = bridge_to(server, idle, tmp_path, tags=tags, write=write, period=60).run("--dry-run")
    assert done.returncode == 1 and "found 3 problems" in done.stderr
    for words in (
        "s=missing) is BadNodeIdUnknown",
        "s=remark) is not a number: 'text'; only a sensor's grade may be text",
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


def test_our_certificate_names_an_organization_and_is_no_authority(running_server):
    from cryptography import x509

    ours = x509.load_der_x509_certificate((running_server.folder / "ours.der").read_bytes())
    usage = ours.extensions.get_extension_for_class(x509.KeyUsage).value
    assert ours.subject.get_attributes_for_oid(x509.NameOID.ORGANIZATION_NAME)
    assert not ours.extensions.get_extension_for_class(x509.BasicConstraints).value.ca
    assert usage.key_cert_sign and usage.data_encipherment and not usage.crl_sign


def test_a_prediction_for_an_old_frame_is_not_written_as_good():
    from softsensor.bridges.opcua.config import Write
    from softsensor.bridges.opcua.standing import Standing

    standing = Standing(Write.check(WRITE), oldest=600)
    numbers = {part: {"butane": 1.0} for part in ("values", "low", "high")}
    for age, quality in ((0, "good"), (601, "bad")):
        message = {"sensor": "a", "t": time.time() - age, "quality": {"butane": "good"}}
        standing.take(message | numbers)
        assert standing.estimates["butane"].quality == quality


def test_the_chance_of_being_off_specification_is_written_only_beside_a_usable_value():
    from softsensor.bridges.opcua.config import Write
    from softsensor.bridges.opcua.standing import Standing

    target = WRITE["outputs"]["butane"] | {"off_spec": node("high")}
    write = Write.check(WRITE | {"outputs": {"butane": target}})
    assert write.outputs["butane"].nodes()["off_spec"] == node("high")
    standing, message = Standing(write), {"sensor": "a", "t": 0}
    message |= {part: {"butane": 0.25} for part in ("values", "low", "high", "off_spec")}
    for quality, written in (("good", "0.25"), ("bad", "nan")):
        standing.take(message | {"quality": {"butane": quality}})
        assert str(standing.estimates["butane"].number("off_spec")) == written


def test_a_string_node_is_sent_as_text(server, recorder, tmp_path):
    with reading_bridge(server, recorder, tmp_path, tags={"product": node("remark")}):
        recorder.wait_for(product="text")
        server.set(remark={"value": "PP-1100", "status": "BadSensorFailure"})
        recorder.wait_for(product=None)


def test_an_output_that_two_sensors_have_is_written_only_under_its_full_name():
    from softsensor.bridges.opcua.config import Write
    from softsensor.bridges.opcua.standing import Standing

    target = WRITE["outputs"]["butane"]
    standing = Standing(Write.check(WRITE | {"outputs": {"butane": target, "b/butane": target}}))
    for name, value in (("a", 1.0), ("b", 2.0), ("a", 3.0)):
        numbers = {part: {"butane": value} for part in ("values", "low", "high")}
        standing.take({"sensor": name, "t": 0, "quality": {"butane": "good"}} | numbers)
    assert standing.estimates["butane"].quality == "bad"
    assert standing.estimates["b/butane"] == (2.0, 2.0, 2.0, "good", {})
