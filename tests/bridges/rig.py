"""Real servers and bridge processes, each on a free loopback port."""

import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from softsensor.backtest.plant import TAGS
from tests.live import PATIENCE, free_ports, softsensor, wait_until
from tests.tools import require

PASSWORD = "pässword-of-the-test"
LOGIN = {"username": "engineer", "password_env": "PASSWORD"}
USUAL = {tag: usual for tag, (usual, _) in TAGS.items()}
ALL_BAD = dict.fromkeys(TAGS, "bad")
SERVER_FOLDER = Path(__file__).parent / "opcua_server"


def program(name):
    path = os.pathsep.join([os.environ["PATH"], "/usr/sbin"])
    return require(shutil.which(name, path=path), name)


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(k)} = {toml(v)}" for k, v in value.items()) + "}"
    return json.dumps(value, default=str).replace("Infinity", "inf")


def write_toml(file, **settings):
    file.write_text("".join(f"{key} = {toml(value)}\n" for key, value in settings.items()))
    return file


def endpoints(live, **more):
    return {name: getattr(live, name) for name in ("frames", "predictions", "control")} | more


def sensor(live):
    return live.client.status()["sensors"]["column"]


class Process:
    """Use it in `with`. After `stop` or `kill`, `start` brings it back."""

    def stop(self):
        self.process.terminate()
        self.process.communicate(timeout=PATIENCE)
        return self.process.returncode

    def kill(self):
        self.process.kill()
        self.process.communicate()

    def __enter__(self):
        return self.start()

    def __exit__(self, *error):
        if self.process.returncode is None:
            self.kill()


class Bridge(Process):
    def __init__(self, kind, folder, /, **settings):
        self.kind, self.log = kind, folder / f"{kind}.log"
        self.file = write_toml(folder / f"{kind}.toml", **settings)
        self._env = os.environ | {"PASSWORD": PASSWORD}

    def start(self):
        call = [sys.executable, "-m", "softsensor", "bridge", self.kind, self.file]
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(call, stderr=log, env=self._env)
        return self

    def run(self, *options):
        return softsensor("bridge", self.kind, self.file, *options, env=self._env)

    def logged(self, event):
        text = self.log.read_text()
        assert "Traceback" not in text and "Error: " not in text[:7], text
        lines = (json.loads(line) for line in text.split("\n")[:-1])
        return [line for line in lines if line["event"] == event]

    def wait_for(self, event, count=1):
        wait_until(lambda: len(self.logged(event)) >= count, f"{event} in {self.log}")
        return self.logged(event)[count - 1]


class Mosquitto(Process):
    """It asks for a login, and keeps sessions and retained messages over a clean restart."""

    def __init__(self, folder, *more):
        (self.port,), self._file = free_ports(1), folder / "mosquitto.conf"
        users = folder / "users"
        subprocess.run(
            [program("mosquitto_passwd"), "-b", "-c", users, "engineer", PASSWORD], check=True
        )
        lines = [
            "user root",  # or else root's broker becomes a user who cannot read the folder
            f"password_file {users}",
            "persistence true",
            f"persistence_location {folder}/",
            "log_dest none",
            f"listener {self.port} 127.0.0.1",
        ]
        self._file.write_text("\n".join([*lines, *more, ""]))

    def settings(self, **changes):
        """A bridge's [broker] table."""
        plain = {"host": "127.0.0.1", "port": self.port, "client_id": "bridge", "tls": False}
        return plain | {"login": LOGIN} | changes

    def start(self):
        self.process = subprocess.Popen([program("mosquitto"), "-c", self._file])
        wait_until(self._listens, "mosquitto")
        return self

    def _listens(self):
        assert self.process.poll() is None, "mosquitto ended"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


def node(name):
    return f"nsu=urn:test:plant;s={name}"


class OpcuaServer(Process):
    """It trusts only the certificate that a bridge makes for it here."""

    def __init__(self, folder, nodes):
        require((SERVER_FOLDER / "node_modules" / "node-opcua").is_dir(), "node-opcua")
        (self.port,), self.folder, self.nodes = free_ports(1), folder, nodes
        self.url = f"opc.tcp://127.0.0.1:{self.port}"
        maker = Bridge("opcua", folder, server=self.settings(), tags={"any": node("any")})
        assert maker.run("--make-certificate").returncode == 0
        (trusted := folder / "pki" / "trusted" / "certs").mkdir(parents=True)
        shutil.copy(folder / "ours.der", trusted)

    def settings(self, **changes):
        """A bridge's [server] table."""
        return {
            "url": self.url,
            "server_certificate": self.folder / "pki/own/certs/certificate.pem",
            "certificate": self.folder / "ours.der",
            "private_key": self.folder / "ours.pem",
            "login": LOGIN,
            "timeout": 2,
        } | changes

    def start(self):
        script, nodes = SERVER_FOLDER / "server.js", json.dumps(self.nodes)
        self.process = subprocess.Popen(
            [program("node"), script, str(self.port), self.folder, nodes],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | {"PASSWORD": PASSWORD, "XDG_CONFIG_HOME": str(self.folder)},
        )
        self._answer()
        return self

    def _answer(self):
        said = []
        for line in self.process.stdout:
            if line.startswith("ANSWER "):
                return json.loads(line.removeprefix("ANSWER "))
            said.append(line)
        return pytest.fail(f"the OPC UA server ended: {''.join(said)}")

    def set(self, **changes):
        """Returns the value and status of each node. NaN comes as None."""
        print(json.dumps(changes), file=self.process.stdin, flush=True)
        return self._answer()

    def value(self, name):
        return self.set()[name]["value"]
