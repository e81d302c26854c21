"""The real process over a long time: 10 million frames, and 100 kills under load."""

import tempfile
from pathlib import Path

import psutil

from benchmarks.synthetic import history
from softsensor.backtest.plant import simulate
from tests.conftest import trained
from tests.live import Live
from tests.service.test_state import kill_under_load, stored_ids

LAP, LAPS, KILLS = 500_000, 20, 100


def long_run(folder) -> dict[str, float]:
    """A frame a second for 116 days, so the 14-day horizon fills in the third lap."""
    plant = history(LAP, lab_every=LAP // 1000)
    plant.bundle(LAP).save(bundle := folder / "plant.bundle")
    frames, figures = plant.frames, {}
    with Live(bundle, folder / "long") as live:
        live.subscription.close()
        for lap in range(1, LAPS + 1):
            times = frames.times + lap * LAP
            live.client.send_rows(times, frames.tags, frames.values)
            while live.client.status()["sensors"]["plant"]["t"] != times[-1]:
                pass
            if lap in (LAPS // 4, LAPS // 2, LAPS):
                disk = sum(file.stat().st_size for file in live.state.iterdir())
                memory = psutil.Process(live.process.pid).memory_info().rss
                figures[f"MB of memory after {lap * LAP:,} frames"] = memory / 1e6
                figures[f"MB of disk after {lap * LAP:,} frames"] = disk / 1e6
    return figures


def kills(folder) -> dict[str, float]:
    column = trained(simulate(5000, outputs=("butane",)), 2500)
    column.bundle.save(folder / "column.bundle")
    # The horizon is long so that no lab leaves the ledger by age, and all can be looked for.
    (config := folder / "column.toml").write_text(
        "sensors.column = { bundle = 'column.bundle', horizon = '3000d' }"
    )
    with Live(config, folder / "kills") as live:
        acknowledged = {lab[0] for lab in kill_under_load(live, column, KILLS)}
        lost = len(acknowledged - stored_ids(live))
    return {f"labs acknowledged over {KILLS} kills": len(acknowledged), "labs lost": lost}


def measure() -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        return long_run(Path(folder)) | kills(Path(folder))
