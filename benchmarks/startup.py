"""How long the quick commands take, beside `python -c "import numpy"`. Medians of 15 runs."""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.synthetic import history
from tests.live import Live


def seconds(*call):
    began = time.perf_counter()
    subprocess.run([sys.executable, *call], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - began


def measure() -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        history(4000).bundle(4000).save(bundle := Path(folder) / "plant.bundle")
        with Live(bundle, Path(folder)) as live:
            calls = [("-c", "import numpy"), ("-m", "softsensor", "--help")]
            calls.append(("-m", "softsensor", "status", "--control", live.control))
            rounds = [[seconds(*call) for call in calls] for _ in range(15)]
    numpy, help, status = map(statistics.median, zip(*rounds, strict=True))
    print(f"import numpy {numpy:.3f} s, --help {help:.3f} s, status {status:.3f} s")
    return {
        "--help time over numpy's import": help / numpy,
        "status time over that": status / numpy,
    }
