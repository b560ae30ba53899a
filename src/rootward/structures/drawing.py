"""Structures as SVG, for notebooks."""

from __future__ import annotations

from html import escape
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from rootward.structures.structures import Structures

MOST_STRUCTURES, MOST_NODES = 6, 120  # in a drawing, and of each structure
LONGEST_LABEL = 24
CHARACTER, PADDING, GAP, ROW, BOX = 7.3, 14, 8, 48, 22  # pixels, for a 12-pixel monospaced font
WHITE, RAISES, LOWERS = np.array([[244, 244, 241], [240, 124, 78], [84, 152, 222]])
_KINDS = ("label", "Node Type", "kind", "element", "upos", "name")
_PARTICULARS = ("word", "Relation Name", "key", "text", "number", "variable")


class Outline(NamedTuple):
    """A spanning forest of one structure, as rows in which each node comes just before all that lies below it."""

    nodes: list[int]
    parents: list[int]  # the row of each row's parent, or -1
    links: list[tuple[int, int]]  # the rows at the ends of each edge that the forest leaves out


def outline(structure: Structures, most: int, centre: int | None = None) -> Outline:
    """The forest that a breadth-first search finds, up to `most` nodes.

    It hangs from the roots. A graph without roots hangs from its busiest node, and one without a single root from
    `centre`, if that is given, and then holds only what is joined to that. Their edges are followed both ways.
    """
    edges, roots = structure.ends.tolist(), structure.roots.tolist()
    below: dict[int, list[int]] = {}
    for child, parent in edges:
        below.setdefault(parent, []).append(child)
    starts = [*roots, *range(structure.num_nodes)]
    if starts and len(roots) != 1 and not (roots and centre is None):
        starts = [int(structure.arity.argmax()), *starts] if centre is None else [centre]
        for child, parent in edges:
            below.setdefault(child, []).append(parent)
    above: dict[int, int] = {}
    for start in starts:
        if start not in above and len(above) < most:
            above[start], queue = -1, [start]
            for node in queue:
                for child in below.get(node, ()):
                    if child not in above and len(above) < most:
                        above[child] = node
                        queue.append(child)

    rows, stack = dict[int, int](), [node for node in reversed(above) if above[node] < 0]
    while stack:
        rows[node := stack.pop()] = len(rows)
        stack += reversed([child for child in dict.fromkeys(below.get(node, ())) if above.get(child) == node])
    links = {
        (min(rows[child], rows[parent]), max(rows[child], rows[parent]))
        for child, parent in edges
        if child in rows and parent in rows and above[child] != parent and above[parent] != child != parent
    }
    return Outline(list(rows), [rows.get(above[node], -1) for node in rows], sorted(links))


def node_labels(structures: Structures, rows: list[int] | np.ndarray) -> list[str]:
    """A few words for each of these nodes: its kind, and what is particular to it. Failing those, its number."""
    nodes = {name: column for name, column in structures.nodes.items() if column.ndim == 1}
    kinds = [name for name in _KINDS if name in nodes] or [name for name in nodes if nodes[name].dtype == object]
    names = dict.fromkeys([*kinds[:1], *(name for name in _PARTICULARS if name in nodes)])
    if not names:
        return list(map(str, (rows - structures.node_offsets[structures.owner[rows]]).tolist()))
    cells = zip(*(nodes[name][rows].tolist() for name in names), strict=True)
    return [" ".join(shown(value) for value in row if value is not None and value == value) for row in cells]


def shown(value: object, longest: int = 200) -> str:
    """A value on one line, without the characters that XML forbids."""
    text = f"{value:.7g}" if isinstance(value, float) else str(value)
    text = text if len(text) <= longest else f"{text[: longest - 1]}…"
    return text if text.isprintable() else "".join(letter if letter.isprintable() else " " for letter in text)


def draw(structures: Structures, values: np.ndarray | None = None, marked: np.ndarray | None = None) -> str:
    """HTML that shows the first structures.

    Nodes are coloured by `values`, orange above zero and blue below. One node of each structure can be `marked`.
    """
    first = structures[:MOST_STRUCTURES]
    figures, offsets = [], first.node_offsets
    for number, one in enumerate(first):
        caption = shown(one.globals["id"][0]) if "id" in one.globals else f"structure {number}"
        if one.num_nodes > MOST_NODES:
            caption += f": the top {MOST_NODES} of {one.num_nodes:,} nodes"
        own = None if values is None else values[offsets[number] : offsets[number + 1]]
        picture = svg(one, own, marked=None if marked is None else int(marked[number]))
        figures.append(
            f'<figure style="margin:8px;max-width:100%;overflow-x:auto">{picture}'
            f'<figcaption style="font-size:11px;opacity:.7">{escape(caption)}</figcaption></figure>'
        )
    summary = f"{len(structures):,} structure{'s' * (len(structures) != 1)}"
    summary += f"; the first {MOST_STRUCTURES} are drawn" * (len(structures) > MOST_STRUCTURES)
    return (
        f"<div><details><summary>{summary}</summary><code>{escape(repr(structures))}</code></details>"
        f'<div style="display:flex;flex-wrap:wrap;align-items:flex-start">{"".join(figures)}</div></div>'
    )


def svg(
    structure: Structures, values: np.ndarray | None = None, most: int = MOST_NODES, marked: int | None = None
) -> str:
    """The top of one structure."""
    nodes, parents, links = outline(structure, most, marked)
    labels = node_labels(structure, nodes)
    texts = [shown(label, LONGEST_LABEL) for label in labels]
    widths = [PADDING + CHARACTER * len(text) for text in texts]
    x, y, span = _places(parents, widths)

    parts = [f'<path d="M{x[row]:.0f} {y[row]}L{x[up]:.0f} {y[up]}"/>' for row, up in enumerate(parents) if up >= 0]
    for a, b in links:
        bend = f"{(x[a] + x[b]) / 2 + 20:.0f} {(y[a] + y[b]) / 2 + 20:.0f}"
        parts.append(f'<path d="M{x[a]:.0f} {y[a]}Q{bend} {x[b]:.0f} {y[b]}"/>')
    shares = (
        np.zeros(structure.num_nodes) if values is None else np.nan_to_num(values / (abs(values).max(initial=0) or 1))
    )
    for row, node in enumerate(nodes):
        fill = WHITE + abs(shares[node]) * ((RAISES if shares[node] > 0 else LOWERS) - WHITE)
        note = labels[row] if values is None else f"{labels[row]}: {values[node]:+.3g}"
        border = ' stroke="#1f7a68" stroke-width="2"' * (node == marked)
        parts.append(
            f'<g transform="translate({x[row]:.0f} {y[row]})"><title>{escape(note)}</title>'
            f'<rect x="{-widths[row] / 2:.0f}" y="{-BOX // 2}" width="{widths[row]:.0f}" height="{BOX}" rx="6" '
            f'fill="#{bytes(fill.round().astype(np.uint8)).hex()}"{border}/>'
            f'<text y="4" fill="#1c1f24" stroke="none">{escape(texts[row])}</text></g>'
        )
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{span:.0f}" height="{max(y, default=0) + BOX}" fill="none" '
        f'stroke="#9aa0a8" font-family="monospace" font-size="12" text-anchor="middle">{"".join(parts)}</svg>'
    )


def _places(parents: list[int], widths: list[float]) -> tuple[list[float], list[int], float]:
    """Each row's centre, and the whole width. A node stands in the middle of a strip that holds its children's."""
    count = len(parents)
    strips, inside = [0.0] * count, [0.0] * (count + 1)  # the last entry stands for the parent of the roots
    for row in reversed(range(count)):
        strips[row] = max(widths[row] + GAP, inside[row])
        inside[parents[row]] += strips[row]
    x, y, free = [0.0] * count, [0] * count + [BOX // 2 + 1 - ROW], [0.0] * (count + 1)
    for row, parent in enumerate(parents):
        x[row], y[row] = free[parent] + strips[row] / 2, y[parent] + ROW
        free[row] = x[row] - inside[row] / 2
        free[parent] += strips[row]
    return x, y[:count], inside[-1]
