"""Topological order, compiled with Numba. Callers pass indices that are already checked."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import njit


def jit(function: Callable[..., Any]) -> Any:
    """Compile on first call, and keep the machine code on disk where some folder is writable."""
    try:
        return njit(cache=True, nogil=True)(function)
    except RuntimeError:
        return njit(nogil=True)(function)


@jit
def group(keys: np.ndarray, groups: int) -> tuple[np.ndarray, np.ndarray]:
    """A counting sort: `members[pointer[g] : pointer[g + 1]]` are the places where `keys` is `g`, in order."""
    pointer, members = np.zeros(groups + 2, np.int64), np.empty(len(keys), np.int64)
    for key in keys:
        pointer[key + 2] += 1
    for key in range(groups):
        pointer[key + 2] += pointer[key + 1]
    for place, key in enumerate(keys):
        members[pointer[key + 1]] = place
        pointer[key + 1] += 1
    return pointer[:-1], members


@jit
def heights(nodes: int, source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """The longest path that ends at each node; -1 where a cycle feeds it."""
    waiting, height, queue = np.zeros(nodes, np.int64), np.zeros(nodes, np.int64), np.empty(nodes, np.int64)
    for node in target:
        waiting[node] += 1
    pointer, outgoing = group(source, nodes)
    head = tail = 0
    for node in range(nodes):
        if waiting[node] == 0:
            queue[tail] = node
            tail += 1
    while head < tail:
        node = queue[head]
        head += 1
        for at in range(pointer[node], pointer[node + 1]):
            above = target[outgoing[at]]
            waiting[above] -= 1
            if waiting[above] == 0:  # the queue is in order of height, so this source is the highest
                height[above], queue[tail] = height[node] + 1, above
                tail += 1
    for node in range(nodes):
        if waiting[node]:
            height[node] = -1
    return height
