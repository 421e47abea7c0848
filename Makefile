PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

# The public data sets, if they lie beside the checkout. Tests that need them skip otherwise.
ifneq ($(wildcard ../shared/data),)
export JMJAX_DATA ?= $(abspath ../shared/data)
endif

.PHONY: demo test lint docs notebooks benchmarks

demo: $(VENV)/.core
	$(BIN)/jmjax demo

test: $(VENV)/.test
	$(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile

lint: $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

docs: $(VENV)/.docs
	$(BIN)/python docs/run_examples.py README.md docs/*.md
	$(BIN)/sphinx-build -W -q docs site

notebooks: $(VENV)/.docs
	$(BIN)/jupyter-execute --timeout=1200 $(NOTEBOOK_OPTIONS) notebooks/*.ipynb

benchmarks: $(VENV)/.benchmarks
	$(BIN)/python -m benchmarks.speed

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.core: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	touch $@

$(VENV)/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".[bayes,files,$*]"
	touch $@
