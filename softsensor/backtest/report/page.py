"""Gather the findings about a sensor, and render them as one page."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from importlib.metadata import version
from typing import NamedTuple

import jinja2
import numpy as np

from softsensor.backtest.baselines import Series
from softsensor.backtest.report import axes, charts, survey, wording
from softsensor.backtest.report.backtests import Backtest
from softsensor.backtest.report.effects import Effect, tag_effects, trained_range
from softsensor.backtest.report.findings import Findings, examine
from softsensor.backtest.report.outages import Outage, outages
from softsensor.backtest.report.verdict import Verdict, untested
from softsensor.backtest.scores import Scores
from softsensor.data.notes import counted
from softsensor.formats.codec import pack
from softsensor.formats.records import VERSION
from softsensor.model.bundle import Bundle
from softsensor.model.calculation import with_calculated
from softsensor.tables import Frames, Lab
from softsensor.training.fitting import Progress
from softsensor.training.options import TrainOptions

# A search had not settled if the last fifth of its points made this share of its gain.
LATE_GAIN = 0.05
ALWAYS_SHOWN = ("recipe", "centers", "optimizer")
SHOWN_APART = ("seed", "definition")


@dataclass(frozen=True)
class Subject:
    """What a report is about."""

    title: str
    bundle: Bundle  # the model to describe
    frames: Frames  # the training history and the replayed stretch
    labs: Sequence[Lab]  # each with a report time
    backtests: Sequence[Backtest]
    assumptions: Sequence[str] = ()
    notes: Sequence[str] = ()  # from the reader
    files: Mapping[str, str] = field(default_factory=dict)  # what each is: its name and hash
    command: str = ""  # that made the report
    series: Mapping[str, Sequence[Series]] = field(default_factory=dict)  # more rivals, by output


class Search(NamedTuple):
    name: str
    points: int
    first: float
    best: float
    settled: bool
    path: str


class Section(NamedTuple):
    name: str
    verdict: Verdict
    findings: Findings | None
    effects: list[tuple[Effect, Outage | None]]
    searches: list[Search]

    @property
    def scores(self) -> Scores:
        return (self.findings or self.verdict).scores


def render(subject: Subject, progress: Progress = lambda share, step: None) -> str:
    bundle, frames = subject.bundle, subject.frames
    sections = _sections(subject, progress)
    progress(0.9, "Writing the report")
    tags = survey.survey_tags(frames, bundle.tags.grade)
    if calculated := [tag.name for tag in bundle.tags.each if tag.formula]:
        # One that fails repeats the problems of its tags, which are listed under those.
        results = with_calculated(frames, bundle.tags).select(calculated)
        tags += [each._replace(problems=[]) for each in survey.survey_tags(results)]
        frames = Frames(
            frames.times, frames.tags + results.tags, np.c_[frames.values, results.values]
        )
    later = frames.between(np.nextafter(bundle.report["last_frame"], np.inf))
    trained = zip(bundle.tags.names, trained_range(bundle).T.tolist(), strict=True)
    ranges = {name: ends for name, ends in trained if np.isfinite(ends).all()}
    return _template().render(
        subject=subject,
        bundle=bundle,
        sections=sections,
        retrained=not any(each.bundle is bundle for each in subject.backtests),
        definition=bundle.definition,
        formulas=formulas(bundle),
        tags=tags,
        ranges=ranges,
        beyond=survey.beyond(later, ranges),
        labs=survey.survey_labs(subject.labs),
        problems=[*bundle.report["warnings"], *survey.gaps(frames.times)],
        facts={**subject.files, **_identity(bundle), "softsensor": version("softsensor")},
    )


def formulas(bundle: Bundle) -> dict[str, str]:
    """Each formula of the definition, as it was written, by what it gives."""
    definition = bundle.definition
    running = {"Running when": definition.running} if definition.running else {}
    outputs = definition.outputs.items()
    own = {f"{name} formula": each.formula for name, each in outputs if each.formula}
    return running | definition.calculated | own


def provenance(bundle: Bundle) -> dict[str, str]:
    usual = TrainOptions().model_dump()
    options = [
        f"{name}={value}"
        for name, value in bundle.options.items()
        if name in ALWAYS_SHOWN
        or (name not in SHOWN_APART and pack(value) != pack(usual.get(name)))
    ]
    return {"Training options": ", ".join(options) + "; the rest are defaults"} | _identity(bundle)


def _identity(bundle: Bundle) -> dict[str, str]:
    return {
        "Seed": str(bundle.options["seed"]),
        "Training data SHA-256": bundle.report["data_hash"],
        "Bundle checksum": bundle.checksum,
        "Bundle format": str(VERSION),
    }


def _sections(subject: Subject, progress: Progress) -> list[Section]:
    bundle = subject.bundle
    findings: dict[str, Findings] = {}
    progress(0.0, "Running the simple methods")
    for backtest in subject.backtests:
        findings |= examine(backtest, subject.frames, subject.labs, subject.series)
    progress(0.5, "Measuring each tag's effect")
    unproven = {name for name, each in findings.items() if each.verdict.tags_help is False}
    effects = {
        name: [] if name in unproven else tag_effects(bundle, name) for name in bundle.output_names
    }
    named = {name: [effect.tag for effect in each] for name, each in effects.items()}
    start = min((each.until for each in subject.backtests), default=-np.inf)
    costs = outages(bundle, subject.frames.between(start), named)
    too_few = untested("There are too few labs to train a second model and keep some to test it.")
    return [
        Section(
            name,
            findings[name].verdict if name in findings else too_few,
            findings.get(name),
            [(effect, costs.get((name, effect.tag))) for effect in effects[name]],
            list(_searches(bundle.report["outputs"][name].get("convergence", {}))),
        )
        for name in bundle.output_names
    ]


def _searches(curves: Mapping[str, Sequence[float]]) -> Iterator[Search]:
    for name, scored in curves.items():
        if curve := [loss for loss in scored if np.isfinite(loss)]:
            late = curve[int(0.8 * (len(curve) - 1))] - curve[-1]
            settled = late <= LATE_GAIN * (curve[0] - curve[-1])
            yield Search(name, len(scored), curve[0], curve[-1], settled, charts.loss_spark(curve))


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__ or ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    filters = (
        wording.number,
        wording.exact,
        wording.alike,
        wording.percent,
        wording.duration,
        wording.moment,
    )
    environment.filters.update({each.__name__: each for each in filters}, counted=counted)
    environment.globals.update(axes=axes, charts=charts, hypot=np.hypot, interval=wording.interval)
    return environment.get_template("report.html")
