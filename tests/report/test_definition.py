"""The commands and the report, for a sensor that has a definition."""

import hashlib
import re
import tomllib
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

import softsensor
from softsensor.backtest import compare as comparing
from softsensor.backtest.baselines import PLS_BIAS
from softsensor.backtest.composites import window_means
from softsensor.backtest.fates import replayed_labs
from softsensor.backtest.many import score_outputs
from softsensor.backtest.plant import START, simulate, wander
from softsensor.backtest.replay import Run
from softsensor.backtest.report.evidence import tags_help
from softsensor.data import write_labs, write_table
from softsensor.definition.formula import parse
from softsensor.definition.schema import Definition
from softsensor.model.bundle import Bundle
from softsensor.review.equation import linear_equation
from softsensor.tables import Frames, Lab
from softsensor.training.options import TrainOptions
from softsensor.training.train import train
from tests.report.defined import DEFINITION, GRADES, export_case
from tests.report.plants import findings_of, no_signal

SMALL = "--units", 8, "--budget", 10


@pytest.fixture(scope="module")
def case(tmp_path_factory, command):
    """A folder of files, with a bundle and a report made from them."""
    folder = tmp_path_factory.mktemp("defined")
    frames, labs = export_case(folder)
    files = folder / "frames.csv", "--labs", folder / "labs.csv"
    made = "--out", folder / "c.bundle", "--report", folder / "report.html"
    done = command("train", *files, "--definition", folder / "definition.toml", *SMALL, *made)
    assert done.exit_code == 0, done.output
    bundle, page = Bundle.load(folder / "c.bundle"), (folder / "report.html").read_text()
    return SimpleNamespace(folder=folder, frames=frames, labs=labs, bundle=bundle, page=page)


def rows(page, table):
    """The text of each row of the table with this class, by its first word."""
    body = re.search(rf'<table class="{table}">(.*?)</table>', page, re.DOTALL)[1]
    texts = (re.sub("<[^>]*>", " ", row.replace("<wbr>", "")) for row in body.split("<tr")[2:])
    return [" ".join(text.partition(">")[2].split()) for text in texts]


def test_the_report_shows_the_definition_as_text_and_names_its_file(case):
    assert "C4 in the &lt;b&gt;bottoms&lt;/b&gt; · In % vol · Specification: at most 6" in case.page
    assert re.search(r'<path class="specification" d="M\d+ [\d.]+H906"', case.page)
    assert "steam_flow / feed_flow" in case.page and "Steam to feed, t/t" in case.page
    digest = hashlib.sha256(DEFINITION.encode()).hexdigest()
    assert f"definition.toml, SHA-256 {digest}" in case.page
    assert not re.search(r"\bproduct: (flat|constant)|\bnan\b", case.page)


def test_the_report_says_where_the_data_disagree_with_a_bound(case):
    (row,) = rows(case.page, "bounds")
    assert row.startswith("pressure at most -0.5") and row.endswith("outside the bound")


def test_the_incumbent_is_a_rival_as_it_is_and_with_a_bias_update(case):
    found = [row for row in rows(case.page, "methods") if row.startswith("The incumbent")]
    raw, updated = (float(row.split()[-5]) for row in found)
    assert raw == pytest.approx(2, rel=0.1) and updated == pytest.approx(0.42, rel=0.3)


def test_a_calculated_input_is_lost_with_a_real_tag_and_the_grade_has_no_gain(case):
    effects = {row.split()[0]: row for row in rows(case.page, "effects")}
    assert re.search("without (steam|feed)_flow$", effects["steam_ratio"])
    assert not {"product", "AI204", "steam_flow"} & effects.keys()


def test_inspect_shows_the_definition_and_an_equation_that_keeps_to_it(case, command):
    text = command("inspect", case.folder / "c.bundle").stdout
    for words in ("Running when: feed_flow > 5", "Grade: product", "% vol", "disagree"):
        assert words in text
    assert "where steam_ratio = steam_flow / feed_flow" in text
    equation = linear_equation(case.bundle, "butane")
    gains = {term.tag: term.gain for term in equation.terms}
    assert gains.keys() <= set(case.bundle.definition.output("butane").inputs)
    assert gains["pressure"] <= -0.5
    steps = sorted([0, *(step for _, step in equation.other_grades)])
    assert np.diff(steps) == pytest.approx(np.diff(sorted(GRADES.values())), abs=0.35)


def test_files_and_data_frames_with_text_grades_give_the_same_predictions(case, command):
    frames, out = case.folder / "frames.csv", case.folder / "out.csv"
    done = command("predict", case.folder / "c.bundle", frames, "--out", out)
    assert "note" not in done.output
    table = pl.read_csv(frames, try_parse_dates=True)
    predicted = softsensor.predict(case.bundle, table)
    np.testing.assert_allclose(predicted["butane"], pl.read_csv(out)["butane"])
    options = TrainOptions(units=8, budget=10, definition=case.folder / "definition.toml")
    assert softsensor.train(table, case.labs, options).checksum == case.bundle.checksum


def test_a_backtest_finds_the_definition_in_a_folder_and_beside_its_plan(case, tmp_path):
    from softsensor.cli.cases import read_cases

    plan = case.folder / "plan.toml"
    plan.write_text('[sensors.a]\nframes = "frames.csv"\ndefinition = "definition.toml"\n')
    for wanted in read_cases([case.folder, plan], {}).values():
        assert wanted.request.options().definition == case.bundle.definition
        assert wanted.request.reading.grade == "product"


def test_the_added_rows_of_a_comparison_stop_with_the_unit_and_get_no_help(case, monkeypatch):
    bundles = []
    monkeypatch.setattr(comparing, "train", lambda *a: bundles.append(train(*a)) or bundles[-1])
    recipes = {"mine": TrainOptions(recipe="plain", definition=tomllib.loads(DEFINITION))}
    found = comparing.compare(case.frames, case.labs, recipes, case.frames.times[1000], [0])
    assert all(row.labs > 20 for row in found) and len(bundles) == 3
    for bundle in bundles[1:]:
        assert bundle.tags.running == "feed_flow > 5"
        assert not {"AI204", "product", "steam_ratio"} & set(bundle.tags.names)


def test_the_grade_is_named_once(case, command):
    files = case.folder / "frames.csv", "--definition", case.folder / "definition.toml"
    done = command("train", *files, "--grade", "AI204", "--out", case.folder / "x")
    assert done.exit_code and "has the grade product" in done.output


def test_window_means_weigh_by_time_and_leave_out_gaps():
    times, values = np.array([0.0, 10, 40, 50, 200]), np.array([[1], [2], [np.nan], [6], [9]])
    means = window_means(times, values, np.array([40.0, 60, 190]), 40, hold=30)[:, 0]
    np.testing.assert_allclose(means, [(10 + 60) / 40, (40 + 60) / 30, np.nan])


def test_a_composite_whose_window_began_before_the_replay_is_not_scored():
    run = Run.unanswered(("y",), np.arange(100.0))
    run.numbers[:], run.flags[:] = run.times[:, None, None], 0
    found = replayed_labs(run, [Lab(str(t), "y", t, 0.0) for t in (15.0, 50.0)], "y", 20)
    assert found.times.tolist() == [50] and found.numbers[0, 0] == pytest.approx(39.5)


def test_composites_are_compared_with_every_methods_mean_over_their_window():
    rng, times = np.random.default_rng(0), START + 60.0 * np.arange(6000)
    frames = Frames(times, ("a", "b"), wander(rng, len(times), 2, 15))
    truth, ends = frames.values @ [2, -1], range(60, len(times), 60)
    labs = [
        Lab(str(i), "y", times[i], truth[i - 60 : i].mean() + rng.normal(0, 0.02), times[i] + 600)
        for i in ends
    ]
    definition = {"outputs": {"y": {"sample_window": "1h", "formula": "2 * a - b + 1"}}}
    options = TrainOptions(units=8, budget=10, definition=definition)
    bundle = train(frames, labs, options, until := times[4000])
    found = findings_of(bundle, frames, labs, until)["y"]
    errors = {rival.name: rival.scores.rmse for rival in found.verdict.rivals}
    assert errors["The formula"] == pytest.approx(1, abs=0.02)
    assert max(errors["The formula with a bias update"], errors[PLS_BIAS], found.scores.rmse) < 0.12
    assert score_outputs(found.backtest.run, labs, bundle.definition)[0].scores == found.scores


def test_inspect_names_no_tag_where_the_labs_alone_do_as_well(tmp_path, command, bundle):
    assert tags_help(bundle, "butane")
    train(*no_signal(1), TrainOptions(units=8, budget=10)).save(tmp_path / "noise.bundle")
    text = command("inspect", tmp_path / "noise.bundle").stdout
    assert "No tag is named as mattering to y" in text and "Tags that matter" not in text


def test_a_starter_definition_loads_whatever_the_names_hold(tmp_path, command):
    plant = simulate(1500, outputs=("butane",))
    odd = ['flow "A" [t/h]', "a`b\\c", "and", "ΔP #1\x7f", "x = 'y'", "1.5 FI", "[T]", "é.PV"]
    values = plant.frames.values.copy()
    values[700:900] *= 0.01
    write_table(tmp_path / "f.csv", plant.frames.times, dict(zip(odd, values.T, strict=True)))
    running = [lab for lab in plant.labs if not 700 <= (lab.sampled_at - START) / 60 < 900]
    write_labs(tmp_path / "l.csv", [lab._replace(output='C4 "top"') for lab in running])
    call = "inspect", tmp_path / "f.csv", tmp_path / "l.csv", "--write-definition"
    file = tmp_path / "d.toml"
    assert command(*call, file).exit_code == 0
    definition, text = Definition.load(file), file.read_text(encoding="utf-8")
    assert [*definition.tags] == odd and [*definition.outputs] == ['C4 "top"']
    assert definition.label(odd[0]).unit == "t/h" and parse(definition.running).tags[0] in odd
    Definition.check(tomllib.loads(re.sub(r"(?m)^# (?=\w+ = )", "", text)))  # the examples too
    assert "exists" in command(*call, file).output and file.read_text(encoding="utf-8") == text
