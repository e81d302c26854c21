"""The samples load, and mistakes in a bridge's settings are named."""

from pathlib import Path

import pytest
from click.testing import CliRunner

from softsensor.bridges.labs.check import dry_run
from softsensor.bridges.labs.config import LabsConfig
from softsensor.bridges.mqtt.config import MqttConfig
from softsensor.bridges.opcua.config import OpcuaConfig
from softsensor.cli import bridge, main
from softsensor.errors import ConfigError

SAMPLES = Path(__file__).parents[2] / "deploy" / "bridges"
KINDS = {"opcua": OpcuaConfig, "mqtt": MqttConfig, "labs": LabsConfig}


def load(kind, folder, edit):
    file = folder / "bridge.toml"
    file.write_text(edit((SAMPLES / f"{kind}.toml").read_text()), encoding="utf-8-sig")
    return KINDS[kind].load(file)


@pytest.mark.parametrize("kind", KINDS)
def test_a_sample_loads_as_it_is_and_with_every_option_in_use(kind, tmp_path):
    def uncomment(text):
        lines = text.splitlines()
        return "\r\n".join(x[2:] if x[:2] == "# " and x.split()[2:3] == ["="] else x for x in lines)

    assert load(kind, tmp_path, str).state == tmp_path / "bridge.state"
    assert load(kind, tmp_path, uncomment).runtime.key == tmp_path / "keys" / "bridge.key"


@pytest.mark.parametrize(
    ("kind", "old", "new", "words"),
    [
        ("opcua", 'server_certificate = "keys/dcs.der"', "", "needs `server_certificate`"),
        ("opcua", "//dcs.", "//me:hunter2@dcs.", "does not belong in the URL"),
        ("opcua", ":4840", "", "HOST:4840"),
        ("opcua", "AY105.PV", "FI101.PV", "cannot have a second use"),
        ("opcua", '"ns=2;s=FI101.PV"', '"FI101.PV"', "tags.feed_flow.node: write a node as"),
        ("mqtt", 'password_env = "MQTT_PASSWORD"', 'password = "hunter2"', "password: unknown key"),
        ("mqtt", "plant/utilities/TI201", "plant/+/TI201", "with no \\+ or #"),
        ("mqtt", "plant/lab/#", "plant/#/lab", "# comes last"),
        ("mqtt", "example.com", "example.com:1883", "broker.host: .* or port"),
        ("mqtt", "broker.example", "me:hunter2@broker.example", "broker.host: .* login"),
        ("mqtt", "example.com", "example..com", "broker.host: give the host as a name"),
        ("opcua", "example.com", "example..com", "server.url: give the host as a name"),
        ("labs", '# control = "tcp://', 'control = "', "runtime.control: write it as tcp://"),
        ("labs", "outputs =", "output =", "output: unknown key"),
    ],
)
def test_a_mistake_is_named_and_no_password_is_repeated(kind, old, new, words, tmp_path):
    with pytest.raises(ConfigError, match=words) as refusal:
        load(kind, tmp_path, lambda text: text.replace(old, new))
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize("host", ["broker_1", "10.0.0.7", "::1", "fe80::1%eth0", "büro.example."])
def test_a_host_is_any_name_or_address(host, tmp_path):
    config = load("mqtt", tmp_path, lambda text: text.replace("broker.example.com", host))
    assert config.broker.host == host


def test_a_dry_run_finds_a_wrong_zone_before_any_export_is_there(tmp_path):
    config = LabsConfig.check({"folder": tmp_path, "state": ".", "reading": {"timezone": "Bern"}})
    with pytest.raises(ConfigError, match="Bern"):
        next(dry_run(config))


def test_one_name_needs_no_list(tmp_path):
    config = load("labs", tmp_path, lambda text: text.replace('["butane", "pentane"]', '"butane"'))
    assert config.outputs == ("butane",)


@pytest.mark.parametrize("kind", ["opcua", "mqtt"])
def test_without_its_extra_a_bridge_says_what_to_install(kind, monkeypatch):
    monkeypatch.setattr(bridge, "find_spec", lambda name: None)
    done = CliRunner().invoke(main, ["bridge", kind, str(SAMPLES / f"{kind}.toml")])
    assert done.exit_code == 1 and f'pip install ".[{kind}]"' in done.output
