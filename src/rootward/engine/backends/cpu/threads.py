"""PyTorch's own OpenMP threads, and when not to use them.

A second pool would fight the first for the cores. OpenMP threads spin, though, so when another process holds a core,
each call can lose a whole time slice waiting for a thread that is not running. Results never depend on the number of
threads, so kernels are free to drop to one while that goes on. PyTorch's own results do, so it keeps its threads, and
they are only made to spin less.
"""

import ctypes
import os
import threading
import time
from math import inf

import torch

_CREDIT = 0.02  # seconds that threads may lose, after gaining as much, before they are given up
_PATIENCE = 10  # how many times longer than the loss they stay given up
_STALL, _CALM = 0.001, 2.0  # seconds: a loss that is put down to a busy core, and how long the spins then stay short


def _symbol(name: str) -> int:
    """A function that PyTorch is linked to, or 0."""
    return ctypes.cast(getattr(ctypes.CDLL(torch._C.__file__), name, 0), ctypes.c_void_p).value or 0


PARALLEL, THREAD_NUMBER, YIELD = map(_symbol, ("GOMP_parallel", "omp_get_thread_num", "sched_yield"))


class Pace:
    """One kernel's account of what threads gain. The balance is shared, since a busy core slows every kernel."""

    balance, alone_until, crowded_until = _CREDIT, 0.0, 0.0

    def __init__(self) -> None:
        self.seconds_per_cycle = 1e-9  # on one thread; generous until it has been measured

    @staticmethod
    def threads(now: float) -> int:
        return torch.get_num_threads() if PARALLEL and now >= Pace.alone_until else 1

    def record(self, threads: int, cycles: float, start: float, stop: float) -> None:
        if threads == 1:
            self.seconds_per_cycle += 0.2 * ((stop - start) / cycles - self.seconds_per_cycle)
            return
        gain = cycles * self.seconds_per_cycle - (stop - start)
        # One thread would take no longer than all of them together.
        self.seconds_per_cycle += 0.2 * min(threads * (stop - start) / cycles - self.seconds_per_cycle, 0)
        Pace.balance = min(Pace.balance + gain, _CREDIT)
        if Pace.balance < 0:
            if gain < -_STALL:
                was_calm, Pace.crowded_until = Pace.crowded_until < stop, stop + _CALM
                if was_calm:
                    threading.Thread(target=_crowd, name="rootward-crowd", daemon=True).start()
            Pace.balance, Pace.alone_until = 0.0, stop + min(-_PATIENCE * Pace.balance, 1.0)


def _crowd() -> None:
    """Hold a team of idle threads. OpenMP barely spins while it has more threads than there are cores."""
    word, threads = ctypes.c_size_t, torch.get_num_threads()
    if (spare := (os.cpu_count() or 1) - threads) > threads:  # it would take many, and ours have cores to move to
        return
    ctypes.CFUNCTYPE(None, word, word, word, word)(PARALLEL)(THREAD_NUMBER, 0, max(spare, 0) + 2, 0)
    while (left := Pace.crowded_until - time.perf_counter()) > 0:
        time.sleep(left)


if PARALLEL and hasattr(os, "register_at_fork"):  # a forked child would wait for ever for its parent's OpenMP threads
    os.register_at_fork(after_in_child=lambda: setattr(Pace, "alone_until", inf))
