"""Ask a runtime's HTTP listeners, as a viewer, a probe or Prometheus would."""

import json
import shutil
import subprocess
from contextlib import closing
from http.client import HTTPConnection
from typing import NamedTuple

from tests.live import PATIENCE, Live, wait_until
from tests.tools import require


class Response(NamedTuple):
    status: int
    text: str
    headers: dict

    def json(self):
        return json.loads(self.text)


def get(address, path, method="GET", **headers):
    with closing(HTTPConnection(address, timeout=PATIENCE)) as connection:
        connection.request(method, path, headers=headers)
        response = connection.getresponse()
        return Response(response.status, response.read().decode(), dict(response.headers))


def metrics(address):
    """Each series without its prefix, as in `frames_total{sensor="a"}`, and its value."""
    lines = [line for line in get(address, "/metrics").text.splitlines() if line[0] != "#"]
    pairs = (line.removeprefix("softsensor_").rsplit(" ", 1) for line in lines)
    return {series: float(value) for series, value in pairs}


def wait_for_metric(address, series, value):
    return wait_until(lambda: (found := metrics(address)).get(series) == value and found, series)


def wait_for_problem(address, words):
    response = wait_until(lambda: words in (seen := get(address, "/healthz")).text and seen, words)
    assert response.status == 503 and not response.json()["healthy"]


def wait_for_health(address):
    wait_until(lambda: get(address, "/healthz").status == 200, "health")


def configured(folder, bundle, sensors, top=""):
    """A runtime for these sensors, each a name and its lines of TOML."""
    file = folder / "plant.toml"
    tables = [
        f"[sensors.{json.dumps(name)}]\nbundle = {json.dumps(str(bundle))}\n{lines}"
        for name, lines in sensors.items()
    ]
    file.write_text("\n".join([top, *tables]))
    return Live(file, folder)


def promtool(*arguments, text=None):
    require(shutil.which("promtool"), "promtool")
    done = subprocess.run(["promtool", *arguments], input=text, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
