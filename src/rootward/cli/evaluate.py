import json
from typing import Any

import click

from rootward.cli import comparing, options
from rootward.cli.output import show_table


@click.command("evaluate")
@options.model_argument
@options.data_argument
@click.option("--target", multiple=True, metavar="COLUMN", help="[default: the column that it was trained on]")
@comparing.pairs_option
@options.report_option
@options.device_option
@options.json_option
@options.reading_options
def command(
    model_file: str,
    data: tuple[str, ...],
    target: tuple[str, ...],
    pairs: str | None,
    report: str | None,
    device: str,
    as_json: bool,
    reading: dict[str, Any],
) -> None:
    """Score MODEL on labelled DATA."""
    from rootward.training.metrics import written
    from rootward.training.targets import Names

    model, reading = options.load(model_file, device, reading, needs="explain" if report else "evaluate")
    comparison = comparing.Comparison.for_model(model, pairs)
    comparison.refuse(report=report)
    structures = options.read(data, reading | comparison.reading(target))
    figures = model.evaluate(structures, comparison.read_pairs(structures, target) if pairs else Names(target) or None)
    counts = {"structures": len(structures)}
    if hasattr(model, "count_seen"):
        counts["seen_in_training"] = model.count_seen(structures)
    if as_json:
        click.echo(json.dumps(counts | figures))
    else:
        rows = [(name, f"{count:,}") for name, count in counts.items()]
        show_table([*rows, *((name, written(name, value)) for name, value in figures.items())])
    if report:
        from rootward.report import write_report

        write_report(report, model, structures, Names(target) or None)
