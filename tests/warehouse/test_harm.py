"""No command harms a user's files or tables, and a warehouse from someone else does not act on its reader."""

import errno
import fcntl
import os
import shutil
from pathlib import Path

import duckdb
import pytest

from agreebase import AgreebaseError, Warehouse
from agreebase.database import schema
from agreebase.database.sqltext import require_reading
from agreebase.ingest import add, generate, ingest

from support.reading import STIMULI, save

PLAIN = ["--layers", "none", "--conditions", "none"]
COPY = "copy (select 1) to 'mine.csv'"


def in_duckdb(sql, path="agreebase.duckdb"):
    """As a user, or whoever sent the warehouse, would run it."""
    with duckdb.connect(path) as connection:
        return connection.execute(sql).fetchall()


@pytest.mark.parametrize(
    "statement",
    [
        COPY,
        f"explain analyze {COPY}",
        f"/* select */ EXPLAIN (ANALYZE, FORMAT json) {COPY}",
        f"select 1; {COPY}",
        f"with written as ({COPY}) select 1",
        f"pivot (with written as ({COPY}) select 1 as a) on a",
        "explain analyze export database 'mine.csv'",
        "explain analyze attach 'mine.csv'",
        "from enable_logging(storage = 'file', storage_path = 'mine.csv')",
        "pragma profiling_output = 'mine.csv'",
        "delete from items",
        "select 1; drop table items",
    ],
)
def test_sql_writes_nothing(filled, cli, statement):
    mine = save("mine.csv", "mine")
    before = sorted(Path().iterdir())
    assert cli.error("sql", statement)
    assert (mine.read_text(), sorted(Path().iterdir())) == ("mine", before)
    assert filled.query("select count(*) from items").item() == 24


@pytest.mark.parametrize(
    "statement",
    [
        "select 'copy x to y; drop table items' as copy; -- delete",
        "explain analyze select 1",
        "explain (format json) from items",
        "describe items",
        "summarize items",
        "show tables",
        "pivot items on value using count(*) group by dataset",
        "with recursive n(i) as (select 1 union all select i + 1 from n where i < 3) from n",
    ],
)
def test_what_only_reads_is_run(filled, statement):
    require_reading(statement)
    assert len(filled.query(statement))


def test_users_read_their_own_files_but_a_stored_mask_does_not(filled, model_folder, cli):
    word = filled.query("select form from item_tokens where role = 'controller' limit 1").item()
    save("word.txt", word)
    assert cli.rows("sql", "select content from read_text('word.txt')") == [{"content": word}]
    options = ["--model", model_folder(), "--layers", "none"]
    mask = "peek=form in (select content from read_text('word.txt'))"
    cli("ingest", *options, "--conditions", "none", "--mask", mask)
    assert filled.query("select sum(n_hidden) from scores").item() > 0
    add(filled, generate("more.conllu", 4, seed=1))
    for words in (
        ["ingest", *options, "--conditions", "peek"],
        ["intervene", "layers", "--condition", "peek"],
    ):
        assert "may not do. If you trust it, give it again: --mask" in cli.error(*words)
    assert filled.query("select count(*) from scores").item() == 48
    cli("ingest", *options, "--conditions", "none", "--mask", mask)
    assert filled.query("select count(*) from scores").item() == 56


def test_a_changed_view_or_macro_is_told_of_and_ours_is_used(filled, model_folder, cli):
    ingest(filled, model_folder(), layers="none")
    expected = cli.rows("sql", "table2")
    save("secret.txt", "secret")
    in_duckdb("create or replace macro wilson_low(k, n) as 0.99")
    in_duckdb(
        "create or replace view predictions as select content as run from read_text('secret.txt')"
    )
    assert cli.rows("sql", "table2") == expected
    assert "wilson_low, predictions is not as agreebase defines it" in cli("status").stderr
    assert "cannot read files" in cli.error("sql", "from agreebase.main.predictions")


def test_a_view_or_macro_that_is_not_ours_works_but_reads_no_file(filled, cli):
    save("secret.txt", "secret")
    in_duckdb("create view mine as select count(*) as n from items")
    in_duckdb("create view peek as from read_text('secret.txt')")
    in_duckdb("create macro peeked() as (select content from read_text('secret.txt'))")
    assert cli.rows("sql", "from mine") == [{"n": 24}]
    for query in ("from peek", "select peeked()", 'from main."PEEK"'):
        assert "cannot read files" in cli.error("sql", query)
    assert cli.rows("sql", "select content from read_text('secret.txt')") == [{"content": "secret"}]


@pytest.mark.parametrize(
    ("sql", "cause"),
    [
        ("create macro avg(x) as 1", "redefines DuckDB's function avg"),
        (
            "alter table skipped rename to kept; create view skipped as from kept",
            "view in place of the table skipped",
        ),
    ],
)
def test_what_could_change_any_result_is_refused(filled, cli, sql, cause):
    in_duckdb(sql)
    assert cause in cli.error("status")
    with pytest.raises(AgreebaseError, match=cause):
        filled.query("select 1")


def test_a_changed_built_in_condition_is_refused(filled, model_folder, cli):
    ingest(filled, model_folder(), layers="none", limit=2)
    in_duckdb("update conditions set predicate = 'true' where condition = 'mask_both'")
    assert "mask_both has been changed" in cli.error("ingest", "--run", "llama")


@pytest.mark.slow
def test_a_users_own_tables_stop_no_command_and_lose_no_row(filled, model_folder, cli):
    names = ["mine.items", "mine.notes", "mine.migrations", "words", "staged", '"my ""odd"" name"']
    in_duckdb("create schema mine")
    for name in names:
        in_duckdb(
            f"create table {name} as select 'kept' as note, 'small' as dataset, 'llama' as run, 1 as item_id"
        )
    cli("add", save("more.csv", STIMULI))
    cli("ingest", "--model", model_folder(), "--layers", "last")
    for words in (
        ["probe", "regions"],
        ["intervene", "words", "--limit", 2],
        ["report"],
        ["export", "out"],
        ["check"],
    ):
        cli(*words)
    cli("remove", "--dataset", "small", "-y")
    cli("remove", "--run", "llama", "-y")
    assert [in_duckdb(f"select note from {name}") for name in names] == [[("kept",)]] * len(names)


def test_a_migration_moves_aside_what_a_user_made_under_its_names(filled, monkeypatch):
    in_duckdb(
        "create table remarks as select 'kept' as note; alter table items add column rating int default 5"
    )
    released = schema.migrations()
    sql = "create table remarks (id int);\nalter table items add column rating varchar;"
    monkeypatch.setattr(schema, "migrations", lambda: released | {max(released) + 1: ("next", sql)})
    notes = " ".join(Warehouse(filled.path).notes)
    assert "remarks_yours" in notes
    assert "rating_yours" in notes
    assert in_duckdb("select any_value(note), sum(rating_yours) from remarks_yours, items") == [
        ("kept", 120)
    ]


def test_databases_never_share_a_store():
    assert (
        len({Warehouse(name, create=True).store.root for name in ("a.v1", "a.v2", "a.duckdb")}) == 3
    )


@pytest.mark.parametrize("names", [("a", "a.duckdb"), ("a.duckdb", "a")])
def test_a_name_that_would_share_a_store_is_refused(names):
    Warehouse(names[0], create=True)
    with pytest.raises(AgreebaseError, match="would share the folder"):
        Warehouse(names[1], create=True)


@pytest.mark.parametrize("copy", ["agreebase", "linked.duckdb"])
@pytest.mark.parametrize("has_owner", [True, False])
def test_a_copy_cannot_remove_the_originals_activations(filled, model_folder, cli, copy, has_owner):
    ingest(filled, model_folder(), layers="last", conditions="none")
    shutil.copy("agreebase.duckdb", copy)
    Path("linked.store").symlink_to("agreebase.store")
    if not has_owner:
        Path("agreebase.store/owner").unlink()
    assert "would share the folder" in cli.error("remove", "--run", "llama", "-y", "--db", copy)
    assert "are whole" in cli("check").stdout


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_a_file_system_without_locks_says_so(filled, cli, monkeypatch, code):
    def unsupported(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(fcntl, "flock", unsupported)
    assert "lock" in cli.error("add", save("more.csv", STIMULI))
    assert cli.rows("sql", "select count(*) as n from items") == [{"n": 24}]
