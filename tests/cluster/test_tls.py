"""The TLS settings of docs/fleet.md."""

import shutil
import subprocess
from contextlib import closing

import pytest

from softsensor.cluster import Cluster
from softsensor.errors import SoftsensorError
from tests.cluster.daemons import Dask
from tests.tools import require

SETTINGS = """
distributed:
  comm:
    require-encryption: true
    tls:
      ca-file: {0}/dask.crt
      scheduler: {{cert: {0}/dask.crt, key: {0}/dask.key}}
      worker: {{cert: {0}/dask.crt, key: {0}/dask.key}}
      client: {{cert: {0}/dask.crt, key: {0}/dask.key}}
"""


def test_tls_comes_from_dasks_own_settings(tmp_path):
    require(shutil.which("openssl"), "openssl")
    make = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=dask -keyout dask.key -out dask.crt"
    subprocess.run(make.split(), cwd=tmp_path, check=True, capture_output=True)
    (file := tmp_path / "dask.yaml").write_text(SETTINGS.format(tmp_path))
    with Dask(tmp_path, {"DASK_CONFIG": str(file)}, "tls") as dask:
        from dask import config

        dask.scheduler(), dask.worker()
        with pytest.raises(
            SoftsensorError, match=r"cannot reach the Dask scheduler.*\(.*(TLS|ssl)"
        ):
            Cluster(dask.address)
        settings = config.merge(config.config, config.collect([file], {}))
        with config.set(settings), closing(Cluster(dask.address)) as cluster:
            assert cluster.result(cluster.submit(abs, -2)) == 2
