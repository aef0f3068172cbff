"""The store holds each database's own arrays, and nothing outside it is touched."""

import errno
import fcntl
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from agreebase import Warehouse
from agreebase.ingest import add, generate, ingest
from agreebase.integrity import check
from agreebase.removal import remove_dataset
from agreebase.store.activations import write_layer

from support.diagnostics import refused


def test_large_activations_are_kept_in_float32_and_infinite_ones_refused(tmp_path):
    for value, dtype in ((60_000, np.float16), (70_000, np.float32)):
        stored = np.load(write_layer(tmp_path, 0, np.full((2, 3), value, np.float32)))
        assert stored.dtype == dtype
        assert stored[1, 2] == value
    with refused("activation-not-finite"):
        write_layer(tmp_path, 0, np.array([[np.nan]], np.float32))


def test_a_renamed_pair_still_finds_its_activations(scored):
    shutil.move("agreebase.duckdb", "other.duckdb")
    shutil.move("agreebase.store", "other.store")
    assert check(Warehouse("other.duckdb")).is_empty()


def test_a_new_database_does_not_take_over_the_store_of_a_renamed_one(scored, cli):
    shutil.move("agreebase.duckdb", "old.duckdb")
    assert cli.refusal("add", "small.conllu") == "orphaned-store"
    shutil.move("agreebase.store", "old.store")
    assert check(Warehouse("old.duckdb")).is_empty()


def test_databases_never_share_a_store(warehouse):
    names = ("a.v1", "a.v2", "a.duckdb")
    stores = {Warehouse(shutil.copy(warehouse.path, name)).store.root for name in names}
    assert len(stores) == len(names)


@pytest.mark.parametrize(("first", "second"), [("a", "a.duckdb"), ("a.duckdb", "a")])
def test_a_name_that_would_share_a_store_is_refused(first, second):
    Warehouse(first, create=True)
    with refused("shared-store"):
        Warehouse(second, create=True)


@pytest.mark.parametrize("copy", ["agreebase", "linked.duckdb"])
@pytest.mark.parametrize("has_owner", [True, False])
def test_a_copy_cannot_remove_the_originals_activations(scored, cli, copy, has_owner):
    shutil.copy("agreebase.duckdb", copy)
    Path("linked.store").symlink_to("agreebase.store")
    if not has_owner:
        Path("agreebase.store/owner").unlink()
    assert cli.refusal("remove", "--run", "llama", "-y", "--db", copy) == "shared-store"
    assert check(scored).is_empty()


@pytest.mark.parametrize(
    "planted",
    [
        "../precious.npy",
        "{folder}/precious.npy",
        "agreebase.store/../../precious.npy",
        "agreebase.store/link/precious.npy",
    ],
)
@pytest.mark.parametrize(
    "command",
    [
        ["remove", "--run", "llama", "-y"],
        ["remove", "--dataset", "small", "-y"],
        ["ingest", "--run", "llama"],
    ],
)
def test_nothing_outside_the_store_is_touched(_scored, tmp_path, cli, planted, command):
    precious = tmp_path / "precious.npy"
    precious.write_text("mine")
    warehouse = Warehouse(shutil.copytree(_scored, tmp_path / "inner") / "agreebase.duckdb")
    store = warehouse.store
    for folder in (store.root, store.run_folder("llama"), store.root / "scratch"):
        (folder / "link").symlink_to(tmp_path)
    with warehouse.write() as connection:
        path = planted.format(folder=tmp_path)
        connection.execute("update activation_files set path = ?", [path])
        connection.execute("update shards set name = '../../../..'")
    assert set(check(warehouse)["problem"]) == {"outside the store"}
    cli(*command, "--db", warehouse.path, fails=command[0] == "ingest")
    assert precious.read_text() == "mine"


@pytest.mark.parametrize("number", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_a_file_system_without_locks_says_so(scored, cli, monkeypatch, number):
    def unsupported(*_):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr(fcntl, "flock", unsupported)
    assert cli.refusal("add", "small.conllu", "--dataset", "more") == "no-file-locks"
    assert cli.rows("sql", "select count(*) as n from items") == [{"n": 24}]


@pytest.mark.slow
def test_a_shard_left_just_after_its_commit_is_not_committed_again(scored, monkeypatch):
    add(scored, generate("more.conllu", 4, seed=1))
    with monkeypatch.context() as patch:
        patch.setattr("agreebase.store.shards._keep_only_arrays", lambda _: None)
        ingest(scored, run="llama", datasets="more", layers="none", conditions="none")
    remove_dataset(scored, "small")
    assert scored.query("select count(*) from scores").item() == 4
    assert not list(scored.store.run_folder("llama").iterdir())
