"""Working memory for kernels. Fresh pages cost a fault each, so large blocks are used again."""

import threading
import weakref
from collections import deque

import numpy as np
import torch
from torch import Tensor

_POOLED = range(2**18, 2**27)  # floats. Less is cheap to get anew, and more is too much to sit on

_lock = threading.Lock()
_pool: deque[np.ndarray] = deque(maxlen=8)


def borrow(floats: int) -> Tensor:
    """Uninitialised floats that start on a cache line. They return to the pool when the tensor is freed."""
    if floats not in _POOLED:
        return torch.empty(floats, dtype=torch.float32, device="cpu")
    with _lock:
        for _ in range(len(_pool)):
            if floats <= len(block := _pool.pop()) <= 4 * floats:
                break
            _pool.appendleft(block)
        else:
            for _ in range(len(_pool)):  # batches have outgrown those that are nearly large enough
                if not floats // 2 < len(block := _pool.pop()) < floats:
                    _pool.appendleft(block)
            block = np.empty(floats * 5 // 4 + 16, np.float32)  # NumPy asks for huge pages
            block = block[-block.ctypes.data % 64 // 4 :]
    lent = block[:floats]
    weakref.finalize(lent, _pool.append, block)
    return torch.from_numpy(lent)
