import json
from typing import Any

import click

from rootward.cli import options
from rootward.cli.output import show_table


@click.command("inspect")
@options.data_argument
@options.json_option
@options.reading_options
def command(data: tuple[str, ...], as_json: bool, reading: dict[str, Any]) -> None:
    """Show the format, counts, depth and columns of DATA."""
    structures = options.read(data, reading)
    hints, heights = structures.reading, structures.heights
    facts = {
        "format": hints["options"]["format"],
        "structures": len(structures),
        "nodes": structures.num_nodes,
        "edges": structures.num_edges // 2 if hints.get("undirected") else structures.num_edges,
        "depth": None if (heights < 0).any() else int(heights.max(initial=0)),
        "largest": int(structures.sizes.max()),
        "most_children": int(structures.arity.max(initial=0)),
        "skipped": len(hints["skipped"]),
    }
    columns = [
        {"of": level, "name": name, **_about(column), "input": name not in hints["not_inputs"].get(level, ())}
        for level in ("globals", "nodes", "edges")
        for name, column in getattr(structures, level).items()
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


def _about(column: Any) -> dict[str, Any]:
    from collections import Counter

    from rootward.structures.columns import type_name

    about = {"type": type_name(column), "missing": 0, "values": ""}
    if column.ndim > 1:
        return about
    if column.dtype.kind == "O":
        counts = Counter(column.tolist())
        missing = counts.pop(None, 0)
        common = ", ".join(_shortened(str(value)) for value, _ in counts.most_common(3))
        return about | {"missing": missing, "values": f"{len(counts):,} distinct: {common}" if counts else ""}
    known = column[column == column]
    ends = (
        [f"{end:.6g}" if column.dtype.kind == "f" else str(end) for end in (known.min(), known.max())]
        if len(known)
        else []
    )
    return about | {"missing": len(column) - len(known), "values": " to ".join(ends)}


def _shortened(text: str) -> str:
    return text if len(text) <= 20 else f"{text[:8]}..{text[-10:]}"
