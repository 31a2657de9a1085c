# Each target makes the virtual environment that it needs.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: test fuzz lint demo

test: $(VENV)/has-dev
	$(BIN)/python -m pytest

PROGRAMS ?= 3000
SEED ?= 0

fuzz: $(VENV)/has-dev
	$(BIN)/python -m tests.generated --programs $(PROGRAMS) --seed $(SEED) $(FLAGS)

lint: $(VENV)/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

demo: $(VENV)/has-tinyad
	$(BIN)/python examples/demo.py

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/has-tinyad: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/has-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@ $(VENV)/has-tinyad
