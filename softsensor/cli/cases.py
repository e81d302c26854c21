"""Read which sensors to backtest, from TOML files and folders. Their keys are replay's options."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import click

from softsensor.cli.training import Request, training_options
from softsensor.errors import ConfigError, SoftsensorError

# A sensor's name becomes a file's, also on Windows.
FILE_NAME = re.compile(r'[^\\/:*?"<>|\x00-\x1f]{1,200}')

DEFINITION = "definition.toml"  # in a sensor's folder


class Wanted(NamedTuple):
    request: Request
    retrain: bool


@click.command(add_help_option=False)
@click.option("--retrain/--no-retrain", default=True, help="Whether drift starts a retrain.")
@training_options
def one_sensor(request: Request, retrain: bool) -> Wanted:
    """Never run from the command line. It checks a sensor's keys just as `replay` would."""
    return Wanted(request, retrain)


OPTIONS = {each.opts[0].lstrip("-").replace("-", "_"): each for each in one_sensor.params}


def read_cases(sources: Sequence[Path], given: Mapping[str, Any]) -> dict[str, Wanted]:
    """`given` comes from the command line, by parameter name, and goes before the files' keys."""
    cases: dict[str, Wanted] = {}
    taken = set()
    for source in sources:
        for name, keys in _in_folder(source) if source.is_dir() else _in_file(source):
            try:
                if not FILE_NAME.fullmatch(name):
                    raise ConfigError('its name must suit a file, with none of \\ / : * ? " < > |')
                if name.casefold() in taken:
                    raise ConfigError("another sensor has that name; rename one")
                taken.add(name.casefold())
                cases[name] = _checked(keys, source if source.is_dir() else source.parent, given)
            except (SoftsensorError, click.UsageError) as error:
                why = error.format_message() if isinstance(error, click.UsageError) else error
                raise ConfigError(f"{source}: sensor {name}: {why}") from None
    return cases


def _in_folder(folder: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    names = sorted(file.name for file in folder.iterdir() if file.is_file())
    keys = {
        kind: [name for name in names if name.lower().startswith(kind)]
        for kind in ("frames", "labs")
    }
    if not keys["frames"]:
        raise ConfigError(
            f"{folder} has no file named like frames.csv; give one folder for each sensor, or "
            "list the files in a TOML file"
        )
    defined = {"definition": DEFINITION} if DEFINITION in names else {}
    yield folder.resolve().name, {**keys, **defined}


def _in_file(file: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    from pydantic import Field

    from softsensor.strict import Strict, read_toml

    class Plan(Strict):
        defaults: dict[str, Any] = Field(default_factory=dict)
        sensors: dict[str, dict[str, Any]] = Field(min_length=1)

    if file.suffix.lower() != ".toml":
        raise ConfigError(f"{file} is no folder or TOML file; for one sensor's files, use `replay`")
    plan = Plan.check(read_toml(file), file)
    for name, keys in plan.sensors.items():
        yield name, plan.defaults | keys


def _checked(keys: Mapping[str, Any], folder: Path, given: Mapping[str, Any]) -> Wanted:
    if unknown := ", ".join(key for key in keys if key not in OPTIONS):
        raise ConfigError(f"unknown key {unknown}; the keys are replay's options, with _ for -")
    values = {str(OPTIONS[key].name): _typed(OPTIONS[key], value) for key, value in keys.items()}
    frames, labs = (
        [str(folder / name) for name in values.pop(kind, ())] for kind in ("frames", "labs")
    )
    if "definition" in values:
        values["definition"] = str(folder / str(values["definition"]))
    defaults = values | {"labs": labs} | dict(given)
    with one_sensor.make_context("backtest", ["--", *frames], default_map=defaults) as context:
        return one_sensor.invoke(context)


def _typed(option: click.Parameter, value: Any) -> str | list[str]:
    """A TOML value as it would be typed. A table stands for NAME=VALUE pairs."""
    if isinstance(value, dict):
        value = [f"{name}={_text(each)}" for name, each in value.items()]
    texts = [*map(_text, value)] if isinstance(value, list) else [_text(value)]
    return texts if option.multiple or option.nargs < 0 else ",".join(texts)


def _text(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)
