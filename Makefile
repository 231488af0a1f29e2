# Everything runs in .venv, which is made on first use.
PYTHON ?= python3
EXTRAS ?= dev
BIN := .venv/bin
LIT := $(BIN)/lit
PYTEST := $(BIN)/pytest --numprocesses auto --maxprocesses 8 --dist worksteal

# Without bytecode, each of the many short runs of quant-opt would compile its source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo check quick test lint lit lit-coverage benchmark

demo: .venv/has-no-extras
	$(BIN)/python examples/qat_conv.py

# lit can use every core, so it gives way to the two jobs that cannot.
check: .venv/has-dev
	$(MAKE) --jobs 3 --output-sync lint quick lit LIT="nice $(BIN)/lit"

# One worker, since each would collect all tests again while lint and lit take the other cores.
quick: .venv/has-$(EXTRAS)
	$(BIN)/pytest --no-outside-tools -m "not slow" --quiet

test: lit
	$(PYTEST)

lit: .venv/has-$(EXTRAS)
	$(LIT) --succinct --verbose tests/filecheck

# The share of the statements in passes/ that the lit tests alone run.
lit-coverage: export COVERAGE_FILE := $(CURDIR)/build/coverage/lit
lit-coverage: .venv/has-$(EXTRAS)
	rm -rf build/coverage
	$(BIN)/lit --succinct --verbose --param coverage tests/filecheck
	$(BIN)/coverage combine --quiet
	$(BIN)/coverage report --skip-covered --fail-under 80

lint: .venv/has-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/pyright
	$(BIN)/lint-imports

benchmark: .venv/has-benchmark
	$(BIN)/python -m benchmarks

.venv/has-no-extras: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/has-%: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@
