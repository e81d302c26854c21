"""Frames and lab results from clean files."""

from collections.abc import Callable, Sequence
from datetime import datetime
from pathlib import Path
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from softsensor.data.options import ReadOptions
from softsensor.tables import Frames, Lab, iso


class History(NamedTuple):
    frames: Frames
    labs: list[Lab]
    notes: list[str]


def parse_time(text: str, options: ReadOptions) -> float:
    time = datetime.fromisoformat(text)
    return time.replace(tzinfo=time.tzinfo or ZoneInfo(options.timezone or "UTC")).timestamp()


def read_frames(files: Sequence[Path], options: ReadOptions) -> tuple[Frames, list[str]]:
    table = pl.concat([pl.read_csv(file, infer_schema=False) for file in files])
    times = np.array([parse_time(text, options) for text in table["time"]])
    values = table.drop("time").cast(pl.Float64, strict=False)
    return Frames(times, tuple(values.columns), values.to_numpy(order="c")), []


def read_labs(files: Sequence[Path], options: ReadOptions) -> tuple[list[Lab], list[str]]:
    labs = []
    for file in files:
        for row in pl.read_csv(file, infer_schema=False).iter_rows(named=True):
            sampled = parse_time(row["sampled_at"], options)
            reported = parse_time(row["reported_at"], options) if row.get("reported_at") else None
            labs.append(Lab(iso(sampled), row["output"], sampled, float(row["value"]), reported))
    return sorted(labs, key=lambda lab: lab.sampled_at), []


def read_history(
    frame_files: Sequence[Path],
    lab_files: Sequence[Path] = (),
    outputs: Sequence[str] = (),
    options: ReadOptions = ReadOptions(),
    lab_delay: float | None = None,
    progress: Callable[[float], None] | None = None,
) -> History:
    frames, notes = read_frames(frame_files, options)
    labs = [lab for lab in read_labs(lab_files, options)[0] if not outputs or lab.output in outputs]
    if not lab_files:
        for time, row in zip(frames.times.tolist(), frames.select(outputs).values, strict=True):
            results = zip(outputs, row.tolist(), strict=True)
            labs += [Lab(iso(time), name, time, value) for name, value in results if value == value]
    if lab_delay is not None:
        labs = [
            lab._replace(reported_at=lab.reported_at or lab.sampled_at + lab_delay) for lab in labs
        ]
    names = {lab.output for lab in labs}
    return History(frames.select([tag for tag in frames.tags if tag not in names]), labs, notes)
