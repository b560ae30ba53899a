"""Two real processes on the loopback interface, started with the variables that `torchrun` sets."""

import multiprocessing
import os
import signal
import socket
import sys

import pytest
import torch

import rootward as rw
from rootward.training import network
from rootward.training.interruptions import Checkpoint
from rootward.training.loop import Descent
from tests.training.samples import SMALL, pairs

# 65 are trained on, so that the last batch leaves one process without a share.
DATA, PARAMS = pairs(72), SMALL | {"epochs": 3, "learning_rate": 0.003}
PLAIN = {"dropout": 0.0, "input_dropout": 0.0}


def join(rank, port, work, folder):
    os.environ.update(RANK=str(rank), WORLD_SIZE="2", MASTER_ADDR="127.0.0.1", MASTER_PORT=str(port))
    os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
    torch.set_num_threads(1)
    work(rank, folder)


def on_two(work, folder):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["torch._dynamo", "rootward.estimators.supervised", "numba"])
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    ranks = [context.Process(target=join, args=(rank, port, work, folder), daemon=True) for rank in (0, 1)]
    for process in ranks:
        process.start()
    for process in ranks:
        process.join(600)
    return [process.exitcode for process in ranks]


def fit_sparse():
    usual, network.SPARSE_FROM = network.SPARSE_FROM, 0
    try:
        return rw.Regressor(use="letter", **PARAMS, **PLAIN).fit(DATA, "total")
    finally:
        network.SPARSE_FROM = usual


def train_then_die(rank, folder):
    rw.Classifier(**PARAMS, **PLAIN).fit(DATA, "sorted").save(folder / f"dense{rank}")
    fit_sparse().save(folder / f"sparse{rank}")
    rw.Classifier(**PARAMS).fit(DATA, "sorted").save(folder / f"unbroken{rank}")
    with pytest.raises(rw.DataError, match="rank 1 differs from rank 0 in: the data"):
        rw.Classifier(**PARAMS).fit(DATA[rank::2], "sorted")

    def descend(self, *arguments, original=Descent._descend):
        if rank == 1 and self.progress.step == 5:
            os.kill(os.getpid(), signal.SIGKILL)
        return original(self, *arguments)

    Descent._descend = descend
    rw.Classifier(**PARAMS).fit(DATA, "sorted", checkpoint=Checkpoint(folder / f"run{rank}", seconds=0))


def resume(rank, folder):
    rw.Classifier(**PARAMS).fit(DATA, "sorted", checkpoint=folder / f"run{rank}").save(folder / f"resumed{rank}")


def test_two_processes_end_as_one_does_and_resume_after_a_kill(tmp_path):
    def weights(name):
        return rw.load(tmp_path / name).network_.weights()

    assert on_two(train_then_die, tmp_path) == [1, -signal.SIGKILL]
    for name, alone in ("dense", rw.Classifier(**PARAMS, **PLAIN).fit(DATA, "sorted")), ("sparse", fit_sparse()):
        torch.testing.assert_close(weights(f"{name}0"), weights(f"{name}1"), rtol=0, atol=0)
        torch.testing.assert_close(weights(f"{name}0"), alone.network_.weights(), rtol=1e-3, atol=1e-4)
    assert (tmp_path / "run0").exists() and not (tmp_path / "run1").exists()
    assert on_two(resume, tmp_path) == [0, 0]
    for rank in (0, 1):
        torch.testing.assert_close(weights(f"resumed{rank}"), weights("unbroken0"), rtol=0, atol=0)
