"""The simulated column's history, as a European historian and a lab system would export it."""

import csv
from collections.abc import Iterable, Sequence
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

from softsensor.backtest.plant import simulate
from softsensor.errors import ConfigError

ROWS, CHANGE, PERIOD = 6000, 4000, 300.0
ZONE = ZoneInfo("Europe/Berlin")
UNITS = ("t/h", "t/h", "t/h", "°C", "bar", "°C", "°C", "°C")


def write_exports(folder: Path, seed: int) -> tuple[Path, Path]:
    historian, laboratory = folder / "historian.csv", folder / "lab.csv"
    for file in (historian, laboratory):
        if file.exists():
            raise ConfigError(f"{file} exists, and is never overwritten; choose another folder")
    plant = simulate(ROWS, seed, PERIOD, lab_every=12, lab_delay=24, change_at=CHANGE)
    frames = [
        [_local(t), *map(_comma, row)]
        for t, row in zip(plant.frames.times, plant.frames.values, strict=True)
    ]
    for row in frames[700:720]:
        row[3] = "Bad Input"
    heading = [["Debutanizer, historian export"], [], ["Time", *plant.frames.tags], ["", *UNITS]]
    labs = [
        [
            lab.id,
            _local(lab.sampled_at),
            _local(lab.reported_at or 0),
            lab.output,
            _comma(lab.value),
        ]
        for lab in plant.labs
    ]
    folder.mkdir(parents=True, exist_ok=True)
    _write(historian, [*heading, *frames])
    _write(laboratory, [["Sample", "Sampled", "Reported", "Analysis", "Result"], *labs])
    return historian, laboratory


def _local(time: float) -> str:
    return datetime.fromtimestamp(time, ZONE).strftime("%d.%m.%Y %H:%M")


def _comma(value: float) -> str:
    return f"{value:.4f}".replace(".", ",")


def _write(file: Path, rows: Iterable[Sequence[str]]) -> None:
    with file.open("x", encoding="cp1252", newline="") as out:
        csv.writer(out, delimiter=";").writerows(rows)
