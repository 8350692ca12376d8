PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint benchmarks

demo: .venv/.base
	rm -rf reports/demo
	$(BIN)/evalkit demo reports/demo

test: .venv/.test
	$(BIN)/pytest -q -n auto --maxprocesses 4 --dist loadfile

lint: .venv/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmarks: .venv/.test
	for name in startup scale score_scale importing runner base reports; do $(BIN)/python -m tests.benchmarks.$$name || exit; done
	$(BIN)/python -m tests.benchmarks.gate_rates --unchanged 500 --regressed 100
	$(BIN)/python -m tests.benchmarks.scores --runs 200

$(BIN)/pip:
	$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("evalkit needs Python 3.11 or newer: set PYTHON")'
	$(PYTHON) -m venv .venv

.venv/.base: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q --disable-pip-version-check -e .
	touch $@

.venv/.test .venv/.lint: .venv/.%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q --disable-pip-version-check -e '.[$*]'
	touch $@ .venv/.base
