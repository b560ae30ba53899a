import json
from typing import Any

import click

from rootward.cli import options
from rootward.cli.output import figure, show_table


@click.command("evaluate")
@options.model_argument
@options.data_argument
@click.option("--target", multiple=True, metavar="COLUMN", help="[default: the column that it was trained on]")
@options.device_option
@options.json_option
@options.reading_options
def command(
    model_file: str, data: tuple[str, ...], target: tuple[str, ...], device: str, as_json: bool, reading: dict[str, Any]
) -> None:
    """Score MODEL on labelled DATA."""
    from rootward.training.targets import Names

    model, reading = options.load(model_file, device, reading, needs="evaluate")
    structures = options.read(data, reading | ({"target": list(target)} if target else {}))
    figures = model.evaluate(structures, Names(target) or None)
    if as_json:
        click.echo(json.dumps({"structures": len(structures), **figures}))
    else:
        show_table([("structures", f"{len(structures):,}"), *((name, figure(name, x)) for name, x in figures.items())])
