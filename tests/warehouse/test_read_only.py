"""A warehouse that cannot be written to is read whole, and says why a job is refused."""

import errno
import gc
import os
import tempfile
from pathlib import Path

import duckdb
import numpy as np
import pytest

from agreebase import Warehouse
from agreebase.database import schema
from agreebase.ingest import add, generate, ingest
from agreebase.removal import remove_run

from support.diagnostics import refused


@pytest.fixture
def make_read_only(monkeypatch):
    """Permissions do not bind root, who runs the tests in a container."""
    access = os.access

    def make(place):
        def is_allowed(path, mode, **options):
            return not (Path(path) == place and mode & os.W_OK) and access(path, mode, **options)

        monkeypatch.setattr(os, "access", is_allowed)

    return make


@pytest.mark.slow
def test_an_earlier_format_is_read_through_a_copy_that_goes(tmp_path, make_read_only, monkeypatch):
    path = tmp_path / "old.duckdb"
    with duckdb.connect(path) as connection:
        for number in range(1, 11):
            schema.apply_migration(connection, number)
        connection.execute("create table mine as select 7 as n")
    stored = path.read_bytes()
    temporary = tmp_path / "temporary"
    temporary.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    make_read_only(tmp_path)

    warehouse = Warehouse(path)
    assert [note.code for note in warehouse.notes] == ["read-through-copy"]
    assert warehouse.format_version == schema.current_version()
    assert warehouse.query("select n from mine").item() == 7
    with refused("read-only"), warehouse.write():
        pass
    assert path.read_bytes() == stored
    assert not warehouse.store.root.exists()
    assert len(list(temporary.iterdir())) == 1
    del warehouse
    gc.collect()
    assert not list(temporary.iterdir())


def test_a_copy_reads_the_arrays_of_the_store(scored, make_read_only):
    words = "select sentence_id, position from tokens order by all limit 9"
    vectors = scored.activations(words)
    with scored.write() as connection:
        connection.execute("update files set extraction_version = 1")  # It awaits its review.
    make_read_only(scored.path)
    warehouse = Warehouse(scored.path)
    assert warehouse.is_copy
    assert np.array_equal(warehouse.activations(words), vectors)


def test_jobs_are_refused_before_they_start(scored, make_read_only):
    more = generate("more.conllu", 2, seed=3)
    make_read_only(scored.path.parent)
    warehouse = Warehouse(scored.path)
    assert not warehouse.notes
    with refused("read-only"):
        add(warehouse, more)
    with refused("read-only"):
        ingest(warehouse, run="llama")
    with refused("read-only"):
        remove_run(warehouse, "llama")


def test_a_folder_that_takes_no_new_warehouse_is_named(tmp_path, monkeypatch):
    def refuse(path, *_, **__):
        raise OSError(errno.EROFS, os.strerror(errno.EROFS), str(path))

    monkeypatch.setattr(Path, "mkdir", refuse)
    with refused("read-only") as raised:
        Warehouse(tmp_path / "new.duckdb", create=True)
    assert str(raised.value).startswith(f"{tmp_path} ")
