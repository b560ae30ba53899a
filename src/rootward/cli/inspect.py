import json
from collections import Counter, defaultdict
from typing import Any

import click

from rootward.cli import options
from rootward.cli.output import show_table

_PART = 2**18  # nodes that are read from an Arrow file at a time


@click.command("inspect")
@options.data_argument
@options.json_option
@options.reading_options
def command(data: tuple[str, ...], as_json: bool, reading: dict[str, Any]) -> None:
    """Show the format, counts, depth and columns of DATA."""
    structures = options.read(data, reading)
    hints, depths, most_children = structures.reading, [], 0
    tallies: dict[tuple[str, str], _Tally] = defaultdict(_Tally)
    for part in structures.chunks(_PART) if structures.mapped else [structures]:
        depths.append(None if (part.heights < 0).any() else int(part.heights.max(initial=0)))
        most_children = max(most_children, int(part.arity.max(initial=0)))
        for level in "globals", "nodes", "edges":
            for name, column in getattr(part, level).items():
                tallies[level, name].add(column)
    facts = {
        "format": hints["options"]["format"],
        "structures": len(structures),
        "nodes": structures.num_nodes,
        "edges": structures.num_edges // 2 if hints.get("undirected") else structures.num_edges,
        "depth": None if None in depths else max(filter(None, depths), default=0),
        "largest": int(structures.sizes.max()),
        "most_children": most_children,
        "skipped": len(hints["skipped"]),
    }
    columns = [
        {"of": level, "name": name, **tally.about(), "input": name not in hints["not_inputs"].get(level, ())}
        for (level, name), tally in tallies.items()
    ]
    if as_json:
        click.echo(json.dumps(facts | {"columns": columns}))
        return
    shown = {name: f"{value:,}" if isinstance(value, int) else value for name, value in facts.items()}
    shown |= {"depth": shown["depth"] or "none: there are cycles", "largest": f"{shown['largest']} nodes"}
    show_table([(name.replace("_", " "), value) for name, value in shown.items()])
    click.echo()
    rows = [
        (
            c["name"],
            c["of"].replace("globals", "structures"),
            c["type"],
            f"{c['missing']:,}",
            "" if c["input"] else "no",
            c["values"],
        )
        for c in columns
    ]
    show_table([("column", "of", "type", "missing", "input", "values"), *rows])


class _Tally:
    """What the parts of one column hold."""

    def __init__(self) -> None:
        self.type, self.missing, self.texts, self.ends = "", 0, Counter[Any](), list[Any]()

    def add(self, column: Any) -> None:
        from rootward.structures.columns import type_name

        self.type = type_name(column)
        if column.ndim == 1 and column.dtype.kind == "O":
            self.texts.update(column.tolist())
            self.missing += self.texts.pop(None, 0)
        elif column.ndim == 1:
            known = column[column == column]
            self.missing += len(column) - len(known)
            self.ends += [known.min(), known.max()] if len(known) else []

    def about(self) -> dict[str, Any]:
        values = ""
        if self.texts:
            common = ", ".join(_shortened(str(value)) for value, _ in self.texts.most_common(3))
            values = f"{len(self.texts):,} distinct: {common}"
        elif self.ends:
            ends = min(self.ends), max(self.ends)
            values = " to ".join(f"{end:.6g}" if end.dtype.kind == "f" else str(end) for end in ends)
        return {"type": self.type, "missing": self.missing, "values": values}


def _shortened(text: str) -> str:
    return text if len(text) <= 20 else f"{text[:8]}..{text[-10:]}"
