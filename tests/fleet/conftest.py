import numpy as np
import pytest

from softsensor.tables import Frames, Lab
from softsensor.training.options import TrainOptions
from softsensor.training.train import train
from tests.fleet import trouble
from tests.fleet.site import Site


@pytest.fixture(scope="package")
def site(bundle_file, tmp_path_factory):
    """Tests share it, so each gives its sensors names of their own."""
    folder = tmp_path_factory.mktemp("site")
    with Site(folder, {"first": {"bundle": bundle_file}}, env=trouble.installed(folder)) as site:
        yield site


@pytest.fixture(scope="package")
def blend_file(column, tmp_path_factory):
    """A sensor whose `octane` follows the tags `butane` and `feed_temp`."""
    plant, rows = column.plant, slice(1000, 2500)
    times, butane = plant.frames.times[rows], plant.truth.values[rows, 0]
    warmth = plant.frames.select(["feed_temp"]).values[rows, 0]
    octane = 90 + 2 * butane + 0.1 * warmth + np.random.default_rng(0).normal(0, 0.05, len(times))
    frames = Frames(times, ("butane", "feed_temp"), np.c_[butane, warmth])
    labs = [Lab(f"B-{t}", "octane", t, y, t) for t, y in np.c_[times, octane][::10].tolist()]
    file = tmp_path_factory.mktemp("blend") / "blend.bundle"
    train(frames, labs, TrainOptions(units=8, reach=0)).save(file)
    return file
