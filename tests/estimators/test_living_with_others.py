import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader

import rootward as rw
from rootward.training.processes import keep_to_quota
from tests.training.samples import DATA, SMALL, pairs

TREES, QUICK = pairs(100), SMALL | {"epochs": 3}


def predictions(seed):
    return rw.Regressor(**QUICK, random_state=seed).fit(TREES, "total").predict(TREES)


def test_threads_train_and_predict_as_one_would():
    model = rw.Regressor(**QUICK).fit(TREES, "total")
    with ThreadPoolExecutor(3) as pool:
        np.testing.assert_array_equal(list(pool.map(predictions, range(3))), list(map(predictions, range(3))))
        np.testing.assert_allclose(np.hstack(list(pool.map(model.predict, TREES))), model.predict(TREES), atol=1e-5)


def test_a_joblib_worker_trains_a_model_and_sends_it_back():
    fit = joblib.delayed(rw.Regressor(**QUICK).fit)
    [model] = joblib.Parallel(n_jobs=2, max_nbytes=1)([fit(TREES, "total")])  # its arrays arrive read-only
    np.testing.assert_allclose(model.predict(TREES), predictions(0), atol=1e-3)


@pytest.mark.parametrize("start", ["fork"] * (sys.platform == "linux") + ["spawn"])
def test_a_loader_worker_predicts(start):
    model = rw.Regressor(**QUICK).fit(TREES, "total")
    halves = [TREES[:50], TREES[50:]]
    loader = DataLoader(halves, None, num_workers=1, collate_fn=model.predict, multiprocessing_context=start)
    np.testing.assert_allclose(np.hstack(list(loader)), model.predict(TREES), atol=1e-5)


def test_a_cell_that_is_defined_again_is_a_new_model(tmp_path):
    def define(activation):
        class Mine(rw.Cell):
            def __init__(self, input_size, hidden_size):
                super().__init__(h=hidden_size)
                self.own = nn.Linear(input_size, hidden_size)

            def forward(self, node, children):
                return activation(self.own(node.x) + children.h.sum(0))

        return Mine

    first, second = (rw.Regressor(define(each), **QUICK).fit(TREES, "total") for each in (torch.tanh, torch.sigmoid))
    assert first.embed(TREES).min() < 0 < second.embed(TREES).min()
    first.save(tmp_path / "m")
    np.testing.assert_array_equal(rw.load(tmp_path / "m", define(torch.tanh)).predict(TREES), first.predict(TREES))


def test_a_container_with_a_quota_of_one_core_gets_one_thread(monkeypatch):
    usual = torch.get_num_threads()
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(joblib, "cpu_count", lambda: 1)
    keep_to_quota.cache_clear()
    torch.set_num_threads(4)
    try:
        predictions(0)
        assert torch.get_num_threads() == 1
    finally:
        torch.set_num_threads(usual)


def test_the_command_line_needs_no_home_folder(tmp_path):
    (home := tmp_path / "home").write_text("a file, in which not even root can make a folder")
    command = [sys.executable, "-m", "rootward", "train", DATA / "plans.jsonl.gz", "--target", "Execution Time"]
    options = ["--epochs", "1", "--hidden", "8", "--no-baseline", "-o", tmp_path / "m"]
    environment = os.environ | {"HOME": str(home), "XDG_CACHE_HOME": str(home)}
    done = subprocess.run([*command, *options], env=environment, capture_output=True, text=True, check=True)
    assert "Warning" not in done.stderr and (tmp_path / "m").exists()
