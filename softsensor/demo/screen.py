"""What the demo shows: a line for each event and, on a terminal, a live table below them."""

from typing import Any, Self

import numpy as np
from rich.console import Console
from rich.live import Live
from rich.table import Table

from softsensor.backtest.plant import OUTPUTS, START

RECENT = 250  # frames behind each figure of the error
BARS, TREND_BARS = "▁▂▃▄▅▆▇█", 28
STORY = {
    "drift": "drift: its error is {error:.3f}, against {usual_error:.3f} before",
    "retrain_started": "retrain started in the background, on {labs} labs",
    "retrain_failed": "retrain failed: {reason}",
    "shadow_started": "candidates are running in shadow",
    "discarded": "candidate {candidate} discarded",
    "promoted": "promoted {candidate} as model {model}: error {error:.3f} against {live_error:.3f}",
    "recovered": "recovered: its error is back to {error:.3f}",
    "settled": "settled at an error of {error:.3f}",
}


class Screen:
    def __init__(self) -> None:
        self._console = Console(markup=False, highlight=False, soft_wrap=True)
        self._live = Live(console=self._console, auto_refresh=False, transient=True)
        self._errors: list[np.ndarray] = []
        self._latest: dict[str, Any] = {}
        self._changed_at: int | None = None
        self.retraining = self.recovered = False

    def __enter__(self) -> Self:
        self._live.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._live.stop()

    def say(self, line: str) -> None:
        self._console.print(line)

    def _tell(self, news: str) -> None:
        day, seconds = divmod(int(self._latest["t"] - START), 86400)
        self.say(f"day {day + 1} {seconds // 3600:02}:{seconds // 60 % 60:02}  {news}")

    def change(self) -> None:
        self._changed_at = len(self._errors)
        self._tell("THE PROCESS CHANGES: butane now depends on two tags that never mattered")

    def prediction(self, message: dict[str, Any], truth: np.ndarray) -> None:
        self._latest = message | {"truth": truth}
        self._errors.append(np.array(list(message["values"].values()), float) - truth)

    def event(self, event: dict[str, Any]) -> None:
        if (kind := event["kind"]) in STORY:
            self._tell(f"{event['output']}: {STORY[kind].format(**event)}")
            self.retraining = kind == "retrain_started"
            after = self._changed_at is not None and event["output"] == "butane"
            self.recovered |= kind == "recovered" and after

    def refresh(self) -> None:
        if not self._console.is_terminal:
            return
        table = Table("quality", "value", "±", "true", "status", "error so far", box=None)
        now, errors = self._latest, np.array(self._errors[-20_000:])
        for index, (name, (_, deviation)) in enumerate(OUTPUTS.items()):
            value, quality = now["values"][name], now["quality"][name]
            parts = np.array_split(errors[:, index], min(TREND_BARS, len(errors)))
            heights = (min(int(10 * _rmse(part) / deviation), len(BARS) - 1) for part in parts)
            numbers = (f"{x:.2f}" for x in (value, now["high"][name] - value, now["truth"][index]))
            trend = "".join(BARS[height] for height in heights)
            table.add_row(
                name, *numbers, f"{quality:9}", trend, style="" if quality == "good" else "yellow"
            )
        self._live.update(table, refresh=True)

    def summarise(self) -> None:
        butane, change = np.array(self._errors)[:, 0], self._changed_at
        if change is not None and len(butane) > change:
            parts = butane[:change], butane[change : change + RECENT], butane[-RECENT:]
            before, worst, now = map(_rmse, parts)
            self.say(
                f"Butane's error against the true value: {before:.3f} before the change, "
                f"{worst:.3f} just after it, {now:.3f} now."
            )
        self.say(f"{len(butane)} frames were each answered, also during retraining.")


def _rmse(errors: np.ndarray) -> float:
    return float(np.sqrt(np.mean(errors**2)))
