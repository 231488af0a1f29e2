# Everything runs in .venv, which is made on first use.
PYTHON ?= python3
EXTRAS ?= dev
BIN := .venv/bin
PYTEST := $(BIN)/pytest --numprocesses auto --maxprocesses 8 --dist worksteal

.PHONY: demo check test lint lit benchmark

demo: .venv/has-no-extras
	$(BIN)/python examples/qat_conv.py

check: lint lit
	$(PYTEST) --no-outside-tools --quiet

test: lit
	$(PYTEST)

lit: .venv/has-$(EXTRAS)
	$(BIN)/lit --succinct --verbose tests/filecheck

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
