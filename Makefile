PYTHON ?= $(shell for p in python3 python3.13 python3.12 python3.11; do \
	$$p -c 'import sys; sys.exit(not (3, 11) <= sys.version_info[:2] <= (3, 13))' 2>/dev/null \
	&& echo $$p && break; done)
VENV ?= .venv
BIN := $(VENV)/bin

# The development tools install without bytecode, which is quicker, so Python must be free to write what it uses.
export PYTHONDONTWRITEBYTECODE :=

.PHONY: run ui test test-slow lint docs bench

run: $(VENV)/.runtime
	$(BIN)/python -m mcsx ensemble=adaboost combiner=vote

ui: $(VENV)/.runtime
	$(BIN)/python -m mcsx ui

test: $(VENV)/.dev
	$(BIN)/python -m pytest -n 2 --dist worksteal -m "not slow"

test-slow: $(VENV)/.dev
	$(BIN)/python -m pytest -n 2 --dist worksteal -m slow

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

docs: $(VENV)/.dev
	$(BIN)/python -m mcsx plugins --markdown mcsx > docs/reference.md
	$(BIN)/python docs/write_api.py > docs/api.md
	$(BIN)/python docs/write_conf.py

bench: $(VENV)/.dev
	$(BIN)/python -m benchmarks

$(BIN)/python:
	@test -n "$(PYTHON)" || { echo "mcsx needs Python 3.11 to 3.13: make PYTHON=/path/to/python"; exit 1; }
	$(PYTHON) -m venv $(VENV)

$(VENV)/.runtime: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet -e .
	@touch $@

$(VENV)/.dev: pyproject.toml $(wildcard plugins/*/pyproject.toml) | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-compile -e '.[dev]' $(addprefix -e ,$(wildcard plugins/mcsx-*))
	@touch $@ $(VENV)/.runtime
