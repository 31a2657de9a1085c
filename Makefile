# Each target makes the virtual environment that it needs.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: test test-all frameworks test-cuda test-recorded gpu-check sweep fuzz accuracy packages lint demo

test: $(VENV)/has-dev
	$(BIN)/python -m pytest $(TESTS)

# Every case, where `test` takes a sample of those that are slow to compile.
test-all: $(VENV)/has-dev
	TINYAD_TEST_ALL=1 $(BIN)/python -m pytest $(TESTS)

include .ci/platforms.mk

# PyTorch and JAX are large downloads. Without them, `test` skips the tests against them.
frameworks: $(VENV)/has-frameworks

# Every case in the CUDA emulator, where `test` takes a sample.
test-cuda: $(VENV)/has-dev
	TINYAD_TEST_ALL=1 $(BIN)/python -m pytest tests/cuda

# The tests of derivatives, and the whole table of library functions, with the recorder in the compiler's place.
RECORDED := $(addprefix tests/,accuracy ad/test_calls.py contract ecosystem frontend generated lib linalg recorder)
RECORDED += $(addprefix tests/test_,$(addsuffix .py,cases check_grad custom_derivative higher_order jacobian ode))
RECORDED += $(addprefix tests/test_,$(addsuffix .py,pickling searches singular_points sparse split_mode vmap workloads))

test-recorded: $(VENV)/has-dev
	TINYAD_RECORD=1 $(BIN)/python -m pytest -rx --ignore=tests/lib/test_table.py $(RECORDED)

# Installs nothing, so that it needs no network: PYTHON must have CuPy and the `test` extra.
gpu-check:
	$(PYTHON) -m tests.cuda

# The library against Python and NumPy, over every dtype and special value, where `test` takes a sample.
sweep: $(VENV)/has-dev
	$(BIN)/python -m tests.lib.sweep

PROGRAMS ?= 3000
SEED ?= 0

fuzz: $(VENV)/has-dev
	$(BIN)/python -m tests.generated --programs $(PROGRAMS) --seed $(SEED) $(FLAGS)

# Scalar rules, special functions and distributions against mpmath and SciPy, on more points than `test` takes.
accuracy: $(VENV)/has-dev
	$(BIN)/python -m tests.accuracy.sweep
	$(BIN)/python -m tests.accuracy.special_functions
	$(BIN)/python -m tests.accuracy.distributions
	TINYAD_TEST_ALL=1 $(BIN)/python -m pytest tests/lib/test_distributions.py tests/runtime/test_cpu_math.py

# Gradients through published packages, which get an environment of their own.
PACKAGES_VENV ?= .venv-packages

packages: $(PACKAGES_VENV)/has-packages
	$(PACKAGES_VENV)/bin/python -m tests.packages $(ONLY)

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
	$(BIN)/python -m pip install --quiet --no-compile --editable '.[dev]'
	touch $@ $(VENV)/has-tinyad

$(VENV)/has-frameworks: $(VENV)/has-dev
	$(BIN)/python -m pip install --quiet --no-compile torch==2.13.0 jax
	touch $@

$(PACKAGES_VENV)/has-packages: pyproject.toml tests/packages/requirements.txt
	$(PYTHON) -m venv $(PACKAGES_VENV)
	$(PACKAGES_VENV)/bin/python -m pip install --quiet --no-compile --editable . -r tests/packages/requirements.txt
	touch $@
