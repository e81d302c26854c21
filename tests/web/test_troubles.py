"""What the dashboard says of outages, odd labs and old events, in a real browser."""

import re
import time
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from softsensor.engine.frames.predictions import SPOKEN
from tests.browser import visit
from tests.driving import labs_within
from tests.live import PATIENCE, softsensor, wait_until
from tests.web.viewing import configured, get, wait_for_problem

expect.set_options(timeout=1000 * PATIENCE / 4)


@pytest.fixture(scope="module")
def live(tmp_path_factory, bundle_file, column):
    """Butane has had a typing error among its first labs, a promotion and a rollback. Then came
    sixty other events, and the frames stopped."""
    folder = tmp_path_factory.mktemp("troubles")
    with configured(folder, bundle_file, {"column": "no_data_after = 2"}) as live:
        live.send(column.frames.rows(0, 100))
        *sound, last = labs_within(column, 0, 40)
        for lab in (*sound, last._replace(value=10 * last.value)):
            live.lab(lab)
        live.lab(labs_within(column, 0, 40, "pentane")[0]._replace(value=9.0), censored="below")
        live.client.request("retrain", output="butane")
        live.event("shadow_started")
        for row, op in ((100, "promote"), (130, "rollback")):
            live.send(column.frames.rows(row, row + 30))
            live.client.request(op)
        for op in ("freeze", "unfreeze") * 15:
            live.client.request(op)
        live.send(column.frames.rows(160, 200))
        wait_for_problem(live.http, "no frames for")
        yield live


def test_labs_and_marks_are_drawn_for_what_they_are(live):
    with visit(f"http://{live.http}/#{urlencode({'sensor': 'column', 'span': '8h'})}") as seen:
        page = seen.page
        butane, pentane = (page.locator(".output").nth(index) for index in (0, 1))
        expect(butane.locator("path.mark")).to_have_count(2)
        expect(page.locator("#events")).not_to_contain_text("Rolled back")
        expect(pentane.locator("path.mark")).to_have_count(0)
        error, usual = re.search(r"([\d.]+), usually ([\d.]+)", butane.inner_text()).groups()
        assert float(error) < 5 * float(usual)
        for span, tick in (("8h", r"\d\d:00"), ("30d", r"\d+ Dec"), ("1y", r"\w+ 2025")):
            page.click(f"button[value='{span}']")
            expect(pentane.locator("svg")).to_contain_text(re.compile(tick))
            expect(pentane.locator("path.censored")).to_have_attribute("d", re.compile(r"l-4 7Z$"))
            expect(pentane.locator("path.labs")).to_have_attribute("d", "")
            assert butane.locator("path.labs").get_attribute("d").count("M") == 3
            assert butane.locator("path.unused").get_attribute("d").count("M") == 1
    assert not seen.problems


def test_the_panel_explains_the_chosen_output_and_stretch(live, column):
    reply = live.client.explain("pentane", column.frames.times[189])
    tag, part = next(iter(reply["tags"].items()))
    with visit(f"http://{live.http}/") as seen:
        page = seen.page
        expect(page.locator("#why")).to_contain_text("Learning from labs")
        page.select_option("#why-output", "pentane")
        page.select_option("#why-span", "10m")

        def shown():
            cells = page.locator("#why td").all_inner_texts()
            return cells[0] == tag and float(cells[1]) == pytest.approx(part, abs=0.006)

        wait_until(shown, "the largest part")
        page.select_option("#why-span", "7d")
        expect(page.locator("#why")).to_contain_text("No value is on record")
        words = page.evaluate(
            """async (codes) => {
                const words = await import("./words.js");
                const event = { kind: "limits_widened", tags: ["<b>"], since: 0 };
                const undone = { kind: "rolled_back", cause: "labs_withdrawn", model: 1 };
                const details = [event, undone].map((each) => words.happening(each)[1]).join();
                return [details, ...codes.map((code) => words.reason(code, {}))];
            }""",
            ["inconsistent:TI1", *SPOKEN.values()],
        )
    assert re.search("<b> since.*were withdrawn", words[0])
    assert words[1] == "TI1 is inconsistent with related tags"
    assert all(" " in each and "_" not in each for each in words[2:])
    assert not seen.problems


def test_an_outage_goes_on_through_a_restart_and_its_events_have_their_own_times(live, column):
    def silence():
        return live.client.status()["sensors"]["column"]["silence"]

    live.receive(alarms=True)  # the bad prediction that follows the event
    before, began = silence(), time.monotonic()
    live.stop()
    live.start()
    elapsed = time.monotonic() - began
    assert silence() > before + elapsed - 0.5 and get(live.http, "/healthz").status == 503
    live.client.request("freeze")
    frozen, last_frame = live.event("frozen"), column.frames.times[199]
    assert frozen["last_frame"] == last_frame and frozen["t"] > last_frame + before
    assert "no_data" not in [event["kind"] for event in live.events], "it is the same outage"
    printed = softsensor("audit", live.state).stdout
    assert 'sampled_at="2026-01-02T17:40:00Z"' in printed and not re.search(r"=1\d{9}", printed)


def test_the_age_of_the_last_lab_runs_on_and_late_frames_are_not_called_absent(live, column):
    def three_days_on(route):
        answer = route.fetch().json()
        answer["sensor"]["silence"] += 3 * 86_400
        route.fulfill(json=answer)

    def says_late():
        frames = column.frames.rows(150, 151)
        live.client.send_rows(frames.times, frames.tags, frames.values)
        return "Frames arrive, but" in seen.page.inner_text("#banners")

    with visit(f"http://{live.http}/") as seen:
        expect(seen.page.locator("#banners")).to_contain_text("No frames for")
        seen.page.route("**/api/sensor?*", three_days_on)
        expect(seen.page.locator(".output").first).to_contain_text("sampled 3 days ago")
        wait_until(says_late, "the banner")
        expect(seen.page.locator(".reasons").first).to_have_text("Frames are late")
        wait_until(lambda: says_late() and "frames arrive" in get(live.http, "/healthz").text)
        seen.page.unroute_all(behavior="ignoreErrors")
