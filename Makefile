PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint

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
