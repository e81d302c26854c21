"""The options and steps that the commands which train a model share."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from softsensor.cli.output import FILE, print_table
from softsensor.cli.progress import progress_bar
from softsensor.cli.reading import DURATION, load_history, output_names, reading_options
from softsensor.data import ReadOptions
from softsensor.errors import ConfigError
from softsensor.training.recipes import RECIPES

if TYPE_CHECKING:
    from softsensor.data import History
    from softsensor.model.bundle import Bundle
    from softsensor.training.options import TrainOptions

TRAINED_SHARE = 0.7  # of the frames, for a test without --train-until


def parse_settings(given: Sequence[str]) -> dict[str, Any]:
    """Each is NAME=VALUE, with a value in JSON or else plain text."""

    def value(text: str) -> Any:
        try:
            return json.loads(text)
        except ValueError:
            return text

    if not all("=" in each for each in given):
        raise click.BadParameter("write it as NAME=VALUE")
    return {name: value(text) for name, text in (each.split("=", 1) for each in given)}


def _settings(ctx: Any, param: Any, given: Sequence[str]) -> dict[str, Any] | None:
    return parse_settings(given) or None


def _running(ctx: Any, param: Any, given: Sequence[str]) -> list[object] | None:
    """In a lone comparison with a number, all that comes before the sign is the tag's name."""

    def term(text: str) -> object:
        if plain := re.fullmatch(r"([^<>=`]+)([<>])\s*([-+.\deE]+)\s*", text):
            return {"tag": plain[1].strip(), "above" if plain[2] == ">" else "below": plain[3]}
        return text

    return [*map(term, given)] or None


def _strategy_option(flag: str, name: str, kind: str) -> Callable[[Any], Any]:
    help = f"An option of the {kind}."
    return click.option(
        flag, name, multiple=True, metavar="NAME=VALUE", callback=_settings, help=help
    )


def _list(ctx: Any, param: Any, given: str | None) -> list[str] | None:
    return None if given is None else given.split(",")


def _classic(flag: str, metavar: str | None, help: str, parse: Any = None) -> Callable[[Any], Any]:
    return click.option(
        flag, default=None, metavar=metavar, callback=parse, help=f"Classic recipes: {help}"
    )


# Each is the field of TrainOptions with the same name.
_MODEL_OPTIONS = {
    "recipe": click.option(
        "--recipe", type=click.Choice(list(RECIPES)), help="A set of the options below [default]."
    ),
    "centers": click.option("--centers", metavar="NAME", help="Centre selector [kmeans]."),
    "center_options": _strategy_option("--center-option", "center_options", "centre selector"),
    "optimizer": click.option("--optimizer", metavar="NAME", help="Optimizer [lbfgs]."),
    "optimizer_options": _strategy_option("--optimizer-option", "optimizer_options", "optimizer"),
    "seed": click.option("--seed", type=int, help="Seed of all random choices [0]."),
    "units": click.option("--units", type=int, help="Units in a hidden layer, at most."),
    "budget": click.option("--budget", type=int, help="Points that each search may score."),
    "reach": click.option("--reach", type=DURATION, help="Longest dead time to look for."),
    "running": click.option(
        "--running",
        multiple=True,
        metavar="'TAG>NUMBER'",
        callback=_running,
        help="When the unit is running. If repeated, all must hold.",
    ),
    "definition": click.option(
        "--definition", type=FILE, help="What you know of the plant, in TOML."
    ),
    "search": _classic("--search", "none|grid|scales|weights|widths|all", "what is searched."),
    "seeded": _classic("--seeded/--no-seeded", None, "start the search from the plain network."),
    "scaling": _classic("--scaling", "minmax|standard", "how tags and outputs are scaled."),
    "kernel": _classic(
        "--kernel", "NAME", "gaussian, multiquadric, inverse-multiquadric or thin-plate."
    ),
    "widths": _classic("--widths", "shared|each", "one width for all units, or one each."),
    "spread": _classic("--spread", "NUMBER", "width over the distance between centres [2]."),
    "linear": _classic("--linear/--no-linear", None, "add a linear term for each input."),
    "ridge": _classic("--ridge", "NUMBER", "penalty on squared weights [0.001]."),
    "forgetting": _classic("--forgetting", "NUMBER", "forgetting factor of RLS [0.995]."),
    "grid_units": _classic("--grid-units", "A,B", "counts that the grid starts with.", _list),
    "grid_spreads": _classic("--grid-spreads", "A,B", "spreads that the grid starts with.", _list),
    "folds": _classic("--folds", "INTEGER", "folds of the grid's validation [4]."),
    "shuffle": _classic("--shuffle/--no-shuffle", None, "random folds, not time-ordered ones."),
}
_HISTORY_OPTIONS = (
    click.argument("frames", nargs=-1, required=True, type=FILE),
    click.option("--labs", multiple=True, type=FILE, help="A file of lab results."),
    click.option("--outputs", metavar="A,B", help="Columns of FRAMES, or labs, to predict."),
    click.option("--lab-delay", type=DURATION, help="From sample to report, if files do not say."),
    click.option("--train-until", metavar="TIME", help="Train on what was known at this time."),
)


@dataclass(frozen=True)
class Request:
    """What to train on, and how."""

    frames: Sequence[Path]
    labs: Sequence[Path]
    outputs: str | None
    lab_delay: float | None
    train_until: str | None
    reading: ReadOptions
    model: dict[str, Any]
    definition_file: Path | None = None

    @property
    def files(self) -> list[Path]:
        return [*self.frames, *self.labs, *filter(None, [self.definition_file])]

    def options(self) -> "TrainOptions":
        from softsensor.training.options import TrainOptions

        return TrainOptions.check(self.model)

    def until(self) -> float:
        from softsensor.data import parse_time

        return parse_time(self.train_until, self.reading) if self.train_until else float("inf")

    def split(self, history: "History") -> float:
        """The time that parts training from testing."""
        times = history.frames.times
        return self.until() if self.train_until else float(times[int(TRAINED_SHARE * len(times))])

    def history(self) -> "History":
        if not self.labs and not self.outputs:
            raise ConfigError(
                "say what to predict: --labs FILE, or --outputs with columns of FRAMES"
            )
        outputs = output_names(self.outputs)
        return load_history(self.frames, self.labs, outputs, self.reading, self.lab_delay)

    def train(self, history: "History") -> "Bundle":
        from softsensor.training.train import train

        with progress_bar() as progress:
            bundle = train(history.frames, history.labs, self.options(), self.until(), progress)
        for warning in bundle.report["warnings"]:
            click.echo(f"warning: {warning}", err=True)
        return replace(bundle, aliases=dict(self.reading.aliases))


def _defined(request: Request) -> Request:
    """With its definition loaded. The reader and the model get one grade, wherever it is named."""
    from softsensor.definition.schema import Definition

    file, reading = request.model.get("definition"), request.reading
    if not (file or reading.grade):
        return request
    definition = Definition.load(file) if file else Definition()
    if reading.grade and not definition.grade:
        keys = definition.model_dump() | {"grade": reading.grade_tag}
        definition = Definition.check(keys, "--grade")
    elif reading.grade and definition.grade != reading.grade_tag:
        raise ConfigError(f"{file} has the grade {definition.grade}; leave out --grade")
    return replace(
        request,
        reading=replace(reading, grade=definition.grade),
        model=request.model | {"definition": definition},
        definition_file=file,
    )


def training_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the history, model and reader options; the command receives `request: Request`."""

    @wraps(command)
    def gather(**given: Any) -> Any:
        model = {name: value for name in _MODEL_OPTIONS if (value := given.pop(name)) is not None}
        names = ("frames", "labs", "outputs", "lab_delay", "train_until", "reading")
        request = _defined(Request(**{name: given.pop(name) for name in names}, model=model))
        request.until()  # refuse a bad option before reading large files
        if "recipes" not in given:  # `compare` checks the options of each of its own
            request.options()
        return command(request=request, **given)

    decorated = reading_options(gather)
    for option in reversed([*_HISTORY_OPTIONS, *_MODEL_OPTIONS.values()]):
        decorated = option(decorated)
    return decorated


def print_metrics(bundle: "Bundle") -> None:
    click.echo("Errors on the latest labs, each predicted before the model had seen it:")
    fields = ("labs", "tested_labs", "rmse", "mae", "r2", "rmse_without_labs")
    print_table(
        ("output", "labs", "tested", "RMSE", "MAE", "R²", "RMSE with no lab updates"),
        ([name, *map(each.get, fields)] for name, each in bundle.report["outputs"].items()),
    )
