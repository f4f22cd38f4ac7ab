PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
WORKERS ?= --numprocesses auto --maxprocesses 4 --dist loadgroup --no-loadscope-reorder

.PHONY: run test check gpu-check fit

run: $(VENV)/.measure
	$(BIN)/infercalc dashboard $(ARGS)

# A worker for each core, with one thread. tests/conftest.py groups the tests. Many start a
# process of their own, which should not have to compile the source again.
test: $(VENV)/.dev
	$(BIN)/python -m compileall -q infercalc infercalc_intake calc hardware measure
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest $(WORKERS) $(ARGS)

check: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

gpu-check: $(VENV)/.dev
	$(BIN)/python -m pytest -m gpu tests/measure/decode
	HF_HUB_OFFLINE=1 $(BIN)/infercalc measure --standard --csv gpu-check.csv

fit: $(VENV)/.dev
	$(BIN)/python -m infercalc_measure.fit

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.measure: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet -c constraints.txt -e ".[measure]"
	touch $@

$(VENV)/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet -c constraints.txt -e ".[measure,dev]"
	touch $@ $(VENV)/.measure
