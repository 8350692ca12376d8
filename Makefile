PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint benchmarks

demo: .venv/.base
	rm -rf reports/demo
	$(BIN)/evalkit demo reports/demo

test: .venv/.test
	$(BIN)/python -m compileall -q evalkit
	$(BIN)/pytest -q -n auto --maxprocesses 4 --dist loadfile

lint: .venv/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

BENCHMARKS := startup scale score_scale importing runner agents base reports \
	'edit_bench --runs 200' 'edit_bench --runs 200 --nights 10' 'gate_rates --runs 100' \
	'gate_rates --runs 100 --gate against --nights 0' 'scores --runs 200' 'blame --runs 200'

benchmarks: .venv/.test
	$(BIN)/python -m compileall -q evalkit
	missed=0; for name in $(BENCHMARKS); do $(BIN)/python -m tests.benchmarks.$$name || missed=1; done; exit $$missed

$(BIN)/pip:
	$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("evalkit needs Python 3.11 or newer: set PYTHON")'
	$(PYTHON) -m venv .venv

.venv/.base: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q --disable-pip-version-check -e .
	touch $@

.venv/.test .venv/.lint: .venv/.%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q --disable-pip-version-check -e '.[$*]'
	touch $@ .venv/.base
