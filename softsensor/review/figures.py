"""How one output has done over a period, from what was published at the time."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from softsensor.definition.schema import Definition
from softsensor.model.compiled import compiled
from softsensor.service.store.audit import Record
from softsensor.service.store.hours import CAUSES
from softsensor.service.store.marks import frame_time
from softsensor.service.store.record import RecordedLab
from softsensor.service.store.snapshot import SavedSensor
from softsensor.tables import Array

LAB = np.dtype([(name, float) for name in RecordedLab._fields])
FILTER_WEIGHTS = np.array([1, 0.7, 0.5, 0.3, 0.2, 0.1, 0.05, 0.02])  # the first is the last lab
BATCHES = 10  # of neighbouring labs, whose means are taken to be independent


def rms(errors: Array) -> float | None:
    return float(np.sqrt(np.mean(errors**2))) if len(errors) else None


def mean(values: Array) -> float | None:
    return float(np.mean(values)) if len(values) else None


def standard_error(values: Array) -> float:
    """Of their mean, by batch means, since errors come in runs."""
    means = [batch.mean() for batch in np.array_split(values, min(BATCHES, len(values)))]
    return float(np.std(means, ddof=1) / len(means) ** 0.5)


@dataclass(eq=False)
class Period:
    """One output's record between two times."""

    sensor: str
    output: str
    start: float
    end: float
    hours: np.ndarray
    blamed: list[str]  # the tags that the hours refer to
    history: np.ndarray  # of LAB; earlier labs too, which the simple methods start from
    gains: list[tuple[float, dict[str, list[float]]]]
    marks: list[Record]
    definition: Definition = field(default_factory=Definition)

    @classmethod
    def read(cls, saved: SavedSensor, output: str, since: float, until: float) -> "Period":
        """The period is cut down to where there is a record."""
        hours, tags = saved.hours(output)
        history = (
            np.array(saved.labs(output), float)
            .reshape(-1, len(RecordedLab._fields))
            .view(LAB)[:, 0]
        )
        scored = history["sampled_at"][np.isfinite(history["published"])]
        end = max(min(until, saved.clock), 0.0)
        start = min(max(since, min([*hours["start"][:1], *scored[:1], end])), end)
        if since > saved.clock:
            hours, history = hours[:0], history[:0]
        return cls(
            saved.name, output, float(start), float(end),
            hours[(hours["last"] >= start) & (hours["start"] <= end)], list(tags),
            history[history["sampled_at"] <= end],
            [each for each in saved.gains(output) if start <= each[0] <= end],
            [x for x in saved.marks(output) if start <= frame_time(x) <= end],
            saved.bundle.definition,
        )  # fmt: skip

    @cached_property
    def labs(self) -> np.ndarray:
        return self.history[self.history["sampled_at"] >= self.start]

    @cached_property
    def scored(self) -> np.ndarray:
        """The exact results at whose sample time a value was published."""
        return self.labs[np.isfinite(self.labs["published"]) & (self.labs["censored"] == 0)]

    @cached_property
    def believed(self) -> np.ndarray:
        return self.scored[self.scored["suspect"] == 0]

    @cached_property
    def errors(self) -> Array:
        """Published less measured, of the believed labs."""
        return self.believed["published"] - self.believed["value"]

    @cached_property
    def rivals(self) -> Array:
        """The errors of the sensor, the last lab and the best filter of labs, as (3, labs), at the
        believed labs that had an earlier result to go by."""
        usable = self.history[(self.history["suspect"] == 0) & (self.history["censored"] == 0)]
        usable = usable[np.argsort(usable["known_at"], kind="stable")]
        # A result that is overtaken by that of a later sample is no news.
        usable = usable[usable["sampled_at"] >= np.maximum.accumulate(usable["sampled_at"])]
        latest = usable["known_at"].searchsorted(self.believed["sampled_at"]) - 1
        if not (known := latest >= 0).any():
            return np.zeros((3, 0))
        levels = _filtered(usable["value"].copy(), FILTER_WEIGHTS)
        errors = levels[:, latest[known]] - self.believed["value"][known]
        return np.array([self.errors[known], errors[0], errors[(errors**2).sum(axis=1).argmin()]])

    @cached_property
    def time(self) -> dict[str, float]:
        """Shares of the period: good, and each cause of the rest, the largest first. An hour that
        lies partly outside counts in proportion."""
        hours, length = self.hours, self.end - self.start
        if not length:
            return {}
        inside = np.minimum(hours["last"], self.end) - np.maximum(hours["start"], self.start)
        weights = inside / np.maximum(hours["last"] - hours["start"], 1e-9) / length
        shares, found = hours["seconds"] * weights[:, None], Counter[str]()
        for cause, name in CAUSES.items():
            if name != "input":
                found[name] = shares[:, cause].sum()
                continue
            for hour in np.flatnonzero(shares[:, cause]):
                tag = hours["tag"][hour]
                found[name if tag < 0 else f"{name}:{self.blamed[tag]}"] += shares[hour, cause]
        found["no_data"] += 1 - found.total()
        return {name: float(share) for name, share in found.most_common() if share > 1e-7}

    def _off_spec(self) -> dict[str, int] | None:
        """Believed labs beyond the specification; those of them at which the value was beyond it
        too; and the other labs at which it was."""
        if not (specification := self.definition.output(self.output).specification):
            return None
        low, high = specification.ends
        both = self.believed["value"], self.believed["published"]
        off, said = ((values < low) | (values > high) for values in both)
        counts = {"labs": off, "caught": off & said, "false_alarms": said & ~off}
        return {name: int(chosen.sum()) for name, chosen in counts.items()}

    @cached_property
    def figures(self) -> dict[str, Any]:
        """As in the JSON file."""
        scored, time = self.scored, self.time
        errors = scored["published"] - scored["value"]
        own, last_lab, filtered = map(rms, self.rivals)
        defined = self.definition.output(self.output)
        return {
            **defined.model_dump(include={"unit", "description", "specification"}),
            "off_spec": self._off_spec(),
            "since": self.start,
            "until": self.end,
            "labs": len(scored),
            "rmse": rms(errors),
            "bias": mean(errors),
            "coverage": mean(np.abs(errors) <= scored["half_width"]),
            "good": time.get("good", 0.0) if time else None,
            "not_good": {cause: share for cause, share in time.items() if cause != "good"},
            "unscored_labs": len(self.labs) - len(scored),
            "held_labs": len(scored) - len(self.believed),
            "rmse_without_held": rms(self.errors),
            "last_lab_rmse": last_lab,
            "filtered_labs_rmse": filtered,
            "error_ratio": own / filtered if own is not None and filtered else None,
            "model_changes": sum(mark["kind"] != "drift" for mark in self.marks),
            "drifts": sum(mark["kind"] == "drift" for mark in self.marks),
        }


@compiled
def _filtered(values: Array, weights: Array) -> Array:
    """Exponential filters, as (weights, values). Each starts as the plain mean."""
    levels = np.empty((len(weights), len(values)))
    for k in range(len(weights)):
        level = 0.0
        for i in range(len(values)):
            level += max(weights[k], 1 / (i + 1)) * (values[i] - level)
            levels[k, i] = level
    return levels
