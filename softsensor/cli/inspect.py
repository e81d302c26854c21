"""`softsensor inspect`: what a bundle or a data file holds."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from softsensor.cli.output import FILE, print_table
from softsensor.cli.reading import load_history, reading_options
from softsensor.cli.training import print_metrics
from softsensor.data import ReadOptions

if TYPE_CHECKING:
    from softsensor.model.bundle import Bundle


@click.command()
@click.argument("files", nargs=-1, required=True, type=FILE)
@click.option(
    "--as",
    "kind",
    type=click.Choice(["frames", "labs"]),
    help="What the data files hold. By default their column names decide.",
)
@reading_options
def inspect(files: tuple[Path, ...], kind: str | None, reading: ReadOptions) -> None:
    """Summarise a bundle, or historian and lab exports."""
    groups: dict[str, list[Path]] = {"bundle": [], "frames": [], "labs": []}
    for file in files:
        groups["bundle" if _is_bundle(file) else kind or _kind(file, reading)].append(file)
    for file in groups["bundle"]:
        _show_bundle(file)
    if groups["frames"]:
        _show_frames(groups["frames"], reading)
    if groups["labs"]:
        _show_labs(groups["labs"], reading)


def _is_bundle(path: Path) -> bool:
    from softsensor.model.bundle import MAGIC

    with path.open("rb") as file:
        return path.suffix == ".bundle" or file.read(len(MAGIC)) == MAGIC


def _kind(path: Path, reading: ReadOptions) -> str:
    from softsensor.data import is_lab_file

    return "labs" if is_lab_file(path, reading) else "frames"


def _say(*lines: str) -> None:
    """Names come from files, and must not reach the terminal as control codes."""
    for line in lines:
        click.echo("".join(char if char.isprintable() else "?" for char in line))


def _section(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    _say("", title)
    print_table(header, rows)


def _show_bundle(path: Path) -> None:
    from softsensor.backtest.report.page import provenance
    from softsensor.backtest.report.wording import duration, moment
    from softsensor.data.notes import counted
    from softsensor.model.bundle import Bundle

    bundle = Bundle.load(path)
    report = bundle.report
    _say(
        f"{path}: a bundle of {counted(len(bundle.outputs), 'output')} and "
        f"{counted(len(bundle.tags), 'tag')}, looking back {duration(bundle.windows.reach)}",
        f"Trained on {counted(report['frames'], 'frame')}, {duration(bundle.tags.period)} apart, "
        f"from {moment(report['first_frame'])} to {moment(report['last_frame'])} UTC",
        "",
    )
    print_metrics(bundle)
    for name in bundle.output_names:
        _show_effects(bundle, name)
    _show_limits(bundle)
    _say("", *(f"{name}: {value}" for name, value in provenance(bundle).items()))
    _say(*(f"Alias: {name} is {tag}" for name, tag in bundle.aliases.items()))
    _say(*(f"Warning: {warning}" for warning in report["warnings"]), "")


def _show_effects(bundle: "Bundle", output: str) -> None:
    from softsensor.backtest.report.effects import tag_effects
    from softsensor.backtest.report.wording import duration

    effects = tag_effects(bundle, output)
    if not effects:
        _say("", f"No single tag moves {output} by enough to name it.")
        return
    _section(
        f"Tags that matter to {output}:",
        ("tag", "influence", "a rise in it", "gain", "delay"),
        ((e.tag, e.influence, e.sign, e.gain, duration(e.delay)) for e in effects),
    )


def _show_limits(bundle: "Bundle") -> None:
    from softsensor.backtest.report.effects import trained_range
    from softsensor.backtest.report.wording import duration, number

    rows = []
    for tag, trained in zip(bundle.tags.each, trained_range(bundle).T.tolist(), strict=True):
        spans = (
            " to ".join(number(end, step=tag.scale / 4) for end in ends)
            for ends in (trained, (tag.low, tag.high))
        )
        waits = map(duration, (tag.frozen_after, tag.stale_after))
        rows.append((tag.name, *spans, number(tag.max_step), *waits))
    header = ("tag", "trained range", "possible range", "largest step", "frozen in", "stale in")
    _section("Limits:", header, rows)


def _show_frames(files: Sequence[Path], reading: ReadOptions) -> None:
    from softsensor.backtest.report import survey
    from softsensor.backtest.report.wording import duration, moment, percent
    from softsensor.data.notes import counted

    frames = load_history(files, (), (), reading, None).frames
    _say(
        f"{', '.join(map(str, files))}: {counted(len(frames), 'frame')} of "
        f"{counted(len(frames.tags), 'tag')}, usually {duration(survey.period(frames.times))} "
        f"apart, from {moment(frames.times[0])} to {moment(frames.times[-1])} UTC",
        *survey.gaps(frames.times),
        "",
    )
    print_table(
        ("tag", "missing", "lowest", "median", "highest", "deviation", "problems"),
        (
            (name, percent(missing), *numbers, "; ".join(problems))
            for name, missing, *numbers, problems in survey.survey_tags(frames)
        ),
    )
    _say("")


def _show_labs(files: Sequence[Path], reading: ReadOptions) -> None:
    from dataclasses import replace

    from softsensor.backtest.report.survey import survey_labs
    from softsensor.backtest.report.wording import duration, moment
    from softsensor.cli.reading import print_notes
    from softsensor.data import read_labs
    from softsensor.data.notes import counted

    labs, notes = read_labs(files, replace(reading, lab_sheet=reading.lab_sheet or reading.sheet))
    print_notes(notes)
    times = [lab.sampled_at for lab in labs]
    span = f", sampled from {moment(min(times))} to {moment(max(times))} UTC" if labs else ""
    _say(f"{', '.join(map(str, files))}: {counted(len(labs), 'lab result')}{span}", "")
    print_table(
        ("output", "labs", "lowest", "median", "highest", "spacing", "delay", "problems"),
        (
            (*cells, duration(spacing), duration(delay), "; ".join(problems))
            for *cells, spacing, delay, problems in survey_labs(labs)
        ),
    )
    _say("")
