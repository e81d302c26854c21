"""Commands that change, or copy, the model of a running process."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from softsensor.cli.connection import client_options, sensor_option
from softsensor.cli.output import FILE, NEW_FILE, check_destination

if TYPE_CHECKING:
    from softsensor.client import Client

output_option = click.option("--output", metavar="NAME", help="Only this output.")
control_options = client_options("control", timeout=60.0)


def _tell(reply: dict[str, Any], news: str) -> None:
    click.echo(f"{reply['sensor']}: {news}; model {reply['model']} is live.")


@click.command()
@output_option
@sensor_option
@control_options
def retrain(client: "Client", sensor: str | None, output: str | None) -> None:
    """Start a retrain. Its candidate must still win in shadow."""
    _tell(client.request("retrain", sensor=sensor, output=output), "retraining")


@click.command()
@click.argument("bundle", required=False, type=FILE)
@output_option
@sensor_option
@control_options
def promote(client: "Client", bundle: Path | None, sensor: str | None, output: str | None) -> None:
    """Put the candidate live, or install BUNDLE, keeping the labs."""
    if bundle and output:
        raise click.UsageError("a bundle replaces every output; leave out --output")
    if bundle:
        _tell(client.install(bundle.read_bytes(), sensor), f"installed {bundle}")
    else:
        _tell(client.request("promote", sensor=sensor, output=output), "promoted")


@click.command()
@sensor_option
@control_options
def rollback(client: "Client", sensor: str | None) -> None:
    """Go back to the model before the last promotion."""
    _tell(client.request("rollback", sensor=sensor), "rolled back")


@click.command()
@sensor_option
@control_options
def freeze(client: "Client", sensor: str | None) -> None:
    """Stop learning and retraining. Labs are still stored."""
    _tell(client.request("freeze", sensor=sensor), "frozen")


@click.command()
@sensor_option
@control_options
def unfreeze(client: "Client", sensor: str | None) -> None:
    """Resume learning, starting with the labs that came meanwhile."""
    _tell(client.request("unfreeze", sensor=sensor), "learning")


@click.command()
@click.option("--out", required=True, type=NEW_FILE, help="The bundle to write.")
@sensor_option
@control_options
def export(client: "Client", sensor: str | None, out: Path) -> None:
    """Write the live model as a bundle."""
    from softsensor.errors import BundleError
    from softsensor.files import replacing

    check_destination(out)
    reply = client.request("export", sensor=sensor)
    with replacing(out, BundleError) as file:
        file.write(reply["bundle"])
    _tell(reply, f"wrote {out}")


@click.command()
@control_options
def reload(client: "Client") -> None:
    """Read the configuration again: add, change or remove sensors."""
    reply = client.request("reload")
    for change in ("added", "changed", "removed"):
        click.echo(f"{change}: {', '.join(reply[change]) or 'none'}")
