import numpy as np
import pytest

from tests.definition.plants import graded
from tests.live import Live


def test_a_defined_sensor_answers_raw_tags_over_the_wire(tmp_path):
    made = graded("ABAB" * 2 + "B", {"A": 0, "B": 1.5})
    definition = {
        "grade": "product",
        "calculated": {"shifted": "a - 20"},
        "outputs": {"y": {"inputs": ["shifted", "b"], "specification": {"high": 10.8}}},
    }
    made.trained(1600, definition).save(tmp_path / "column.bundle")
    with Live(tmp_path / "column.bundle", tmp_path) as live:
        for time, (a, b, _) in zip(
            made.frames.times[1600:], made.frames.values[1600:], strict=True
        ):
            live.client.send(time, {"a": a, "b": b, "product": "b"})
        answers = live.receive(200)
        status = live.client.status()["sensors"]["column"]
    values, chances = (np.array([x[key]["y"] for x in answers]) for key in ("values", "off_spec"))
    assert values == pytest.approx(made.truth[1600:], abs=0.2)
    assert ((chances > 0.5) == (values > 10.8)).all() and np.ptp(chances) > 0.5
    assert status["outputs"]["y"]["off_spec"] == chances[-1]
    assert sorted(status["inputs"]) == sorted(status["tags"]) == ["a", "b", "product"]
