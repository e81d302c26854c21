"""The MQTT bridge with Eclipse Tahu's edge node and mosquitto."""

import gzip
import time

import pytest

from softsensor.backtest.plant import TAGS
from softsensor.bridges.backfill import Backfill
from softsensor.bridges.inbound import BAD, Frame, Reading
from softsensor.errors import Refused
from tests.bridges.rig import ALL_BAD, USUAL, Bridge, EdgeNode, Plant, endpoints, sensor
from tests.live import wait_until

pytestmark = pytest.mark.usefixtures("mqtt_extra")


def metric(value, name=None, type="Double", quality=None, **more):
    flagged = {"properties": {"Quality": {"type": "Int32", "value": quality}}}
    return (
        {"name": name, "type": type, "value": value} | more | ({} if quality is None else flagged)
    )


def pump(*members, **more):
    return metric({"templateRef": "Pump", "metrics": members}, "P1", "Template", **more)


def births(flow=1.5, temp=80.0, flow_alias=1):
    definition = {"isDefinition": True, "metrics": [metric(0, "Speed")]}
    own = [metric(flow, "Feed/Flow", alias=flow_alias), metric(-5, "Count", "Int16", alias=3)]
    return {
        "": [*own, metric(definition, "Pump", "Template"), pump(metric(50, "Speed"))],
        "PLC": [metric(temp, "Temp", "Float", alias=2, timestamp=10**12)],
        "Other": [metric(0, "Temp", alias=9)],
    }


def source(name, **more):
    return {"edge_node": "Plant/Column", "metric": name} | more


FOUR_TAGS = {
    "flow": source("Feed/Flow"),
    "count": source("Count"),
    "speed": source("P1/Speed"),
    "temp": source("Temp", device="PLC"),
}
BORN = {"flow": 1.5, "count": -5, "speed": 50, "temp": 80}


def bridge_to(broker, runtime, folder, **changes):
    settings = {"broker": broker.settings(), "runtime": endpoints(runtime), "period": 0.05}
    return Bridge("mqtt", folder, **settings | {"tags": FOUR_TAGS} | changes)


@pytest.fixture
def edge(broker):
    """It is born before the bridge starts, which must therefore ask for a rebirth."""
    with EdgeNode(broker, births()) as edge:
        yield edge


def test_metrics_are_held_by_name_or_alias_with_their_quality(broker, edge, recorder, tmp_path):
    tags = FOUR_TAGS | {
        "typo": source("Flow"),
        "old": source("Temp", device="PLC", stale_after="1h"),
    }
    with bridge_to(broker, recorder, tmp_path, tags=tags) as bridge:
        recorder.wait_for(**BORN, typo=None, old=None)
        assert "no metric Flow" in bridge.wait_for("metric_unknown")["reason"]
        edge.send(
            metric(2.5, alias=1), metric(-300, type="Int16", alias=3), pump(metric(55, "Speed"))
        )
        edge.send(metric(81.5, type="Float", alias=2), device="PLC")
        edge.send(metric(7, "Temp"), device="Other")
        recorder.wait_for(flow=2.5, count=-300, speed=55, temp=81.5, old=81.5)
        for step, bad in enumerate(({"quality": 0}, {"quality": 500}, {"value": None})):
            edge.send(metric(**{"value": 3, "alias": 1} | bad))
            recorder.wait_for(flow=None, count=-300)
            options = {"compress": True, "algorithm": ("GZIP", "DEFLATE")[step % 2]}
            edge.send(metric(step, alias=1, quality=192), options=options)
            recorder.wait_for(flow=step)
        edge.send(metric("PP-1100", type="String", alias=1))
        recorder.wait_for(flow="PP-1100")
        edge.send(pump(quality=0))
        recorder.wait_for(speed=None)
        edge.do("swap", first=metric(8, alias=1), second=metric(9, alias=1))
        for value in range(300):  # past the end of the sequence numbers
            edge.send(metric(value, type="Int16", alias=3))
        recorder.wait_for(flow=9, count=299)
        assert edge.do("nothing") == 1 and not bridge.logged("edge_node_lost")


def test_deaths_and_lost_messages_make_tags_bad_until_a_birth(broker, edge, recorder, tmp_path):
    with bridge_to(broker, recorder, tmp_path):
        recorder.wait_for(**BORN)
        edge.do("oldDeath")
        edge.do("deviceDeath", device="PLC")
        recorder.wait_for(flow=1.5, temp=None)
        edge.do("redefine", births={"": births(flow=2, flow_alias=2)[""]})
        edge.do("announce")
        edge.send(metric(2.5, alias=2))
        recorder.wait_for(flow=2.5, temp=None)

        edge.kill()
        recorder.wait_for(**dict.fromkeys(BORN))
        edge.start()
        recorder.wait_for(**BORN)

        edge.do("redefine", births=births(flow=4))  # the change that is lost
        edge.send(metric(1, type="Int16", alias=3), lose=1)
        recorder.wait_for(flow=4)
    assert all(frame["values"]["count"] != 1 for frame in recorder.taken)


def test_a_quiet_node_stays_good_only_while_it_answers(broker, edge, recorder, tmp_path):
    with bridge_to(broker, recorder, tmp_path, edge_timeout=5) as bridge:
        recorder.wait_for(**BORN)
        first = len(recorder.taken)
        wait_until(lambda: edge.do("nothing") == 2, "a second rebirth request")
        recorder.next_frames()
        assert all(frame["values"] == BORN for frame in recorder.taken[first:])
        edge.do("leaveWithoutDeath")
        recorder.wait_for(**dict.fromkeys(BORN))
        assert "silent" in bridge.wait_for("edge_node_lost")["reason"]


def test_history_keeps_its_own_times_and_is_never_the_present(broker, edge, recorder, tmp_path):
    def old(value, alias, ago, **more):
        return metric(value, alias=alias, timestamp=1000 * (now - ago), **more)

    def history():
        return {now - f["t"]: f["values"] for f in recorder.taken[:] if f["t"] < now - 10}

    now = round(time.time())
    with bridge_to(broker, recorder, tmp_path) as bridge:
        recorder.wait_for(**BORN)
        past = {"isHistorical": True}
        edge.send(
            old(12, 1, 20, **past),
            old(11, 1, 600, **past),
            old(-7, 3, 600, type="Int16", **past),
            old(13, 1, 300, quality=0, **past),
            metric(14, alias=1, **past),
            old(15, 1, -3600, **past),
        )
        wait_until(lambda: len(history()) == 3, "the history")
        assert history() == {600: {"flow": 11, "count": -7}, 300: {"flow": None}, 20: {"flow": 12}}
        assert "no time in the past" in bridge.wait_for("history_dropped")["reason"]
        assert recorder.next_frames()[-1]["values"] == BORN

        edge.send(old(16, 1, 900))  # some nodes do not flag what they have stored
        recorder.wait_for(flow=None, temp=80)
        wait_until(lambda: history().get(900) == {"flow": 16})
    assert {f["values"]["flow"] for f in recorder.taken if f["t"] > now - 10} == {None, 1.5}


def test_a_sensor_runs_on_metrics_and_a_dry_run_asks_only_if_allowed(broker, live, tmp_path):
    tags = {tag: source(tag) for tag in TAGS}
    with EdgeNode(broker, {"": [metric(value, tag) for tag, value in USUAL.items()]}) as edge:
        bridge = bridge_to(broker, live, tmp_path, tags=tags | {"x": source("nothing")}, period=0.1)
        done = bridge.run("--dry-run", "--listen", "1s")
        assert "try --rebirth" in done.stdout and edge.do("nothing") == 0
        done = bridge.run("--dry-run", "--listen", "2s", "--rebirth")
        assert done.returncode == 1 and "has no metric nothing" in done.stdout
        with bridge, Plant(broker) as plant:
            wait_until(lambda: sensor(live)["outputs"]["butane"]["quality"] == "good")
            plant.publish("spBv1.0/Plant/NDATA/Column", b"\xff not protobuf")
            assert "not Sparkplug B" in bridge.wait_for("edge_node_lost")["reason"]
            edge.kill()
            wait_until(lambda: sensor(live)["faults"] == ALL_BAD, "bad tags")


@pytest.mark.parametrize(
    ("datatype", "given", "value"),
    [
        (1, {"int_value": 0xFE}, -2),
        (1, {"int_value": 0xFFFF_FFFE}, -2),
        (3, {"int_value": 0xFFFF_FFFE}, -2),
        (4, {"long_value": 2**64 - 2}, -2),
        (7, {"int_value": 0xFFFF_FFFE}, 2**32 - 2),
        (7, {"long_value": 0xFFFF_FFFE}, 2**32 - 2),
        (11, {"boolean_value": False}, 0),
        (10, {"double_value": float("nan")}, None),
        (10, {"double_value": 1.0, "is_null": True}, None),
        (10, {}, None),
        (13, {"long_value": 10**12}, None),
    ],
)
def test_data_without_a_type_has_that_of_the_birth(datatype, given, value):
    from softsensor.bridges.mqtt.sparkplug.payloads import Catalog
    from softsensor.bridges.mqtt.sparkplug.schema import Payload

    catalog = Catalog(Payload(metrics=[{"name": b"a", "alias": 0, "datatype": datatype}]))
    (found,) = catalog.read(Payload(metrics=[{"alias": 0} | given]).metrics)
    assert (found.name, found.reading) == ("a", BAD if value is None else Reading(value))


def test_unknown_or_shared_aliases_and_oversized_payloads_are_refused():
    from softsensor.bridges.mqtt.sparkplug.payloads import COMPRESSED, Catalog, decode
    from softsensor.bridges.mqtt.sparkplug.schema import Payload

    catalog = Catalog(Payload(metrics=[{"name": b"a", "alias": 1}, {"name": b"b", "alias": 1}]))
    for alias in (1, 2):
        with pytest.raises(Refused, match=f"alias {alias}"):
            next(catalog.read(Payload(metrics=[{"alias": alias}]).metrics))
    with pytest.raises(Refused, match="at most"):
        decode(Payload(uuid=COMPRESSED, body=gzip.compress(bytes(17 << 20))).SerializeToString())


def test_history_waits_until_the_runtime_has_three_live_frames_in_a_row():
    def send(frame):
        sent.append(frame.t)
        return frame.t != 12

    backfill, sent = Backfill(period=60, most=2), []
    for t in (1, 15.5, 2):
        backfill.add(Frame(t, {"a": BAD}))
    for t in range(10, 18):
        backfill.send_behind(Frame(t, {"a": BAD}), send)
    assert sent == [10, 11, 12, 13, 14, 15, 1, 16, 15.5, 17]
