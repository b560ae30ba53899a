"""Kernels for NVIDIA GPUs, through Triton. Nothing imports Triton until a kernel is made."""

from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import Any

import torch


def precision() -> str:
    """What PyTorch would round the factors of a product to just now."""
    if torch.is_autocast_enabled("cuda"):
        return str(torch.get_autocast_dtype("cuda")).removeprefix("torch.")
    return "tf32" if torch.backends.cuda.matmul.fp32_precision == "tf32" else "float32"


def maker(device: torch.device) -> Callable[..., Any] | None:
    """What makes a kernel from a plan and a precision; None if Triton is missing or does not support the device."""
    is_nvidia = device.type == "cuda" and torch.version.hip is None
    if not is_nvidia or torch.cuda.get_device_capability(device) < (8, 0) or find_spec("triton") is None:
        return None
    from rootward.engine.backends.gpu.runtime import Kernel

    return partial(Kernel, device=device)
