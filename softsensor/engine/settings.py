"""How a sensor behaves. Times are seconds of the frames' own clock."""

from dataclasses import dataclass
from typing import Literal

DAY = 86_400.0


@dataclass(frozen=True)
class Settings:
    horizon: float = 14 * DAY  # how long after its sample time a lab can be used or corrected
    update_period: float | None = None  # None: the weights move with each lab
    coverage: float = 0.9  # share of labs that should fall within the interval
    retrain: bool = True  # whether drift starts a retrain
    cooldown_labs: int = 50  # between the starts of two retrains of one output
    promotion: Literal["automatic", "approval"] = "automatic"
    locked: bool = False  # never learn, retrain or change model
    blend: float | None = None  # None: ten frame periods, and at least a minute
