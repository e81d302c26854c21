"""Run the timing benchmarks, each peer beside us, and print the ratios. Keep the machine quiet.

uv run --group benchmarks python -m benchmarks [NAME ...]
"""

import sys
from importlib import import_module

from softsensor.cli.output import print_table

NAMES = (
    "wire", "numerics", "backtests", "startup", "fleet", "growth",
    "report", "dashboard", "bridges", "endurance",
)  # fmt: skip

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(NAMES):
        sys.exit(f"there is no benchmark {', '.join(unknown)}; choose from {', '.join(NAMES)}")
    for name in sys.argv[1:] or NAMES:
        print(f"\n== {name}", flush=True)
        print_table(("figure", "measured"), import_module(f"benchmarks.{name}").measure().items())
