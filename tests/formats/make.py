"""Write a bundle and a state folder of the present format versions, for later releases to open."""

import json
import shutil
import tempfile
from pathlib import Path

from softsensor.backtest.plant import simulate
from softsensor.engine import commands
from softsensor.engine.settings import Settings
from softsensor.model import bundle as bundles
from softsensor.service.store import database
from softsensor.service.store.store import Store, stamped
from softsensor.training.options import TrainOptions
from softsensor.training.retrain import retrain
from tests.conftest import trained
from tests.driving import feed, labs_within

HERE = Path(__file__).parent


def expectation(sensor, frames):
    """What a sensor says to the next frames, which are kept beside the answer."""
    seen = feed(sensor, frames)
    inputs = {"times": frames.times.tolist(), "tags": frames.tags, "values": frames.values.tolist()}
    return {"frames": inputs, "numbers": seen.numbers.tolist()}


def main():
    plant = simulate(1000, outputs=("butane",))
    fewer = plant.frames.select(("feed_flow", "steam_flow"))
    column = trained(type(plant)(fewer, plant.truth, plant.labs), 600, TrainOptions(units=6))
    bundle_file = HERE / f"bundle-{bundles.FORMAT_VERSION}.bundle"
    state_file = HERE / f"state-{database.FORMAT_VERSION}.zip"
    with tempfile.TemporaryDirectory() as folder:
        store = Store(Path(folder))
        sensor = store.open("column", column.bundle, Settings(), {})
        if not bundle_file.exists():
            column.bundle.save(bundle_file)
            expected = expectation(type(sensor)("new", column.bundle), column.frames.rows(0, 5))
            bundle_file.with_suffix(".json").write_text(json.dumps(expected))
        feed(sensor, column.frames.rows(0, 300))
        for lab in labs_within(column, 0, 330):  # the last ones are pending
            sensor.lab(lab)
        for step in (commands.promote, commands.freeze):  # an earlier model, and a candidate
            commands.retrain(sensor)
            sensor.finish(job := sensor.next_job(), retrain(job))
            step(sensor)
        store.touch(sensor, stamped(sensor.events))
        store.release(["column"])
        store.db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        if not state_file.exists():
            shutil.make_archive(state_file.with_suffix(""), "zip", folder, database.FILE_NAME)
            expected = expectation(sensor, column.frames.rows(300, 305))
            state_file.with_suffix(".json").write_text(json.dumps(expected | {"labs": 33}))
        store.close()


if __name__ == "__main__":
    main()
