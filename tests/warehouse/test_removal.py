"""Removing takes all that it should, and nothing of the user's."""

from pathlib import Path
from unittest import mock

import pytest

from agreebase.ingest import add, generate, ingest
from agreebase.removal import remove_dataset, remove_run
from agreebase.store.folder import run_key, run_lock
from agreebase.store.shards import RunShards

from support.diagnostics import refused
from support.storage import contents, in_duckdb


def test_remove_asks_and_then_leaves_no_trace(studied, model_folder, cli):
    rows = contents(studied)
    arrays = set(studied.store.root.rglob("*.npy"))
    add(studied, generate("more.conllu", 60, seed=1))
    ids = set(studied.query("select item_id from items where dataset = 'more'")["item_id"])
    mask = ["--conditions", "none", "--mask", "mine=upos = 'DET'"]
    cli("ingest", "--dataset", "more", "--layers", "last", *mask)
    cli("probe", "regions", "--dataset", "more", "--max-words", 200)
    cli("ingest", "--model", model_folder(), "--limit", 9, "--run", "../../outside")

    cli("remove", "--dataset", "more", fails=True, input="n\n")
    cli("remove", "--dataset", "more", input="y\n")
    cli("remove", "--run", "../../outside", "--yes")
    assert contents(studied) == rows
    assert set(studied.store.root.rglob("*.npy")) == arrays
    add(studied, "more.conllu")
    assert ids.isdisjoint(studied.query("select item_id from items")["item_id"])


def test_a_run_that_a_job_is_working_on_is_not_removed(scored):
    with scored.store.lock(run_lock("llama")), refused("busy"):
        remove_run(scored, "llama")
    assert scored.names("run") == ["llama"]


@pytest.mark.thorough
def test_a_users_own_tables_stop_no_command_and_lose_no_row(scored, cli):
    names = ["mine.items", "mine.notes", "mine.migrations", "words", "staged", '"my ""odd"" name"']
    row = "select 'kept' as note, 'small' as dataset, 'llama' as run, 1 as item_id"
    tables = [f"create table {name} as {row}" for name in names]
    in_duckdb("; ".join(["create schema mine", *tables]))
    Path("more.csv").write_text("sentence\nLes [amis] que j'ai {vus|vu} sont là.\n", "utf-8")
    cli("add", "more.csv", "--language", "fr")
    cli("ingest", "--run", "llama", "--layers", "last", "--conditions", "none")
    cli("probe", "regions")
    cli("intervene", "words", "--limit", 2)
    cli("report")
    cli("export", "out")
    cli("check")
    cli("remove", "--dataset", "small", "-y")
    cli("remove", "--run", "llama", "-y")
    notes = in_duckdb(" union all ".join(f"select note from {name}" for name in names))
    assert notes == [("kept",)] * len(names)


def interrupt(remove, warehouse, name):
    """Stop a removal once its rows are gone, as it comes to its first file."""
    stopping = mock.patch("shutil.rmtree", side_effect=KeyboardInterrupt)
    with stopping, pytest.raises(KeyboardInterrupt):
        remove(warehouse, name)
    assert list(warehouse.store.root.rglob("*.npy"))


@pytest.mark.parametrize(("remove", "name"), [(remove_run, "llama"), (remove_dataset, "small")])
def test_the_next_job_clears_what_an_interrupted_removal_left(scored, remove, name):
    interrupt(remove, scored, name)
    add(scored, generate("more.conllu", 2, seed=1))
    assert not list(scored.store.root.rglob("*.npy"))


def test_removing_again_clears_a_run_with_its_waiting_shards(scored, cli):
    add(scored, generate("more.conllu", 2, seed=1))
    with mock.patch.object(RunShards, "commit"):
        ingest(scored, run="llama", datasets="more", layers="last", conditions="none")
    interrupt(remove_run, scored, "llama")
    assert cli.refusal("remove", "--run", "llama", "-y") == "unknown-run"
    assert not list(scored.store.root.glob("runs/*"))


def test_clearing_spares_waiting_shards_and_the_folder_of_a_running_job(scored):
    with mock.patch.object(RunShards, "commit"):
        model = scored.query("select model from runs").item()
        ingest(scored, model, run="stopped", limit=2, layers="last", conditions="none")
    arrays = set(scored.store.root.rglob("*.npy"))
    starting = scored.store.folder("runs", run_key("starting"))
    with scored.store.lock(run_lock("starting")):
        scored.prepare_to_write()
    assert starting.exists()
    scored.prepare_to_write()
    assert not starting.exists()
    assert set(scored.store.root.rglob("*.npy")) == arrays
