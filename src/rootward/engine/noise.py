"""Dropout's random numbers: a hash of the seed, the draw, the node and the element, the same in every backend."""

from typing import Any

_STEP, _FIRST, _SECOND = 0x1E3779B9, 0x21F0AAAD, 0x735A2D97  # odd and below 2**31, so products fit in an int64
WORD = 0xFFFFFFFF
SCALE = 2.0**-24


def _mixed(x: Any) -> Any:
    x = (x ^ x >> 16) * _FIRST & WORD
    x = (x ^ x >> 15) * _SECOND & WORD
    return x ^ x >> 15


def bits(seed: Any, draw: int, node: Any, element: Any) -> Any:
    """24 random bits. The arguments are anything with arithmetic on int64 or on unsigned 32-bit integers."""
    key = _mixed(_mixed(seed + draw * _STEP % 2**31 & WORD) + node & WORD)
    return _mixed((element & WORD) * _STEP + key & WORD) >> 8
