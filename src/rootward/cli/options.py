"""Options that several commands share."""

from __future__ import annotations

import functools
import json
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from rootward.structures import Structures

Command = Callable[..., Any]

data_argument = click.argument("data", nargs=-1, required=True)
model_argument = click.argument("model_file", metavar="MODEL")
json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
csv_output_option = click.option(
    "-o", "--output", type=click.Path(dir_okay=False), help="A CSV file.  [default: standard output]"
)
per_option = click.option("--per", type=click.Choice(["structure", "node"]), default="structure", show_default=True)
report_option = click.option("--report", type=click.Path(dir_okay=False), help="Also write an HTML page of results.")
device_option = click.option("--device", default="cpu", help="cpu, cuda, ...  [default: cpu]")

_READING = {
    "format": {"help": "The files' format.  [default: from their names and first bytes]"},
    "by": {"type": click.Choice(["file", "function"]), "help": "Source code: what one structure is."},
    "children": {"metavar": "KEY", "help": "JSON: the key that holds a node's children."},
    "structure": {"metavar": "COLUMN", "help": "Tables: the column that holds the structures."},
    "labels": {"metavar": "FILE", "help": "A table of targets, joined by id or file name."},
    "encoding": {"help": "The files' text encoding.  [default: UTF-8]"},
    "on_error": {"type": click.Choice(["raise", "skip"]), "help": "Stop at a bad record, or leave it out."},
}


def reading_options(command: Command) -> Command:
    """Add the options of `rootward.read`, which the command gets as one dict, `reading`."""

    @functools.wraps(command)
    def collected(option: tuple[str, ...], **arguments: Any) -> Any:
        given = {name: value for name in _READING if (value := arguments.pop(name)) is not None}
        return command(reading=dict(map(key_and_value, option)) | given, **arguments)

    help = "Any other option of the format, such as decimal=, or max_depth=50000."
    decorated = click.option("--option", multiple=True, metavar="KEY=VALUE", help=help)(collected)
    for name, settings in reversed(_READING.items()):
        decorated = click.option(f"--{name.replace('_', '-')}", **settings)(decorated)  # type: ignore[arg-type]
    return decorated


def key_and_value(option: str) -> tuple[str, Any]:
    key, equals, value = option.partition("=")
    if not equals:
        raise click.BadParameter(f"{option!r} is not KEY=VALUE.", param_hint="--option")
    if key in ("source", "chunk_nodes"):
        raise click.BadParameter(f"{key} is no option of a format.", param_hint="--option")
    try:
        return key.replace("-", "_"), json.loads(value)
    except ValueError:
        return key.replace("-", "_"), value


def read(paths: Iterable[str], reading: dict[str, Any]) -> Structures:
    from rootward import formats

    structures = formats.read(list(paths), **reading)
    report_skipped(structures)
    return structures


def stream(paths: Iterable[str], reading: dict[str, Any]) -> Iterator[Structures]:
    """The data in chunks, with a progress bar."""
    from tqdm import tqdm

    from rootward import formats

    with tqdm(unit=" structures", leave=False, disable=None, delay=1) as bar:
        for chunk in formats.stream(list(paths), **reading):
            yield chunk
            bar.update(len(chunk))
    report_skipped(chunk)


def report_skipped(structures: Structures) -> None:
    if skipped := structures.reading.get("skipped"):
        first = skipped[0]["error"].partition("\n")[0]
        click.echo(f"Skipped {len(skipped):,} bad record{'s' * (len(skipped) > 1)}. The first: {first}", err=True)


def load(path: str, device: str, reading: dict[str, Any], needs: str) -> tuple[Any, dict[str, Any]]:
    """A model, and the options for reading its data: those it remembers, unless the user names another format."""
    from rootward import estimators

    model = estimators.load(path)
    if not (hasattr(model, needs) and hasattr(model, "reading_")):
        raise click.ClickException(
            f"{path} holds a {type(model).__name__}, which cannot be used with this command and options."
        )
    remembered = {name: value for name, value in model.reading_.items() if name not in ("labels", "on_error")}
    if reading.get("format", remembered.get("format")) != remembered.get("format"):
        remembered = {name: remembered[name] for name in ("target", "types") if name in remembered}
    return model.to(device), remembered | reading
