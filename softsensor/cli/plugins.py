import click

from softsensor.cli.output import print_table


@click.command()
def plugins() -> None:
    """List the optimizers and centre selectors that are installed."""
    from softsensor.training.plugins import Registry

    registry, rows = Registry.discover(), []
    for (kind, name), offer in sorted(registry.offers.items()):
        fields = offer.strategy.model_fields
        options = ", ".join(f"{option}={field.default}" for option, field in fields.items())
        summary = (offer.strategy.__doc__ or "").strip().split("\n")[0]
        rows.append((kind, name, offer.plugin, options, summary))
    print_table(("kind", "name", "plugin", "options", "about"), rows)
    for problem in registry.problems:
        click.echo(f"warning: {problem}", err=True)
