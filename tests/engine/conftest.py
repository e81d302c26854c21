import pytest

from softsensor.engine.sensor import Sensor


@pytest.fixture
def sensor(column):
    return Sensor("column", column.bundle)
