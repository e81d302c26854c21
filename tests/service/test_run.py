"""The real process, over real sockets."""

import signal

import msgpack
import numpy as np
import pytest
import zmq

from softsensor.backtest.replay import replay
from softsensor.client import Refused
from softsensor.model.bundle import Bundle
from softsensor.tables import iso
from tests.conftest import trained
from tests.driving import labs_within
from tests.live import Live, softsensor, wait_until


def numbers(messages):
    rows = [[list(each[part].values()) for part in ("values", "low", "high")] for each in messages]
    return np.array(rows, float)


@pytest.fixture
def live(bundle_file, tmp_path):
    with Live(bundle_file, tmp_path) as running:
        yield running


def test_live_and_replay_agree(live, column):
    frames = column.frames.rows(0, 800)
    published = live.play(frames, column.labs)
    expected = replay(column.bundle, frames, column.labs)
    assert [each["t"] for each in published] == frames.times.tolist()
    assert np.allclose(numbers(published), expected.numbers, rtol=1e-9)
    qualities = [each["quality"]["butane"] for each in published]
    assert qualities == expected.columns()["butane_quality"].tolist()
    assert set(published[0]) == {"t", "sensor", "model", "values", "low", "high", "quality"}
    assert (published[0]["sensor"], published[0]["model"]) == ("column", 1)


def test_after_a_clean_stop_predictions_equal_an_unbroken_run(live, column):
    labs = [lab._replace(reported_at=lab.sampled_at - 900) for lab in labs_within(column, 390, 420)]
    labs += labs_within(column, 0, 390) + labs_within(column, 420, 800)
    restart = column.frames.times[399]
    published = live.play(column.frames.rows(0, 400), labs)
    assert live.client.status()["sensors"]["column"]["outputs"]["butane"]["pending"] == 2
    assert live.stop() == 0
    live.start()
    published += live.play(
        column.frames.rows(400, 800), [x for x in labs if x.reported_at > restart]
    )
    expected = replay(column.bundle, column.frames.rows(0, 800), labs)
    assert np.allclose(numbers(published), expected.numbers, rtol=1e-9)


def test_it_logs_json_and_stops_cleanly_on_an_interrupt(live):
    assert live.stop(signal.SIGINT) == 0
    assert [line["event"] for line in live.logged()] == ["started", "ready", "stopped"]


def test_order_and_extra_tags_do_not_matter_and_text_costs_one_tag(live, column):
    frames = column.frames.rows(0, 3)
    rows = [dict(zip(frames.tags, row, strict=True)) for row in frames.values.tolist()]
    live.client.send(frames.times[0], dict(reversed(rows[0].items())) | {"other": 1, "x": "y"})
    live.client.send(frames.times[1], rows[1] | {"steam_flow": "I/O Timeout"})
    live.client.send(frames.times[2], rows[2], quality={"feed_flow": "Bad"})
    first, second, third = live.receive(3)
    assert np.allclose(numbers([first]), replay(column.bundle, frames).numbers[:1])
    assert second["reasons"] == {"butane": ["text:steam_flow"]}
    assert "bad:feed_flow" in third["reasons"]["butane"]


def test_gaps_in_seq_are_counted(live, column):
    for row, seq in enumerate([1, 2, 6]):
        live.client.send(column.frames.times[row], {"feed_flow": 120.0}, seq=seq)
    live.receive(3)
    assert live.client.status()["counts"] == {"sequence_gaps": 1, "frames_missed": 3}


def test_many_frames_in_one_message(live, column):
    frames = column.frames.rows(0, 500)
    rows = frames.values.copy()
    rows[100:110, frames.tags.index("steam_flow")] = np.nan
    with live.client.subscribe(topics=["block"]) as blocks:
        live.client.send_rows(frames.times, frames.tags, rows)
        singles, parts = live.receive(500), []
        while sum(len(part["times"]) for part in parts) < 500:
            parts += [block] if "times" in (block := next(blocks)) else []
    assert np.array_equal(
        np.concatenate([part["values"] for part in parts]), numbers(singles)[:, 0]
    )
    assert singles[100]["reasons"] in [why for part in parts for _, why in part["reasons"]]


def test_it_subscribes_to_the_plants_own_publisher(bundle_file, column, tmp_path):
    with zmq.Context() as context, context.socket(zmq.XPUB) as plant:
        port = plant.bind_to_random_port("tcp://127.0.0.1")
        with Live(bundle_file, tmp_path, "--subscribe", f"tcp://127.0.0.1:{port}") as live:
            plant.recv()
            frames = [
                {"t": t, "values": {"feed_flow": 120.0}} for t in column.frames.times[:2].tolist()
            ]
            plant.send_multipart([b"unit7", msgpack.packb(frames[0])])
            plant.send(msgpack.packb(frames[1]))
            assert [each["t"] for each in live.receive(2)] == [each["t"] for each in frames]


def test_req_and_dealer_clients_both_work(live):
    with zmq.Context() as context:
        for kind, envelope in ((zmq.REQ, []), (zmq.DEALER, []), (zmq.DEALER, [b""])):
            with context.socket(kind) as socket:
                socket.connect(live.control)
                socket.send_multipart([*envelope, msgpack.packb({"op": "status", "extra": 1})])
                *route, body = socket.recv_multipart()
                assert route == envelope and msgpack.unpackb(body)["sensors"]["column"]["labs"] == 0


def test_when_the_link_stalls_subscribers_hear_it_and_then_it_recovers(
    bundle_file, column, tmp_path
):
    config = tmp_path / "plant.toml"
    config.write_text(f"[sensors.column]\nbundle = '{bundle_file}'\nno_data_after = '1s'")
    with Live(config, tmp_path) as live:
        live.send(column.frames.rows(0, 5))
        (alarm,) = live.receive(alarms=True)
        assert alarm["values"] == {"butane": None, "pentane": None}
        assert alarm["quality"]["butane"] == "bad" and alarm["reasons"]["butane"] == ["no_data"]
        assert not live.client.status()["healthy"]
        assert live.send(column.frames.rows(5, 6))[0]["quality"]["butane"] == "good"
        live.event("data_resumed")


def test_a_slow_subscriber_does_not_stall_the_rest(live, column):
    with zmq.Context() as context, context.socket(zmq.SUB) as slow:
        slow.rcvhwm, slow.rcvbuf = 1, 1024
        slow.subscribe(b"")
        slow.connect(live.predictions)
        slow.recv_multipart()
        rows = np.tile(column.frames.values, (20, 1))
        for lap in range(3):  # more than its queue and the network's buffers hold
            times = column.frames.times[0] + 60 * (np.arange(len(rows)) + lap * len(rows))
            live.client.send_rows(times, column.frames.tags, rows)
            assert live.receive(len(rows))[-1]["t"] == times[-1]


def test_the_commands_talk_to_a_running_process(live, column, tmp_path):
    def run(*arguments):
        done = softsensor(*arguments, "--control", live.control)
        assert done.returncode == 0, done.stderr
        return done.stdout

    live.send(column.frames.rows(0, 100))
    lab = labs_within(column, 50, 60)[0]
    assert "used" in run(
        "lab", "butane", lab.value, "--sampled-at", iso(lab.sampled_at), "--id", "A"
    )
    assert "withdrawn" in run("lab", "butane", "--id", "A", "--withdraw", "--revision", 1)
    run("freeze")
    assert "frozen" in run("status")
    run("unfreeze"), run("retrain", "--output", "pentane")
    live.event("shadow_started")
    assert "model 2" in run("promote")
    run("export", "--out", tmp_path / "live.bundle")
    assert Bundle.load(tmp_path / "live.bundle").output_names == ("butane", "pentane")
    assert "model 1" in run("rollback")
    refused = softsensor("rollback", "--control", live.control)
    assert refused.returncode and "no earlier model" in refused.stderr
    trail = softsensor("audit", live.state).stdout
    assert all(word in trail for word in ('op="freeze"', "promoted", "rolled_back", 'id="A"'))
    at = softsensor("audit", live.state, "--at", iso(column.frames.times[200])).stdout
    assert "1 withdrawn" in at and "rollback at" in at


def test_promote_installs_a_new_bundle_and_either_bundle_then_opens_the_state(
    live, column, tmp_path
):
    live.play(column.frames.rows(0, 300), column.labs)
    labs = live.client.status()["sensors"]["column"]["labs"]
    (tmp_path / "new").mkdir()
    trained(column.plant, 2600).bundle.save(newer := tmp_path / "new" / "column.bundle")
    assert softsensor("promote", newer, "--control", live.control).returncode == 0
    with pytest.raises(Refused, match="damaged"):
        live.client.install(newer.read_bytes()[:-1])
    for row, source in enumerate((live.source, newer), 300):
        live.kill()
        live.source = source
        live.start()
        assert live.client.status()["sensors"]["column"]["labs"] == labs
        assert live.send(column.frames.rows(row, row + 1))[0]["model"] == 2


def test_a_command_with_no_runtime_says_so():
    done = softsensor("status", "--control", "ipc://nobody", "--timeout", 0.2)
    assert done.returncode and "no answer from" in done.stderr and "Traceback" not in done.stderr


def test_a_port_in_use_is_named(live, bundle_file, tmp_path):
    done = softsensor("run", bundle_file, "--state", tmp_path / "other", "--frames", live.frames)
    assert done.returncode and "--frames" in done.stderr
    wait_until(live.client.status)
