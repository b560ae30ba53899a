"""Beam search over merges in any graph. A beam of one is greedy search.

A hypothesis is a forest, held as the list of its live pairs: the rows of `Pieces` for its adjacent trees. All
hypotheses of all structures lie side by side, grouped by structure, best first.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from rootward.engine.search.pieces import Pieces
from rootward.structures import Structures, topology
from rootward.structures.levels import jit


class Hypotheses(NamedTuple):
    owner: np.ndarray
    total: np.ndarray  # of the gains of its merges
    signature: np.ndarray  # equal for the same forest, whatever the order of its merges
    pointer: np.ndarray  # its pairs are live[pointer[h] : pointer[h + 1]]
    live: np.ndarray


def beam_search(pieces: Pieces, graphs: Structures, width: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows of the best forests' merges, earliest first, and the structure of each."""
    items = pieces.items
    low, high = np.minimum(graphs.child, graphs.parent), np.maximum(graphs.child, graphs.parent)
    parts = np.column_stack(np.divmod(np.unique((low * items + high)[low != high]), max(items, 1)))
    rows = np.arange(items, used := items + len(parts))
    pointer = topology.offsets(np.bincount(graphs.owner[parts[:, 0]], minlength=len(graphs)))
    beam = Hypotheses(np.arange(len(graphs)), np.zeros(len(graphs)), np.zeros(len(graphs), np.uint64), pointer, rows)
    first, hashes = np.arange(items), np.arange(1, items + 1, dtype=np.uint64)
    met, stamp, steps = np.empty(0, np.int64), 0, []
    while len(beam.live):
        if len(rows):
            pieces.reserve(used)
            pieces.join(rows, parts)
            if len(first) < len(pieces.gain):
                first, hashes = np.resize(first, len(pieces.gain)), np.resize(hashes, len(pieces.gain))
                met = np.full(len(pieces.gain), -1)
            _describe(rows, parts, first, hashes)
        origin, chosen, total, signature = _choose(*beam, pieces.gain, hashes, width)
        pointer, live, rows, parts = _advance(
            beam.pointer, beam.live, origin, chosen, pieces.parts, first, met, stamp, used if width > 1 else -1
        )
        used, stamp = used + len(rows) * (width > 1), stamp + len(chosen)
        beam = Hypotheses(beam.owner[origin], total, signature, pointer, live)
        steps.append((beam.owner, origin, chosen))
    if not steps:
        return rows, rows
    owner, origin, chosen = map(np.concatenate, zip(*steps, strict=True))
    kept = _on_best_paths(owner, origin, topology.offsets(np.array([len(step[0]) for step in steps])), len(graphs))
    return chosen[kept], owner[kept]


@jit
def _describe(rows: np.ndarray, parts: np.ndarray, first: np.ndarray, hashes: np.ndarray) -> None:
    """Note each new pair's lowest item, and a hash of its tree."""
    for pair, row in enumerate(rows):
        left, right = parts[pair]
        mixed = hashes[left] * np.uint64(0x9E3779B97F4A7C15) + hashes[right]
        for _ in range(2):
            mixed = (mixed ^ (mixed >> np.uint64(31))) * np.uint64(0xBF58476D1CE4E5B9)
        first[row], hashes[row] = first[left], mixed ^ (mixed >> np.uint64(29))


@jit
def _choose(
    owner: np.ndarray,
    total: np.ndarray,
    signature: np.ndarray,
    pointer: np.ndarray,
    live: np.ndarray,
    gain: np.ndarray,
    hashes: np.ndarray,
    width: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Each structure's best distinct extensions: the hypothesis, the pair it merges, the total and the signature."""
    room = min(len(owner) * width, len(live)) + 1
    origins, chosen = np.empty(room, np.int64), np.empty(room, np.int64)
    totals, signatures = np.empty(room), np.empty(room, np.uint64)
    start = end = 0
    for origin in range(len(owner)):
        if origin and owner[origin] != owner[origin - 1]:
            start = end
        for row in live[pointer[origin] : pointer[origin + 1]]:
            value = total[origin] + gain[row]
            if end - start == width and not value > totals[end - 1]:
                continue
            sign, is_new = signature[origin] + hashes[row], True
            for other in range(start, end):
                is_new &= signatures[other] != sign
            if is_new:
                end = min(end + 1, start + width)
                at = end - 1
                while at > start and value > totals[at - 1]:
                    origins[at], chosen[at] = origins[at - 1], chosen[at - 1]
                    totals[at], signatures[at] = totals[at - 1], signatures[at - 1]
                    at -= 1
                origins[at], chosen[at], totals[at], signatures[at] = origin, row, value, sign
    return origins[:end], chosen[:end], totals[:end], signatures[:end]


@jit
def _advance(
    pointer: np.ndarray,
    live: np.ndarray,
    origins: np.ndarray,
    chosen: np.ndarray,
    parts: np.ndarray,
    first: np.ndarray,
    met: np.ndarray,
    stamp: int,
    free: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The live pairs after the chosen merges, and the rows and parts of those that are new.

    New pairs get rows from `free` on. If that is -1, no other hypothesis needs the pair that each replaces, and it
    takes over that row. `met` notes the last merge, counted from `stamp`, that each piece was found next to.
    """
    room = 0
    for origin in origins:
        room += pointer[origin + 1] - pointer[origin]
    ends, kept = np.zeros(len(origins) + 1, np.int64), np.empty(room, np.int64)
    rows, pairs = np.empty(room, np.int64), np.empty((room, 2), np.int64)
    end = new = 0
    for number, origin in enumerate(origins):
        merged = chosen[number]
        a, b = parts[merged, 0], parts[merged, 1]
        for row in live[pointer[origin] : pointer[origin + 1]]:
            left, right = parts[row, 0], parts[row, 1]
            if left in (a, b) or right in (a, b):
                other = right if left in (a, b) else left
                if row == merged or met[other] == stamp + number:  # a neighbour of both parts makes one pair
                    continue
                met[other] = stamp + number
                row = row if free < 0 else free + new
                rows[new] = row
                pairs[new, 0], pairs[new, 1] = (merged, other) if first[merged] < first[other] else (other, merged)
                new += 1
            kept[end] = row
            end += 1
        ends[number + 1] = end
    return ends, kept[:end], rows[:new], pairs[:new]


@jit
def _on_best_paths(owner: np.ndarray, origin: np.ndarray, steps: np.ndarray, structures: int) -> np.ndarray:
    """Which hypotheses, of all steps, lead to the best one of a structure's last step."""
    kept, ended = np.zeros(len(owner), np.bool_), np.zeros(structures, np.bool_)
    for step in range(len(steps) - 2, -1, -1):
        for at in range(steps[step], steps[step + 1]):
            kept[at] |= not ended[owner[at]]
            ended[owner[at]] = True
            if kept[at] and step:
                kept[steps[step - 1] + origin[at]] = True
    return kept
