from typing import Any

import click

from rootward.cli import options
from rootward.cli.output import identify, write_csv


@click.command("anomalies")
@options.model_argument
@options.data_argument
@options.csv_output_option
@options.per_option
@options.device_option
@options.reading_options
def command(
    model_file: str, data: tuple[str, ...], output: str | None, per: str, device: str, reading: dict[str, Any]
) -> None:
    """Score how unusual each structure or node of DATA is to MODEL, an autoencoder."""
    model, reading = options.load(model_file, device, reading, needs="anomaly_score")
    chunks = options.stream(data, reading)
    write_csv(output, (identify(c, per == "node") | {"anomaly": model.anomaly_score(c, per)} for c in chunks))
