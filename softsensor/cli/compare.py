import math
from typing import TYPE_CHECKING, Any

import click

from softsensor.cli.output import print_table
from softsensor.cli.parallel import mapper, parallel_options
from softsensor.cli.progress import progress_bar
from softsensor.cli.training import Request, parse_settings, training_options
from softsensor.training.recipes import DEFAULT

if TYPE_CHECKING:
    from softsensor.tables import Array
    from softsensor.training.options import TrainOptions

USUAL = "default,grid,greedy,woa-scales,woa-rbf,gradient"


@click.command()
@click.option(
    "--recipes",
    metavar="A,B:OPTION=VALUE",
    help=f"Recipes to compare, each with any options of its own [{USUAL}].",
)
@click.option("--seeds", type=click.IntRange(1), default=3, help="Seeds for each recipe [3].")
@parallel_options
@training_options
def compare(
    request: Request, recipes: str | None, seeds: int, jobs: int, scheduler: str | None
) -> None:
    """Score several recipes on later labs, beside a plain and a back-propagation network."""
    from softsensor.backtest.compare import compare
    from softsensor.tables import iso

    names = (recipes or request.model.get("recipe") or USUAL).split(",")
    entries = {name: _options(name, request.model) for name in map(str.strip, names)}
    history, first = request.history(), request.model.get("seed", 0)
    until = request.split(history)
    if any(lab.reported_at is None for lab in history.labs):
        click.echo("note: To also score learning from later labs, give --lab-delay.", err=True)
    with mapper(jobs, scheduler) as run_each, progress_bar() as progress:
        each = range(first, first + seeds)
        rows = compare(history.frames, history.labs, entries, until, each, run_each, progress)
    over = f", as mean ± deviation over {seeds} seeds" if seeds > 1 else ""
    click.echo(f"Errors on labs from {iso(until)} on{over}:")
    print_table(
        ("output", "recipe", "labs", "RMSE", "RMSE with no lab updates", "training seconds"),
        (
            [
                *(row.output, row.recipe, row.labs),
                *map(_spread, (row.rmse, row.rmse_without_labs)),
                round(float(row.seconds.mean()), 2),
            ]
            for row in rows
        ),
    )


def _options(entry: str, shared: dict[str, Any]) -> "TrainOptions":
    """The command's own options go to every recipe that takes them."""
    from softsensor.training.options import ClassicOptions, TrainOptions

    recipe, *settings = entry.split(":")
    own = {name.replace("-", "_"): value for name, value in parse_settings(settings).items()}
    unfit = ClassicOptions.model_fields if recipe == DEFAULT else {}
    shared = {name: value for name, value in shared.items() if name not in unfit}
    return TrainOptions.check(shared | own | {"recipe": recipe}, f"recipe {entry!r}")


def _spread(values: "Array") -> str | None:
    if math.isnan(values.sum()):
        return None
    return f"{values.mean():.4g}" + (f" ± {values.std(ddof=1):.2g}" if len(values) > 1 else "")
