import click

from rootward.cli import options
from rootward.cli.trees import write_trees


@click.command("sample")
@options.model_argument
@click.option("-n", "--count", type=click.IntRange(min=1), default=10, metavar="N", help="How many.  [default: 10]")
@click.option("-o", "--output", type=click.Path(dir_okay=False), help="A .ptb, .jsonl or .dot file.  [default: print]")
@click.option("--max-nodes", type=click.IntRange(min=1), metavar="N", help="[default: twice the largest in training]")
@click.option("--temperature", type=click.FloatRange(min=0), default=0.0, help="Above 0, draw each node's kind too.")
@click.option("--seed", type=click.IntRange(0, 2**63 - 1), default=0, metavar="N", help="[default: 0]")
@options.device_option
def command(
    model_file: str, count: int, output: str | None, max_nodes: int | None, temperature: float, seed: int, device: str
) -> None:
    """Generate trees like those that MODEL, an autoencoder, was trained on."""
    model, _ = options.load(model_file, device, {}, needs="sample")
    trees = model.sample(count, max_nodes, temperature, seed)
    if cut := trees.globals.pop("truncated").sum():
        click.echo(f"{cut:,} of the trees were cut short. A larger --max-nodes lets them grow on.", err=True)
    write_trees(output, trees, "brackets" if set(trees.nodes) <= {"label", "word"} and not trees.edges else "json")
