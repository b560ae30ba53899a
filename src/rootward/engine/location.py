"""Finds the user's line, for errors and warnings."""

import linecache
import os
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from types import FrameType

import torch

from rootward.errors import CellError, RootwardError

_LIBRARIES = tuple(os.path.dirname(path) + os.sep for path in (torch.__file__, __file__))


class Untraceable(CellError):
    """The cell is valid, but only the reference backend can run it."""


def is_users(frame: FrameType) -> bool:
    path = frame.f_code.co_filename
    return not path.startswith(_LIBRARIES) and not path.endswith("contextlib.py")


def users_line(frames: Iterable[tuple[FrameType, int]]) -> str:
    """The first of the frames that is the user's: its place, and on a second line its code."""
    for frame, number in frames:
        if is_users(frame):
            path = frame.f_code.co_filename
            code = linecache.getline(path, number).strip()
            return f"{os.path.basename(path)}, line {number}, in {frame.f_code.co_qualname}\n{code}"
    return ""


def located(line: str, problem: str, remedy: str = "") -> str:
    place, _, code = line.partition("\n")
    return "\n".join(filter(None, [f"{place}: {problem}" if place else problem, code and "    " + code, remedy]))


@contextmanager
def locating(remedy: str) -> Iterator[None]:
    """Turn what a cell raises into a `CellError` at the user's line."""
    try:
        yield
    except Untraceable:
        raise
    except (RuntimeError, IndexError, TypeError, ValueError) as error:
        line = users_line(reversed(list(traceback.walk_tb(error.__traceback__))))
        raise CellError(located(line, str(error), "" if isinstance(error, RootwardError) else remedy)) from error


def shapes(**tables: dict[str, torch.Tensor]) -> str:
    """The remedy for a cell that fails: what it was given."""
    given = [
        f"{role}.{name} {tuple(tensor.shape)} {str(tensor.dtype).removeprefix('torch.')}"
        for role, table in tables.items()
        for name, tensor in table.items()
    ]
    return f"Check the cell's sizes against what it was given: {', '.join(given) or 'no inputs'}."
