from __future__ import annotations

import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from rootward.cli import options
from rootward.cli.output import write_csv


@click.command("similar")
@options.model_argument
@options.data_argument
@options.csv_output_option
@click.option("-n", "--count", type=click.IntRange(min=1), default=5, help="Matches for each structure.  [default: 5]")
@click.option("--among", multiple=True, metavar="DATA", help="Where to look.  [default: the rest of DATA]")
@click.option("--index", metavar="FILE", help="Look in an index that --save wrote; distances are then approximate.")
@click.option("--save", type=click.Path(dir_okay=False), help="Write a compressed index of DATA, and do not search.")
@click.option("--code-size", type=click.IntRange(min=1), default=16, help="Its bytes a structure.  [default: 16]")
@options.device_option
@options.reading_options
def command(
    model_file: str,
    data: tuple[str, ...],
    output: str | None,
    count: int,
    among: tuple[str, ...],
    index: str | None,
    save: str | None,
    code_size: int,
    device: str,
    reading: dict[str, Any],
) -> None:
    """For each structure of DATA, find those that MODEL takes to be most like it."""
    if sum(map(bool, (among, index, save))) > 1 or (save and output):
        raise click.UsageError("give only one of --among, --index and --save; --save writes no --output.")

    import numpy as np

    from rootward import estimators, vectors

    model, reading = options.load(model_file, device, reading, needs="embed")
    source = hashlib.sha256(Path(model_file).read_bytes()).hexdigest()

    def embedded(paths: tuple[str, ...]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        return ((chunk.globals["id"], model.embed(chunk)) for chunk in options.stream(paths, reading) if len(chunk))

    if save:
        built = vectors.Index(code_size).build(embedded(data), source)
        built.save(save)
        click.echo(f"Saved {len(built.ids_):,} structures to {save}")
        return
    ids, queries = map(np.concatenate, zip(*embedded(data), strict=True))
    if index:
        if getattr(loaded := estimators.load(index), "source_", None) != source:
            raise click.ClickException(f"{index} is no index made with {model_file}. Make one with --save.")
        distances, found = loaded.search(queries, count)
    else:
        distances, found = (
            vectors.nearest(queries, embedded(among), count) if among else vectors.nearest_others(ids, queries, count)
        )
    ranks = np.tile(np.arange(1, found.shape[1] + 1), len(ids))
    columns = {"id": ids.repeat(found.shape[1]), "rank": ranks, "similar": found.ravel()}
    write_csv(output, [columns | {"distance": distances.ravel().astype(np.float32)}])
