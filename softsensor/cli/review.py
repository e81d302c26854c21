import json
import math
from pathlib import Path

import click

from softsensor.cli.output import NEW_FILE, check_destination, print_table
from softsensor.cli.state import FOLDER
from softsensor.errors import ConfigError

SHOWN = 20  # outputs in the terminal
COLUMNS = {
    "labs": "labs",
    "RMSE": "rmse",
    "without held labs": "rmse_without_held",
    "filtered labs": "filtered_labs_rmse",
    "bias": "bias",
    "coverage": "coverage",
    "good": "good",
}


@click.command()
@click.argument("state", type=FOLDER)
@click.option("--since", metavar="TIME", help="On the frames' clock; UTC unless it says.")
@click.option("--until", metavar="TIME", help="The end of the period [the last frame].")
@click.option("--sensor", metavar="NAME", help="Only this one.")
@click.option("--out", required=True, type=NEW_FILE, metavar="FILE.html", help="The page.")
@click.option("--json", "json_file", type=NEW_FILE, help="Also write the figures here.")
def review(
    state: Path,
    since: str | None,
    until: str | None,
    sensor: str | None,
    out: Path,
    json_file: Path | None,
) -> None:
    """Say how live sensors have done, from their state folder or a backup of it."""
    from softsensor.data import ReadOptions, parse_time
    from softsensor.files import replacing
    from softsensor.review import page

    start = parse_time(since, ReadOptions()) if since else -math.inf
    end = parse_time(until, ReadOptions()) if until else math.inf
    if start >= end:
        raise ConfigError("--since must be before --until")
    for file in filter(None, (out, json_file)):
        check_destination(file, *state.glob("state.sqlite*"))
    outputs = page.review(state, start, end, sensor)
    texts = {out: page.as_html(outputs, sensor or state.resolve().name)}
    if json_file:
        texts[json_file] = json.dumps(page.as_json(outputs), indent=1)
    for file, text in texts.items():
        with replacing(file, ConfigError) as opened:
            opened.write(text.encode())
    columns = COLUMNS | ({"unit": "unit"} if any(x.figures["unit"] for x in outputs) else {})
    print_table(
        ("sensor", "output", *columns),
        ((x.sensor, x.output, *map(x.figures.get, columns.values())) for x in outputs[:SHOWN]),
    )
    more = f", with {len(outputs) - SHOWN} more outputs" * (len(outputs) > SHOWN)
    click.echo(f"Wrote {' and '.join(map(str, texts))}{more}.")
