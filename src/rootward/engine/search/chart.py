"""Chart search for sequences: the best tree over each span is built from the best trees over shorter ones."""

from __future__ import annotations

import numpy as np

from rootward.engine.search.pieces import Pieces
from rootward.errors import StructureError
from rootward.structures import Structures, topology

LONGEST = 500  # items; the chart of that many scores 20 million pairs
PAIRS = 8192  # in one call of the cell, so that they stay in the processor's cache


def require_sequences(structures: Structures) -> None:
    chains, ends = topology.from_lengths(structures.sizes)
    if not (np.array_equal(chains, structures.counts) and np.array_equal(ends, structures.ends)):
        raise StructureError('a chart needs sequences, as Structures.from_lengths makes. Use search="beam" on graphs.')
    if structures.sizes.max(initial=0) > LONGEST:
        raise StructureError(
            f"sequence {structures.sizes.argmax()} has {structures.sizes.max():,} items, and a chart takes at most "
            f'{LONGEST}. Split it, or use search="greedy" or "beam".'
        )


def chart_search(pieces: Pieces, sequences: Structures) -> tuple[np.ndarray, np.ndarray]:
    """The rows of the best trees' merges, shortest first, and the structure of each."""
    sizes, items = sequences.sizes, np.arange(pieces.items)
    pieces.reserve(int((sizes * (sizes + 1) // 2).sum()))
    room = sequences.node_offsets[sequences.owner + 1] - items  # the length of the longest span from each item
    longer = pieces.items + topology.offsets(room - 1)

    def row(start: np.ndarray, length: np.ndarray | int) -> np.ndarray:
        return np.where(length == 1, start, longer[start] + length - 2)

    for length in range(2, sizes.max(initial=0) + 1):
        starts, split, step = np.flatnonzero(room >= length), np.arange(1, length), PAIRS // length
        for some in np.split(starts, range(step, len(starts), step)):
            left, right = row(some[:, None], split), row(some[:, None] + split, length - split)
            behind = pieces.gain[left] + pieces.gain[right]  # here a row's gain is that of its whole tree
            pieces.join(row(some, length), np.stack([left, right], 2).reshape(-1, 2), behind)

    levels = [row(sequences.node_offsets[:-1][sizes > 1], sizes[sizes > 1])]
    while len(levels[-1]):
        below = pieces.parts[levels[-1]].reshape(-1)
        levels.append(below[below >= pieces.items])
    rows = np.concatenate(levels)
    start = longer.searchsorted(rows, "right") - 1
    order = np.lexsort([start, rows - longer[start]])
    return rows[order], sequences.owner[start[order]]
