"""Ties the recursion: what a parent reads of a child is defined by what leaves and branches return."""

from __future__ import annotations

from dataclasses import dataclass

from rootward.engine import spaces
from rootward.engine.builder import ROW_WISE, Builder
from rootward.engine.ir import Value, ordered
from rootward.engine.passes.hoist import Distinct, Hoister
from rootward.engine.spaces import BRANCH, LEAF, NODE, OUTPUT, ROW, Space
from rootward.engine.tracing.trace import Trace


@dataclass
class Graph:
    """A whole fold or step: its outputs, and the integers that the schedule must check and link."""

    outputs: dict[str, Value]
    distinct: list[Distinct]


def tie(trace: Trace) -> Graph:
    outputs = trace.results.get(NODE) or _outputs(trace)
    first, moved = Hoister(), dict[Value, Value]()

    def hoisted(value: Value) -> Value:
        return first.rebuild(value, moved, {}, lambda _: None)

    distinct: dict[Value, Distinct] = {}
    builder, made = Hoister(distinct), dict[Value, Value]()
    sides: dict[Space, dict[Value, Value]] = {LEAF: {}, BRANCH: {}}
    carries: list[tuple[Value, Value]] = []

    def tied(value: Value) -> Value:
        return builder.rebuild(value, made, {}, sent)

    def sent(value: Value) -> Value | None:
        """Each expression of one child is computed where the child is, and kept on its row."""
        if value.space != ROW or value.operation in ("view", "join"):
            return None
        if not any(each.operation == "state" for each in ordered([value])):
            return joined(value)
        carries.append((builder.make("carry", (), len(carries), ROW, value.width), value))
        return carries[-1][0]

    def joined(message: Value) -> Value:
        return builder.make("join", [at(side, message) for side in sides], None, ROW, message.width)

    def at(side: Space, message: Value) -> Value:
        def own(value: Value) -> Value | None:
            if value.operation == "state":
                return tied(hoisted(trace.results[side][value.attribute]))
            return (
                builder.gather(tied(value.arguments[0]), spaces.TO_SENDER[side])
                if value.operation == "gather"
                else None
            )

        return builder.rebuild(message, sides[side], {ROW: side}, own)

    outputs = {name: tied(hoisted(value)) for name, value in outputs.items()}
    for carry, message in carries:  # grows as definitions read further carries
        carry.definition = joined(message)
    return Graph(outputs, list(distinct.values()))


def _outputs(trace: Trace) -> dict[str, Value]:
    """What leaves and branches do alike after their states is done once, and only at the nodes asked for."""
    builder, leaves, branches = Builder(), trace.results[LEAF], trace.results[BRANCH]
    recursive = set(ordered(side[name] for side in (leaves, branches) for name in trace.states))
    made: dict[tuple[Value, Value], Value] = {}

    def unified(leaf: Value, branch: Value) -> Value:
        if (leaf, branch) not in made:
            made[leaf, branch] = leaf if leaf is branch else merged(leaf, branch)
        return made[leaf, branch]

    def merged(leaf: Value, branch: Value) -> Value:
        if _alike(leaf, branch):
            if leaf.operation == "gather":
                return builder.gather(leaf.arguments[0], spaces.TO_NODE[OUTPUT])
            if leaf.uniform or recursive.isdisjoint((leaf, branch)):
                return builder.remake(branch, list(map(unified, leaf.arguments, branch.arguments)), OUTPUT)
        return builder.gather(builder.make("join", [leaf, branch], None, ROW, leaf.width), spaces.TO_ROW)

    return {name: unified(leaves[name], branches[name]) for name in trace.forms}


def _alike(leaf: Value, branch: Value) -> bool:
    """Whether two values apply one operation to arguments of the same widths and to the same parameters."""
    if (leaf.operation, leaf.width, len(leaf.arguments)) != (branch.operation, branch.width, len(branch.arguments)):
        return False
    if leaf.operation == "gather":
        return leaf.arguments == branch.arguments
    if (
        leaf.operation not in (*ROW_WISE, "constant", "broadcast", "noise", "call")
        or leaf.attribute != branch.attribute
    ):
        return False
    pairs = zip(leaf.arguments, branch.arguments, strict=True)
    return all(a is b or (a in leaf.operands and b in branch.operands and a.width == b.width) for a, b in pairs)
