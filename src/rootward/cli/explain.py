from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from rootward.cli import options
from rootward.cli.output import identify, write_csv

if TYPE_CHECKING:
    from rootward.estimators.explanation import Explanation


@click.command("explain")
@options.model_argument
@options.data_argument
@options.csv_output_option
@click.option("--report", type=click.Path(dir_okay=False), help="An HTML page, in place of standard output.")
@click.option("--top", type=click.IntRange(min=1), metavar="N", help="Only the N strongest nodes of each structure.")
@click.option("--of", metavar="CLASS", help="The class to explain.  [default: the predicted one]")
@click.option("--node", type=int, metavar="N", help="For a target on nodes, the one to explain.  [default: the root]")
@click.option("--target", metavar="COLUMN", help="Which of several targets to explain.  [default: the first]")
@options.device_option
@options.reading_options
def command(
    model_file: str,
    data: tuple[str, ...],
    output: str | None,
    report: str | None,
    top: int | None,
    target: str | None,
    device: str,
    reading: dict[str, Any],
    **explaining: Any,
) -> None:
    """Write what each node of DATA adds to MODEL's prediction, as CSV or as a page."""
    model, reading = options.load(model_file, device, reading, needs="explain")
    if target is not None:
        if target not in model.columns_:
            raise click.BadParameter(f"the model's targets are {model.columns_}.", param_hint="--target")
        explaining["output"] = model.columns_.index(target)
    if report:
        from rootward.report import write_report

        write_report(report, model, options.read(data, reading), **explaining)
        click.echo(f"Wrote {report}", err=True)
    if output or not report:
        write_csv(
            output, (_columns(model.explain(chunk, **explaining), top) for chunk in options.stream(data, reading))
        )


def _columns(explanation: Explanation, top: int | None) -> dict[str, Any]:
    import numpy as np

    from rootward.structures.drawing import node_labels

    structures, owner = explanation.structures, explanation.structures.owner
    columns = identify(structures, per_node=True)
    rows = np.arange(structures.num_nodes)
    if top:
        rows = np.lexsort([-abs(explanation.contributions), owner])[columns["node"] < top]
    numbers = {
        "contribution": explanation.contributions,
        "subtree_value": explanation.subtree_values,
        "value": explanation.value[owner],
        "baseline": explanation.baseline[owner],
    }
    columns = {name: column[rows] for name, column in columns.items()}
    columns["label"] = np.array(node_labels(structures, rows), object)
    columns |= {name: column[rows].astype(np.float32) for name, column in numbers.items()}
    if explanation.classes is not None and explanation.subtree_classes is not None:
        columns |= {"class": explanation.classes[owner[rows]], "subtree_class": explanation.subtree_classes[rows]}
    return columns
