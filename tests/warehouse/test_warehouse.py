"""Opening a warehouse, and what its methods give."""

import shutil
from pathlib import Path

import duckdb
import numpy as np
import pytest

from agreebase import Warehouse
from agreebase.database.connections import quick_reads
from agreebase.ingest import ingest
from agreebase.requests import IngestRequest

from support.diagnostics import refused
from support.storage import in_duckdb

A_WORD = "select 3 as sentence_id, 2 as position"


def test_a_missing_warehouse_is_started_in_the_readers_own_terms(cli):
    with refused("no-warehouse") as raised:
        Warehouse("absent.duckdb")
    assert str(raised.value).endswith("Warehouse(path, create=True)")
    result = cli("status", "--db", "absent.duckdb", fails=True)
    assert result.remedies == [("no-warehouse", "agreebase add FILE --db absent.duckdb")]
    assert not list(Path().iterdir())


@pytest.mark.parametrize("name", [".", "agreebase.store"])
def test_a_folder_is_no_database(name):
    with refused("bad-database-name"):
        Warehouse(name, create=True)


def test_a_newer_format_and_foreign_files_are_refused_untouched(scored, cli):
    in_duckdb("insert into migrations (version, name) values (99, 'future')")
    in_duckdb("create table mine as select 1", "other.duckdb")
    Path("notes.duckdb").write_text("my notes")
    codes = {
        "agreebase.duckdb": "newer-format",
        "other.duckdb": "not-a-warehouse",
        "notes.duckdb": "cannot-open",
    }
    for name, code in codes.items():
        before = Path(name).read_bytes()
        assert cli.refusal("add", "small.conllu", "--db", name) == code
        assert Path(name).read_bytes() == before


def test_names_are_checked_and_given_once(scored):
    assert scored.names("run") == ["llama"]
    assert scored.names("dataset", ["small", "small"]) == ["small"]
    with refused("unknown-run"):
        scored.names("run", "small")
    with refused("unknown-dataset"):
        scored.names("dataset", ["small", "llama"])


def test_activations_come_in_the_order_of_the_words_from_the_last_layer(scored):
    words = scored.query("select sentence_id, position from tokens order by all")
    vectors = scored.activations(words)
    assert np.array_equal(scored.activations(words.reverse(), layer=3), vectors[::-1])
    assert not np.array_equal(scored.activations(words, layer=1), vectors)


def test_what_has_no_activations_is_refused(scored):
    with refused("layer-not-stored") as raised:
        scored.activations(A_WORD, layer=2)
    assert raised.value.diagnostic.remedy.requests == (IngestRequest(run="llama", layers="2"),)
    with refused("unknown-layer"):
        scored.activations(A_WORD, layer=4)
    with refused("missing-columns"):
        scored.activations("select 3 as sentence_id")
    with refused("missing-vectors"):
        scored.activations("select 3 as sentence_id, 999 as position")


def test_a_failed_write_leaves_nothing(scored):
    with refused("sql-error"), scored.write() as connection:
        connection.execute("delete from items; select nonsense")
    assert scored.query("select count(*) from items").item() == 24


def test_quick_reads_leave_the_file_free_and_see_each_write(scored):
    with quick_reads():
        assert scored.query("select count(*) from items").item() == 24
        with scored.write() as connection:
            connection.execute("delete from items where item_id > 3")
        assert scored.query("select count(*) from items").item() == 3
    with duckdb.connect(scored.path) as connection:
        connection.execute("create table mine as select 1")


def test_status_shows_what_is_there(studied, cli):
    shown = cli("status").stdout
    for part in ("generated", "french-small", "500", "2,5", "erase,heads,layers,patch,words"):
        assert part in shown


@pytest.mark.slow
def test_a_run_follows_its_model_to_a_new_folder(filled, model_folder, cli):
    model = shutil.copytree(model_folder(), Path("here"))
    ingest(filled, model, limit=4, layers="none", conditions="none")
    shutil.move("here", "there")
    assert "--model FOLDER" in cli.error("intervene", "words")
    cli("ingest", "--run", "here", "--model", "there", "--limit", 0)
    cli("intervene", "words")
    assert filled.query("select count(distinct item_id) from interventions").item() == 4
