"""The --report option that `train` and `replay` share."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING

import click

from softsensor.cli.output import NEW_FILE, check_destination
from softsensor.cli.progress import progress_bar
from softsensor.cli.training import Request
from softsensor.data import ReadOptions
from softsensor.errors import ConfigError

if TYPE_CHECKING:
    from softsensor.backtest.replay import Run
    from softsensor.data import History
    from softsensor.model.bundle import Bundle

report_option = click.option(
    "--report", type=NEW_FILE, metavar="FILE.html", help="Also write a report that opens offline."
)


def check_destinations(request: Request, out: Path, report: Path | None) -> None:
    for path in filter(None, (out, report)):
        check_destination(path, *request.frames, *request.labs)
    if report and report.resolve() == out.resolve():
        raise ConfigError(f"--report and --out both name {out}; give each its own file")


def write_report(
    path: Path,
    title: str,
    request: Request,
    history: "History",
    bundle: "Bundle",
    run: "Run | None" = None,
    retrain: bool = True,
) -> None:
    """With no run, the bundle has seen all of the history, and a second model is tested instead."""
    from softsensor.backtest.report.backtests import Backtest, retest
    from softsensor.backtest.report.delays import with_report_times
    from softsensor.backtest.report.page import Subject, render

    until, frames = request.until(), history.frames
    labs = [lab for lab in history.labs if lab.output in bundle.output_names]
    if not run:
        frames, labs = frames.between(end=until), [lab for lab in labs if lab.known_by(until)]
    labs, assumptions = with_report_times(labs, request.lab_delay)
    with progress_bar() as progress:
        tests = [Backtest(bundle, until, run)] if run else retest(bundle, frames, labs, progress)
        facts = dict(_provenance(request)) | {
            "Retraining in the replay": "on" if retrain else "off"
        }
        subject = Subject(title, bundle, frames, labs, tests, assumptions, history.notes, facts)
        page = render(subject, progress)
    # A file name that is not valid text must not cost the report.
    path.write_text(page, encoding="utf-8", errors="replace")
    click.echo(f"Wrote the report to {path}.")


def _provenance(request: Request) -> Iterator[tuple[str, str]]:
    yield from _hashes("Frames", request.frames)
    yield from _hashes("Labs", request.labs)
    usual = ReadOptions()
    given = {name: getattr(request, name) for name in ("outputs", "train_until", "lab_delay")} | {
        field.name: value
        for field in fields(usual)
        if (value := getattr(request.reading, field.name)) != getattr(usual, field.name)
    }
    if listed := [f"{name}={value}" for name, value in given.items() if value is not None]:
        yield "History options", ", ".join(listed)


def _hashes(kind: str, paths: Sequence[Path]) -> Iterator[tuple[str, str]]:
    for index, path in enumerate(paths, 1):
        digest = "none, as it is not a plain file"
        if path.is_file():
            with path.open("rb") as file:
                digest = hashlib.file_digest(file, "sha256").hexdigest()
        yield f"{kind} file {index}", f"{path.name}, SHA-256 {digest}"
