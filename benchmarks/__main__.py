"""Run the timing benchmarks, each peer beside us, and print the ratios. Keep the machine quiet.

uv run --group benchmarks python -m benchmarks [NAME ...]
"""

import subprocess
import sys
from importlib import import_module

from softsensor.cli.output import print_table

NAMES = (
    "wire", "numerics", "backtests", "startup", "fleet", "growth", "features",
    "report", "dashboard", "bridges", "endurance",
)  # fmt: skip

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(NAMES):
        sys.exit(f"there is no benchmark {', '.join(unknown)}; choose from {', '.join(NAMES)}")
    if len(names := sys.argv[1:] or NAMES) > 1:
        # Each in a process of its own, because children inherit their parent's peak memory.
        for name in names:
            subprocess.run([sys.executable, "-m", "benchmarks", name], check=True)
    else:
        print(f"\n== {names[0]}", flush=True)
        figures = import_module(f"benchmarks.{names[0]}").measure()
        print_table(("figure", "measured"), figures.items())
