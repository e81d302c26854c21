from typing import TYPE_CHECKING

import click

from softsensor.cli.connection import client_options, sensor_option
from softsensor.errors import ConfigError, Refused

if TYPE_CHECKING:
    from softsensor.client import Client


@click.command(context_settings={"ignore_unknown_options": True})  # VALUE may be negative
@click.argument("output")
@click.argument("value", required=False)
@click.option("--sampled-at", metavar="TIME", help="When the sample was taken.")
@click.option("--timezone", metavar="NAME", help="Its zone, if it states none [UTC].")
@click.option("--date-order", type=click.Choice(["dmy", "mdy", "ymd"]))
@click.option("--id", "name", help="The sample's id [its sample time].")
@click.option(
    "--revision", type=click.IntRange(0, 2**60), default=0, help="Higher in a correction."
)
@click.option("--withdraw", is_flag=True, help="Take this --id and --revision back.")
@sensor_option
@client_options("control")
def lab(
    client: "Client",
    output: str,
    value: str | None,
    sampled_at: str | None,
    name: str | None,
    revision: int,
    withdraw: bool,
    sensor: str | None,
    **reading: str | None,
) -> None:
    """Send one lab result, such as 0.33 or '<0.1', and show its receipt."""
    from softsensor.data import ReadOptions, parse_time
    from softsensor.tables import iso

    if not withdraw and not (value and sampled_at):
        raise ConfigError("give the result as OUTPUT VALUE --sampled-at TIME")
    time = parse_time(sampled_at, ReadOptions(**reading)) if sampled_at else None  # type: ignore[arg-type]
    number, censored = _result(value) if value else (None, None)
    more = {"sensor": sensor, "revision": revision, "censored": censored, "withdrawn": withdraw}
    receipt = client.lab(name, output, time, number, attempts=2, **more)
    when = f", sampled at {iso(time)}" if time is not None else ""
    line = f"{output} {receipt['id']}{when}: {receipt['state']} ({receipt['reason']})"
    if receipt["state"] == "rejected":
        raise Refused(line)
    click.echo(line)


def _result(text: str) -> tuple[float, str | None]:
    censored = {"<": "below", ">": "above"}.get(text.strip()[:1])
    try:
        return float(text.strip().lstrip("<>=" if censored else "")), censored
    except ValueError:
        raise ConfigError(f"{text!r} is not a result; write it as 0.33 or '<0.1'") from None
