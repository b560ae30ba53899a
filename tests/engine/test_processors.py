"""Kernels for each kind of processor: run where this one can, and otherwise compiled."""

import os
import sys
import threading

import pytest
import torch

import rootward as rw
from rootward.engine.backends.cpu import library, machine, runtime, threads
from rootward.engine.backends.cpu.machine import Target
from rootward.engine.backends.cpu.render import Renderer
from tests.engine.guard_zones import guard_zones
from tests.engine.language import CASES

X86 = "x86_64-unknown-linux-gnu"
# Each with the features that it needs, its lanes, and what its multiplications look like.
TARGETS = {
    "SSE2": (Target(X86, "x86-64", "+sse2"), 4, ("mulps", "%xmm")),
    "AVX2": (Target(X86, "x86-64", "+avx2,+fma"), 8, ("vfmadd231ps", "%ymm")),
    "AVX-512": (Target(X86, "x86-64", "+avx512f,+avx512vl,+avx2,+fma"), 16, ("vfmadd231ps", "%zmm")),
    "NEON": (Target("aarch64-unknown-linux-gnu", "generic", "+neon"), 4, ("fmla", ".4s")),
}


@pytest.mark.parametrize("name", TARGETS)
def test_code_is_generated(name, monkeypatch):
    (target, lanes, spelling), plans, build = TARGETS[name], [], runtime.Kernel.__init__
    monkeypatch.setattr(runtime, "_kernels", {})
    monkeypatch.setattr(runtime.Kernel, "__init__", lambda self, *both: plans.append(both[0]) or build(self, *both))
    rw.testing.check_cell(rw.cells.ChildSumLSTM(5, 33), backends=["compiled"])
    assert target.lanes == lanes and len(plans) == 2
    shared = library.Library(1, 2, 3, 4)
    for module in library.write(target), *(Renderer(plan, target, shared).module for plan in plans):
        text = machine.emit(module, target, "assembly")
        assert spelling[1] in text and spelling[0].replace("231ps", "") in text


@pytest.mark.parametrize("name", TARGETS)
def test_code_runs(name, monkeypatch):
    target, host = TARGETS[name][0], machine.host()
    if not set(target.features.split(",")) <= set(host.features.split(",")):
        pytest.skip(f"this processor lacks {name}")
    monkeypatch.setattr(machine, "host", lambda: target._replace(triple=host.triple))
    with guard_zones():
        rw.testing.check_cell(rw.cells.ChildSumLSTM(19, 75), backends=["compiled"])
        for case in "matrix states", "weights by edge kind", "dropout":
            CASES[case].check(backends=["compiled"])
        assert {key[0].features for key in runtime._kernels} == {target.features}


def test_threads_are_given_up_while_they_lose(monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    for owner, name, value in (
        (threads, "PARALLEL", 1),
        (threads.Pace, "balance", 0.02),
        (threads.Pace, "alone_until", 0),
        (threads.Pace, "crowded_until", 0),
        (threads, "_crowd", (crowded := threading.Event()).set),
    ):
        monkeypatch.setattr(owner, name, value)
    pace = threads.Pace()
    pace.record(2, 1e6, 10.0, 10.0005)
    assert pace.threads(10.001) == 2 and not crowded.is_set()
    pace.record(2, 1e6, 11.0, 11.05)
    assert pace.threads(11.06) == 1 and pace.threads(12.1) == 2 and crowded.wait(10)

    # A kernel that is far quicker than its estimate notices a stall that the estimate would have hidden.
    pace = threads.Pace()
    for start in range(20, 60):
        pace.record(2, 1e8, start, start + 0.01)
    pace.record(2, 1e8, 60, 60.08)
    assert pace.threads(60.09) == 1


@pytest.mark.skipif(not (threads.PARALLEL and sys.platform == "linux"), reason="counts OpenMP's threads")
def test_a_crowd_outnumbers_the_cores_while_it_lasts(monkeypatch):
    counts, before = [], set(os.listdir("/proc/self/task"))

    def sleep(_):
        counts.append(len(set(os.listdir("/proc/self/task")) - before))
        threads.Pace.crowded_until = 0

    monkeypatch.setattr(threads.Pace, "crowded_until", float("inf"))
    monkeypatch.setattr(threads.time, "sleep", sleep)
    monkeypatch.setattr(os, "cpu_count", lambda: 8)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 4)
    (crowd := threading.Thread(target=threads._crowd)).start()
    crowd.join()
    assert counts[0] - 1 + torch.get_num_threads() > os.cpu_count()  # OpenMP does not count the one that leads them
