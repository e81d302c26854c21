import pytest

from tests.simulation import run


@pytest.mark.parametrize("seed", range(12))
def test_random_faults_and_restarts_break_no_promise(seed):
    run(seed)
