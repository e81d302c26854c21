"""Bundles and state of every format version still open, whole."""

import json
import shutil
from collections import namedtuple
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from softsensor.engine.status import status
from softsensor.formats.codec import stored
from softsensor.model.bundle import Bundle
from softsensor.service.store import audit
from softsensor.service.store.store import Store
from softsensor.tables import Frames
from softsensor.training.retrain import retrain
from tests.driving import Driven, feed
from tests.formats.resuming import resume

HERE = Path(__file__).parent
# The share by which an interval may differ. Release 0.1.0 did not calibrate a frozen sensor.
WIDTHS = 0.5
GRADES = ["good", "uncertain", "bad"]


def check(sensor, name):
    expected = json.loads((HERE / f"{name}.json").read_text())
    found, numbers = (
        feed(sensor, Frames(**expected["frames"])).numbers,
        np.array(expected["numbers"]),
    )
    assert np.allclose(found[:, 0], numbers[:, 0])
    assert np.allclose(found[:, 2] - found[:, 1], numbers[:, 2] - numbers[:, 1], rtol=WIDTHS)
    return expected


def test_a_bundle_of_version_1_serves_and_retrains():
    sensor = Driven("column", Bundle.load(HERE / "bundle-1.bundle"))
    check(sensor, "bundle-1")
    sensor.retrain()
    assert retrain(sensor.start_job())


def test_a_state_folder_of_version_1_resumes(tmp_path):
    shutil.unpack_archive(HERE / "state-1.zip", tmp_path)
    with closing(Store(tmp_path)) as store:
        sensor = Driven("column", Bundle.load(HERE / "bundle-1.bundle"), store=store)
        expected, now = check(sensor, "state-1"), status(sensor)
        assert (now["labs"], now["mode"], now["model"]) == (expected["labs"], "frozen", 2)
        assert now["outputs"]["butane"]["stage"] == "shadow"
        sensor.rollback()
    assert "promoted" in [record["kind"] for record in audit.read(tmp_path)]


def test_a_bundle_keeps_the_identity_of_its_file_through_a_migration_and_a_restart(tmp_path):
    data = (HERE / "bundle-1.bundle").read_bytes()
    for _ in range(2):
        with closing(Store(tmp_path)) as store:
            assert (
                Driven("column", Bundle.from_bytes(data), store=store).source.checksum
                == data[20:52].hex()
            )
            store.release(["column"])


def test_a_class_cannot_change_its_stored_fields_unnoticed():
    with pytest.raises(TypeError, match="stored record 'windows'"):
        stored("windows")(namedtuple("Windows", "tag near far shape"))


def alike(found, expected):
    """Equal, but for rounding and for keys that a later release has added."""
    if isinstance(expected, dict):
        return all(key in found and alike(found[key], each) for key, each in expected.items())
    if isinstance(expected, list):
        return len(found) == len(expected) and all(map(alike, found, expected))
    return found == (pytest.approx(expected, rel=1e-9) if type(expected) is float else expected)


def widths(predictions):
    """Takes the intervals out of these predictions."""
    pairs = [(each.pop("low").values(), each.pop("high").values()) for each in predictions]
    return [high - low for pair in pairs for low, high in zip(*pair, strict=True)]


@pytest.mark.parametrize(
    "archive", sorted(set(HERE.glob("*.zip")) - {HERE / "state-1.zip"}), ids=lambda file: file.stem
)
def test_run_goes_on_as_the_release_that_wrote_the_state_did(archive, tmp_path):
    shutil.unpack_archive(archive, tmp_path)
    expected = json.loads((tmp_path / "expected.json").read_text())
    found = resume(tmp_path, expected.pop("frames"))
    for key in ("predictions", "last_predictions"):
        assert widths(found[key]) == pytest.approx(widths(expected[key]), rel=WIDTHS)
    assert alike(found["predictions"][0]["values"], expected["predictions"][0]["values"])
    # Later releases learn from the next labs, blend a change of bundle and grade in their own way.
    for key, tolerance in (("predictions", 0.02), ("last_predictions", 0.15)):
        for one, other in zip(found[key], expected[key], strict=True):
            assert one.pop("values") == pytest.approx(other.pop("values"), abs=tolerance)
            other.pop("reasons", None)
            for output, quality in other.pop("quality").items():
                assert GRADES.index(one["quality"][output]) >= GRADES.index(quality)
    for output, was in expected["later_status"]["outputs"].items():
        now = found["later_status"]["outputs"][output]
        assert now["error"] == pytest.approx(was.pop("error"), rel=0.02)
    for key, part in expected.items():
        assert alike(found[key], part), (key, found[key], part)
