"""A simulated column with a definition: a ratio, a bounded gain, grades and an old inferential."""

import numpy as np

from softsensor.backtest.plant import simulate
from softsensor.data import write_labs, write_table
from softsensor.grades import grade_code
from softsensor.tables import Frames

GRADES = {"Summer": 0.0, "Winter": 1.0, "Export 7": -0.6}  # what each adds to the butane
DESCRIPTION = "C4 in the <b>bottoms</b>"
DEFINITION = f"""
running = "feed_flow > 5"
grade = "product"

[calculated]
steam_ratio = "steam_flow / feed_flow"

[tags.steam_ratio]
unit = "t/t"
description = "Steam to feed"

[tags.feed_flow]
unit = "t/h"

[outputs.butane]
unit = "% vol"
description = "{DESCRIPTION}"
inputs = ["steam_ratio", "feed_flow", "reflux_flow", "pressure"]
gains = {{ pressure = [-inf, -0.5] }}
specification = {{ high = 6 }}
incumbent = "AI204"
"""


def graded_column(rows):
    """Frames, labs, and each row's grade as text."""
    plant = simulate(rows, outputs=("butane",))
    times, names = plant.frames.times, np.array([*GRADES], object)[np.arange(rows) // 170 % 3]
    added = np.array([GRADES[name] for name in names])
    old = plant.truth.values[:, 0] + added + 2 + np.random.default_rng(0).normal(0, 0.4, rows)
    values = np.c_[plant.frames.values, old, [*map(grade_code, names)]]
    labs = [
        lab._replace(value=lab.value + added[times.searchsorted(lab.sampled_at)])
        for lab in plant.labs
    ]
    return Frames(times, (*plant.frames.tags, "AI204", "product"), values), labs, names


def export_case(folder, rows=1500):
    frames, labs, names = graded_column(rows)
    columns = dict(zip(frames.tags, frames.values.T, strict=True)) | {"product": names}
    write_table(folder / "frames.csv", frames.times, columns)
    write_labs(folder / "labs.csv", labs)
    (folder / "definition.toml").write_text(DEFINITION)
    return frames, labs
