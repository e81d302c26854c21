"""A live sensor that has a definition: on the dashboard, in the terminal and in its review."""

import json
import re
import tomllib

import polars as pl
import pytest
from click.testing import CliRunner
from playwright.sync_api import expect

from softsensor.backtest.replay import unseen
from softsensor.bridges.recording import recording
from softsensor.cli import main
from softsensor.training.options import TrainOptions
from softsensor.training.train import train
from tests.browser import visit
from tests.report.defined import DEFINITION, DESCRIPTION, graded_column
from tests.web.viewing import configured

SETTINGS = """
no_data_after = "1h"
outputs.butane.specification = { high = 3.5 }
tags.reflux_flow.out_of_service = true
"""


def command(*words):
    return CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False).output


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    """It is off the specification of its configuration, and ends in a grade that is new."""
    folder, (frames, labs, _) = tmp_path_factory.mktemp("defined"), graded_column(1500)
    options = TrainOptions(units=8, budget=10, definition=tomllib.loads(DEFINITION))
    train(frames, labs, options, until := frames.times[1200]).save(folder / "c.bundle")
    with configured(folder, folder / "c.bundle", {"column": SETTINGS}) as live:
        live.play(frames.between(until, frames.times[-1]), unseen(labs, until))
        live.blocks = live.client.subscribe(topics=["block"])
        last = dict(zip(frames.tags, frames.values[-1].tolist(), strict=True))
        live.client.send(frames.times[-1], last | {"product": "Trial 9"})
        (live.last,) = live.receive()
        yield live


def test_the_dashboard_shows_units_limits_and_formulas_as_text(live):
    with visit(f"http://{live.http}/", width=380) as seen:
        page = seen.page
        expect(page.locator(".description")).to_have_text(DESCRIPTION)
        expect(page.locator(".figure .unit")).to_have_text("% vol")
        expect(page.locator("dl")).to_contain_text(re.compile(r"at most 3.5 % volOff spec>?\d+%"))
        expect(page.locator(".reasons")).to_contain_text("No lab has confirmed this grade")
        expect(page.locator("path.specification")).to_have_attribute("d", re.compile(r"^M[^M]+$"))
        rows = page.locator("#tags tr")
        expect(rows.filter(has_text="steam_ratio")).to_contain_text("= steam_flow / feed_flow")
        expect(rows.filter(has_text=re.compile("^steam_flow"))).to_contain_text("butane")
        expect(rows.filter(has_text="reflux_flow")).to_contain_text("Out of service")
        expect(rows.filter(has_text="product")).to_contain_text(re.compile(r"…\d{4}Goodthe grade"))
        assert page.evaluate("document.documentElement.scrollWidth") <= 380
    assert not seen.problems


def test_the_status_has_the_unit_and_the_specification(live):
    text = command("status", "--control", live.control)
    assert all(words in text for words in ("% vol", "at most 3.5", "off spec", DESCRIPTION))
    assert re.search(r"steam_ratio .* t/t", command("status", "--gains", "--control", live.control))


def test_a_recording_has_the_chance_of_being_off_specification(live, tmp_path):
    with recording(tmp_path / "r.csv", ["butane"], specified=["butane"]) as recorder:
        recorder.take(live.blocks.receive(10))
    recorded = pl.read_csv(tmp_path / "r.csv")["butane_off_spec"].to_list()
    assert recorded == [live.last["off_spec"]["butane"]]


def test_the_review_counts_the_labs_that_were_off_specification(live, tmp_path):
    command("review", live.state, "--out", tmp_path / "r.html", "--json", tmp_path / "r.json")
    figures = json.loads((tmp_path / "r.json").read_text())["sensors"]["column"]["outputs"][
        "butane"
    ]
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert figures["unit"] == "% vol" and figures["specification"]["high"] == 6
    assert 0 < figures["off_spec"]["caught"] <= figures["off_spec"]["labs"]
    assert 'class="specification" d="M' in page and "&lt;b&gt;bottoms" in page
