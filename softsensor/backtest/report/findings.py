"""Everything that the report says about each output."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from softsensor.backtest.baselines import Baseline, Series, run_baselines
from softsensor.backtest.fates import Omission, ReplayedLabs, held_by_engine, replayed_labs
from softsensor.backtest.incumbents import defined_series
from softsensor.backtest.replay import Run
from softsensor.backtest.report import charts
from softsensor.backtest.report.backtests import Backtest
from softsensor.backtest.report.verdict import FEWEST_LABS, Verdict, judge, untested
from softsensor.backtest.report.wording import exact, moment, percent
from softsensor.backtest.scores import Scores, caveats, score_labs
from softsensor.engine.frames.predictions import Flag, grade
from softsensor.tables import QUALITIES, Array, Frames, Lab

MOST_COMPARED = 10_000  # labs of each output; locally weighted PLS fits a model for every one
DOMINANT = 0.5  # of the squared error; one lab with more than this is pointed out
CLOSE_UP_LABS = 60
CAUSES = {
    flag: str(flag.name).lower().replace("_", " ") for flag in Flag if flag is not Flag.BAD
} | {
    Flag.INPUT: "a tag was faulty or outside its trained range",
    Flag.WARMING_UP: "warming up after a gap",
    Flag.UNFAMILIAR: "an unfamiliar combination of tags",
    Flag.STOPPED: "the unit was stopped",
    Flag.NEW_GRADE: "a grade that no lab had confirmed",
    Flag.NO_DATA: "no usable frame",
}


class Suspect(NamedTuple):
    """A lab that the reader should look up."""

    id: str
    sampled_at: float  # NaN for a withdrawal, as is its value
    value: float
    published: float
    fate: str


@dataclass(frozen=True)
class Findings:
    """What one output's replay showed."""

    verdict: Verdict
    scores: Scores  # on every scored lab, as the terminal gives them
    suspects: list[Suspect]
    backtest: Backtest
    charts: dict[str, charts.Chart]
    qualities: dict[str, float]  # share of frames
    causes: dict[str, float]
    events: Counter[str]


def examine(
    backtest: Backtest,
    frames: Frames,
    labs: Sequence[Lab],
    series: Mapping[str, Sequence[Series]],
) -> dict[str, Findings]:
    run, definition = backtest.run, backtest.bundle.definition
    replayed = {
        name: replayed_labs(run, labs, name, definition.output(name).sample_window)
        for name in run.outputs
    }
    compared = {name: _spread(np.flatnonzero(each.comparable)) for name, each in replayed.items()}
    asked = {n: run.times[replayed[n].rows[rows]] for n, rows in compared.items() if len(rows)}
    # A typo that the sensor was spared must not spoil its rivals.
    held = {(name, *lab) for name in run.outputs for lab in held_by_engine(run, name)}
    plausible = [lab for lab in labs if (lab.output, lab.id, lab.revision) not in held]
    given = {n: [*defined_series(definition, frames, n), *series.get(n, ())] for n in asked}
    baselines = run_baselines(backtest.bundle, frames, plausible, backtest.until, asked, given)
    return {
        name: _findings(backtest, name, own, _verdict(own, compared[name], baselines.get(name, [])))
        for name, own in replayed.items()
    }


def _spread(rows: np.ndarray) -> np.ndarray:
    return rows[np.linspace(0, len(rows) - 1, min(len(rows), MOST_COMPARED)).round().astype(int)]


def _verdict(labs: ReplayedLabs, compared: np.ndarray, baselines: Sequence[Baseline]) -> Verdict:
    """The baselines have a value for each of the `compared` labs."""

    def judge_on(chosen: np.ndarray) -> Verdict:
        kept = chosen[compared]
        if not kept.any():
            return untested("No lab in the replayed stretch could be compared with a value.")
        rivals = [each._replace(values=each.values[kept]) for each in baselines]
        return judge(labs.values[compared[kept]], labs.numbers[compared[kept]], rivals)

    verdict = judge_on(labs.scored)
    cautions = [*verdict.cautions, *caveats(labs)]
    if (whole := judge_on(labs.comparable)).kind != verdict.kind:
        cautions.append(f"Counting held labs and bad values, the verdict is “{whole.headline}”.")
    for row, share in _dominant(labs):
        rest = judge_on(labs.scored & (np.arange(len(labs.times)) != row))
        cautions.append(
            f"One lab, {exact(labs.values[row])} at {moment(labs.times[row])}, makes up "
            f"{percent(share)} of the sensor's squared error. Without it, the verdict is "
            + ("the same." if rest.kind == verdict.kind else f"“{rest.headline}”.")
        )
    if verdict.scores.labs < (scored := int(labs.scored.sum())):
        some = f"{verdict.scores.labs:,} of {scored:,} labs"
        cautions.append(f"The methods are compared on {some}, evenly spread.")
    return replace(verdict, cautions=tuple(cautions))


def _dominant(labs: ReplayedLabs) -> Iterator[tuple[int, float]]:
    """The lab, if there is one, that outweighs all of the others together, and its share."""
    squares = np.where(labs.scored, labs.numbers[:, 0] - labs.values, 0) ** 2
    if labs.scored.sum() >= FEWEST_LABS and squares.max() > DOMINANT * squares.sum():
        yield int(squares.argmax()), float(squares.max() / squares.sum())


def _suspects(labs: ReplayedLabs) -> Iterator[Suspect]:
    """Held labs come first, since they are the likeliest to be wrong."""
    for reason in (Omission.HELD, Omission.BAD):
        for row in np.flatnonzero(labs.omitted[reason]):
            lab, fate = labs.labs[row], f"Not scored: {reason.value}"
            yield Suspect(lab.id, lab.sampled_at, lab.value, labs.numbers[row, 0], fate)
    published = {lab.id: value for lab, value in zip(labs.labs, labs.numbers[:, 0], strict=True)}
    for event in labs.refusals:
        time, value = (event.get(field, np.nan) for field in ("sampled_at", "value"))
        fate = f"Not learned: {event['reason']}"
        yield Suspect(event["id"], time, value, published.get(event["id"], np.nan), fate)


def _findings(backtest: Backtest, name: str, labs: ReplayedLabs, verdict: Verdict) -> Findings:
    run = backtest.run
    flags, events = run.flags[:, run.outputs.index(name)], _events(run, name)
    levels = grade(flags)
    published = run.numbers[:, :, run.outputs.index(name)]
    max_gap = backtest.bundle.tags.max_gap
    specification = backtest.bundle.definition.output(name).specification
    trend = charts.Trend(
        run.times, published, levels, max_gap, labs.times, labs.values, labs.scored, events,
        limits=specification.ends if specification else (),
    )  # fmt: skip
    return Findings(
        verdict,
        score_labs(labs),
        list(_suspects(labs)),
        backtest,
        _charts(trend, np.where(labs.comparable, labs.numbers[:, 0], np.nan)),
        {quality: float(np.mean(levels == level)) for level, quality in enumerate(QUALITIES)},
        {
            text: float(share)
            for flag, text in CAUSES.items()
            if (share := np.mean(flags & flag.value > 0))
        },
        Counter({kind: len(at) for kind, at in events.items()}),
    )


def _events(run: Run, name: str) -> dict[str, Array]:
    own = [event for event in run.events if event.get("output") == name]
    return {
        kind: np.array([event["t"] or run.times[0] for event in own if event["kind"] == kind])
        for kind in charts.SHAPES
    }


def _charts(trend: charts.Trend, predicted: Array) -> dict[str, charts.Chart]:
    times, values, scored = trend.lab_times, trend.lab_values, trend.lab_scored
    first, last = trend.times[0], times.max(initial=trend.times[-1])
    found = {"trend": charts.trend_chart(trend, first, last)}
    if len(times) > 2 * CLOSE_UP_LABS:
        found["close_up"] = charts.trend_chart(trend, times[-CLOSE_UP_LABS], times[-1], 240)
    if scored.any():
        errors = predicted - values
        found["parity"] = charts.parity_chart(values, predicted, scored)
        found["by_value"] = charts.errors_by_value(values, errors, scored)
        found["by_time"] = charts.errors_by_time(times, errors, scored, first, last)
    return found
