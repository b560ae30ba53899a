from __future__ import annotations

import json
import textwrap
from typing import Any

import click

from rootward.cli import options
from rootward.cli.output import printable, show_figures
from rootward.errors import RootwardError

INTERRUPTED = 130  # the exit status that shells give Ctrl-C
count = click.IntRange(min=1)


@click.command("train")
@options.data_argument
@click.option("--target", multiple=True, metavar="COLUMN", help="The column to predict; repeat it for several.")
@click.option("-o", "--output", type=click.Path(dir_okay=False), help="Where to save the model.")
@click.option("--valid", multiple=True, metavar="DATA", help="Data for early stopping.  [default: a tenth of DATA]")
@click.option("--group", metavar="COLUMN", help="Keep each of this column's values on one side of the split.")
@click.option("--task", type=click.Choice(["classification", "regression"]), help="[default: from the target]")
@click.option(
    "--model",
    default="auto",
    help="auto (the default), ordered, nary-lstm, childsum-lstm, basic, ...; `rootward models` lists them all.",
)
@click.option("--use", multiple=True, metavar="COLUMN", help="Use only this input; repeat it for several.")
@click.option("--ignore", multiple=True, metavar="COLUMN", help="Leave this input out; repeat it for several.")
@click.option("--vectors", metavar="SOURCE", help="A GloVe or word2vec file, or a Hugging Face model's name or folder.")
@click.option("--contextual", is_flag=True, help="Use that model's frozen outputs, not its input embeddings.")
@click.option("--weight", metavar="COLUMN", help="The column that holds each example's weight.")
@click.option("--class-weight", type=click.Choice(["balanced"]), help="Give rare classes as much weight as common.")
@click.option("--hidden", "hidden_size", type=count, metavar="N", help="The width of a node's state.")
@click.option("--epochs", type=count, metavar="N", help="The most passes over the data.")
@click.option("--batch-size", type=count, metavar="N", help="The most structures in a batch.")
@click.option("--batch-nodes", type=count, metavar="N", help="The most nodes in a batch.")
@click.option("--learning-rate", type=float, help="The optimiser's step size.")
@click.option("--dropout", type=float, help="The share of a state that is dropped before the readout.")
@click.option("--pooling", help="root, mean, sum or max, several joined by +, or logsumexp.")
@click.option("--seed", "random_state", type=click.IntRange(min=0), default=0, metavar="N", help="[default: 0]")
@click.option("--baseline/--no-baseline", default=True, help="Also score a constant and gradient boosting.")
@options.device_option
@options.json_option
@options.reading_options
def command(
    data: tuple[str, ...],
    target: tuple[str, ...],
    output: str | None,
    valid: tuple[str, ...],
    group: str | None,
    task: str | None,
    weight: str | None,
    class_weight: str | None,
    baseline: bool,
    as_json: bool,
    reading: dict[str, Any],
    **params: Any,
) -> None:
    """Train a model on DATA (files, folders or globs), and score it on held-out data."""
    options.check_output(output, [*data, *valid, reading.get("labels")])
    structures = options.read(data, reading | ({"target": list(target)} if target else {}))
    held_out = options.read(valid, reading | structures.reading["options"]) if valid else None

    from rootward.estimators.supervised import Classifier, Regressor, predictor_for
    from rootward.training.targets import Names, describe_columns

    if not target:
        raise click.ClickException(f"name the column to predict with --target. Columns {describe_columns(structures)}.")
    kind = {"classification": Classifier, "regression": Regressor}.get(task or "") or predictor_for(
        structures, Names(target)
    )
    if class_weight and kind is not Classifier:
        raise click.UsageError("--class-weight needs classes, but the target holds amounts. See --task.")
    model = kind(verbose=True, **params, **({"class_weight": class_weight} if class_weight else {}))
    try:
        model.fit(structures, Names(target), weight, valid=held_out, groups=group, baseline=baseline)
    except (KeyboardInterrupt, RootwardError) as error:
        if output and model.__sklearn_is_fitted__():
            model.save(output)
            click.echo(f"\nStopped early. Saved the best model so far to {output}.", err=True)
        if isinstance(error, KeyboardInterrupt):
            raise SystemExit(INTERRUPTED) from None
        raise
    if output:
        model.save(output)
    if as_json:
        click.echo(json.dumps(summary(model)))
    else:
        describe(model)
        click.echo(f"Saved {output}" if output else "The model was not saved; pass -o FILE for that.")


def summary(model: Any) -> dict[str, Any]:
    encoder = model.encoder_
    found = {
        "model": model.model_,
        "inputs": encoder.inputs_,
        "left_out": encoder.left_out_,
        "structures": model.counts_,
    }
    return found | {"validation": model.validation_, "baselines": model.baselines_}


def describe(model: Any) -> None:
    """Print what was learned from what, and how it compares."""
    task = "classification" if model.estimator_type == "classifier" else "regression"
    reasons: dict[str, list[str]] = {}
    for name, reason in model.encoder_.left_out_.items():
        reasons.setdefault(reason, []).append(name)
    lines = {
        "Target": f"{', '.join(model.columns_)} ({task}, per {'node' if model.level_ == 'nodes' else 'structure'})",
        "Inputs": ", ".join(f"{name} ({way})" for name, way in model.encoder_.inputs_.items()) or "the shape alone",
        "Left out": "; ".join(f"{', '.join(names)} ({reason})" for reason, names in reasons.items()),
        "Model": f"{model.model_}, {model.history_[-1]['epoch']} epochs on {model.counts_['train']:,} structures",
    }
    for label, text in lines.items():
        if text:
            click.echo(textwrap.fill(printable(text), 110, initial_indent=f"{label:10}", subsequent_indent=" " * 10))
    if not model.validation_:
        click.echo("There are too few labels to hold any out, so there is no score. Give --valid, or more data.")
        return
    click.echo(f"\nOn {model.counts_['valid']:,} held-out structures, which also chose when to stop:")
    show_figures({model.model_: model.validation_, **model.baselines_})
    if winner := model.beaten_by():
        rival = {"constant": "a constant", "boosting": "gradient boosting on the flattened columns"}[winner]
        click.echo(f"The model loses to {rival} here.")
    click.echo()
