"""Time and peak memory at one size and at ten times that, for each thing that can grow.

Each job runs in a process of its own, after a small run that loads the compiled code.
"""

import json
import resource
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from importlib import import_module
from pathlib import Path

from benchmarks.synthetic import history
from softsensor import Settings, predict, read_history, replay, train
from softsensor.cli.output import print_table
from softsensor.data import write_labs, write_table
from softsensor.service.store.store import Store
from tests.driving import Driven


def reading(folder, rows):
    frames, labs = history(rows, outputs=1, lab_every=rows // 500)
    write_table(
        folder / "f.csv", frames.times, dict(zip(frames.tags, frames.values.T, strict=True))
    )
    write_labs(folder / "l.csv", labs)
    return lambda: read_history([folder / "f.csv"], [folder / "l.csv"])


def training(folder, rows=100_000, tags=16, outputs=1, labs=500):
    plant = history(rows, tags, outputs, rows // labs)
    return lambda: train(*plant)


def predicting(folder, rows=100_000, tags=16, outputs=1):
    plant = history(rows, tags, outputs)
    bundle = plant.bundle(10_000)
    return lambda: predict(bundle, plant.frames)


def replaying(folder, labs):
    plant = history(10_000 + 20 * labs, outputs=1, lab_every=20)
    bundle, start = plant.bundle(10_000), plant.frames.times[10_000]
    later = [lab for lab in plant.labs if not lab.known_by(start)]
    return lambda: replay(bundle, plant.frames.between(start), later, Settings(retrain=False))


def full_store(folder, labs):
    """Fourteen days at a frame a second, with this many labs among them."""
    rows = 14 * 86_400
    plant = history(rows, outputs=1, lab_every=rows // labs)
    bundle, store = history(10_000, outputs=1).bundle(10_000), Store(folder)
    sensor = Driven("plant", bundle, Settings(retrain=False), store)
    waiting = [lab for lab in plant.labs[::-1] if lab.sampled_at > plant.frames.times[10_000]]
    for first in range(10_000, rows, 2000):
        sensor.frames(plant.frames.rows(first, first + 2000).block())
        while waiting and waiting[-1].sampled_at <= sensor.clock:
            sensor.lab(waiting.pop())
        store.save(), sensor.events.clear()
    return store, sensor, plant


def restarting(folder, labs):
    """After a crash, which leaves more to work out than a clean stop."""
    store, sensor, _ = full_store(folder, labs)
    store.close()

    def restart():
        with closing(Store(folder)) as again:
            Driven("plant", sensor.bundle, sensor.settings, again)

    return restart


def correcting(folder, labs):
    _, sensor, plant = full_store(folder, labs)
    week_old = plant.labs[len(plant.labs) // 2]
    return lambda: sensor.lab(week_old._replace(revision=1, value=week_old.value + 0.01))


JOBS = [
    ("read a CSV", reading, "rows", (10_000, 500_000, 5_000_000)),
    ("train", training, "rows", (10_000, 500_000, 5_000_000)),
    ("train", training, "tags", (5, 50, 500)),
    ("train", training, "outputs", (1, 2, 20)),
    ("train", training, "labs", (50, 500, 5000, 50_000)),
    ("predict", predicting, "rows", (10_000, 500_000, 5_000_000)),
    ("predict", predicting, "tags", (5, 50, 500)),
    ("predict", predicting, "outputs", (1, 2, 20)),
    ("replay", replaying, "labs", (50, 500, 5000, 50_000)),
    ("restart with a full store", restarting, "labs", (500, 5000)),
    ("correct a week-old lab", correcting, "labs", (500, 5000)),
]


def _timed(module, job, what, size):
    replaying(None, 5)()
    with tempfile.TemporaryDirectory() as folder:
        work = getattr(import_module(module), job)(Path(folder), **{what: json.loads(size)})
        began = time.perf_counter()
        work()
        return time.perf_counter() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10


def _apart(job, what, size):
    """Not in a pool, whose workers softsensor keeps to one core each."""
    call = [sys.executable, "-m", __name__, job.__module__, job.__name__, what, str(size)]
    return json.loads(subprocess.check_output(call).splitlines()[-1])


def timed_table(jobs):
    rows, worst = [], 0.0
    for name, job, what, sizes in jobs:
        found = {n: _apart(job, what, n) for n in sizes}
        times, peaks = zip(*found.values(), strict=True)
        forms = (sizes, ","), (times, ".3g"), (peaks, "")
        rows.append([name, what, *(" / ".join(f"{x:{f}}" for x in each) for each, f in forms)])
        worst = max([worst, *(found[10 * n][0] / found[n][0] for n in sizes if 10 * n in found)])
    print_table(("job", "growing", "sizes", "seconds", "peak MB of the process"), rows)
    return {"worst time for ten times the size": worst}


def measure() -> dict[str, float]:
    return timed_table(JOBS)


if __name__ == "__main__":
    print(json.dumps(_timed(*sys.argv[1:])))
