"""What the runtime says now of each output that is written."""

import math
import time
from collections.abc import Mapping
from typing import NamedTuple

from softsensor.bridges.opcua.config import Write, by_role
from softsensor.bridges.outbound import LOST
from softsensor.client import Message
from softsensor.logs import Throttle

LARGEST_FLOAT = 3.4e38  # that a node of 32 bits can hold


class Estimate(NamedTuple):
    value: float
    low: float
    high: float
    quality: str
    figures: Mapping[str, float]  # the optional numbers that are known, by role

    def number(self, role: str) -> float:
        return getattr(self, role) if role in self._fields else self.figures.get(role, math.nan)


NO_ESTIMATE = Estimate(math.nan, math.nan, math.nan, "bad", {})


class Standing:
    def __init__(self, write: Write | None, oldest: float = math.inf) -> None:
        """A prediction counts only if its time is at most `oldest` seconds behind our clock."""
        self._oldest = oldest
        self.estimates = dict.fromkeys(write.outputs if write else (), NO_ESTIMATE)
        self._owners: dict[str, set[str]] = {name: set() for name in self.estimates}
        self._asking = [n for n in self.estimates if write and write.outputs[n].needs_status]
        # From the status, by sensor and output: numbers by role.
        self._figures: dict[str, dict[str, dict[str, float]]] = {}
        self._throttle = Throttle()

    def sensors_to_ask(self) -> set[str]:
        return set().union(*(self._owners[name] for name in self._asking))

    def take_figures(self, message: Message) -> None:
        self._figures[message["sensor"]] = {
            output: {
                role: number
                for role, number in by_role(figures).items()
                if isinstance(number, float) and abs(number) < LARGEST_FLOAT
            }
            for output, figures in message["outputs"].items()
        }

    def take(self, message: Message) -> None:
        sensor, kind = message["sensor"], message.get("kind")
        if kind is None:
            self._take_prediction(message)
        elif kind in (LOST, "stopped") or message.get("no_data"):
            for name, owners in self._owners.items():
                if sensor in owners:
                    self.estimates[name] = NO_ESTIMATE
                    owners.discard(sensor)
            self._figures.pop(sensor, None)

    def _take_prediction(self, message: Message) -> None:
        sensor, age = message["sensor"], time.time() - message["t"]
        late = age > self._oldest
        for output, quality in message["quality"].items():
            value, low, high = (message[part][output] for part in ("values", "low", "high"))
            figures = self._figures.get(sensor, {}).get(output, {})
            if (chance := message.get("off_spec", {}).get(output)) is not None:
                figures = figures | {"off_spec": chance}
            estimate = Estimate(value, low, high, quality, figures)
            for name in self.estimates.keys() & {output, f"{sensor}/{output}"}:
                if message.get("reasons", {}).get(output) != [LOST]:
                    self._owners[name].add(sensor)
                if several := len(self._owners[name]) > 1:
                    self._throttle.warn("output_ambiguous", fix=f"name it as {sensor}/{output}")
                if late and quality != "bad":
                    self._throttle.warn("prediction_late", sensor=sensor, seconds=round(age, 1))
                fits = all(x is not None and abs(x) < LARGEST_FLOAT for x in (value, low, high))
                usable = quality != "bad" and fits and not (several or late)
                self.estimates[name] = estimate if usable else NO_ESTIMATE
