"""The sizes of tiles and blocks, and the limits at which a kernel changes from one way of working to another."""

from typing import NamedTuple


class Tile(NamedTuple):
    """Of a product. Each of `splits` warps takes its own run of `depth` terms."""

    rows: int
    columns: int
    depth: int
    splits: int = 1


WARPS = 8
SIDE = 16  # the shortest side of a tile that tensor cores take

LEVEL_BLOCK, FLAT_BLOCK = SIDE, 32  # rows that one program takes through a stage, in the recursion and outside it
LIGHT_WEIGHTS, LIGHT_WIDTH = 20_000, 512  # the most floats of weights, and the widest step, of such a stage

COLUMNS = 64  # of a loop's tile
ELEMENTS, CHEAP_ELEMENTS = 1024, 4096  # in all; a loop with little arithmetic needs more loads in flight
LEVEL_ROWS = 16  # of a loop's tile, in a block of a level
FEW_ORIGINS, ORIGINS_A_TURN = 16, 2  # a row with more than a few is a hub

IN_BLOCK = Tile(32, 128, 64)
LIGHT = Tile(32, 64, 128)
SHALLOW = Tile(SIDE, 64, 128)
DEEP = Tile(SIDE, SIDE, 32, WARPS)
LARGE = Tile(128, 64, 32)
SHALLOW_ROUNDS, DEEP_ROUNDS = 2, 6  # with more such tiles than this for each program, large ones are used
LARGE_OUTER, SMALL_OUTER = Tile(128, 64, 32), Tile(32, 64, 64)
AHEAD = 2  # turns of a product's loop whose loads are in flight
