"""`softsensor inspect`: what a bundle or a data file holds."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from softsensor.cli.output import FILE, NEW_FILE, check_destination, print_table, printable
from softsensor.cli.reading import (
    by_kind,
    kind_option,
    load_history,
    load_labs,
    output_names,
    reading_options,
)
from softsensor.cli.training import print_metrics
from softsensor.data import ReadOptions
from softsensor.errors import ConfigError

if TYPE_CHECKING:
    from softsensor.model.bundle import Bundle


@click.command()
@click.argument("files", nargs=-1, required=True, type=FILE)
@click.option(
    "--write-definition",
    "starter",
    type=NEW_FILE,
    metavar="FILE.toml",
    help="Instead, write a definition to start from.",
)
@click.option("--outputs", metavar="A,B", help="The columns, or labs, that it is to predict.")
@kind_option
@reading_options
def inspect(
    files: tuple[Path, ...],
    starter: Path | None,
    outputs: str | None,
    kind: str | None,
    reading: ReadOptions,
) -> None:
    """Summarise a bundle, or historian and lab exports."""
    bundles = list(filter(_is_bundle, files))
    if starter:
        if bundles:
            raise ConfigError(f"{bundles[0]} is a bundle; --write-definition takes data files")
        _write_starter(starter, by_kind(files, kind, reading), output_names(outputs), reading)
        return
    if outputs:
        raise ConfigError("--outputs is for --write-definition; give both, or neither")
    for file in bundles:
        _show_bundle(file)
    exports = [file for file in files if file not in bundles]
    kinds = by_kind(exports, kind, reading) if exports else {}
    if "frames" in kinds:
        joined = kind or reading.tags or len(kinds["frames"]) == 1
        for alike in [kinds["frames"]] if joined else _by_columns(kinds["frames"], reading):
            _show_frames(alike, reading)
        reading = replace(reading, columns={})  # they named columns of the frames
    if "labs" in kinds:
        _show_labs(kinds["labs"], reading)


def _write_starter(
    path: Path, kinds: dict[str, list[Path]], outputs: Sequence[str], reading: ReadOptions
) -> None:
    from softsensor.cli.starter import starter_definition

    check_destination(path)
    if path.exists():
        raise ConfigError(f"{path} exists, and may hold your work; choose another name")
    if "frames" not in kinds:
        raise ConfigError("a definition needs the tags; give the files of frames too")
    history = load_history(kinds["frames"], kinds.get("labs", ()), outputs, reading, None)
    text = starter_definition(history, reading.grade_tag)
    with path.open("x", encoding="utf-8") as file:
        file.write(text)
    _say(f"Wrote {path}. Edit it, and train with --definition {path}")


def _by_columns(files: Sequence[Path], reading: ReadOptions) -> list[list[Path]]:
    """Files with other columns are shown apart, since a lab's file can look like any other."""
    from softsensor.data.history import header_of

    alike: dict[frozenset[str], list[Path]] = {}
    for file in files:
        alike.setdefault(frozenset(header_of(file, reading).names), []).append(file)
    return list(alike.values())


def _is_bundle(path: Path) -> bool:
    return path.suffix == ".bundle" or _format_version(path) is not None


def _format_version(path: Path) -> int | None:
    from softsensor.formats.envelopes import HEAD_BYTES, bundle_version

    with path.open("rb") as file:
        return bundle_version(file.read(HEAD_BYTES))


def _say(*lines: str) -> None:
    for line in lines:
        click.echo(printable(line))


def _section(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    _say("", title)
    print_table(header, rows)


def _show_bundle(path: Path) -> None:
    from softsensor.backtest.report.evidence import tags_help
    from softsensor.backtest.report.page import provenance
    from softsensor.backtest.report.wording import duration, moment
    from softsensor.data.notes import counted
    from softsensor.model.bundle import Bundle

    bundle = Bundle.load(path)
    report = bundle.report
    _say(
        f"{path}: a bundle of {counted(len(bundle.outputs), 'output')} and "
        f"{counted(len(bundle.tags.measured), 'tag')}, "
        f"looking back {duration(bundle.windows.reach)}",
        f"Trained on {counted(report['frames'], 'frame')}, {duration(bundle.tags.period)} apart, "
        f"from {moment(report['first_frame'])} to {moment(report['last_frame'])} UTC",
        "",
    )
    print_metrics(bundle)
    _show_definition(bundle)
    for name in bundle.output_names:
        _show_bounds(bundle, name)
        if tags_help(bundle, name) is False:
            _say(
                "",
                f"No tag is named as mattering to {name}, and no equation is given: on the "
                "latest labs, no method that reads the tags was proven better than the labs alone.",
            )
        else:
            _show_effects(bundle, name)
            _show_equation(bundle, name)
    _show_limits(bundle)
    facts = provenance(bundle) | {"Bundle format": str(_format_version(path))}
    _say("", *(f"{name}: {value}" for name, value in facts.items()))
    _say(*(f"Alias: {name} is {tag}" for name, tag in bundle.aliases.items()))
    _say(*(f"Warning: {warning}" for warning in report["warnings"]), "")


def _show_definition(bundle: "Bundle") -> None:
    from softsensor.backtest.report.page import formulas
    from softsensor.backtest.report.wording import duration, interval

    definition = bundle.definition
    lines = [f"{name}: {text}" for name, text in formulas(bundle).items()]
    lines += [f"Grade: {definition.grade}"] if definition.grade else []
    for name, each in definition.outputs.items():
        facts = {
            "inputs": each.inputs and ", ".join(each.inputs),
            "range": each.range and interval(*each.range),
            "specification": each.specification and interval(*each.specification.ends),
            "transform": each.transform != "none" and each.transform,
            "incumbent": each.incumbent,
            "sample window": each.sample_window and duration(each.sample_window),
            "update": each.update != "weights" and each.update,
            "largest lab step": each.max_lab_step,
        }
        lines += [f"{name} {key}: {fact}" for key, fact in facts.items() if fact]
    if lines:
        _say("", "Definition:", *(f"  {line}" for line in lines))
    labels = [(name, definition.label(name)) for name in (*bundle.output_names, *bundle.tags.names)]
    if rows := [(name, x.unit, x.description) for name, x in labels if x.unit or x.description]:
        _section("Units:", ("name", "unit", "description"), rows)


def _show_bounds(bundle: "Bundle", output: str) -> None:
    from softsensor.backtest.report.wording import interval

    if bounds := bundle.report["outputs"].get(output, {}).get("bounds"):
        _section(
            f"Bounds on the gains of {output}:",
            ("input", "bound", "gain", "by the data alone", "deviation", "the data"),
            (
                (
                    *(each["input"], interval(each["low"], each["high"])),
                    *(each["gain"], each["data_gain"], each["data_std"]),
                    "disagree" if each["disagrees"] else "allow it",
                )
                for each in bounds
            ),
        )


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


def _show_equation(bundle: "Bundle", output: str) -> None:
    from softsensor.review.equation import linear_equation

    if equation := linear_equation(bundle, output):
        _say("", f"A linear equation for {output}, as a fallback:", *equation.lines())
        model = bundle.report["outputs"].get(output, {}).get("rmse")
        _say(
            f"Its RMSE on later labs, with no bias update, is {equation.rmse:.3g}"
            + (f"; the model's is {model:.3g}." if model else ".")
        )


def _show_limits(bundle: "Bundle") -> None:
    from softsensor.backtest.report.effects import trained_range
    from softsensor.backtest.report.wording import duration, number

    rows = []
    for tag, trained in zip(bundle.tags.each, trained_range(bundle).T.tolist(), strict=True):
        if tag.name == bundle.tags.grade:
            continue
        spans = (
            " to ".join(number(end, step=tag.scale / 4) for end in ends)
            if any(map(math.isfinite, ends))
            else None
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
            for name, missing, *numbers, problems in survey.survey_tags(frames, reading.grade_tag)
        ),
    )
    _say("")


def _show_labs(files: Sequence[Path], reading: ReadOptions) -> None:
    from softsensor.backtest.report.survey import survey_labs
    from softsensor.backtest.report.wording import duration, moment
    from softsensor.data.notes import counted

    labs = load_labs(files, reading)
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
