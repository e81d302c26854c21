"""Sensors come, change and go while the rest carry on."""

import shutil
import signal
import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest

from softsensor.backtest.replay import predict
from softsensor.errors import Refused
from softsensor.model.bundle import Bundle
from tests.driving import labs_within
from tests.fleet.site import Site, toml, values
from tests.live import softsensor, wait_until


@pytest.fixture
def newer_file(column, tmp_path):
    """The same model, marked so that an export shows which bundle is live."""
    replace(column.bundle, report={**column.bundle.report, "mark": "newer"}).save(tmp_path / "new")
    return tmp_path / "new"


def live_mark(site, sensor):
    exported = site.client.request("export", sensor=sensor)["bundle"]
    return Bundle.from_bytes(exported).report.get("mark")


def taught(site, column, name):
    site.answers(column.frames.rows(0, 60), [name])
    for lab in labs_within(column, 0, 60):
        assert site.lab(lab, sensor=name)["state"] == "used"


def events_of(site, sensor):
    return [event["kind"] for event in site.events if event["sensor"] == sensor]


def test_the_rest_do_not_notice(site, column, bundle_file):
    plain = {"bundle": bundle_file}
    site.serve(steady=plain, leaving=plain, changing=plain)
    site.answers(column.frames.rows(0, 40), ["steady", "leaving", "changing"])
    change = site.serve(steady=plain, changing=plain | {"coverage": 0.99}, coming=plain)
    assert change == {"added": ["coming"], "changed": ["changing"], "removed": ["leaving"]}
    found = site.answers(column.frames.rows(40, 80), ["steady", "changing", "coming"])
    unbroken = predict(column.bundle, column.frames.rows(0, 80)).values("butane")[40:]
    for name in ("steady", "changing"):
        assert values(found[name], "butane") == pytest.approx(unbroken)
    assert found["changing"][-1]["high"]["butane"] > found["steady"][-1]["high"]["butane"]
    assert events_of(site, "steady") == ["started"]
    assert events_of(site, "leaving") == ["started", "stopped"]
    assert site.serve(steady=plain, changing=plain | {"coverage": 0.99}, coming=plain) == {}


def test_a_removed_sensor_comes_back_with_its_labs(site, column, bundle_file):
    site.serve(away={"bundle": bundle_file})
    taught(site, column, "away")
    site.serve(meanwhile={"bundle": bundle_file})
    site.serve(away={"bundle": bundle_file})
    assert site.of("away")["labs"] == 6


def test_a_replaced_bundle_file_keeps_the_labs_and_can_be_put_back(
    site, column, bundle_file, newer_file, tmp_path
):
    sensors = {"renewed": {"bundle": shutil.copy(bundle_file, tmp_path / "live.bundle")}}
    site.serve(**sensors)
    taught(site, column, "renewed")
    for file, mark, model in ((newer_file, "newer", 2), (bundle_file, None, 3)):
        shutil.copy(file, tmp_path / "live.bundle")
        assert site.serve(**sensors) == {"changed": ["renewed"]}
        assert live_mark(site, "renewed") == mark
        assert (site.of("renewed")["model"], site.of("renewed")["labs"]) == (model, 6)


def test_a_bundle_that_a_command_installed_outlasts_changes_of_settings(
    site, bundle_file, newer_file
):
    site.serve(installed={"bundle": bundle_file})
    site.client.install(newer_file.read_bytes(), "installed")
    for keys in ({"bundle": bundle_file, "coverage": 0.8}, {"bundle": newer_file}):
        assert site.serve(installed=keys) == {"changed": ["installed"]}
        assert (live_mark(site, "installed"), site.of("installed")["model"]) == ("newer", 2)


def test_a_restart_serves_an_earlier_bundle_that_was_put_back(bundle_file, newer_file, tmp_path):
    with Site(tmp_path, {"column": {"bundle": bundle_file}}) as site:
        site.serve(column={"bundle": newer_file})
        site.kill()
        site.write({"column": {"bundle": bundle_file}})
        assert live_mark(site.start(), "column") is None


def test_sighup_reloads_and_survives_a_bad_file(site, bundle_file):
    site.write({"signalled": {"bundle": bundle_file}})
    site.process.send_signal(signal.SIGHUP)
    wait_until(lambda: list(site.client.status()["sensors"]) == ["signalled"])
    site.source.write_text("[sensors")
    site.process.send_signal(signal.SIGHUP)
    wait_until(lambda: "reload_failed" in site.log.read_text())
    assert list(site.client.status()["sensors"]) == ["signalled"]


def test_the_command_says_what_changed(site, bundle_file):
    site.serve(before={"bundle": bundle_file})
    site.write({"after": {"bundle": bundle_file}})
    done = softsensor("reload", "--control", site.control)
    assert done.stdout == "added: after\nchanged: none\nremoved: before\n"


def test_a_bad_reload_changes_nothing(site, column, bundle_file, blend_file, tmp_path):
    plain = {"bundle": bundle_file}
    site.serve(damaged=plain)
    site.serve(kept=plain, doomed=plain)
    with closing(sqlite3.connect(site.state / "state.sqlite", timeout=60)) as db, db:
        db.execute("UPDATE sensors SET learning = x'0000000001' WHERE name = 'damaged'")
    (tmp_path / "half").write_bytes(bundle_file.read_bytes()[:1000])
    good = {"kept": plain | {"coverage": 0.8}, "fresh": plain}
    mistakes = {
        r"sensors\.x\.covrage: unknown key": toml(good | {"x": plain | {"covrage": 0.9}}),
        r"workers\.cuont: unknown key": toml(good, "workers.cuont = 2"),
        "workers needs a restart": toml(good, "workers.count = 2"),
        "line 1": "= " + toml(good),
        "there is no bundle": toml(good | {"x": {"bundle": "nowhere"}}),
        "half is damaged": toml(good | {"x": {"bundle": tmp_path / "half"}}),
        "x: aliases lead to flow": toml(good | {"x": plain | {"aliases": {"FI1": "flow"}}}),
        "x: limits are given for flow": toml(good | {"x": plain | {"limits": {"flow": {}}}}),
        "x: .*magic": toml(good | {"x": plain | {"training": {"optimizer": "magic"}}}),
        "predicts octane": toml(good | {"doomed": {"bundle": blend_file}}),
        r"state\.sqlite is damaged": toml(good | {"damaged": plain}),
    }
    for row, (message, text) in enumerate(mistakes.items()):
        site.source.write_text(text)
        with pytest.raises(Refused, match=message):
            site.client.request("reload")
        site.answers(column.frames.rows(row, row + 1), ["kept", "doomed"])
    assert events_of(site, "kept") == events_of(site, "doomed") == ["started"]
    # Nothing was kept of the sensor that was to be added, so it can have any bundle.
    assert site.serve(fresh={"bundle": blend_file})["added"] == ["fresh"]
    assert list(site.of("fresh")["outputs"]) == ["octane"]


def test_a_mistake_at_the_start_is_named(bundle_file, tmp_path):
    (tmp_path / "site.toml").write_text(toml({"x": {"bundle": bundle_file, "prefx": "A."}}))
    done = softsensor("run", tmp_path / "site.toml")
    assert done.returncode == 1 and "site.toml: sensors.x.prefx: unknown key" in done.stderr
    assert not (tmp_path / "site.state").exists()
