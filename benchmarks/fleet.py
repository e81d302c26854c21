"""One process serves 1,000 sensors, each with its own bundle and tags, at a frame a second each.

The frames are spread evenly over each second, which is the worst case: no two share a wake-up.
"""

import tempfile
import time
from dataclasses import replace
from pathlib import Path

import psutil

import tests.live
from benchmarks.synthetic import history
from tests.live import Live

SENSORS, SECONDS, HISTORY = 1000, 10, 20_000
tests.live.PATIENCE = 600  # a thousand bundles are gigabytes to load and to store


def configure(folder, bundle, count):
    lines = []
    for number in range(count):
        # A different seed makes a different file, so that no two sensors share memory.
        replace(bundle, options={**bundle.options, "seed": number}).save(
            folder / f"{number}.bundle"
        )
        lines.append(f"sensors.s{number} = {{ bundle = '{number}.bundle', prefix = 'u{number}.' }}")
    (config := folder / f"{count}.toml").write_text("\n".join(lines))
    return config


def stream(live, frames, count, paced=True):
    names = [[f"u{number}.{tag}" for tag in frames.tags] for number in range(count)]
    began = time.monotonic()
    for second, (t, row) in enumerate(
        zip(frames.times.tolist(), frames.values.tolist(), strict=True)
    ):
        for number, tags in enumerate(names):
            time.sleep(paced * max(began + second + number / count - time.monotonic(), 0))
            live.client.send(t, dict(zip(tags, row, strict=True)))
        if not paced:
            live.receive(count)
    return live.receive(count * len(frames)) if paced else []


def serve(folder, plant, bundle, count, seconds):
    """The share of a core, the resident megabytes once every output has learned a lab, and the
    seconds that the first start took."""
    frames = plant.frames.rows(HISTORY, None)
    config, began = configure(folder, bundle, count), time.monotonic()
    with Live(config, folder / f"run{count}") as live:
        starting = time.monotonic() - began
        stream(live, frames.rows(0, 2), count, paced=False)
        for lab in [lab for lab in plant.labs if lab.sampled_at == frames.times[0]]:
            for number in range(count):
                assert live.lab(lab, sensor=f"s{number}")["state"] == "used"
        stream(live, frames.rows(2, 3), count, paced=False)
        process = psutil.Process(live.process.pid)
        before = sum(process.cpu_times()[:2])
        published = stream(live, frames.rows(3, 3 + seconds), count)
        assert all(None not in each["values"].values() for each in published)
        share = (sum(process.cpu_times()[:2]) - before) / seconds
        return share, process.memory_info().rss / 1e6, starting


def measure() -> dict[str, float]:
    figures = {}
    for outputs in (1, 4):
        plant = history(HISTORY + 100, outputs=outputs)
        bundle = plant.bundle(HISTORY)
        with tempfile.TemporaryDirectory() as folder:
            _, alone, _ = serve(Path(folder), plant, bundle, 1, 1)
            share, memory, starting = serve(Path(folder), plant, bundle, SENSORS, SECONDS)
        figures |= {
            f"{outputs} outputs each: share of a core": share,
            f"{outputs} outputs each: seconds to start": starting,
            f"{outputs} outputs each: MB for one sensor": alone,
            f"{outputs} outputs each: MB for each further one": (memory - alone) / (SENSORS - 1),
        }
    return figures
