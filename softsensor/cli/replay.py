from pathlib import Path

import click

from softsensor.cli.output import NEW_FILE
from softsensor.cli.progress import progress_bar
from softsensor.cli.reporting import (
    Reproducible,
    check_destinations,
    print_replays,
    report_option,
    write_report,
)
from softsensor.cli.training import Request, training_options
from softsensor.errors import ConfigError


@click.command(cls=Reproducible)
@click.option("--out", required=True, type=NEW_FILE, help="The predictions file to write.")
@click.option("--retrain/--no-retrain", default=True, help="Whether drift starts a retrain.")
@report_option
@training_options
def replay(request: Request, out: Path, retrain: bool, report: Path | None) -> None:
    """Train on early history, and run the rest as the plant would have."""
    from softsensor.backtest.replay import replay, require_report_times, unseen
    from softsensor.data import write_table
    from softsensor.data.notes import counted
    from softsensor.engine.settings import Settings

    if not request.train_until:
        raise ConfigError("replay needs --train-until, the time at which the sensor would go live")
    check_destinations(request, out, report)
    history, until = request.history(), request.until()
    require_report_times(history.labs)
    frames, labs = history.frames.between(until), unseen(history.labs, until)
    if not len(frames):
        raise ConfigError(
            f"no frames come after --train-until {request.train_until}; choose earlier"
        )
    bundle = request.train(history)
    with progress_bar() as progress:
        run = replay(bundle, frames, labs, Settings(retrain=retrain), progress)
    write_table(out, run.times, run.columns())
    print_replays([run], labs, bundle)
    click.echo(f"Wrote {counted(len(run.times), 'row')} to {out}.")
    if report:
        title = ", ".join(run.outputs) if len(run.outputs) <= 3 else request.frames[0].stem
        write_report(report, title, request, history, bundle, run)
