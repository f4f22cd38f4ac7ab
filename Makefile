PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin

.PHONY: run test check gpu-check fit

run: $(VENV)/.measure
	$(BIN)/infercalc dashboard $(ARGS)

test: $(VENV)/.dev
	$(BIN)/python -m pytest $(ARGS)

check: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

gpu-check: $(VENV)/.dev
	$(BIN)/python -m pytest -m gpu tests/measure/decode
	HF_HUB_OFFLINE=1 $(BIN)/infercalc measure --standard --csv gpu-check.csv

fit: $(VENV)/.dev
	$(BIN)/python -m measure.fit

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.measure: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet -c constraints.txt -e ".[measure]"
	touch $@

$(VENV)/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet -c constraints.txt -e ".[measure,dev]"
	touch $@ $(VENV)/.measure
