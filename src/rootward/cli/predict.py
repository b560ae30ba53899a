from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import click

from rootward.cli import comparing, options
from rootward.cli.output import identify, printable, write_csv

if TYPE_CHECKING:
    from rootward.structures import Structures


@click.command("predict")
@options.model_argument
@options.data_argument
@options.csv_output_option
@click.option("--probabilities", is_flag=True, help="Add a column for the probability of each class.")
@click.option("--interval", type=float, metavar="SHARE", help="Add bounds that hold this share of true values, as 0.9.")
@comparing.pairs_option
@options.device_option
@options.reading_options
def command(
    model_file: str,
    data: tuple[str, ...],
    output: str | None,
    pairs: str | None,
    device: str,
    reading: dict[str, Any],
    **asked: Any,
) -> None:
    """Write MODEL's predictions for DATA as CSV, a row per structure or node.

    With - as DATA, answer each line of standard input with a line of JSON, as it arrives.
    """
    if "-" in data and (len(data) > 1 or output):
        raise click.UsageError("- answers on standard output, and takes no other DATA and no --output.")
    model, reading = options.load(model_file, device, reading, needs="warm_up" if "-" in data else "predict_table")
    comparison = comparing.Comparison.for_model(model, pairs)
    if "-" in data and not pairs:
        from rootward.cli.serve import serve

        serve(model, reading, asked, sys.stdin.buffer, sys.stdout.buffer)
    elif comparison.pairs or comparison.rank_by:  # either may need any structure, so all are read at once
        write_csv(output, [comparison.predictions(model, options.read(data, reading), asked)])
    else:
        write_csv(output, _tables(model, options.stream(data, reading), asked))


def _tables(model: Any, chunks: Iterable[Structures], asked: dict[str, Any]) -> Iterator[dict[str, Any]]:
    flagged, first = 0, ""
    for chunk in chunks:
        table = model.predict_table(chunk, **asked)
        reasons = list(filter(None, table.get("unfamiliar", ())))
        flagged, first = flagged + len(reasons), first or next(iter(reasons), "")
        yield identify(chunk, model.level_ == "nodes") | table
    if flagged:
        click.echo(
            f"Predictions with inputs unlike those in training: {flagged:,}. The first: {printable(first)}.", err=True
        )
