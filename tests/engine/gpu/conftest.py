from functools import partial

import pytest
import torch

from rootward.engine.backends import compiled

pytest.importorskip("triton")


@pytest.fixture
def on_cpu(monkeypatch):
    """Makes cells on the CPU take the GPU backend, with three programs. The test must supply `runtime.launcher`."""
    from rootward.engine.backends.gpu import runtime
    from tests.engine.gpu.interpreter import PROGRAMS

    kernel = partial(runtime.Kernel, precision="float32", device=torch.device("cpu"))
    monkeypatch.setattr(compiled, "_kernel_maker", lambda _: lambda plan, _: kernel(plan))
    monkeypatch.setitem(compiled._LARGEST_TABLE, "cpu", compiled._LARGEST_TABLE["cuda"])
    monkeypatch.setattr(runtime, "limits", lambda _: (PROGRAMS, 160 * 1024))


@pytest.fixture
def device(monkeypatch, request):
    """The GPU or, without one, the CPU with Triton's interpreter. Fails the test if no Triton kernel ran."""
    from rootward.engine.backends.gpu import runtime
    from tests.engine.gpu import interpreter

    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    real, empty, launched = runtime.launcher if device.type == "cuda" else interpreter.launcher, torch.empty, []

    def launcher(*arguments):
        launched.append(arguments)
        return real(*arguments)

    def poisoned(*arguments, **options):
        """All ones is NaN as a float32, so a read of what nothing wrote shows."""
        tensor = empty(*arguments, **options)
        return tensor.fill_(torch.nan if tensor.is_floating_point() else -1)

    monkeypatch.setattr(runtime, "launcher", launcher)
    monkeypatch.setattr(torch, "empty", poisoned)
    if device.type == "cpu":
        request.getfixturevalue("on_cpu")
    yield device
    assert launched
