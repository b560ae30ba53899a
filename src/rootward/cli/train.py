from __future__ import annotations

import json
import os
from typing import Any

import click

from rootward.cli import comparing, options, overwriting, structural
from rootward.cli.summary import describe, summary
from rootward.errors import RootwardError

INTERRUPTED = 130  # the exit status that shells give Ctrl-C
count = click.IntRange(min=1)


@click.command("train")
@options.data_argument
@click.option("--target", multiple=True, metavar="COLUMN", help="The column to predict; repeat it for several.")
@click.option("-o", "--output", type=click.Path(dir_okay=False), help="Where to save the model.")
@click.option("--valid", multiple=True, metavar="DATA", help="Data for early stopping.  [default: a tenth of DATA]")
@click.option("--group", metavar="COLUMN", help="Keep each of this column's values on one side of the split.")
@click.option("--split", default="random", metavar="HOW", help="random (the default), time:COLUMN or scaffold.")
@comparing.training_options
@click.option("--folds", type=click.IntRange(min=2), metavar="N", help="Also score by cross-validation.")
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
@click.option("--metric", metavar="NAME", help="The figure that chooses when to stop, such as roc-auc or p90-q-error.")
@click.option("--loss", metavar="NAME", help="cross-entropy, focal, brier; or mse, mae, huber, q-error, quantile:0.9.")
@click.option("--ensemble", type=count, metavar="N", help="Average this many networks, from different seeds.")
@click.option("--from", "start_file", metavar="MODEL", help="Go on from this model's weights, scales and vocabularies.")
@click.option("--freeze", is_flag=True, help="With --from, train only the readout and the embeddings of new values.")
@click.option("--resume", is_flag=True, help="Go on from OUTPUT.checkpoint, if an interrupted run has left it.")
@click.option(
    "--checkpoint-every", "seconds", type=click.FloatRange(0), default=60, metavar="SECONDS", show_default=True
)
@click.option("--hidden", "hidden_size", type=count, metavar="N", help="The width of a node's state.")
@click.option("--epochs", type=count, metavar="N", help="The most passes over the data.")
@click.option("--batch-size", type=count, metavar="N", help="The most structures in a batch.")
@click.option("--batch-nodes", type=count, metavar="N", help="The most nodes in a batch.")
@click.option("--learning-rate", type=float, help="The optimiser's step size.")
@click.option("--dropout", type=float, help="The share of a state that is dropped before the readout.")
@click.option("--pooling", help="root, mean, sum or max, several joined by +, or logsumexp.")
@click.option("--seed", "random_state", type=click.IntRange(min=0), default=0, metavar="N", help="[default: 0]")
@click.option("--baseline/--no-baseline", default=True, help="Also score a constant and gradient boosting.")
@structural.autoencoder_options
@options.report_option
@options.device_option
@options.json_option
@options.reading_options
def command(
    data: tuple[str, ...],
    target: tuple[str, ...],
    output: str | None,
    valid: tuple[str, ...],
    group: str | None,
    folds: int | None,
    task: str | None,
    weight: str | None,
    start_file: str | None,
    resume: bool,
    seconds: float,
    baseline: bool,
    report: str | None,
    as_json: bool,
    reading: dict[str, Any],
    **params: Any,
) -> None:
    """Train a model on DATA (files, folders or globs), and score it on held-out data."""
    if resume and not output:
        raise click.UsageError("--resume needs the --output of the interrupted run.")
    comparison = comparing.Comparison.taken_from(params)
    comparison.refuse(valid=valid, folds=folds, report=report)
    start = None
    if start_file:
        start, reading = options.load(start_file, "cpu", reading, needs="familiarity_")
        target, comparison = target or tuple(start.columns_), comparison.going_on_from(start)
    structures = options.read(data, reading | comparison.reading(target))
    held_out = options.read(valid, reading | structures.reading["options"]) if valid else None

    from rootward.training.processes import Processes
    from rootward.training.targets import Names

    unlabelled = structural.estimator(reading)
    model, y = unlabelled, Names(target) or None
    if compared := not model and comparison.estimator(structures, Names(target), task, params):
        model, y = compared
    model = model or _estimator(structures, Names(target), task, start, params)
    leads = Processes.join(model.device).rank == 0
    given: dict[str, Any] = {"X": structures, "y": y, "groups": group}
    further: dict[str, Any] = {"valid": held_out}
    if not unlabelled:
        given |= {"sample_weight": weight, "baseline": baseline and leads, "start": start}
        further["checkpoint"] = _checkpoint(output, seconds, resume, leads)
    in_place = bool(output and start_file and overwriting.same_file(output, start_file))
    _fit(model, given | further, output if leads else None, in_place)
    results = model.cross_validate(**given, folds=folds) if folds else []
    if not leads:
        return
    if unlabelled:
        structural.describe(model, as_json, output)
    elif as_json:
        click.echo(json.dumps(summary(model, results)))
    else:
        describe(model, results)
        click.echo(f"Saved {output}" if output else "The model was not saved; pass -o FILE for that.")
    if report:
        from rootward.report import write_report

        write_report(report, model, *(model.held_out_[:2] if model.held_out_ else [structures]))


def _estimator(structures: Any, target: list[str], task: str | None, start: Any, params: dict[str, Any]) -> Any:
    from rootward.estimators.supervised import Classifier, Regressor, predictor_for
    from rootward.training.targets import describe_columns

    if not target:
        raise click.ClickException(f"name the column to predict with --target. Columns {describe_columns(structures)}.")
    kind: Any = {"classification": Classifier, "regression": Regressor}.get(task or "")
    if not kind:
        same = isinstance(start, Classifier | Regressor) and start.columns_ == target
        kind = type(start) if same else predictor_for(structures, target)
    if params["class_weight"] and kind is not Classifier:
        raise click.UsageError("--class-weight needs classes, but the target holds amounts. See --task.")
    return kind(verbose=True, **{name: value for name, value in params.items() if value is not None})


def _checkpoint(output: str | None, seconds: float, resume: bool, leads: bool) -> Any:
    from rootward.training.interruptions import Checkpoint

    if not output or (os.path.exists(output) and not os.path.isfile(output)):
        return None
    path = f"{output}.checkpoint"
    if leads and os.path.exists(path):
        notice = "Resuming from" if resume else "Starting afresh. Pass --resume to go on from"
        click.echo(f"{notice} {path}.", err=True)
    return Checkpoint(path, seconds, resume, keep=True)


def _fit(model: Any, arguments: dict[str, Any], output: str | None, in_place: bool) -> None:
    """Train and save. A run that is cut short leaves its checkpoint, and saves its best model so far, unless that
    would replace the model that it started from."""
    checkpoint = arguments.get("checkpoint")
    try:
        model.fit(**arguments)
    except (KeyboardInterrupt, RootwardError) as error:
        interrupted = isinstance(error, KeyboardInterrupt)
        if output and not in_place and model.__sklearn_is_fitted__():
            model.save(output)
            advice = " Add --resume to go on." if interrupted and checkpoint else ""
            click.echo(f"\nStopped early. Saved the best model so far to {output}.{advice}", err=True)
        if interrupted:
            raise SystemExit(INTERRUPTED) from None
        raise
    if output:
        model.save(output)
        if checkpoint:
            checkpoint.remove()
