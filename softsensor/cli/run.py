from pathlib import Path

import click

from softsensor.cli.output import FILE


@click.command()
@click.argument("source", metavar="BUNDLE|CONFIG.toml", type=FILE)
@click.option("--state", type=Path, metavar="DIR", help="Folder for state [NAME.state beside it].")
@click.option("--frames", metavar="ENDPOINT", help="Where frames come [tcp://127.0.0.1:5550].")
@click.option("--predictions", metavar="ENDPOINT", help="Where to publish [tcp://127.0.0.1:5551].")
@click.option("--control", metavar="ENDPOINT", help="For labs and commands [tcp://127.0.0.1:5552].")
@click.option("--http", metavar="HOST:PORT", help="Dashboard and metrics [127.0.0.1:8550], or off.")
@click.option("--subscribe", multiple=True, metavar="ENDPOINT", help="A publisher of frames.")
@click.option("--install", is_flag=True, help="Let a new bundle take over the existing state.")
@click.option("--verbose", is_flag=True, help="Log each lab too.")
def run(
    source: Path,
    state: Path | None,
    subscribe: tuple[str, ...],
    install: bool,
    verbose: bool,
    **endpoints: str | None,
) -> None:
    """Serve a bundle, or the sensors of a configuration, until stopped."""
    from softsensor.logs import configure_logging
    from softsensor.service.config import load_config
    from softsensor.service.serve import serve

    given = {
        "state": state and state.absolute(),
        "subscribe": [{"endpoint": endpoint} for endpoint in subscribe],
    } | endpoints
    configure_logging(verbose)
    serve(
        lambda: load_config(source, {key: value for key, value in given.items() if value}), install
    )
