import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from agreebase.ingest.models.spec import ModelSpec

ROOT = Path(__file__).parents[2]
LAYERS = ["warehouse", "ingest", "analyses", "reports", "cli"]


def test_every_package_is_shipped():
    listed = set(
        tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    )
    folders = [
        path.parent.relative_to(ROOT).parts
        for top in [*LAYERS, "sql"]
        for path in (ROOT / top).rglob("__init__.py")
    ]
    assert listed == {
        ".".join(["agreebase", *parts[parts[0] == "warehouse" :]]) for parts in folders
    }


@pytest.mark.slow
@pytest.mark.parametrize(
    ("absent", "expected"),
    [
        (["duckdb", "polars", "pyarrow", "altair", "sklearn"], "the whole ingest: not measured"),
        pytest.param([], r"the whole ingest: \d", marks=pytest.mark.thorough),
    ],
)
def test_the_gpu_benchmark_runs_with_or_without_the_database_packages(absent, expected):
    script = (
        f"import runpy, sys; sys.modules.update(dict.fromkeys({absent}));"
        f"sys.path.insert(0, {str(ROOT / 'benchmarks')!r});"
        "runpy.run_module('gpu', run_name='__main__')"
    )
    done = subprocess.run([sys.executable, "-c", script, "--tiny"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert re.search(expected, done.stdout)


def test_the_bundled_model_is_small():
    assert (
        sum(path.stat().st_size for path in ModelSpec("french-small").find().model.folder.iterdir())
        <= 25_000_000
    )
