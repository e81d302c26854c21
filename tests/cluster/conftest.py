import pytest

from tests.cluster.daemons import Dask
from tests.fleet import trouble


@pytest.fixture(scope="package")
def dask(tmp_path_factory):
    """A scheduler and one worker that no test harms."""
    folder = tmp_path_factory.mktemp("dask")
    with Dask(folder, trouble.installed(folder)) as cluster:
        cluster.scheduler(), cluster.worker()
        yield cluster
