import signal
import sys
from pathlib import Path

import click


@click.command()
@click.option("--keep-running", is_flag=True, help="Go on for 90 minutes, to see the dashboard.")
@click.option("--seed", type=click.IntRange(0), default=0, help="Another seed, another history.")
@click.option("--exports", type=Path, metavar="DIR", help="Only write sample plant files there.")
def demo(keep_running: bool, seed: int, exports: Path | None) -> None:
    """Watch a simulated plant drift, retrain and recover. It needs no files."""
    if exports:
        from softsensor.demo.exports import write_exports

        click.echo("Wrote {} and {}.".format(*write_exports(exports, seed)))
        return
    from softsensor.demo.screen import Screen
    from softsensor.demo.show import show

    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # so that the runtime is stopped too
    show(Screen(), seed, keep_running)
