PYTHON ?= python3
BIN := .venv/bin
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadgroup
QUICK := src tests/data tests/features tests/checks tests/tasks tests/nn tests/contracts/test_old_files.py \
	tests/contracts/test_conformance.py

.PHONY: demo quick test coverage format lint docs figures outputs

demo: .venv/installed
	$(BIN)/unfilled demo

quick: compiled
	$(PYTEST) --hypothesis-profile quick -k "not test_conformance or linear" $(QUICK)

test: compiled
	$(PYTEST)

coverage: compiled
	$(PYTEST) --cov unfilled --cov-report term:skip-covered --cov-report html

# Or each process that a test starts would compile the package again, where PYTHONDONTWRITEBYTECODE is set.
.PHONY: compiled
compiled: .venv/installed
	$(BIN)/python -m compileall -q src

format: .venv/installed
	$(BIN)/ruff check --fix --exit-zero --quiet .
	$(BIN)/ruff format .

docs: .venv/installed
	$(BIN)/mkdocs build

outputs: .venv/installed
	$(BIN)/python docs/outputs.py

figures: .venv/installed
	$(BIN)/python -m benchmarks.render

lint: docs
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -c constraints.txt torch
	$(BIN)/pip install --quiet -c constraints.txt -e ".[dev]"
	touch $@
