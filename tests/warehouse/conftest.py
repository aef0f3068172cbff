"""Small warehouses that are made once. Each test gets a copy, as the default warehouse."""

import shutil

import pytest

from agreebase import Warehouse
from agreebase.ingest import add, generate, ingest

from support import tiny
from support.warehouses import made_once


@pytest.fixture(scope="session")
def _scored(tmp_path_factory):
    def make(folder):
        warehouse = Warehouse(folder / "study/agreebase.duckdb", create=True)
        add(warehouse, generate(folder / "study/small.conllu", 24))
        model = folder / "llama"
        tiny.save(model)
        ingest(warehouse, model, layers="0,1,3", conditions="none,mask_both", shard_size=12)

    return made_once(tmp_path_factory, "small_study", make) / "study"


@pytest.fixture
def scored(_scored, tmp_path):
    """The dataset `small` has 24 items. The run `llama` has two shards of them, in three layers."""
    shutil.copytree(_scored, tmp_path, dirs_exist_ok=True)
    return Warehouse(tmp_path / "agreebase.duckdb")
