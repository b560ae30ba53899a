from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from rootward.cli import options
from rootward.cli.output import identify, write_csv

if TYPE_CHECKING:
    from rootward.structures import Structures


@click.command("predict")
@options.model_argument
@options.data_argument
@click.option("-o", "--output", type=click.Path(dir_okay=False), help="A CSV file.  [default: standard output]")
@click.option("--probabilities", is_flag=True, help="Add a column for the probability of each class.")
@options.device_option
@options.reading_options
def command(
    model_file: str,
    data: tuple[str, ...],
    output: str | None,
    probabilities: bool,
    device: str,
    reading: dict[str, Any],
) -> None:
    """Write MODEL's predictions for DATA as CSV, a row per structure or node."""
    options.check_output(output, [model_file, *data])
    model, reading = options.load(model_file, device, reading, needs="predict_proba" if probabilities else "predict")
    write_csv(output, (_columns(model, chunk, probabilities) for chunk in options.stream(data, reading)))


def _columns(model: Any, structures: Structures, probabilities: bool) -> dict[str, Any]:
    columns, predicted = identify(structures, model.level_ == "nodes"), model.predict(structures)
    if predicted.ndim == 1:
        columns["prediction"] = predicted
        outputs = [("", model.classes_, model.predict_proba(structures))] if probabilities else []
    else:
        names = model.columns_ if len(model.columns_) == predicted.shape[1] else range(predicted.shape[1])
        columns |= {f"prediction_{name}": column for name, column in zip(names, predicted.T, strict=True)}
        prefixes = [f"{name}_" for name in names]
        outputs = (
            list(zip(prefixes, model.classes_, model.predict_proba(structures), strict=True)) if probabilities else []
        )
    for prefix, classes, chances in outputs:
        columns |= {f"probability_{prefix}{name}": column for name, column in zip(classes, chances.T, strict=True)}
    return columns
