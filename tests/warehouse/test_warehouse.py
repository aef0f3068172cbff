import shlex
import shutil
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import pytest

from agreebase import AgreebaseError, Warehouse
from agreebase.analyses import intervene, probe
from agreebase.database import schema
from agreebase.database.connections import quick_reads
from agreebase.database.sqltext import packaged
from agreebase.exporting import PUBLIC_RELATIONS
from agreebase.ingest import add, generate, ingest
from agreebase.store.activations import write_layer


def test_plain_duckdb_reads_every_relation_of_a_moved_warehouse(studied):
    with duckdb.connect(studied.path, config={"autoload_known_extensions": False}) as connection:
        sizes = {name: len(connection.sql(f"from {name}").fetchall()) for name in PUBLIC_RELATIONS}
        path, row = connection.sql(
            "select path, row_index from activation_refs where (sentence_id, position, layer) = (3, 2, 5)"
        ).fetchall()[0]
        assert "v1.2" in str(
            connection.sql("select tags from duckdb_databases() where not internal").fetchall()
        )
    assert all(size for name, size in sizes.items() if name not in ("skipped", "word_scores"))
    assert (
        np.load(studied.path.parent / path, mmap_mode="r")[row]
        == studied.activations("select 3 as sentence_id, 2 as position")
    ).all()


def test_every_relation_and_column_has_a_comment(warehouse):
    columns = (
        f"(from duckdb_columns() where table_name not in {('unmasked', *packaged('queries'))})"
    )
    for catalogue in (columns, "duckdb_tables()", "duckdb_views()"):
        rows = warehouse.query(f"select * from {catalogue} where not internal")
        assert len(rows)
        assert rows.filter(pl.col("comment").is_null()).is_empty()


def test_every_named_query_runs(studied):
    empty = {name for name in packaged("queries") if studied.query(name).is_empty()}
    assert empty <= {
        "comparisons",
        "directions",
        "learning_curve",
        "probes_custom",
        "skip_reasons",
        "suite_accuracy",
    }


def test_large_activations_are_kept_in_float32_and_infinite_ones_refused(tmp_path):
    for value, dtype in ((60_000, np.float16), (70_000, np.float32)):
        stored = np.load(write_layer(tmp_path, 0, np.full((2, 3), value, np.float32)))
        assert (stored.dtype, stored[1, 2]) == (dtype, value)
    with pytest.raises(AgreebaseError, match="infinite"):
        write_layer(tmp_path, 0, np.array([[np.nan]], np.float32))


def with_migration(monkeypatch, sql):
    released = schema.migrations()
    monkeypatch.setattr(schema, "migrations", lambda: released | {max(released) + 1: ("next", sql)})


def contents(warehouse):
    return {
        name: warehouse.query(f"select count(*), sum(hash(own)::hugeint) from {name} as own").row(0)
        for name in PUBLIC_RELATIONS
    }


def test_a_migration_keeps_everything(studied, monkeypatch):
    before, version = contents(studied), studied.format_version
    with_migration(monkeypatch, "alter table scores add column note varchar;")
    assert Warehouse(studied.path).format_version == version + 1
    assert contents(studied) == before


@pytest.mark.thorough
def test_a_warehouse_of_format_4_opens_whole_and_its_probes_are_fitted_again(studied):
    with studied.write() as connection:
        connection.execute("update scores set n_pieces_correct = null, n_pieces_wrong = null")
        connection.execute("delete from intervention_scores where experiment = 'patch'")
    before, earlier = (
        contents(studied),
        {n: step for n, step in schema.migrations().items() if n <= 4},
    )
    studied.path.rename("new.duckdb")
    with duckdb.connect(studied.path) as connection:
        for _, sql in earlier.values():
            connection.execute(sql)
        connection.execute("delete from counters")
        tables = connection.sql(
            "select table_name, list(column_name) from duckdb_columns() where not internal group by 1"
        )
        tables = tables.fetchall()
        connection.execute("attach 'new.duckdb' as new")
        for table, columns in tables:
            connection.execute(
                f"insert into {table} by name select {', '.join(columns)} from new.{table}"
            )
        connection.execute(
            "delete from migrations where version > 4; delete from counters where name = 'job_id'"
        )
    opened = Warehouse(studied.path)
    assert opened.query("select bool_and(is_stale) from probe_scores").item()
    assert opened.query("select location = path from files").item()
    probe(opened, max_words=1200)
    intervene(opened, "erase", limit=30)
    assert contents(opened) | {"files": None} == before | {"files": None}


def test_a_failed_migration_leaves_the_old_warehouse_whole(studied, monkeypatch):
    before, version = contents(studied), studied.format_version
    with monkeypatch.context() as patch:
        with_migration(patch, "delete from items; drop table scores; select nonsense;")
        with pytest.raises(AgreebaseError, match="nonsense"):
            Warehouse(studied.path)
    assert (Warehouse(studied.path).format_version, contents(studied)) == (version, before)


def test_a_newer_format_and_foreign_files_are_refused_untouched(filled, cli):
    with filled.write() as connection:
        connection.execute("insert into migrations (version, name) values (99, 'future')")
    with duckdb.connect("other.duckdb") as connection:
        connection.execute("create table mine as select 1")
    Path("notes.duckdb").write_text("my notes")
    for name, message in (
        ("agreebase.duckdb", "format 99"),
        ("other.duckdb", "not an agreebase warehouse"),
        ("notes.duckdb", "Cannot open"),
    ):
        before = Path(name).read_bytes()
        assert message in cli.error("add", "small.conllu", "--db", name)
        assert Path(name).read_bytes() == before
    assert "no warehouse" in cli.error("status", "--db", "absent.duckdb")


def test_check_finds_damage_and_ingest_mends_it(filled, model_folder, cli):
    ingest(filled, model_folder(), layers="0,1,3", shard_size=12)
    words = filled.query("select sentence_id, position from tokens")
    before = [filled.activations(words, layer=layer) for layer in (0, 1, 3)]
    assert "All 6" in cli("check").stdout
    missing, truncated, altered, *_ = map(
        Path, filled.query("select path from activation_files order by shard_id, layer")["path"]
    )
    missing.unlink()
    truncated.write_bytes(truncated.read_bytes()[:-2])
    altered.write_bytes(altered.read_bytes()[:-2] + b"\x01\x02")
    told = cli("check", fails=True).stdout
    assert all(problem in told for problem in ("missing", "truncated", "altered"))
    cli("ingest", "--run", "llama", "--layers", "none")
    assert "All 6" in cli("check").stdout
    np.testing.assert_allclose(
        [filled.activations(words, layer=layer) for layer in (0, 1, 3)],
        before,
        rtol=2e-3,
        atol=1e-3,
    )
    assert len(list(filled.store.root.rglob("*.npy"))) == 6


def test_nothing_is_computed_from_a_damaged_file_and_the_advice_only_mends_it(studied, cli):
    add(studied, generate("unscored.conllu", 3, seed=1))
    words = "select 3 as sentence_id, 2 as position"
    studied.activations(words, layer=2)
    for path in studied.query("select path from activation_files where layer = 2")["path"]:
        np.save(path, np.load(path)[::-1])
    before = contents(studied)
    with pytest.raises(AgreebaseError, match="fails its checksum"):
        studied.activations(words, layer=2)
    assert "agreebase check" in cli.error("probe", "regions", "--layer", 2)
    assert "agreebase check" in cli.error("intervene", "erase")
    shutil.move("agreebase.duckdb", "my study.duckdb")
    shutil.move("agreebase.store", "my study.store")
    cli(
        *shlex.split(
            cli.error("check", "--db", "my study.duckdb").partition("such as: agreebase")[2]
        )
    )
    assert "are whole" in cli("check", "--db", "my study.duckdb").stdout
    assert contents(Warehouse("my study.duckdb")) | {"activation_refs": None} == before | {
        "activation_refs": None
    }


def test_a_run_follows_its_model_to_a_new_folder(filled, model_folder, cli):
    ingest(filled, shutil.copytree(model_folder(), Path("here")), limit=4, layers="none")
    shutil.move("here", "there")
    assert "ingest --run here --model FOLDER --limit 0" in cli.error("intervene", "words")
    cli("ingest", "--run", "here", "--model", "there", "--limit", 0)
    cli("intervene", "words")
    assert filled.query("select count(distinct item_id) from interventions").item() == 4


def test_remove_asks_and_then_leaves_no_trace(studied, model_folder, cli, tmp_path):
    before, files = contents(studied), set(studied.store.root.rglob("*.npy"))
    add(studied, generate(tmp_path / "more.conllu", 60, seed=1))
    ids = set(studied.query("select item_id from items where dataset = 'more'")["item_id"])
    cli("ingest", "--dataset", "more", "--layers", "2,last", "--mask", "mine=upos = 'DET'")
    cli("probe", "regions", "--dataset", "more")
    cli("ingest", "--model", model_folder(), "--limit", 9, "--run", "../../outside")
    cli("remove", "--dataset", "more", fails=True, input="n\n")
    cli("remove", "--dataset", "more", input="y\n")
    cli("remove", "--run", "../../outside", "--yes")
    assert (contents(studied), set(studied.store.root.rglob("*.npy"))) == (before, files)
    add(studied, tmp_path / "more.conllu")
    assert not ids & set(studied.query("select item_id from items")["item_id"]), (
        "ids are never given twice"
    )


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
def test_nothing_outside_the_store_is_touched(model_folder, tmp_path, cli, planted, command):
    (tmp_path / "inner").mkdir()
    (precious := tmp_path / "precious.npy").write_text("mine")
    warehouse = Warehouse(tmp_path / "inner/agreebase.duckdb", create=True)
    add(warehouse, generate(tmp_path / "small.conllu", 4))
    ingest(warehouse, model_folder(), layers="last")
    for link in (
        warehouse.store.root / "link",
        warehouse.store.run_folder("llama") / "link",
        warehouse.store.root / "scratch/link",
    ):
        link.symlink_to(tmp_path)
    with warehouse.write() as connection:
        connection.execute(
            "update activation_files set path = ?", [planted.format(folder=tmp_path)]
        )
        connection.execute("update shards set name = '../../../..'")
    assert "outside the store" in cli("check", "--db", warehouse.path, fails=True).stdout
    cli(*command, "--db", warehouse.path, fails=command[0] == "ingest")
    assert precious.read_text() == "mine"


def test_export_writes_every_public_relation(studied, cli):
    cli("export", "it's [here]")
    for name in PUBLIC_RELATIONS:
        assert (
            len(pl.read_parquet(f"it's [here]/{name}.parquet", glob=False))
            == studied.query(f"select count(*) from {name}").item()
        )


def test_a_renamed_pair_still_finds_its_activations(studied, cli):
    shutil.move("agreebase.duckdb", "other.duckdb")
    shutil.move("agreebase.store", "other.store")
    assert "are whole" in cli("check", "--db", "other.duckdb").stdout


def test_status_shows_what_is_there(studied, cli):
    told = cli("status").stdout
    assert all(
        part in told
        for part in ("generated", "french-small", "500", "2,5", "erase,heads,layers,patch,words")
    )


def test_a_new_database_does_not_take_over_the_store_of_a_renamed_one(studied, cli):
    shutil.move("agreebase.duckdb", "old.duckdb")
    assert "rename that folder likewise" in cli.error("run", "generated.conllu")
    shutil.move("agreebase.store", "old.store")
    assert "are whole" in cli("check", "--db", "old.duckdb").stdout


def test_a_shard_left_just_after_its_commit_is_not_committed_again(
    filled, model_folder, monkeypatch, cli
):
    add(filled, generate("other.conllu", 4, seed=1))
    with monkeypatch.context() as patch:
        patch.setattr("agreebase.store.shards._keep_only_arrays", lambda _: None)
        ingest(filled, model_folder(), datasets="small", layers="none", conditions="none")
    cli("remove", "--dataset", "other", "-y")
    assert filled.query("select count(*) from scores").item() == 24


def test_no_stored_view_has_an_if_which_duckdb_1_2_could_not_read():
    assert [
        name
        for name, own in schema.definitions().items()
        if "if(" in own.sql.replace("_if(", "").replace("nullif(", "")
    ] == []


def test_quick_reads_leave_the_file_free_and_see_each_write(warehouse):
    with quick_reads():
        assert warehouse.query("select count(*) from items").item() == 0
        add(warehouse, generate("a.conllu", 3))
        assert warehouse.query("select count(*) from items").item() == 3
    with duckdb.connect(warehouse.path) as connection:
        connection.execute("create table mine as select 1")
