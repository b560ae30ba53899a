"""What `train` says about its model."""

from __future__ import annotations

import statistics
import textwrap
from typing import Any

import click

from rootward.cli.output import printable, show_figures, show_table

RIVALS = {
    "constant": "a constant",
    "boosting": "gradient boosting on the flattened columns",
    "overlap": "the overlap of their labels and words",
}


def summary(model: Any, folds: list[dict[str, Any]]) -> dict[str, Any]:
    found = {
        "model": model.model_,
        "inputs": model.encoder_.inputs_,
        "left_out": model.encoder_.left_out_,
        "structures": model.counts_,
        "validation": model.validation_,
        "baselines": model.baselines_,
    }
    return found | ({"folds": folds} if folds else {})


def describe(model: Any, folds: list[dict[str, Any]]) -> None:
    """Print what was learned from what, and how it compares."""
    task = "classification" if hasattr(model.target_, "classes") else "regression"
    task = f"ranking within each {model.by}, {model.best} first" if hasattr(model, "rank") else task
    row = {"nodes": "node", "pairs": "pair"}.get(model.level_, "structure")
    counts, reasons = model.counts_, dict[str, list[str]]()
    for name, reason in model.encoder_.left_out_.items():
        reasons.setdefault(reason, []).append(name)
    name = f"{model.ensemble} x {model.model_}" if (model.ensemble or 1) > 1 else model.model_
    lines = {
        "Target": f"{', '.join(model.columns_)} ({task}, per {row})",
        "Inputs": ", ".join(f"{name} ({way})" for name, way in model.encoder_.inputs_.items()) or "the shape alone",
        "Left out": "; ".join(f"{', '.join(names)} ({reason})" for reason, names in reasons.items()),
        "Model": f"{name}, {_effort(model.history_)} on {counts['train']:,} structures",
    }
    for label, text in lines.items():
        if text:
            click.echo(textwrap.fill(printable(text), 110, initial_indent=f"{label:10}", subsequent_indent=" " * 10))
    if model.validation_:
        click.echo(f"\nOn {counts['valid']:,} held-out structures, which also chose when to stop:")
        show_figures({model.model_: model.validation_, **model.baselines_})
        if winner := model.beaten_by():
            click.echo(f"The model loses to {RIVALS[winner]} here.")
        _say_overlap(counts)
    else:
        click.echo("There are too few labels to hold any out, so there is no score. Give --valid, or more data.")
    if folds:
        _show_folds(model.model_, folds)
    click.echo()


def _effort(history: list[dict[str, Any]]) -> str:
    if "units" in history[0]:
        return f"{min(history, key=lambda entry: entry['error'])['units']} units"
    return f"{len(history)} settings tried" if "penalty" in history[0] else f"{history[-1]['epoch']} epochs"


def _say_overlap(counts: dict[str, int]) -> None:
    if "repeated" in counts:
        click.echo(
            f"Of these, {counts['repeated']:,} also stand in the training data, and {counts['same_shape']:,} share "
            "their shape and kinds of nodes with one there."
        )
        if counts["same_shape"] > counts["valid"] / 2:
            click.echo("For a score on new kinds of data, split with --group or --split.")


def _show_folds(name: str, folds: list[dict[str, Any]]) -> None:
    from rootward.training.metrics import title, written

    def cell(figure: str, rows: list[dict[str, float]]) -> str:
        values = [row[figure] for row in rows if figure in row]
        if len(values) < len(rows):
            return ""
        return f"{written(figure, statistics.fmean(values))} ± {written(figure, statistics.stdev(values))}"

    models = {name: [fold["scores"] for fold in folds]}
    models |= {rival: [fold["baselines"][rival] for fold in folds] for rival in folds[0]["baselines"]}
    figures = list(folds[0]["scores"])
    click.echo(f"\nMean and standard deviation over {len(folds)} folds, on data that took no part in training:")
    rows = [[model, *(cell(figure, each) for figure in figures)] for model, each in models.items()]
    show_table([["", *map(title, figures)], *rows], "  ")
    repeated, tested = sum(fold["repeated"] for fold in folds), sum(fold["structures"]["test"] for fold in folds)
    click.echo(f"Of the {tested:,} structures tested, {repeated:,} also stood in their fold's training data.")
