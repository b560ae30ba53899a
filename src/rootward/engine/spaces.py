"""Index spaces, the links between them, and where a schedule keeps each.

A schedule is one int64 array, the *tape*, so that it reaches a kernel or a device as one pointer. It opens with a
directory: `tape[2 * slot]` is where the array of that slot starts, and `tape[2 * slot + 1]` is its length.
"""

from typing import NamedTuple

# Slot 0 holds the length of the tape in use, and then the most children that any node has.
NUMBERS, GIVEN_EDGES, ROW_NODES, NODE_ROWS, ROOTS, LEVELS, COUNTS, POSITIONS, SLOTS = range(1, 10)
LEAF_NODES, BRANCH_NODES, SOURCES, TARGETS, EDGE_ORIGINS, OUTPUT_ROWS, OUTPUT_NODES = range(10, 31, 3)
LEAF_SENDERS, BRANCH_SENDERS, FIRST_FREE = range(31, 40, 3)
UNBOUNDED = 2**62  # as the bound of an integer: it may be anything
SMALL = (COUNTS, POSITIONS, SLOTS)  # integers that a float holds exactly


class Space(NamedTuple):
    """A set of rows, numbered from 0. It has as many as the array in `slot` is long."""

    name: str
    slot: int


PARAMETER = Space("parameter", -1)
NODE = Space("node", NUMBERS)  # in the user's order
GIVEN_EDGE = Space("given edge", GIVEN_EDGES)  # in the user's order
ROW = Space("row", ROW_NODES)  # the leaves, then the branches; equal subtrees may share one
LEAF = Space("leaf", LEAF_NODES)
BRANCH = Space("branch", BRANCH_NODES)  # ordered by level; LEVELS holds the boundaries
EDGE = Space("edge", SOURCES)  # grouped by the node that they feed
OUTPUT = Space("output", OUTPUT_ROWS)  # the nodes that the user asked for


class Link(NamedTuple):
    """A map from each row of `origin` to a row of `destination`.

    The array in `slot` is the map. The next two slots hold its inverse: the origins of destination `d` are
    `members[pointer[d] : pointer[d + 1]]`.
    """

    name: str
    slot: int
    origin: Space
    destination: Space

    @property
    def pointer(self) -> int:
        return self.slot + 1

    @property
    def members(self) -> int:
        return self.slot + 2

    @property
    def is_target(self) -> bool:
        """The one link that keeps order: a range of nodes owns a range of edges, and `members` is left out."""
        return self.slot == TARGETS


TO_NODE = {
    space: Link("node", slot, space, NODE)
    for space, slot in {ROW: ROW_NODES, LEAF: LEAF_NODES, BRANCH: BRANCH_NODES, OUTPUT: OUTPUT_NODES}.items()
}
# As TO_NODE, but a root goes to some node that is a child: its own inputs may be missing, since no parent reads them.
TO_SENDER = {LEAF: Link("sender", LEAF_SENDERS, LEAF, NODE), BRANCH: Link("sender", BRANCH_SENDERS, BRANCH, NODE)}
TO_GIVEN_EDGE = Link("given", EDGE_ORIGINS, EDGE, GIVEN_EDGE)
TO_ROW = Link("row", OUTPUT_ROWS, OUTPUT, ROW)


def source(destination: Space) -> Link:
    return Link("source", SOURCES, EDGE, destination)


def target(destination: Space) -> Link:
    return Link("target", TARGETS, EDGE, destination)


def distinct(number: int, origin: Space) -> Link:
    """The link to the distinct values of an integer. The values themselves are in the slot of its destination."""
    slot = FIRST_FREE + 5 * number
    return Link("distinct", slot, origin, Space(f"distinct{number}", slot + 3))


def integer_input(number: int) -> int:
    """The slot of an input that is one integer for each node or edge."""
    return FIRST_FREE + 5 * number + 4
