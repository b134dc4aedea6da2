# Every target makes .venv first if it is missing. PYTHON must be 3.11 or later.
PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: demo serve test test-floors test-gpu lint install

demo: $(INSTALLED)
	$(BIN)/unbraid demo

# Options go in ARGS: make serve ARGS="--workers 2"
serve: $(INSTALLED)
	$(BIN)/unbraid serve $(ARGS)

test: $(INSTALLED)
	$(BIN)/python -m pytest $(ARGS)

# The tests with every dependency at its lowest allowed version, in an environment of its own.
test-floors:
	$(PYTHON) -m venv --clear .venv-floors
	$(PYTHON) .ci/floors.py > .venv-floors/constraints.txt
	.venv-floors/bin/pip install --disable-pip-version-check -c .venv-floors/constraints.txt -e '.[dev]' -e ./client
	.venv-floors/bin/python -m pytest $(ARGS)

# All that needs a GPU: each method beside the CPU, the service with a killed worker, and timings.
DEVICE ?= cuda:0
test-gpu: $(INSTALLED)
	TEST_DEVICE=$(DEVICE) $(BIN)/python -m pytest -k "gpu or cuda" $(ARGS)
	$(BIN)/python -m benchmarks.speed large --device auto

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 11) else "Unbraid needs Python 3.11 or later: make PYTHON=python3.12")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --disable-pip-version-check -c constraints.txt -e '.[dev]' -e ./client
	touch $@
