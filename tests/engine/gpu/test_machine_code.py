"""Compiles kernels for the A100 and the H100, which needs no GPU.

Each takes seconds, so all cells but one get only their forward kernels, unless ROOTWARD_EVERY_KERNEL is set.
"""

import os
from itertools import product

import pytest
import torch
from triton.backends.compiler import GPUTarget

from rootward.engine.backends.gpu import runtime
from rootward.engine.operations import POINTWISE
from tests.engine.gpu.built_in import CELLS, outcome

pytestmark = pytest.mark.skipif(torch.cuda.is_available(), reason="the other tests run machine code")

SHARED = {80: 163 * 1024, 90: 227 * 1024}  # bytes
EVERY = "ROOTWARD_EVERY_KERNEL" in os.environ


def check_compiles(source, capability):
    kernel = runtime.build(source, GPUTarget("cuda", capability, 32))
    assert kernel.asm["cubin"].startswith(b"\x7fELF") and kernel.metadata.shared <= SHARED[capability]


@pytest.mark.parametrize("name", CELLS)
def test_built_in_cell(name, on_cpu, monkeypatch):
    sources = set()
    monkeypatch.setattr(runtime, "launcher", lambda source, _: sources.add(source) or (lambda *_: None))
    monkeypatch.setattr(torch, "empty", torch.zeros)
    with torch.set_grad_enabled(EVERY or name == "Elman"):
        outcome(name, "cpu")
    assert sources
    for source, capability in product(sources, SHARED):
        check_compiles(source, capability)


@pytest.mark.parametrize("capability", SHARED)
def test_every_operation(capability):
    lines = ["def kernel(buffer0):", "    at = buffer0 + tl.arange(0, 256)[None, :]", "    x = tl.load(at)"]
    lines += [f"    x = {row.gpu.format('x', 'tl.load(at + 256)', 'tl.load(at + 512)')}" for row in POINTWISE.values()]
    check_compiles("\n".join([*lines, "    tl.store(at, x)", ""]), capability)
