from typing import Any

import click

from rootward.cli import options
from rootward.cli.output import identify, write_csv, write_npy


@click.command("embed")
@options.model_argument
@options.data_argument
@click.option("-o", "--output", type=click.Path(dir_okay=False), help="A CSV or .npy file.  [default: standard output]")
@options.per_option
@options.device_option
@options.reading_options
def command(
    model_file: str, data: tuple[str, ...], output: str | None, per: str, device: str, reading: dict[str, Any]
) -> None:
    """Write the vector that MODEL gives each structure or node of DATA."""
    model, reading = options.load(model_file, device, reading, needs="embed")
    chunks = ((chunk, model.embed(chunk, per)) for chunk in options.stream(data, reading))
    if output and output.lower().endswith(".npy"):
        write_npy(output, (vectors for _, vectors in chunks))
    else:
        named = (identify(chunk, per == "node") | {f"v{i}": v for i, v in enumerate(rows.T)} for chunk, rows in chunks)
        write_csv(output, named)
