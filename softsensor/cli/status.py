import json
from typing import TYPE_CHECKING

import click

from softsensor.cli.connection import client_options
from softsensor.cli.output import print_table

if TYPE_CHECKING:
    from softsensor.client import Client


@click.command()
@click.option("--sensor", metavar="NAME", help="Show only this one.")
@click.option("--json", "as_json", is_flag=True, help="Print the whole reply as JSON.")
@client_options("control", timeout=5.0)
def status(client: "Client", sensor: str | None, as_json: bool) -> None:
    """Show what a running process publishes, and its health."""
    reply = client.status(sensor)
    if as_json:
        click.echo(json.dumps(reply, indent=1))
        return
    fields = ("value", "low", "high", "quality", "labs", "error", "stage")
    rows = [
        [
            name,
            each["model"],
            each["mode"],
            output,
            *map(now.get, fields),
            ", ".join(now["reasons"]),
        ]
        for name, each in reply["sensors"].items()
        for output, now in each["outputs"].items()
    ]
    print_table(("sensor", "model", "mode", "output", *fields, "reasons"), rows)
    for problem in reply["problems"]:
        click.echo(f"problem: {problem}")
