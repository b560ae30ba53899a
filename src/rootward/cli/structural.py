"""The part of `rootward train` for the models that need no target."""

from __future__ import annotations

import json
from typing import Any

import click
from click.core import ParameterSource

from rootward.cli.options import Command
from rootward.cli.output import printable, show_figures

MODELS = {
    "autoencoder": "needs no target: encodes each tree as a vector, for `embed`, `anomalies` and `sample`",
    "parser": "needs no target: learns from a treebank to `parse` sentences",
}
_OWN = {
    "form": {"type": click.Choice(["unfolding", "raam", "greedy"]), "help": "Autoencoders: what training decodes."},
    "latent": {"type": click.Choice(["plain", "variational", "wasserstein"]), "help": "Autoencoders: the code space."},
    "code_size": {"type": click.IntRange(min=1), "metavar": "N", "help": "Autoencoders: the width of a code."},
}
_NOT_PARAMETERS = ("data", "target", "output", "valid", "group", "model", "baseline", "as_json", "option")


def autoencoder_options(command: Command) -> Command:
    """Add options that only `estimator` reads."""

    def note(context: click.Context, option: click.Parameter, value: Any) -> None:
        if value is not None:
            context.meta.setdefault(__name__, {})[option.name] = value

    for name, settings in reversed(_OWN.items()):
        command = click.option(f"--{name.replace('_', '-')}", expose_value=False, callback=note, **settings)(command)  # type: ignore[arg-type]
    return command


def estimator(reading: dict[str, Any]) -> Any:
    """The estimator that the command line asks for, or None if `--model` is not one of these."""
    context = click.get_current_context()
    name, given, known = context.params["model"], dict(context.meta.get(__name__, {})), dict[str, Any]()
    model = None
    if name in MODELS:
        from rootward.estimators.autoencoder import Autoencoder
        from rootward.estimators.parser import Parser

        model = (Parser if name == "parser" else Autoencoder)(verbose=True)
        typed = (key for key in context.params if context.get_parameter_source(key) is ParameterSource.COMMANDLINE)
        given |= {key: context.params[key] for key in typed if key not in _NOT_PARAMETERS and key not in reading}
        known = model.get_params()
    for option in context.command.params:
        if option.name in given.keys() - known.keys():
            raise click.UsageError(f"{option.opts[-1]} does not apply to --model {name}.")
    return model and model.set_params(**given)


def describe(model: Any, as_json: bool, output: str | None) -> None:
    """Print what was learned from what, and its held-out figures."""
    inputs, left_out, counts = model.encoder_.inputs_, model.encoder_.left_out_, model.counts_
    if as_json:
        found = {"model": model.model_, "inputs": inputs, "left_out": left_out, "structures": counts}
        click.echo(json.dumps(found | {"validation": model.validation_}))
        return
    if model.model_ != "parser":
        for label, columns in ("Inputs", inputs), ("Left out", left_out):
            listed = ", ".join(f"{name} ({way})" for name, way in columns.items())
            click.echo(f"{label:10}{printable(listed) or 'none'}")
    click.echo(f"Model     {model.model_}, {model.history_[-1]['epoch']} epochs on {counts['train']:,} structures")
    if model.validation_:
        click.echo(f"\nOn {counts['valid']:,} held-out structures, which also chose when to stop:")
        show_figures({model.model_: model.validation_})
    click.echo(f"\nSaved {output}" if output else "\nThe model was not saved; pass -o FILE for that.")
