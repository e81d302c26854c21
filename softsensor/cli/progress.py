"""Show how far a long job has come: a bar on a terminal, and a line for each step elsewhere."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import click


@contextmanager
def progress_bar(lines: bool = True) -> Iterator[Callable[[float, str], None]]:
    """Without `lines`, nothing is shown away from a terminal."""
    if not sys.stderr.isatty():
        steps = set()

        def announce(share: float, step: str) -> None:
            if lines and step not in steps:
                steps.add(step)
                click.echo(f"{share:4.0%} {step}", err=True)

        yield announce
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("", total=1.0)
        yield lambda share, step: bar.update(task, completed=share, description=escape(step))
