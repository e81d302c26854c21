"""Sensors share tags, and feed each other."""

import numpy as np
import pytest

from softsensor.backtest.replay import predict
from softsensor.errors import Refused
from softsensor.model.bundle import Bundle
from softsensor.tables import Frames
from tests.fleet.site import Site, values
from tests.live import wait_until


def octane_by_hand(column, blend_file, frames):
    butane = predict(column.bundle, frames).values("butane")
    inputs = np.c_[butane, frames.select(["feed_temp"]).values]
    fed = Frames(frames.times, ("butane", "feed_temp"), inputs)
    return predict(Bundle.load(blend_file), fed).values("octane")


def test_one_frame_serves_every_sensor_that_uses_its_tags(site, column, bundle_file):
    site.serve(left={"bundle": bundle_file}, right={"bundle": bundle_file})
    frames = column.frames.rows(0, 50)
    alone = predict(column.bundle, frames).values("butane")
    for published in site.answers(frames, ["left", "right"]).values():
        assert values(published, "butane") == pytest.approx(alone)
    site.lab(column.labs[8], sensor="left")
    assert (site.of("left")["labs"], site.of("right")["labs"]) == (1, 0)
    with pytest.raises(Refused, match=r"name the `sensor`.*left, right"):
        site.lab(column.labs[9])


def test_a_prefix_and_aliases_give_twin_units_their_own_tags(site, column, bundle_file):
    site.serve(
        east={"bundle": bundle_file, "prefix": "E."},
        west={"bundle": bundle_file, "prefix": "W.", "aliases": {"FI201.PV": "feed_flow"}},
    )
    frames = column.frames.rows(0, 50)
    alone = predict(column.bundle, frames).values("butane")
    names = {
        "east": lambda tag: f"E.{tag}",
        "west": lambda tag: "FI201.PV" if tag == "feed_flow" else f"W.{tag}",
    }
    for name, rename in names.items():
        published = site.answers(frames, [name], rename=rename)[name]
        assert values(published, "butane") == pytest.approx(alone)
    site.push(column.frames.rows(50, 51))
    assert wait_until(lambda: site.client.status()["counts"].get("frames_unused")) == 1


def test_an_output_feeds_another_sensor_within_the_frame(site, column, bundle_file, blend_file):
    site.serve(tank={"bundle": blend_file}, tower={"bundle": bundle_file})
    frames = column.frames.rows(0, 200)
    published = site.answers(frames, ["tank", "tower"])["tank"]
    assert values(published, "octane") == pytest.approx(octane_by_hand(column, blend_file, frames))
    assert site.of("tank")["counts"]["frames"] == 200


@pytest.mark.parametrize("quality", ["uncertain", "bad"])
def test_poor_quality_passes_down_the_chain(site, column, bundle_file, blend_file, quality):
    up, down = f"{quality}-tower", f"{quality}-tank"
    site.serve(**{up: {"bundle": bundle_file}, down: {"bundle": blend_file}})
    before = site.answers(column.frames.rows(0, 50), [up, down])
    assert before[down][-1]["quality"] == {"octane": "good"}
    marks = {tag: quality for tag in column.frames.tags if tag != "feed_temp"}
    after = site.answers(column.frames.rows(50, 120), [up, down], quality=marks)
    assert after[up][-1]["quality"]["butane"] == after[down][-1]["quality"]["octane"] == quality
    assert f"{quality}:butane" in after[down][-1]["reasons"]["octane"]


def test_a_feeder_without_frames_leaves_no_old_value_standing(
    site, column, bundle_file, blend_file
):
    site.serve(
        quiet={"bundle": bundle_file, "prefix": "Q.", "no_data_after": 0.2},
        busy={"bundle": blend_file, "aliases": {"quiet/butane": "butane"}},
    )
    site.answers(column.frames.rows(0, 20), ["quiet", "busy"], rename=lambda tag: f"Q.{tag}")
    site.event("no_data")
    (published,) = site.answers(column.frames.rows(20, 21), ["busy"])["busy"]
    assert "bad:butane" in published["reasons"]["octane"]


def test_two_outputs_of_one_name_must_be_told_apart(site, column, bundle_file, blend_file):
    twins = {"one": {"bundle": bundle_file}, "two": {"bundle": bundle_file}}
    with pytest.raises(Refused, match="butane of sensor mix could be one/butane or two/butane"):
        site.serve(**twins, mix={"bundle": blend_file})
    twins["one"]["limits"] = {"feed_flow": {"high": 100.0}}  # so that the two differ
    site.serve(**twins, mix={"bundle": blend_file, "aliases": {"two/butane": "butane"}})
    frames = column.frames.rows(0, 30)
    found = site.answers(frames, ["one", "two", "mix"])
    assert values(found["one"], "butane") != values(found["two"], "butane")
    expected = octane_by_hand(column, blend_file, frames)
    assert values(found["mix"], "octane") == pytest.approx(expected)


def test_a_circle_is_refused(site, bundle_file, blend_file):
    with pytest.raises(Refused, match=r"in a circle: (egg -> hen -> egg|hen -> egg -> hen)"):
        site.serve(
            hen={"bundle": bundle_file, "aliases": {"egg/octane": "pressure"}},
            egg={"bundle": blend_file},
        )


def test_an_output_feeds_a_sensor_in_another_process(
    site, column, bundle_file, blend_file, tmp_path
):
    site.serve(far={"bundle": bundle_file}, other={"bundle": bundle_file, "prefix": "O."})
    head = f"subscribe = [{{ endpoint = '{site.predictions}', topic = 'prediction/far/' }}]"
    with Site(tmp_path, {"near": {"bundle": blend_file}}, head) as near:
        rows = iter(range(1000))

        def is_heard():
            site.answers(column.frames.rows(row := next(rows), row + 1), ["far"])
            return near.of("near")["t"]

        wait_until(is_heard)
        first = next(rows)
        frames = column.frames.rows(first, first + 20)
        site.answers(frames, ["other"], rename=lambda tag: f"O.{tag}")
        while near.receive()[0]["t"] < column.frames.times[first - 1]:
            pass
        for row in range(len(frames)):
            frame = frames.rows(row, row + 1)
            (fed,) = site.answers(frame, ["far"])["far"]
            (alone,) = near.receive()
            near.push(frame.select(["feed_temp"]))
            (whole,) = near.receive()
            assert alone["t"] == whole["t"] == fed["t"]
        octane = 90 + 2 * fed["values"]["butane"] + 0.1 * frame.select(["feed_temp"]).values.item()
        assert whole["values"]["octane"] == pytest.approx(octane, abs=0.3)
        marks = dict.fromkeys(frames.tags, "uncertain")
        site.answers(column.frames.rows(first + 20, first + 21), ["far"], quality=marks)
        assert "uncertain:butane" in near.receive()[0]["reasons"]["octane"]
