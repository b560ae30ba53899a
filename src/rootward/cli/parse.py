import click

from rootward.cli import options
from rootward.cli.trees import write_trees


@click.command("parse")
@options.model_argument
@click.argument("text", nargs=-1, required=True)
@click.option("-o", "--output", type=click.Path(dir_okay=False), help="A .ptb, .jsonl or .dot file.  [default: print]")
@click.option("--tokenise", is_flag=True, help="First split off punctuation and English clitics, as treebanks do.")
@click.option("--binary", is_flag=True, help="Keep every merge, for a model that needs binary trees.")
@click.option("--search", type=click.Choice(["greedy", "beam", "chart"]), help="[default: greedy]")
@click.option("--encoding", default="utf-8-sig", help="The files' text encoding.  [default: UTF-8]")
@options.device_option
def command(
    model_file: str,
    text: tuple[str, ...],
    output: str | None,
    tokenise: bool,
    binary: bool,
    search: str | None,
    encoding: str,
    device: str,
) -> None:
    """Parse TEXT (files with a sentence on each line, and spaces between its tokens) into labelled trees."""
    from rootward.formats.sentences import read_sentences

    sentences = read_sentences(list(text), tokenise, encoding)
    parser, _ = options.load(model_file, device, {}, needs="parse")
    write_trees(output, parser.set_params(search=search or parser.search).parse(sentences, binary), "brackets")
