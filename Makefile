PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt
TABLE ?= $(wildcard $(or $(AGREEBASE_TEST_DATA),../shared/data)/li-et-al/fix5_ante-adp-noun.tab)

DEV := [dev,parse,frequency,lora,cluster]
# The checkout's folders, laid out as the package, for what should not wait for an install.
SITE := $(CURDIR)/build/site
# One thread for each of pytest's processes: torch's threads spin while they wait for a core.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal
OTHER_SYSTEM := MYPYPATH="$(SITE)" $(BIN)/mypy -p agreebase --config-file scripts/other_systems.ini --platform
# Not empty where the stand-in for a GPU can run: on Linux, with g++ and a CPU build of torch.
STAND_IN = $(shell command -v g++ >/dev/null && $(BIN)/python -c \
	'import sys, torch; print("yes" if sys.platform == "linux" and not torch.version.cuda else "")')
GPU_TESTS_APART = $(if $(STAND_IN),--ignore tests/gpu)

.PHONY: demo check test test-all lint types types-win32 types-darwin bench bench-study bench-gpu wheel docs install

demo: install
	$(BIN)/agreebase demo

check: lint
	PYTHONPATH="$(SITE)" $(PYTEST) --quiet -m 'not slow and not thorough'

test: EXTRAS := $(DEV)
test: install lint
	$(PYTEST) -m 'not thorough' $(GPU_TESTS_APART)
	$(if $(STAND_IN),$(PYTEST) -m 'not thorough' -p stand_in tests/gpu)

test-all: EXTRAS := $(DEV)
test-all: install lint
	$(PYTEST) $(GPU_TESTS_APART)
	$(if $(STAND_IN),$(PYTEST) -p stand_in tests/gpu)

lint: $(VENV)/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/python scripts/sources.py "$(SITE)"
	PYTHONPATH="$(SITE)" $(BIN)/lint-imports --no-cache
	$(MAKE) -j2 types types-win32 types-darwin

# These read the package that `lint` has laid out.
types:
	MYPYPATH="$(SITE)" $(BIN)/mypy -p agreebase

types-win32 types-darwin: types-%:
	$(OTHER_SYSTEM) $* --cache-dir .mypy_cache/$*

bench: EXTRAS := [bench]
bench: install
	$(BIN)/python benchmarks/scoring.py $(TABLE)
	$(BIN)/python benchmarks/patching.py

# BLIMP names a folder of BLiMP's .jsonl files.
bench-study: install
	$(BIN)/python benchmarks/training_study.py --blimp "$(BLIMP)"

# Installs nothing, so that it runs with no network: with the environment's Python if there is one, else with PYTHON.
bench-gpu: RUN := $(or $(wildcard $(BIN)/python),$(PYTHON))
bench-gpu:
	$(RUN) scripts/sources.py "$(SITE)"
	PYTHONPATH="$(SITE):$$PYTHONPATH" $(RUN) benchmarks/gpu.py

docs: install
	$(BIN)/python scripts/reference_pages.py

wheel: $(BIN)/python
	rm -rf build/lib dist
	$(BIN)/python -m pip wheel --quiet --no-deps --wheel-dir dist .

# A normal install, as users have it. setuptools would ship deleted files from a stale build folder.
install: $(BIN)/python
	rm -rf build/lib
	$(PIP) '.$(EXTRAS)'
	$(if $(filter $(DEV),$(EXTRAS)),touch $(VENV)/dev-installed)

$(VENV)/dev-installed: pyproject.toml constraints.txt
	$(MAKE) install EXTRAS='$(DEV)'

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)
