"""Each file under deploy/ passes its own tool."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import click
import pytest

from softsensor.cli import main
from tests.tools import require

ROOT = Path(__file__).parents[2]
UNITS = sorted(file.name for file in ROOT.glob("deploy/systemd/*.service"))


def tool(*call):
    require(shutil.which(call[0]), call[0])
    return subprocess.run(call, capture_output=True, text=True)


@pytest.fixture
def units(tmp_path):
    """A copy whose program exists, since systemd checks that too."""
    folder = shutil.copytree(ROOT / "deploy/systemd", tmp_path / "systemd")
    for file in folder.glob("*.service"):
        file.write_text(file.read_text().replace("/opt/softsensor/bin/softsensor", sys.executable))
    return folder


def verify(folder, unit):
    instance = folder / unit.replace("@", "@plant")
    return tool("systemd-analyze", "verify", "--recursive-errors=no", instance)


@pytest.mark.parametrize("unit", UNITS)
def test_systemd_accepts_the_unit_and_finds_it_confined(units, unit):
    done = verify(units, unit)
    assert done.returncode == 0 and "softsensor" not in done.stderr, done.stderr
    done = tool("systemd-analyze", "security", "--offline=yes", "--json=short", units / unit)
    met = {each["json_field"] for each in json.loads(done.stdout) if each["set"]}
    assert {"UserOrDynamicUser", "NoNewPrivileges", "ProtectSystem", "ProtectHome"} <= met


def test_systemd_would_notice_a_typo_in_the_shared_part(units):
    with (units / "softsensor-.service.d/common.conf").open("a") as file:
        file.write("ProtectHoem=yes\n")
    done = verify(units, UNITS[0])
    assert done.returncode and "ProtectHoem" in done.stderr


@pytest.mark.parametrize("unit", UNITS)
def test_the_unit_gives_a_command_line_that_exists(unit):
    text = (ROOT / "deploy/systemd" / unit).read_text().replace("\\\n", "")
    _, *words = shlex.split(re.search("^ExecStart=(.*)", text, re.MULTILINE)[1])
    command, context = main, click.Context(main)
    while isinstance(command, click.Group):
        command = command.get_command(context, words.pop(0))
    given, left_over, _ = command.make_parser(click.Context(command)).parse_args(words)
    assert not left_over and any(str(value).startswith("%S/") for value in given.values())


def test_promtool_accepts_the_rules_and_the_stacks_configuration():
    done = tool("promtool", "check", "rules", ROOT / "deploy/alerts.yml")
    assert done.returncode == 0, done.stderr
    done = tool("promtool", "check", "config", ROOT / "deploy/container/prometheus.yml")
    assert done.returncode == 0 and "1 rule files found" in done.stdout, done.stderr


def test_the_runbook_has_a_section_for_each_alert_and_no_other():
    rules, runbook = (
        (ROOT / name).read_text() for name in ("deploy/alerts.yml", "docs/runbook.md")
    )
    anchors = re.findall(r"runbook: docs/runbook\.md#(\w+)", rules)
    headings = re.findall(r"^### (Softsensor\w+)$", runbook, re.MULTILINE)
    assert headings == re.findall(r"alert: (\w+)", rules)
    assert [heading.lower() for heading in headings] == anchors != []
