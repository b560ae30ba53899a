PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo lint test test-gpu

.venv/installed: pyproject.toml constraints.txt
	test -d .venv || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: .venv/installed
	$(BIN)/rootward demo

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# One thread a worker: spinning thread pools slow each other when workers share cores.
test: lint
	OMP_NUM_THREADS=1 $(BIN)/pytest --quiet --numprocesses 2

# Needs PyTorch built for CUDA, so it uses the Python at hand. DATA=folder adds the workloads that need data.
test-gpu:
	$(PYTHON) -c 'import torch; assert torch.cuda.is_available(), "PyTorch finds no GPU"'
	PYTHONPATH=src OMP_NUM_THREADS=1 $(PYTHON) -m pytest --quiet --numprocesses auto --maxprocesses 16 tests/engine/gpu
	PYTHONPATH=src $(PYTHON) benchmarks/gpu.py $(if $(DATA),--data $(DATA))
