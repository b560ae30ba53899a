"""The work that the planner expects of each operator itself.

A plan's costs include those of the operators below, and are for one run of an operator in one process. Times follow
an operator's own cost and rows over all its runs much more closely, above all on queries of a new shape.
"""

from __future__ import annotations

from operator import mul
from typing import Any

NAMES = ("Own Cost", "Input Rows", "Output Rows", "Plan Loops", "Processes")
_READ = ("Node Type", "Parent Relationship", "Total Cost", "Plan Rows", "Workers Planned")


def work(planned: dict[str, Any], parents: list[int]) -> list[list[float]]:
    """A list for each of `NAMES`, from the planner's columns. Parents come first, and a root's parent is -1."""
    kinds, sides, costs, rows, workers = (planned[name].tolist() for name in _READ)
    own, inputs, loops, processes = costs.copy(), [0.0] * len(rows), [1.0] * len(rows), [1.0] * len(rows)
    outer_rows: dict[int, float] = {}
    for node, parent in enumerate(parents):
        if parent < 0:
            continue
        above, side, runs = kinds[parent], sides[node], 1.0
        if side == "Outer":
            outer_rows[parent] = rows[node]
        elif side == "Inner" and above == "Nested Loop":
            runs = max(outer_rows.get(parent, 1.0), 1.0)
        loops[node] = 1.0 if above == "Materialize" else loops[parent] * runs
        processes[node] = workers[parent] + 1 if workers[parent] >= 0 else processes[parent]
        own[parent] -= costs[node] * runs
        inputs[parent] += rows[node] * runs
    own = [max(cost, 0.0) for cost in own]
    return [*(list(map(mul, each, loops)) for each in (own, inputs, rows)), loops, processes]
