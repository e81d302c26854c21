"""Train and replay every case, through the command line, beside a plain offline study of the model.

SOFTSENSOR_CASES names a folder of cases, each with frames.csv, labs.csv and case.json.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def measure() -> dict[str, float]:
    if "SOFTSENSOR_CASES" not in os.environ:
        print("skipped: set SOFTSENSOR_CASES")
        return {}
    seconds = {"softsensor": 0.0, "benchmarks.study": 0.0}
    with tempfile.TemporaryDirectory() as folder:
        for file in sorted(Path(os.environ["SOFTSENSOR_CASES"]).glob("*/case.json")):
            call = ["replay", file.with_name("frames.csv"), "--labs", file.with_name("labs.csv")]
            call += ["--train-until", json.loads(file.read_text())["train_until"]]
            call += ["--out", Path(folder) / "predictions.csv"]
            for module in seconds:
                began = time.perf_counter()
                # The study is quickest with BLAS on one thread, as ours always is.
                env = os.environ | {"OMP_NUM_THREADS": "1"}
                subprocess.run(
                    [sys.executable, "-m", module, *call], check=True, capture_output=True, env=env
                )
                seconds[module] += time.perf_counter() - began
    print(", ".join(f"{module} {total:.0f} s" for module, total in seconds.items()))
    return {"speed over the study's": seconds["benchmarks.study"] / seconds["softsensor"]}
