"""Structures as Arrow, brackets, Newick, JSON Lines or Graphviz."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np

from rootward.errors import DataError, StructureError
from rootward.formats.files import COMPRESSIONS
from rootward.storage import replacing
from rootward.structures import Structures

_SUFFIXES = {
    "arrow": ".arrow",
    "brackets": ".ptb .mrg .brackets .txt",
    "newick": ".newick .nwk .tre",
    "json": ".json .jsonl .ndjson",
    "dot": ".dot .gv",
}
_LABELS = ("label", "name", "Node Type", "kind", "element", "word", "id")


def write(
    structures: Structures | Iterable[Structures],
    path: Any = None,
    format: str | None = None,
    *,
    label: str | None = None,
) -> str | None:
    r"""Write structures to a file, replacing it only once all are written; without a `path`, return the text.

    Parameters
    ----------
    structures : Structures, or chunks of them
        Chunks, as from `stream`, are written as they come.
    format : "arrow", "brackets", "newick", "json" or "dot"
        By default the path's suffix decides. Only "arrow" and "dot" hold more than trees, and only "arrow" and "json"
        hold every column; read "json" back with `children="children"`.
    label : str, optional
        The node column to show. By default the first of label, name, kind and the like.

    Examples
    --------
    >>> write(Structures.from_parents([[-1, 0, 0]], nodes={"name": ["root", "a", "b c"]}), format="newick")
    "(a,'b c')root;\n"
    """
    suffixes = [suffix.lower() for suffix in Path(path or "").suffixes]
    compression = suffixes.pop() if suffixes and suffixes[-1] in COMPRESSIONS else None
    format = format or next((name for name, ends in _SUFFIXES.items() if set(suffixes[-1:]) & set(ends.split())), None)
    if format not in _SUFFIXES:
        known = ", ".join(f"{name} ({ends.split()[0]})" for name, ends in _SUFFIXES.items())
        raise DataError(f"name the format by the file's suffix or with format=, as one of: {known}.")
    if format == "arrow" and (compression or path is None):
        raise DataError("an Arrow file is mapped into memory as it is, so it needs a path and cannot be compressed.")
    chunks = structures.chunks(2**18) if isinstance(structures, Structures) else structures
    if path is None:
        return "".join(_pieces(chunks, format, label))
    try:
        with (
            replacing(path, "wb") as file,
            COMPRESSIONS[compression](file, "wb") if compression else nullcontext(file) as stream,
        ):
            if format == "arrow":
                from rootward.formats import arrow  # PyArrow is an extra

                arrow.write(chunks, stream)
            else:
                stream.writelines(piece.encode("utf-8", "backslashreplace") for piece in _pieces(chunks, format, label))
    except OSError as error:
        raise DataError(f"{path} cannot be written: {error.strerror}.") from None
    return None


def _pieces(chunks: Iterable[Structures], format: str, label: str | None) -> Iterator[str]:
    writer, first = {"brackets": _brackets, "newick": _newick, "json": _json, "dot": _dot}[format], 0
    for chunk in chunks:
        if format != "dot":
            _require_trees(chunk, first)
        shown = label or next((name for name in _LABELS if name in chunk.nodes), None)
        yield from writer(chunk, _texts(chunk, shown))
        first += len(chunk)


def _require_trees(trees: Structures, first: int) -> None:
    wrong = trees.counts[:, 1] != trees.sizes - 1
    wrong[trees.owner[(np.bincount(trees.child, minlength=trees.num_nodes) > 1) | (trees.heights < 0)]] = True
    if wrong.any():
        raise StructureError(f'structure {first + wrong.argmax()} is not one tree. Write it as "arrow" or "dot".')


def _texts(structures: Structures, name: str | None) -> list[str]:
    if name is None:
        return [""] * structures.num_nodes
    return ["" if value is None or value != value else str(value) for value in structures.nodes[name].tolist()]


def _nested(
    trees: Structures, before: Callable[[int], str], between: str, after: Callable[[int], str], end: str
) -> Iterator[str]:
    """Each tree on a line, with the text for a node before, between and after that for its children."""
    children = trees.child[np.argsort(trees.parent, kind="stable")].tolist()
    starts = [0, *trees.arity.cumsum().tolist()]
    for root in trees.roots.tolist():
        stack: list[int | str] = [end, root]
        while stack:
            if isinstance(item := stack.pop(), str):
                yield item
                continue
            yield before(item)
            stack.append(after(item))
            stack += [each for child in children[starts[item] : starts[item + 1]] for each in (between, child)][:0:-1]


def _brackets(trees: Structures, labels: list[str]) -> Iterator[str]:
    """Brackets inside a token become -LRB- and -RRB-, as in the Penn Treebank, and blanks no-break spaces."""
    escapes = str.maketrans({"(": "-LRB-", ")": "-RRB-"} | dict.fromkeys(" \t\n\r\f\v", "\xa0"))
    words = _texts(trees, "word" if "word" in trees.nodes else None)
    labels, words = ([text.translate(escapes) for text in texts] for texts in (labels, words))
    inner = (trees.arity > 0).tolist()
    bare = np.zeros(trees.num_nodes, bool)
    bare[trees.child] = [not labels[node] and bool(words[node]) and not inner[node] for node in trees.child]
    labelled = np.array([bool(label) for label in labels])
    # Under no label, or alone under one, a bare word would be read back as part of its parent.
    bare[trees.child[~labelled[trees.parent] | (trees.arity[trees.parent] == 1)]] = False

    def before(node: int) -> str:
        head = f"{labels[node] or '_'} {words[node]}" if words[node] else labels[node]
        return words[node] if bare[node] else f"({head}{' ' * inner[node]}"

    return _nested(trees, before, " ", lambda node: "" if bare[node] else ")", "\n")


def _newick(trees: Structures, labels: list[str]) -> Iterator[str]:
    lengths, inner = _texts(trees, "length" if "length" in trees.nodes else None), (trees.arity > 0).tolist()

    def after(node: int) -> str:
        name = labels[node].replace("\n", " ")
        name = "'{}'".format(name.replace("'", "''")) if re.search(r"[\s()\[\]',:;]", name) else name
        return ")" * inner[node] + name + (lengths[node] and f":{lengths[node]}")

    return _nested(trees, lambda node: "(" * inner[node], ",", after, ";\n")


def _json(trees: Structures, labels: list[str]) -> Iterator[str]:
    """An object a node. It also has the columns of the edge above it or, at the root, the globals."""
    rows = trees.nodes.records()
    for owner, nodes in ("edges", trees.child), ("globals", trees.roots):
        for node, row in zip(nodes.tolist(), getattr(trees, owner).records(), strict=False):
            rows[node] |= {f"{owner}.{name}" if name in trees.nodes else name: value for name, value in row.items()}
    if any("children" in columns for columns in (trees.nodes, trees.edges, trees.globals)):
        raise DataError('a column is named "children", which is the key for the children. Rename it.')

    def before(node: int) -> str:
        return json.dumps(_finite(rows[node]) | {"children": []}, ensure_ascii=False, default=str)[:-2]

    return _nested(trees, before, ", ", lambda node: "]}", "\n")


def _finite(value: Any) -> Any:
    """JSON has no NaN or infinity."""
    if isinstance(value, dict):
        return {name: _finite(item) for name, item in value.items()}
    if isinstance(value, list):
        return list(map(_finite, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _dot(structures: Structures, labels: list[str]) -> Iterator[str]:
    words = _texts(structures, "word" if "word" in structures.nodes else None)
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n", "&": "&amp;"})
    for number in range(len(structures)):
        first, last = structures.node_offsets[number : number + 2]
        yield "digraph {\n  rankdir=BT; ordering=in;\n"
        for node in range(first, last):
            shown = "\n".join(filter(None, dict.fromkeys([labels[node], words[node]]))) or str(node - first)
            yield f'  {node - first} [label="{shown.translate(escapes)}"];\n'
        for child, parent in structures.ends[slice(*structures.edge_offsets[number : number + 2])].tolist():
            yield f"  {child} -> {parent};\n"
        yield "}\n"
