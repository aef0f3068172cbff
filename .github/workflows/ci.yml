name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # The tests run each released commit's own code.
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
          cache: pip
          cache-dependency-path: constraints.txt
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - name: Install a CPU build of torch, which the stand-in for a GPU needs
        run: |
          python -m venv .venv
          pip install uv
          uv pip install --python .venv --torch-backend cpu --constraints constraints.txt torch
      - run: .ci/run

  macos-and-windows:
    strategy:
      fail-fast: false
      matrix:
        system: [macos-latest, windows-latest]
    runs-on: ${{ matrix.system }}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
          cache: pip
          cache-dependency-path: constraints.txt
      - run: pip install --constraint constraints.txt ".[dev]"
      - run: agreebase demo
      # The other tests kill processes and fill disks in Linux's ways.
      - run: >-
          python -X utf8 -m pytest --numprocesses auto -m "not thorough" tests/end_to_end/test_systems.py
          tests/ingest/scoring tests/analyses/test_slices.py tests/analyses/test_contrasts.py
