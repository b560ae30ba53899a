"""Orders stores into the plan that a kernel follows.

A plan is a list of *stages*. A stage takes a block of rows of one space, with the edges that they own, through its
*steps*: products and fused loops. Blocks are independent, except in the one recursive stage, whose levels go in order.
Stages of one *phase* are independent too, and a phase starts when the one before has ended.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from rootward.engine.ir import Value, home_of, listing, ordered
from rootward.engine.operations import POINTWISE
from rootward.engine.passes.storage import Buffer, Storage, Store
from rootward.engine.spaces import EDGE, ROW, Link, Space

# How far from its own element a store reads: the same one, its block, any row, or a row on an earlier level.
SAME, BLOCK, ANY, CARRIED = range(4)


class Step(NamedTuple):
    """Stores of one operation, space and width: a product, or a loop that computes them all in order."""

    operation: str
    space: Space
    width: int
    stores: list[Store]


class Stage(NamedTuple):
    phase: int
    space: Space
    recursive: bool
    steps: list[Step]


@dataclass
class Plan:
    """A kernel, for any compiled backend.

    After the stages, the gradient of each matrix is the sum of its `outers`. A backward plan visits levels from the
    top, and its buffers continue those of its `forward` plan, from number `inherited` on.
    """

    storage: Storage
    stages: list[Stage]
    outers: dict[Value, list[Value]]
    forward: Plan | None
    inherited: int
    used: set[Buffer]
    local: set[Buffer]  # each row is written and read within one block of one stage
    kept: Container[Buffer] = ()

    @property
    def backward(self) -> bool:
        return self.forward is not None

    def shrink(self, kept: Container[Buffer] = ()) -> None:
        """Give local buffers only a block of rows, unless a backward plan needs them `kept`."""
        self.kept = kept
        for buffer in self.local:
            if buffer not in kept and buffer.space not in (EDGE, ROW):
                buffer.role = "block"

    @property
    def tensors(self) -> list[Buffer]:
        """The buffers that a call passes as tensors, in order."""
        return [
            buffer for buffer in self.storage.buffers if buffer.role in ("argument", "result") and buffer in self.used
        ]

    @property
    def inverted(self) -> set[Link]:
        """The links whose inverse the schedule must hold."""
        sums = [store.value.attribute for store in self.storage.stores if store.operation in ("sum", "max")]
        return {link for link in sums if not link.is_target}


def reads(storage: Storage, root: Value, computed: bool) -> Iterator[tuple[Value, int]]:
    """The values in memory that `root` comes from, each with its distance. With `computed`, not `root` itself."""
    stack, seen = [(root, SAME, computed)], set()
    while stack:
        value, distance, inside = entry = stack.pop()
        if entry in seen:
            continue
        seen.add(entry)
        if value.operation == "carry":
            distance = CARRIED
        if value in storage.places and not inside:
            yield value, distance
        elif value.operation in ("product", "outer"):
            sliced = [x.arguments[0] if x.operation == "view" and x.attribute.is_slice else x for x in value.arguments]
            yield from ((operand, BLOCK) for operand in sliced if operand in storage.places)
        else:
            if value.operation not in POINTWISE:
                crosses = isinstance(value.attribute, Link) and not value.attribute.is_target
                distance = max(distance, ANY if crosses else BLOCK)
            stack += [(each, distance, False) for each in ([value.definition] if value.definition else value.arguments)]


def inlined(storage: Storage, step: Step) -> list[Value]:
    """The values that a loop computes."""
    memory = storage.places.keys() - {store.value for store in step.stores if store.home}
    return [value for value in ordered([store.value for store in step.stores], memory) if value not in memory]


def cost(values: Sequence[Value]) -> int:
    """Roughly, the vector instructions that compute one vector of each."""
    others = {"constant": 0, "noise": 12}
    return sum(POINTWISE[x.operation].cost if x.operation in POINTWISE else others.get(x.operation, 1) for x in values)


def plan(
    arguments: Sequence[Value],
    results: Sequence[Value],
    outers: Mapping[Value, list[Value]],
    forward: Plan | None = None,
) -> Plan:
    """Plan a kernel that reads `arguments`, and whatever `forward` stored, and writes `results` and `outers`."""
    terms = [outer for group in outers.values() for outer in group]
    storage = Storage(arguments, results, terms, forward.storage if forward else None)
    home = home_of([*storage.values, *storage.places])
    read = {store: list(reads(storage, store.value, store.home)) for store in storage.stores}
    needs = {
        store: [
            (other, far if other.value is value and other.home else max(far, BLOCK))
            for value, far in pairs
            for other in storage.filling(value)
        ]
        for store, pairs in read.items()
    }
    domain = {store: home if store.value.space == EDGE else store.value.space for store in storage.stores}
    core = _core(needs, domain, home)
    phase = _phases(needs, domain, core)

    members: dict[tuple[int, Space, bool], list[Store]] = defaultdict(list)
    for store in storage.stores:
        members[phase[store], domain[store], store in core].append(store)
    stages = [Stage(*key, _steps(members[key], needs)) for key in sorted(members)]

    stage_of = {store: key for key, stores in members.items() for store in stores}
    users: dict[Buffer, set[Any]] = defaultdict(set)
    for store, pairs in read.items():
        users[store.place.buffer].add(stage_of[store])
        for value, distance in pairs:
            users[storage.places[value].buffer].add(stage_of[store] if distance <= BLOCK else None)
    for outer in terms:
        for value, _ in reads(storage, outer, True):
            users[storage.places[value].buffer].add(None)
    inherited = len(forward.storage.buffers) if forward else 0
    local = {buffer for buffer in storage.buffers[inherited:] if buffer.role == "work" and len(users[buffer]) == 1}
    used = {*users, *storage.gradients.values()}
    return Plan(storage, stages, dict(outers), forward, inherited, used, local)


Needs = dict[Store, list[tuple[Store, int]]]


def _closure(start: set[Store], following: Mapping[Store, list[Store]]) -> set[Store]:
    found, stack = set(start), list(start)
    while stack:
        fresh = set(following[stack.pop()]) - found
        found |= fresh
        stack += fresh
    return found


def _core(needs: Needs, domain: Mapping[Store, Space], home: Space) -> set[Store]:
    """What lies between two carried reads, and the cheap work after it that is best done while the rows are at hand."""
    carried = [(store, other) for store, pairs in needs.items() for other, far in pairs if far == CARRIED]
    before = {store: [other for other, _ in pairs] for store, pairs in needs.items()}
    after: dict[Store, list[Store]] = defaultdict(list)
    for store, others in before.items():
        for other in others:
            after[other].append(store)
    downstream = _closure({store for store, _ in carried}, after)
    core = downstream & _closure({other for _, other in carried}, before)
    late = _closure(core, after)
    for store, pairs in needs.items():
        is_ready = all(other not in late or (other in core and far != ANY) for other, far in pairs)
        if is_ready and store in late and domain[store] == home and store.operation != "product":
            core.add(store)
    return core


def _phases(needs: Needs, domain: Mapping[Store, Space], core: set[Store]) -> dict[Store, int]:
    phase, changed = dict.fromkeys(needs, 0), True
    while changed:
        previous = dict(phase)
        for store, pairs in needs.items():
            for other, far in pairs:
                inside = (store in core) + (other in core)
                together = inside == 2 or (inside == 0 and far <= BLOCK and domain[store] == domain[other])
                phase[store] = max(phase[store], phase[other] + (not together))
        phase |= dict.fromkeys(core, max((phase[store] for store in core), default=0))
        changed = phase != previous
    return phase


def _steps(stores: list[Store], needs: Needs) -> list[Step]:
    """Each store as early as it can be; those that are then alike share a loop."""
    depth, changed = dict.fromkeys(stores, 0), True
    while changed:
        previous = dict(depth)
        for store in stores:
            for other, far in needs[store]:
                if other in depth and far != CARRIED:
                    fuses = far == SAME and store.operation == other.operation == "pointwise"
                    depth[store] = max(depth[store], depth[other] + (not fuses))
        changed = depth != previous
    steps: dict[Any, Step] = {}
    for store in sorted(stores, key=depth.__getitem__):
        value, operation = store.value, store.operation
        detail = None if operation == "pointwise" else value if operation == "product" else value.attribute
        key = depth[store], operation, value.space, value.width, detail
        steps.setdefault(key, Step(operation, value.space, value.width, [])).stores.append(store)
    return list(steps.values())


def show(plan: Plan) -> str:
    """The graph of a plan and then its stages. Two plans with the same text compile to the same kernel."""
    storage = plan.storage
    roots = [*(store.value for store in storage.stores), *(outer for group in plan.outers.values() for outer in group)]
    outside = {
        value for value in storage.places if value not in storage.writers and value.definition not in storage.writers
    }
    graph, names = listing(roots, outside)
    lines = [graph, "memory:"]
    for buffer in storage.buffers:
        held = [f"{names[x]} at {at.column}" for x, at in storage.places.items() if at.buffer is buffer and x in names]
        lines.append(f"  #{buffer.number} {buffer.role} {buffer.space.name}[{buffer.width}] {', '.join(held)}".rstrip())
    for stage in plan.stages:
        order = (", level by level" + " from the top" * plan.backward) * stage.recursive
        lines.append(f"phase {stage.phase}, on each {stage.space.name}{order}:")
        for step in stage.steps:
            stores = [
                f"{names[s.value]} -> #{s.place.buffer.number}[{s.layout._replace(offset=s.place.column)}]"
                for s in step.stores
            ]
            lines.append(f"  {step.operation} on {step.space.name}[{step.width}]: {', '.join(stores)}")
    for matrix, group in plan.outers.items():
        lines.append(f"last, #{storage.gradients[matrix].number} = {' + '.join(names[outer] for outer in group)}")
    return "\n".join(lines)
