"""Random numbers that depend on a seed alone: not on earlier steps, nor on other threads."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

_generators_in_use = threading.RLock()  # PyTorch's generators belong to the whole process


@contextmanager
def seeded(seed: int, device: torch.device | None = None) -> Iterator[None]:
    """Seed PyTorch for this block, on the host and on a GPU, and leave its generators as they were."""
    generators = [torch.default_generator]
    if device is not None and device.type == "cuda":
        generators.append(torch.cuda.default_generators[device.index])
    with _generators_in_use:
        states = [generator.get_state() for generator in generators]
        try:
            for generator in generators:
                generator.manual_seed(seed)
            yield
        finally:
            for generator, state in zip(generators, states, strict=True):
                generator.set_state(state)


def derived(seed: int, *path: int) -> int:
    """Another seed, unrelated to those of other paths."""
    return int(np.random.SeedSequence(seed, spawn_key=path).generate_state(1)[0])
