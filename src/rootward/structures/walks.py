"""Searches over a graph, compiled with Numba. Callers pass indices that are already checked."""

import numpy as np

from rootward.structures.levels import group, jit


@jit
def breadth_first(
    nodes: int, near: np.ndarray, far: np.ndarray, starts: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Follow edges from `near` to `far`, from each start in turn that no earlier one has reached.

    Returns each node's start, its distance from that, and the edge that reached it; -1 where there is none.
    """
    pointer, outgoing = group(near, nodes)
    origin, distance, edge = np.full(nodes, -1), np.full(nodes, -1), np.full(nodes, -1)
    queue, head, tail = np.empty(nodes, np.int64), 0, 0
    for start in starts:
        if origin[start] < 0:
            origin[start], distance[start], queue[tail] = start, 0, start
            tail += 1
        while head < tail:
            node = queue[head]
            head += 1
            for at in outgoing[pointer[node] : pointer[node + 1]]:
                if origin[far[at]] < 0:
                    origin[far[at]], distance[far[at]], edge[far[at]] = start, distance[node] + 1, at
                    queue[tail] = far[at]
                    tail += 1
    return origin, distance, edge


@jit
def back_edges(nodes: int, near: np.ndarray, far: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """The edges by which a depth-first search returns to a node on its own path. Without them there is no cycle."""
    pointer, outgoing = group(near, nodes)
    following, stack = pointer[:-1].copy(), np.empty(nodes, np.int64)
    seen, on_path, back = np.zeros(nodes, np.bool_), np.zeros(nodes, np.bool_), np.zeros(len(near), np.bool_)
    for start in starts:
        if seen[start]:
            continue
        stack[0], top, seen[start], on_path[start] = start, 0, True, True
        while top >= 0:
            node = stack[top]
            if following[node] == pointer[node + 1]:
                on_path[node] = False
                top -= 1
                continue
            at = outgoing[following[node]]
            following[node] += 1
            back[at] = on_path[far[at]]
            if not seen[far[at]]:
                top += 1
                stack[top], seen[far[at]], on_path[far[at]] = far[at], True, True
    return back


@jit
def cones(
    nodes: int, child: np.ndarray, parent: np.ndarray, tops: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """All that lies below each top, parents first: the counts, the ends, and the nodes and edges that were copied."""
    pointer, incoming = group(parent, nodes)
    counts, last_seen, local = np.zeros((len(tops), 2), np.int64), np.full(nodes, -1), np.empty(nodes, np.int64)
    members, edges, ends = [0][:0], [0][:0], [0][:0]
    for number, top in enumerate(tops):
        first, first_edge, stack = len(members), len(edges), [top]
        while stack:
            node = stack.pop()
            if last_seen[node] != number:
                last_seen[node], local[node] = number, len(members) - first
                members.append(node)
                for at in range(pointer[node + 1] - 1, pointer[node] - 1, -1):
                    stack.append(child[incoming[at]])
        for member in range(first, len(members)):
            for edge in incoming[pointer[members[member]] : pointer[members[member] + 1]]:
                edges.append(edge)
                ends.append(local[child[edge]])
                ends.append(member - first)
        counts[number, 0], counts[number, 1] = len(members) - first, len(edges) - first_edge
    return counts, np.array(ends).reshape(-1, 2), np.array(members), np.array(edges)
