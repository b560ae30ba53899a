from __future__ import annotations

import json
from typing import Any

import click

from rootward.cli import options
from rootward.cli.output import show_table

count = click.IntRange(min=1)


@click.command("map")
@options.data_argument
@click.option("-o", "--output", required=True, type=click.Path(dir_okay=False), help="The HTML page to write.")
@click.option("--target", metavar="COLUMN", help="Name the units by this column, which the map does not learn from.")
@click.option("--save", type=click.Path(dir_okay=False), help="Where to save the map, for predict, evaluate and embed.")
@click.option("--load", "saved", metavar="MAP", help="Draw DATA on this saved map, and train none.")
@click.option("--context", type=click.Choice(["som-sd", "recursive", "merge", "temporal"]), help="[default: som-sd]")
@click.option("--gas", is_flag=True, default=None, help="Neural gas in place of a lattice; not with som-sd.")
@click.option("--shape", type=(count, count), metavar="ROWS COLUMNS", help="[default: from the data's size]")
@click.option("--epochs", type=count, metavar="N", help="Passes over the data.  [default: 30]")
@click.option("--use", multiple=True, metavar="COLUMN", help="Use only this input; repeat it for several.")
@click.option("--ignore", multiple=True, metavar="COLUMN", help="Leave this input out; repeat it for several.")
@click.option("--seed", "random_state", type=click.IntRange(min=0), metavar="N", help="[default: 0]")
@options.json_option
@options.reading_options
def command(
    data: tuple[str, ...],
    output: str,
    target: str | None,
    save: str | None,
    saved: str | None,
    as_json: bool,
    reading: dict[str, Any],
    **params: Any,
) -> None:
    """Lay out DATA and all its subtrees on a self-organising map, and draw it."""
    params = {name: value for name, value in params.items() if value not in (None, ())}
    if saved and (params or target or save):
        raise click.UsageError("--load trains nothing, so it takes only --output, --json and the options for reading.")

    from rootward.estimators.maps import SelfOrganisingMap
    from rootward.report.map_page import write_map

    if saved:
        model, reading = options.load(saved, "cpu", reading, needs="u_matrix")
        structures = options.read(data, reading)
    else:
        structures = options.read(data, reading | ({"target": [target]} if target else {}))
        model = SelfOrganisingMap(verbose=True, **params).fit(structures, target)
    if save:
        model.save(save)
    write_map(output, model, structures)

    _, winners, distances = model.match(structures)
    figures = {"units": model.grid_.size, "units_in_use": len(set(winners.tolist()))}
    figures["quantisation_error"] = round(float(distances.mean()), 4)
    if as_json:
        click.echo(json.dumps(figures))
    else:
        show_table([(name.replace("_", " "), f"{value:,}") for name, value in figures.items()])
        click.echo(f"Wrote {output}" + (f" and {save}" if save else ""))
