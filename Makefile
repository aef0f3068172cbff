PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt
TABLE ?= $(wildcard $(or $(AGREEBASE_TEST_DATA),../shared/data)/li-et-al/fix5_ante-adp-noun.tab)

.PHONY: demo test lint bench wheel docs install

demo: install
	$(BIN)/agreebase demo

# One thread for each of pytest's processes: torch's threads spin while they wait for a core.
test: EXTRAS := [dev,parse,cluster]
test: lint
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

lint: EXTRAS ?= [dev,parse,cluster]
lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy -p agreebase

bench: EXTRAS := [bench]
bench: install
	$(BIN)/python benchmarks/scoring.py $(TABLE)

docs: install
	$(BIN)/python scripts/reference_pages.py

wheel: $(BIN)/python
	rm -rf build dist
	$(BIN)/python -m pip wheel --quiet --no-deps --wheel-dir dist .

# A normal install, as users have it. setuptools would ship deleted files from a stale build folder.
install: $(BIN)/python
	rm -rf build
	$(PIP) '.$(EXTRAS)'

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)
