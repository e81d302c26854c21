import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from softsensor.cli.connection import client_options
from softsensor.cli.output import print_table

if TYPE_CHECKING:
    from softsensor.client import Client

COLUMNS = (
    *("value", "low", "high", "unit", "quality", "specification", "off spec"),
    *("labs", "error", "stage", "reasons", "description"),
)
DEFINED = ("unit", "specification", "off spec", "for one", "description")


@click.command()
@click.option("--sensor", metavar="NAME", help="Show only this one.")
@click.option("--json", "as_json", is_flag=True, help="Print the whole reply as JSON.")
@click.option("--gains", is_flag=True, help="Show gains, bias and settled value instead.")
@client_options("control", timeout=5.0)
def status(client: "Client", sensor: str | None, as_json: bool, gains: bool) -> None:
    """Show what a running process publishes, and its health."""
    reply = client.status(sensor, brief=False if gains else None)
    if as_json:
        click.echo(json.dumps(reply, indent=1))
        return
    if gains:
        _show_gains(reply["sensors"])
        return
    rows = [
        {"sensor": name, "model": each["model"], "mode": each["mode"], "output": output} | _row(now)
        for name, each in reply["sensors"].items()
        for output, now in each["outputs"].items()
    ]
    _print_filled(("sensor", "model", "mode", "output", *COLUMNS), rows)
    for problem in reply["problems"]:
        click.echo(f"problem: {problem}")


def _row(output: dict[str, Any]) -> dict[str, Any]:
    from softsensor.backtest.report.wording import interval, percent

    limits, chance = output.get("specification"), output.get("off_spec")
    return output | {
        "specification": limits and interval(limits["low"], limits["high"]),
        "off spec": None if chance is None or output["quality"] == "bad" else percent(chance),
        "reasons": ", ".join(output["reasons"]),
    }


def _print_filled(columns: Sequence[str], rows: Sequence[dict[str, Any]]) -> None:
    """A column that comes from a definition is left out if no sensor has it."""
    shown = [x for x in columns if x not in DEFINED or any(row.get(x) for row in rows)]
    print_table(shown, ([*map(row.get, shown)] for row in rows))


def _show_gains(sensors: dict[str, Any]) -> None:
    outputs = [
        (name, output, now)
        for name, each in sensors.items()
        for output, now in each["outputs"].items()
    ]
    _print_filled(
        ("sensor", "output", "value", "settled", "bias", "unit"),
        [now | {"sensor": name, "output": output} for name, output, now in outputs],
    )
    click.echo()
    _print_filled(
        ("sensor", "output", "tag", "gain", "deviation", "for one", "description"),
        [
            {"sensor": name, "output": output, "tag": tag, "gain": gain}
            | {"deviation": now["gain_std"][tag], "for one": label.get("unit")}
            | {"description": label.get("description")}
            for name, output, now in outputs
            for tag, gain in now.get("gains", {}).items()
            for label in [sensors[name].get("labels", {}).get(tag, {})]
        ],
    )
