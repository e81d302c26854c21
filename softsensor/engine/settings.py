"""How a sensor behaves. Times are seconds of the frames' own clock."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from softsensor.errors import ConfigError
from softsensor.model.bundle import Bundle
from softsensor.model.tags import Running

DAY = 86_400.0


@dataclass(frozen=True)
class Settings:
    horizon: float | None = None  # how long after its sample time a lab can be used or corrected
    update_period: float | None = None  # None: the weights move with each lab
    coverage: float = 0.9  # share of labs that should fall within the interval
    retrain: bool = True  # whether drift starts a retrain
    cooldown_labs: int = 50  # between the starts of two retrains of one output
    promotion: Literal["automatic", "approval"] = "automatic"
    locked: bool = False  # never learn, retrain or change model
    blend: float | None = None  # None: ten frame periods, and at least a minute
    # These three replace what the bundle learned. `limits` maps a tag to fields of `Tag`.
    limits: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    running: Running | None = None
    max_gap: float | None = None

    def horizon_for(self, bundle: Bundle) -> float:
        """Fourteen days by default, or more for a test as slow as cement's 28-day strength."""
        return self.horizon or max(14 * DAY, 2 * bundle.report["lab_delay"])

    def applied(self, bundle: Bundle) -> Bundle:
        if not (self.limits or self.running or self.max_gap):
            return bundle
        tags = bundle.tags.with_running(self.running) if self.running else bundle.tags
        if unknown := ", ".join(sorted(set(self.limits) - set(tags.names))):
            raise ConfigError(f"limits are given for {unknown}, which the model does not use")
        each = tuple(replace(tag, **self.limits.get(tag.name, {})) for tag in tags.each)  # type: ignore[arg-type]
        if empty := ", ".join(tag.name for tag in each if not tag.low < tag.high):
            raise ConfigError(f"the limits of {empty} need low < high")
        tags = replace(tags, each=each, max_gap=self.max_gap or tags.max_gap)
        added = ((0, 0), (0, len(tags) - len(bundle.tags)))
        tail = np.pad(bundle.tail_values, added, constant_values=np.nan)
        return replace(bundle, tags=tags, tail_values=tail)
