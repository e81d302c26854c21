from pathlib import Path

import click


@click.command()
@click.argument("names", nargs=-1, required=True, type=Path)
def keygen(names: tuple[Path, ...]) -> None:
    """Make a CURVE key pair, NAME.key and NAME.pub, for each name."""
    from softsensor.wire.keys import write_pair

    for name in names:
        secret, public = write_pair(name)
        click.echo(f"Wrote {secret}, to keep secret, and {public}, to hand out.")
