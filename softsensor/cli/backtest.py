from collections.abc import Iterator, Mapping
from copy import copy
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from softsensor.cli.cases import OPTIONS, Wanted, read_cases
from softsensor.cli.output import SCORES, print_scores, printable
from softsensor.cli.parallel import mapper, parallel_options
from softsensor.errors import SoftsensorError

if TYPE_CHECKING:
    from softsensor.backtest.many import Case


@click.command()
@click.argument(
    "sources",
    metavar="PLAN.toml|FOLDER...",
    nargs=-1,
    required=True,
    type=click.Path(exists=True, path_type=Path),
)
@click.option(
    "--out",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="A folder for the predictions and scores.",
)
@parallel_options
@click.pass_context
def backtest(
    context: click.Context,
    sources: tuple[Path, ...],
    out: Path,
    jobs: int,
    scheduler: str | None,
    **shared: Any,
) -> None:
    """Replay many sensors: those of a TOML file, or a folder for each.

    A folder holds frames*.*, labs*.* and any definition.toml. The options after --scheduler apply
    to every sensor.
    """
    from softsensor.backtest.many import backtest
    from softsensor.data import write_table

    source = context.get_parameter_source
    typed = {name: shared[name] for name in shared if source(name) is ParameterSource.COMMANDLINE}
    wanted, failed = read_cases(sources, typed), []
    rows: list[tuple[Any, ...]] = []
    with mapper(jobs, scheduler) as run_each:
        out.mkdir(parents=True, exist_ok=True)
        results = zip(wanted, run_each(backtest, _read(wanted)), strict=True)
        for done, (name, result) in enumerate(results, 1):
            click.echo(f"{done} of {len(wanted)}: {name}", err=True)
            if isinstance(result, str):
                failed.append(f"{name}: {result}")
                continue
            caveats = (f"{row.output}: {each}" for row in result.rows for each in row.caveats)
            for warning in (*result.warnings, *caveats):
                click.echo(printable(f"warning: {name}: {warning}"), err=True)
            write_table(out / f"{name}.predictions.csv", result.run.times, result.run.columns())
            rows += [(name, *row.cells) for row in result.rows]
    if rows:
        _report(rows, out)
    if failed:
        raise SoftsensorError("\n".join([f"{len(failed)} of {len(wanted)} failed:", *failed]))


def _read(wanted: Mapping[str, Wanted]) -> Iterator["Case | str"]:
    """One at a time, so that only the sensors being worked on are in memory."""
    from softsensor.backtest.many import Case

    for name, (request, retrain) in wanted.items():
        click.echo(f"Reading {name}", err=True)
        try:
            history = request.history()
        except (SoftsensorError, OSError) as error:
            yield str(error)
            continue
        until = request.split(history)
        yield Case(history.frames, history.labs, until, request.options(), retrain)


def _report(rows: list[tuple[Any, ...]], out: Path) -> None:
    import numpy as np

    from softsensor.data.writing import write_columns

    print_scores(rows, "sensor")
    names = [name.lower().replace("²", "2") for name in ("sensor", *SCORES)]
    columns = map(np.array, zip(*rows, strict=True))
    write_columns(out / "scores.csv", dict(zip(names, columns, strict=True)))
    click.echo(f"Wrote scores.csv and each sensor's predictions to {out}.")


def _add_sensor_options() -> None:
    for key, option in OPTIONS.items():
        if key not in ("frames", "labs"):
            unchecked = copy(option)
            unchecked.callback = None  # it runs later, for each sensor, and must not run twice
            backtest.params.append(unchecked)


_add_sensor_options()
