"""How a sensor behaves. Durations are on the frames' own clock."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Literal

import numpy as np
from pydantic import Field

from softsensor.definition.formula import parse
from softsensor.definition.schema import Condition, OutputSettings
from softsensor.errors import ConfigError
from softsensor.model.bundle import Bundle
from softsensor.model.tags import Tags, needed_for
from softsensor.strict import Patience, Seconds, Strict
from softsensor.tables import Block, Mark

DAY = 86_400.0


class TagLimits(Strict):
    low: float | None = None
    high: float | None = None
    max_step: float | None = Field(None, gt=0)
    frozen_after: Patience | None = None
    stale_after: Patience | None = None


class TagSettings(Strict):
    """The model sees `reading * scale + offset`."""

    scale: float = Field(1.0, allow_inf_nan=False)
    offset: float = Field(0.0, allow_inf_nan=False)
    out_of_service: bool = False


class Settings(Strict):
    horizon: Seconds | None = None  # how long after its sample time a lab can be used
    update_period: Seconds | None = None  # None: the weights move with each lab
    coverage: float = Field(0.9, ge=0.5, le=0.99)  # share of labs that the interval should hold
    retrain: bool = True  # whether drift starts a retrain
    cooldown_labs: int | None = Field(None, ge=1)  # between the starts of two retrains
    labs_overdue_after: Patience | None = None  # None: by each output's usual spacing
    promotion: Literal["automatic", "approval"] = "automatic"
    locked: bool = False  # never learn, retrain or change model
    blend: Seconds | None = None  # None: ten frame periods, and at least a minute
    # These three replace what the bundle learned.
    limits: dict[str, TagLimits] = Field(default_factory=dict)
    running: Condition | None = None
    max_gap: Seconds | None = None
    tags: dict[str, TagSettings] = Field(default_factory=dict)
    outputs: dict[str, OutputSettings] = Field(default_factory=dict)  # before the definition's

    def horizon_for(self, bundle: Bundle) -> float:
        """Fourteen days by default, or more for a test as slow as cement's 28-day strength."""
        return self.horizon or max(14 * DAY, 2 * bundle.lab_delay)

    def applied(self, bundle: Bundle) -> Bundle:
        if self.outputs:
            _require("settings", self.outputs, bundle.output_names)
            definition = bundle.definition.overridden(self.outputs).model_dump()
            bundle = replace(bundle, options={**bundle.options, "definition": definition})
        tags = bundle.tags
        if self.running:
            more = needed_for(parse(self.running).tags, bundle.definition.calculated)
            tags = tags.including(more, self.running)
        _require("settings", self.tags, tags.measured)
        if not (self.limits or self.running or self.max_gap):
            return bundle
        added = ((0, 0), (0, len(tags) - len(bundle.tags)))
        tail = np.pad(bundle.tail_values, added, constant_values=np.nan)
        return replace(bundle, tags=self._limited(tags), tail_values=tail)

    def _limited(self, tags: Tags) -> Tags:
        _require("limits", self.limits, tags.names)
        given = {name: each.model_dump(exclude_none=True) for name, each in self.limits.items()}
        for limits in given.values():
            limits |= {
                f"fixed_{key}": True for key in ("low", "high", "frozen_after") if key in limits
            }
        each = tuple(replace(tag, **given.get(tag.name, {})) for tag in tags.each)
        if empty := ", ".join(tag.name for tag in each if not tag.low < tag.high):
            raise ConfigError(f"the limits of {empty} need low < high")
        return replace(tags, each=each, max_gap=self.max_gap or tags.max_gap)

    def adjusted(self, block: Block, tags: Tags) -> Block:
        values, marks = block.values.copy(), block.marks.copy()
        for name, each in self.tags.items():
            column = tags.columns[name]
            values[:, column] = values[:, column] * each.scale + each.offset
            if each.out_of_service:
                values[:, column], marks[:, column] = np.nan, Mark.BAD
        return Block(block.times, values, marks)


def _require(what: str, given: Iterable[str], known: Iterable[str]) -> None:
    if unknown := ", ".join(sorted(set(given) - set(known))):
        raise ConfigError(f"{what} are given for {unknown}, which the model does not use")
