from collections import Counter
from collections.abc import Iterator
from typing import Any

import click

from rootward.cli import options


@click.command("convert")
@options.data_argument
@click.option("-o", "--output", required=True, type=click.Path(dir_okay=False), help="Its suffix names its format.")
@click.option("-t", "--target", multiple=True, metavar="COLUMN", help="JSON and XML: a field to take out of the tree.")
@options.reading_options
def command(data: tuple[str, ...], output: str, target: tuple[str, ...], reading: dict[str, Any]) -> None:
    """Write DATA as an Arrow file (.arrow), which opens at once and can be larger than memory.

    Other suffixes give JSON Lines (.jsonl), brackets (.ptb), Newick (.nwk) or Graphviz (.dot).
    """
    from rootward import formats

    totals = Counter[str]()

    def counted() -> Iterator[Any]:
        for chunk in options.stream(data, reading | ({"target": list(target)} if target else {})):
            totals.update(structures=len(chunk), nodes=chunk.num_nodes)
            yield chunk

    formats.write(counted(), output)
    click.echo(f"Wrote {totals['structures']:,} structures of {totals['nodes']:,} nodes to {output}.", err=True)
