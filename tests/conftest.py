import os
import shutil
from functools import cache
from pathlib import Path

import pytest

from agreebase import Warehouse
from agreebase.analyses import inspect, intervene, probe
from agreebase.cli.__main__ import tune_process
from agreebase.ingest import add, generate, ingest

from support import tiny
from support.commands import Commands
from support.warehouses import made_once


def pytest_configure():
    tune_process()


def pytest_collection_modifyitems(items):
    for item in items:
        if {"studied", "probed", "data", "parser"} & set(item.fixturenames):
            item.add_marker(pytest.mark.slow)


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("AGREEBASE_DB", raising=False)


@pytest.fixture(autouse=True, scope="session")
def _own_cache(tmp_path_factory):
    os.environ["AGREEBASE_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture
def forgetful(tmp_path, monkeypatch):
    """No earlier test's trial of a model is remembered, and no later test gets this one's."""
    monkeypatch.setenv("AGREEBASE_CACHE", str(tmp_path / "cache"))


_DATA = os.environ.get("AGREEBASE_TEST_DATA") and Path(os.environ["AGREEBASE_TEST_DATA"]).resolve()


@pytest.fixture(scope="session")
def data():
    if not _DATA or not _DATA.is_dir():
        pytest.skip("AGREEBASE_TEST_DATA does not name a folder of real data")
    return _DATA


@pytest.fixture(scope="session")
def parser():
    pytest.importorskip("spacy", reason="the extra `parse` is not installed")
    pytest.importorskip("fr_core_news_md", reason="the spaCy pipeline is not installed")
    return "fr_core_news_md"


@pytest.fixture(scope="session")
def _empty(tmp_path_factory):
    return Warehouse(tmp_path_factory.mktemp("empty") / "agreebase.duckdb", create=True)


@pytest.fixture
def warehouse(_empty, tmp_path):
    """Empty, and the one that the command line uses by default."""
    shutil.copytree(_empty.path.parent, tmp_path, dirs_exist_ok=True)
    return Warehouse(tmp_path / "agreebase.duckdb")


@pytest.fixture
def filled(warehouse, tmp_path):
    """With 24 generated items, in the dataset `small`."""
    add(warehouse, generate(tmp_path / "small.conllu", 24))
    return warehouse


@pytest.fixture(scope="session")
def model_folder(tmp_path_factory):
    @cache
    def make(architecture="llama", tokenizer="bytes"):
        folder = tmp_path_factory.mktemp("models") / architecture
        tiny.save(folder, architecture, tokenizer)
        return folder

    return make


@pytest.fixture
def cli():
    return Commands()


@pytest.fixture(scope="session")
def _studied(tmp_path_factory):
    def make(folder):
        warehouse = Warehouse(folder / "agreebase.duckdb", create=True)
        add(warehouse, generate(folder / "generated.conllu", 500))
        ingest(warehouse, layers="2,last")
        probe(warehouse, max_words=1200)
        intervene(warehouse, ["words", "layers", "heads", "erase"], limit=30)
        intervene(warehouse, "patch", limit=12)
        inspect(warehouse, ["attention", "lens"], limit=30)

    return made_once(tmp_path_factory, "studied", make)


@pytest.fixture
def studied(_studied, tmp_path):
    """A moved copy of a whole study: french-small on 500 generated items, with every analysis."""
    shutil.copytree(_studied, tmp_path, dirs_exist_ok=True)
    return Warehouse(tmp_path / "agreebase.duckdb")
