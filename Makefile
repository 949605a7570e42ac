PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt
PLUGINS := $(dir $(wildcard plugins/*/pyproject.toml))

.PHONY: demo test lint

demo: .venv/installed
	$(BIN)/srframe run

test: lint
	$(BIN)/python tests/compile_kernels.py
	OMP_NUM_THREADS=1 $(BIN)/pytest --quiet --numprocesses 2 --dist worksteal

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

.venv/installed: pyproject.toml constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(INSTALL) --editable .
	touch $@

.venv/installed-dev: .venv/installed $(addsuffix pyproject.toml,$(PLUGINS))
	$(INSTALL) --editable '.[dev,cluster]' $(addprefix --editable ./,$(PLUGINS))
	touch $@
