"""Review the sensors of a state folder, as figures and as one page that needs no network."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from threadpoolctl import threadpool_limits

from softsensor.backtest.report import wording
from softsensor.errors import ConfigError
from softsensor.review.advice import Advice, advise, cause_words
from softsensor.review.charts import Chart, charts, gain_charts
from softsensor.review.figures import Period
from softsensor.review.sampling import fewer_samples
from softsensor.service.store.audit import Record
from softsensor.service.store.snapshot import SavedSensor, snapshot

MOST_DETAILED = 50  # outputs, the worst, that get a section; the rest have their row in the table
MOST_LISTED = 20  # held labs, and events, in a section


@dataclass
class Reviewed:
    sensor: str
    output: str
    figures: dict[str, Any]

    # For those that get a section.
    advice: list[Advice] = field(default_factory=list)
    charts: list[Chart] = field(default_factory=list)
    gain_charts: list[Chart] = field(default_factory=list)
    marks: list[Record] = field(default_factory=list)
    held: list[np.void] = field(default_factory=list)

    @property
    def badness(self) -> float:
        """The error over that of filtered labs, plus the share of running time not good."""
        lost, ratio = self.figures["not_good"], self.figures["error_ratio"]
        running = 1 - lost.get("stopped", 0)
        good = (self.figures["good"] or 0) / running if running > 1e-6 else 1
        return (1 if ratio is None else ratio) + 1 - good

    def add_details(self, saved: SavedSensor, period: Period) -> None:
        sampling = fewer_samples(saved, period)
        self.advice = advise(period, sampling)
        self.figures["sampling"] = sampling._asdict() if sampling else None
        self.charts, self.gain_charts = charts(period), gain_charts(period)
        self.marks = period.marks[-MOST_LISTED:]
        self.held = list(period.scored[period.scored["suspect"] > 0][-MOST_LISTED:])


def review(
    folder: Path, since: float = -math.inf, until: float = math.inf, sensor: str | None = None
) -> list[Reviewed]:
    """Every output, worst first."""
    with snapshot(folder) as state, threadpool_limits(1):
        if sensor is not None and sensor not in state.names:
            known = ", ".join(state.names[:10]) + ", ..." * (len(state.names) > 10)
            raise ConfigError(f"{folder} has no sensor {sensor!r}; it has {known}")
        found = []
        for name in state.names if sensor is None else [sensor]:
            saved = SavedSensor(state, name)
            for output in saved.bundle.output_names:
                period = Period.read(saved, output, since, until)
                found.append(Reviewed(name, output, period.figures))
        found.sort(key=lambda each: -each.badness)
        for each in found[:MOST_DETAILED]:
            saved = SavedSensor(state, each.sensor)
            each.add_details(saved, Period.read(saved, each.output, since, until))
    return found


def as_json(outputs: list[Reviewed]) -> dict[str, Any]:
    sensors: dict[str, Any] = {}
    for each in outputs:
        advice = {"advice": [line.text for line in each.advice]} if each.advice else {}
        own = sensors.setdefault(each.sensor, {"outputs": {}})
        own["outputs"][each.output] = each.figures | advice
    return {"sensors": sensors}


def as_html(outputs: list[Reviewed], title: str) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {
        "number": wording.number,
        "interval": lambda limits: wording.interval(limits["low"], limits["high"]),
        "moment": wording.moment,
        "percent": lambda share: wording.percent(math.nan if share is None else share),
        "cause": lambda cause: cause_words(cause)[0],
    }
    return templates.get_template("review.html").render(outputs=outputs, title=title)
