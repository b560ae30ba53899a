"""From one row per node to one row per structure, differentiably."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from rootward.errors import DataError, StructureError

if TYPE_CHECKING:
    from rootward.structures.structures import Structures


def pool(structures: Structures, values: Any, how: str, by: Any) -> Any:
    if how not in ("root", "mean", "sum", "max"):
        raise DataError(f'pool by "root", "mean", "sum" or "max", not {how!r}.')
    if not isinstance(values, torch.Tensor):
        return pool(structures, torch.tensor(np.asarray(values)), how, by).numpy()
    if values.shape[:1] != (structures.num_nodes,):
        raise DataError(f"pool needs {structures.num_nodes} rows, one per node, but got shape {tuple(values.shape)}.")

    members, groups, count = None, structures.owner, len(structures)
    if by is not None:
        groups, count = _groups(structures, np.asarray(by.cpu() if isinstance(by, torch.Tensor) else by))
        members = np.flatnonzero(groups >= 0)
    if how == "root":
        members = structures.roots if by is None else _tops(structures, groups)
    if members is not None:
        values, groups = values.index_select(0, torch.tensor(members, device=values.device)), groups[members]
    sizes = np.bincount(groups, minlength=count)
    if how == "root":
        if not sizes.all():
            what = "structure" if by is None else "group"
            raise StructureError(f'{what} {sizes.argmin()} has no root. Pool by "mean", "sum" or "max".')
        if by is None and len(groups) == count:
            return values

    index, column = torch.tensor(groups, device=values.device), (-1,) + (1,) * (values.ndim - 1)
    zeros = values.new_zeros(count, *values.shape[1:])
    if how == "max":
        # Start from below: PyTorch would share the gradient with a starting zero that ties.
        lowest = -torch.inf if values.is_floating_point() else 0
        start = zeros.masked_fill(torch.tensor(sizes > 0, device=values.device).view(column), lowest)
        return start.scatter_reduce(0, index.view(column).expand_as(values), values, "amax", include_self=False)
    total = zeros.index_add(0, index, values)
    return total if how == "sum" else total / torch.tensor(np.maximum(sizes, 1), device=values.device).view(column)


def _groups(structures: Structures, by: np.ndarray) -> tuple[np.ndarray, int]:
    """Number the distinct (structure, value) pairs; -1 where the value is negative."""
    if by.shape != (structures.num_nodes,) or by.dtype.kind not in "iu":
        raise DataError(f"`by` needs {structures.num_nodes} integers, one per node, but has {by.shape} of {by.dtype}.")
    kept, groups = by >= 0, np.full(len(by), -1)
    ranks = np.unique(by[kept], return_inverse=True)[1]
    distinct, groups[kept] = np.unique(structures.owner[kept] * len(by) + ranks, return_inverse=True)
    return groups, len(distinct)


def _tops(structures: Structures, groups: np.ndarray) -> np.ndarray:
    """The nodes that have no parent in their own group."""
    top = groups >= 0
    top[structures.child[groups[structures.child] == groups[structures.parent]]] = False
    return np.flatnonzero(top)
