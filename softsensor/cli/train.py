from pathlib import Path

import click

from softsensor.cli.output import NEW_FILE, check_destination
from softsensor.cli.training import Request, print_metrics, training_options


@click.command()
@click.option("--out", required=True, type=NEW_FILE, help="The bundle to write.")
@training_options
def train(request: Request, out: Path) -> None:
    """Train a bundle from frames and lab results."""
    check_destination(out, *request.frames, *request.labs)
    bundle = request.train(request.history())
    bundle.save(out)
    print_metrics(bundle)
    click.echo(f"Wrote {out}. Serve it with: softsensor run {out}")
