"""deploy/softsensor.toml is the reference, so it must be whole and right."""

import re
import tomllib
from pathlib import Path
from typing import get_args

import pytest
from pydantic import BaseModel

from softsensor.service.config import Config, load_config
from softsensor.service.fleet import Fleet
from softsensor.service.store.store import Store

DEPLOY = Path(__file__).parents[2] / "deploy"
SAMPLE = DEPLOY / "softsensor.toml"
SETTING = re.compile(r"^# (?=\w+ = |\[)", re.MULTILINE)


def uncommented(folder, text):
    (folder / SAMPLE.name).write_text(SETTING.sub("", text))
    return load_config(folder / SAMPLE.name)


def models(annotation):
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
        inner = [field.annotation for field in annotation.model_fields.values()]
    else:
        inner = get_args(annotation)
    for each in inner:
        yield from models(each)


def given(value):
    """The keys that were written out, with the table that each belongs to."""
    if isinstance(value, BaseModel):
        yield from ((value, key) for key in value.model_fields_set)
        value = dict(value)
    if isinstance(value, dict | tuple):
        for each in value.values() if isinstance(value, dict) else value:
            yield from given(each)


def test_the_sample_loads_as_it_is():
    assert load_config(SAMPLE).sensors["column"].bundle == DEPLOY / "column.bundle"


def test_the_sample_shows_every_key(tmp_path):
    every = {(model, key) for model in models(Config) for key in model.model_fields}
    shown = given(uncommented(tmp_path, SAMPLE.read_text()))
    assert {(type(table), key) for table, key in shown} == every


def test_what_is_not_marked_as_an_example_is_the_default(tmp_path):
    text = SAMPLE.read_text()
    examples = set(re.findall(r"^# (\w+) = .*# example", text, re.MULTILINE))
    config = uncommented(tmp_path, text)
    assert config.state == tmp_path / load_config(SAMPLE).state.name
    for table, key in given(config):
        default = type(table).model_fields[key].get_default(call_default_factory=True)
        if f"\n# {key} = " in text and key not in {*examples, "state"}:
            assert getattr(table, key) == default, key


def test_the_examples_suit_a_real_bundle(column, tmp_path):
    column.bundle.save(tmp_path / "column.bundle")
    config = uncommented(tmp_path, SAMPLE.read_text())
    store = Store(config.state)
    (served,) = Fleet(store).apply(config.sensors).started
    store.close()
    assert served.sensor.bundle.tags.condition.tags == ("feed_flow", "top_temp")


@pytest.mark.parametrize(
    "file", [DEPLOY / "container/runtime/softsensor.toml", *DEPLOY.glob("kubernetes/*.toml")]
)
def test_containers_use_keys_their_volume_and_the_probed_port(file):
    config = load_config(file)
    assert config.security and config.state.is_relative_to("/var/lib/softsensor")
    assert config.probes == "0.0.0.0:8551"


def test_the_images_carry_the_projects_version():
    version = tomllib.loads((DEPLOY.parent / "pyproject.toml").read_text())["project"]["version"]
    text = "".join(file.read_text() for file in DEPLOY.glob("*/*.yaml"))
    assert set(re.findall(r"(?:image: softsensor:|newTag: )(\S+)", text)) == {version}
