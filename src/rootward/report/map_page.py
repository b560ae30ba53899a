"""The page of `rootward map`: the U-matrix, the hits and the labels, and the subtrees that each unit stands for."""

from __future__ import annotations

import os
from typing import Any

import numpy as np
from markupsafe import Markup

from rootward.errors import DataError
from rootward.estimators.maps import SelfOrganisingMap
from rootward.models.map_inputs import Nodes
from rootward.report.colours import palette, written
from rootward.report.pages import write_page
from rootward.structures import Structures, topology
from rootward.structures.drawing import shown, svg
from rootward.training.targets import Classes

EXAMPLES = 3  # subtrees of a unit
DRAWN_NODES = 20_000  # on the whole page, unless that leaves a subtree fewer than the least
LEAST_NODES, MOST_NODES = 7, 40  # of a subtree


def write_map(path: str | os.PathLike[str], model: SelfOrganisingMap, structures: Structures) -> None:
    """Write one HTML file that shows where these structures and all their subtrees lie on a fitted map."""
    if not (isinstance(structures, Structures) and len(structures)):
        raise DataError("the page of a map needs Structures, and at least one.")
    nodes, winners, distances = model.match(structures)
    count, grid = model.grid_.size, model.grid_.ravel()
    hits, roots = (np.bincount(each, minlength=count) for each in (winners, winners[nodes.tops()]))
    heights = model.u_matrix().ravel()
    panels = {
        "U-matrix": _shades(heights / (heights.max() or 1), "var(--ink)"),
        "Hits": _shades(np.log1p(hits[grid]) / np.log1p(max(hits.max(), 1)), "var(--accent)"),
    }
    legend, labels = dict[str, str](), [""] * count
    if model.labels_ is not None:
        classes, used = isinstance(model.target_, Classes), hits if model.level_ == "nodes" else roots
        colour, legend = palette(model.labels_.repeat(used), classes)
        panels["Labels"] = [colour(model.labels_[unit]) if used[unit] else "var(--blank)" for unit in grid]
        labels = [written(label, classes) for label in model.labels_.tolist()]
    write_page(
        path,
        "map.html",
        ["map.js"],
        title=f"Map of {len(structures):,} structures",
        model=model,
        nodes=nodes,
        panels=panels,
        legend=legend,
        first=int(roots.argmax()),
        units=zip(
            hits.tolist(), roots.tolist(), labels, _examples(structures, nodes, winners, distances, count), strict=True
        ),
    )


def _shades(shares: np.ndarray, colour: str) -> list[str]:
    return [f"color-mix(in srgb,{colour} {share:.0%},var(--blank))" for share in shares.tolist()]


def _examples(
    given: Structures, nodes: Nodes, winners: np.ndarray, distances: np.ndarray, units: int
) -> list[list[dict[str, Any]]]:
    """For each unit its commonest subtrees, and of equally common ones the nearest."""
    structures = nodes.structures
    _, firsts, counts = np.unique(nodes.identity, return_index=True, return_counts=True)
    order = np.lexsort((distances[firsts], -counts, winners[firsts]))
    ranks = topology.ranges(np.zeros(units, np.int64), np.bincount(winners[firsts], minlength=units))
    each = DRAWN_NODES // (LEAST_NODES * len(np.unique(winners[firsts])))
    chosen = order[ranks < np.clip(each, 1, EXAMPLES)]
    room = int(np.clip(DRAWN_NODES // len(chosen), LEAST_NODES, MOST_NODES))
    children, starts = structures.child[structures.parent.argsort(kind="stable")], topology.offsets(structures.arity)
    ids = given.globals["id"] if "id" in given.globals else [f"structure {number}" for number in range(len(given))]

    examples: list[list[dict[str, Any]]] = [[] for _ in range(units)]
    for node, count in zip(firsts[chosen].tolist(), counts[chosen].tolist(), strict=True):
        members, ends = [node], []
        for row, member in enumerate(members):  # only the top is visited, however large the subtree
            for child in children[starts[member] : starts[member + 1]][: room - len(members)].tolist():
                ends.append((len(members), row))
                members.append(child)
        top = Structures([[len(members), len(ends)]], ends, structures.nodes.take(np.array(members)))
        cut = structures.arity[members].sum() > len(ends)
        where = shown(ids[structures.owner[node]])
        examples[winners[node]].append({"picture": Markup(svg(top)), "count": count, "where": where, "cut": cut})
    return examples
