"""The --report option that `train` and `replay` share."""

import hashlib
import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from softsensor.cli.output import NEW_FILE, check_destination, print_scores, printable
from softsensor.cli.progress import progress_bar
from softsensor.cli.training import Request
from softsensor.errors import ConfigError

if TYPE_CHECKING:
    from softsensor.backtest.replay import Run
    from softsensor.data import History
    from softsensor.model.bundle import Bundle
    from softsensor.tables import Lab

COMMAND_LINE = "softsensor.command_line"

report_option = click.option(
    "--report", type=NEW_FILE, metavar="FILE.html", help="Also write a report that opens offline."
)


class Reproducible(click.Command):
    """Keeps its arguments as they were typed, for the report to quote."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta[COMMAND_LINE] = shlex.join(["softsensor", str(self.name), *args])
        return super().parse_args(ctx, args)


def print_replays(runs: "Sequence[Run]", labs: "Sequence[Lab]", bundle: "Bundle") -> None:
    from softsensor.backtest.many import score_outputs
    from softsensor.data.notes import counted

    rows = [row for run in runs for row in score_outputs(run, labs, bundle.definition)]
    print_scores(row.cells for row in rows)
    warnings = [f"{row.output}: {caveat}" for row in rows for caveat in row.caveats]
    for run in runs:
        refused = Counter(each["output"] for each in run.events if each["kind"] == "lab_refused")
        warnings += [
            f"{name}: {counted(count, 'lab')} not used, as the model has no such output."
            for name, count in refused.items()
            if name not in run.outputs
        ]
    for warning in warnings:
        click.echo(printable(f"warning: {warning}"), err=True)


def check_destinations(request: Request, out: Path, report: Path | None) -> None:
    for path in filter(None, (out, report)):
        check_destination(path, *request.files)
    if report and report.resolve() == out.resolve():
        raise ConfigError(f"--report and --out both name {out}; give each its own file")


def write_report(
    path: Path,
    title: str,
    request: Request,
    history: "History",
    bundle: "Bundle",
    run: "Run | None" = None,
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
        files = dict([*_hashes("Frames", request.frames), *_hashes("Labs", request.labs)])
        if request.definition_file:
            files["Definition file"] = _fingerprint(request.definition_file)
        command = click.get_current_context().meta[COMMAND_LINE]
        subject = Subject(
            title, bundle, frames, labs, tests, assumptions, history.notes, files, command
        )
        page = render(subject, progress)
    if tests and not run:
        click.echo("The report replays a second model, trained without the latest labs.")
        print_replays([test.run for test in tests], labs, bundle)
    # A file name that is not valid text must not cost the report.
    path.write_text(page, encoding="utf-8", errors="replace")
    click.echo(f"Wrote the report to {path}.")


def _hashes(kind: str, paths: Sequence[Path]) -> Iterator[tuple[str, str]]:
    for index, path in enumerate(paths, 1):
        yield f"{kind} file {index}", _fingerprint(path)


def _fingerprint(path: Path) -> str:
    digest = "none, as it is not a plain file"
    if path.is_file():
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
    return f"{path.name}, SHA-256 {digest}"
