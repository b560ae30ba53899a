import click

from rootward.cli.output import show_table
from rootward.cli.structural import MODELS as WITHOUT_TARGET


@click.command("models")
def command() -> None:
    """List the names that `train --model` takes."""
    from rootward.estimators.registry import MODELS

    automatic = ("auto", "the default: one of the others, chosen by the shape of the data")
    show_table([automatic, *((name, model.summary) for name, model in MODELS.items()), *WITHOUT_TARGET.items()])
