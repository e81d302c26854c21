"""The options and steps that the commands which read plant files share."""

import math
from collections.abc import Callable, Sequence
from dataclasses import fields, replace
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from softsensor.cli.progress import progress_bar
from softsensor.data import ReadOptions, parse_duration
from softsensor.data.options import FRAME_ROLES, ROLES
from softsensor.errors import ConfigError

if TYPE_CHECKING:
    from softsensor.data import History
    from softsensor.tables import Lab


class Duration(click.ParamType):
    name = "duration"

    def convert(self, value: Any, param: Any, ctx: Any) -> float:
        try:
            return parse_duration(value) if isinstance(value, str) else float(value)
        except ConfigError as error:
            self.fail(str(error), param, ctx)


DURATION = Duration()


def _names(ctx: Any, param: Any, given: Sequence[str]) -> tuple[str, ...]:
    return tuple(name.strip() for text in given for name in text.split(",") if name.strip())


def output_names(given: str | None) -> tuple[str, ...]:
    return _names(None, None, [given or ""])


def _pairs(ctx: Any, param: Any, given: Sequence[str]) -> dict[str, str]:
    pairs = [[side.strip() for side in text.rsplit("=", 1)] for text in given]
    if not all(len(pair) == 2 and all(pair) for pair in pairs):
        raise click.BadParameter(f"write it as {param.metavar}")
    return dict(pairs)


def _repeatable(*names: str, metavar: str, help: str, **more: Any) -> Callable[[Any], Any]:
    return click.option(*names, multiple=True, metavar=metavar, help=help, **more)


_OPTIONS = (
    click.option(
        "--timezone", metavar="NAME", help="Zone of times that state none, such as Europe/Berlin."
    ),
    click.option(
        "--date-order",
        type=click.Choice(["dmy", "mdy", "ymd"]),
        help="How to read a date such as 01/02/2024.",
    ),
    click.option("--lab-timezone", metavar="NAME", help="The zone of lab files, if it differs."),
    click.option(
        "--lab-date-order",
        type=click.Choice(["dmy", "mdy", "ymd"]),
        help="The date order of lab files, if it differs.",
    ),
    click.option("--period", type=DURATION, help="Time between rows, if there is no time column."),
    click.option(
        "--decimal", type=click.Choice([".", ","]), help="How to read a number such as 1,234."
    ),
    click.option("--sheet", metavar="NAME", help="The sheet of a workbook to read, or a glob."),
    click.option("--lab-sheet", metavar="NAME", help="The same for lab files."),
    click.option("--encoding", metavar="NAME", help="For text not in UTF-8, UTF-16 or cp1252."),
    click.option(
        "--clock-change",
        type=click.Choice(["first", "second", "drop"]),
        help="What to do with an unclear time in the hour that clocks repeat.",
    ),
    click.option("--keep-first", is_flag=True, help="Accept many values for one tag and time."),
    click.option("--resample", type=DURATION, help="Make frames this far apart, holding values."),
    click.option("--grade", metavar="TAG", help="The tag that names the grade, in text or codes."),
    _repeatable("--good-quality", metavar="A,B", callback=_names, help="Qualities that mean good."),
    _repeatable("--tags", metavar="A,B*", callback=_names, help="Use only these tags."),
    _repeatable("--exclude-tags", metavar="A,B*", callback=_names, help="Leave these tags out."),
    _repeatable(
        "--alias", "aliases", metavar="NAME=TAG", callback=_pairs, help="Rename a tag or output."
    ),
    _repeatable("--keep-times", metavar="FROM..TO", help="Use only this stretch of time."),
    _repeatable("--exclude-times", metavar="FROM..TO", help="Leave this stretch of time out."),
    _repeatable(
        "--sentinel", "sentinels", metavar="NUMBER", type=float, help="A number that means missing."
    ),
    _repeatable(
        "--column",
        "columns",
        metavar="ROLE=NAME",
        callback=_pairs,
        help=f"Say what a column of the frames holds. Roles: {', '.join(FRAME_ROLES)}.",
    ),
    _repeatable(
        "--lab-column",
        "lab_columns",
        metavar="ROLE=NAME",
        callback=_pairs,
        help=f"The same for lab files. Roles: {', '.join(ROLES)}.",
    ),
)


kind_option = click.option(
    "--as",
    "kind",
    type=click.Choice(["frames", "labs"]),
    help="What the data files hold. By default their columns decide.",
)


def reading_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the reader's options to a command, which receives them as `reading: ReadOptions`."""

    @wraps(command)
    def gather(*args: Any, **given: Any) -> Any:
        stretches = {name: given.pop(name) for name in ("keep_times", "exclude_times")}
        names = [field.name for field in fields(ReadOptions) if field.name not in stretches]
        reading = ReadOptions(**{name: given.pop(name) for name in names})
        ranges: dict[str, Any] = {
            name: tuple(_stretch(text, reading) for text in texts)
            for name, texts in stretches.items()
        }
        return command(*args, reading=replace(reading, **ranges), **given)

    for option in reversed(_OPTIONS):
        gather = option(gather)
    return gather


def _stretch(text: str, reading: ReadOptions) -> tuple[float, float]:
    from softsensor.data import parse_time

    first, dots, last = (part.strip() for part in text.partition(".."))
    if dots:
        start = parse_time(first, reading) if first else -math.inf
        end = parse_time(last, reading) if last else math.inf
        if start < end:
            return start, end
    raise ConfigError(
        f"{text!r} is not a stretch of time; write the earlier time first, as in "
        "2024-03-01..2024-03-08 (the end is not included, and either side may be empty)"
    )


def print_notes(notes: Sequence[str]) -> None:
    for note in notes:
        click.echo(f"note: {note}", err=True)


def load_history(
    frame_files: Sequence[Path],
    lab_files: Sequence[Path],
    outputs: Sequence[str],
    reading: ReadOptions,
    lab_delay: float | None,
) -> "History":
    """`read_history`, with a progress bar and with its notes on standard error."""
    from softsensor.data import read_history

    with progress_bar(lines=False) as bar:
        history = read_history(
            frame_files, lab_files, outputs, reading, lab_delay, lambda done: bar(done, "Reading")
        )
    print_notes(history.notes)
    return history


def load_labs(files: Sequence[Path], reading: ReadOptions) -> list["Lab"]:
    """Labs on their own, so that --sheet and --column can only be meant for them."""
    from softsensor.data import read_labs

    sheet, columns = reading.lab_sheet or reading.sheet, reading.lab_columns or reading.columns
    labs, notes = read_labs(files, replace(reading, lab_sheet=sheet, lab_columns=columns))
    print_notes(notes)
    return labs


def by_kind(files: Sequence[Path], kind: str | None, reading: ReadOptions) -> dict[str, list[Path]]:
    """The files of frames and those of labs. Lab options need some file to apply to."""
    from softsensor.data import is_lab_file

    if kind:
        return {kind: list(files)}
    kinds: dict[str, list[Path]] = {}
    for file in files:
        kinds.setdefault("labs" if is_lab_file(file, reading) else "frames", []).append(file)
    if "labs" not in kinds and (reading.lab_columns or reading.lab_sheet):
        return {"labs": list(files)}
    return kinds
