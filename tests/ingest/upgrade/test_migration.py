"""Any migration is whole or nothing, and spares what users made. test_releases.py has real ones."""

import duckdb
import pytest

from agreebase import Warehouse
from agreebase.analyses import intervene, probe
from agreebase.database import schema

from support.diagnostics import codes, refused
from support.storage import add_migration, contents, in_duckdb


def test_a_migration_keeps_everything(studied, monkeypatch):
    before = contents(studied)
    version = studied.format_version
    add_migration(monkeypatch, "alter table scores add column note varchar;")
    migrated = Warehouse()
    assert migrated.format_version == version + 1
    assert migrated.notes == []
    assert contents(migrated) == before


def test_a_failed_migration_leaves_the_old_warehouse_whole(studied, monkeypatch):
    before = contents(studied)
    version = studied.format_version
    with monkeypatch.context() as patch:
        add_migration(patch, "delete from items; drop table scores; select nonsense;")
        with refused("sql-error"):
            Warehouse()
    assert Warehouse().format_version == version
    assert contents(studied) == before


def test_a_migration_moves_aside_what_a_user_made_under_its_names(filled, monkeypatch):
    in_duckdb(
        "create table remarks as select 'kept' as note; "
        "create table remarks_yours as select 'kept too' as note; "
        "alter table items add column rating int default 5; "
        "alter table files add column origin int default 7; "
        "create or replace view table2 as select 9 as mine"
    )
    add_migration(
        monkeypatch,
        "create table remarks (id int);\n"
        "alter table items add column rating varchar;\n"
        "alter table files add column draft varchar;\n"
        "alter table files rename draft to origin;",
    )
    assert codes(Warehouse().notes) == ["name-taken"] * 4
    kept = in_duckdb(
        "select distinct first.note, second.note, rating_yours, origin_yours, mine "
        "from remarks_yours_yours as first, remarks_yours as second, items, files, table2_yours"
    )
    assert kept == [("kept", "kept too", 5, 7, 9)]
    assert in_duckdb("from table2") == []


def test_a_users_index_outlives_a_change_of_its_table(filled, monkeypatch):
    in_duckdb(
        "alter table tokens add column old int; "
        'create index "my index" on tokens (form); create index on_old on tokens (old)'
    )
    add_migration(
        monkeypatch, "alter table tokens drop column old;\nupdate tokens set lemma = upper(lemma);"
    )
    assert codes(Warehouse().notes) == ["index-dropped"]
    assert in_duckdb("select index_name from duckdb_indexes()") == [("my index",)]


def rewrite_in_format_4(path):
    """Replace a database by one of format 4, with as much of its rows as that can hold."""
    path.rename("today.duckdb")
    with duckdb.connect(path) as connection:
        for number in range(1, 5):
            connection.execute(schema.migrations()[number][1])
        tables = connection.sql(
            "select table_name, list(column_name) from duckdb_columns() where not internal "
            "group by table_name"
        ).fetchall()
        connection.execute("delete from counters; attach 'today.duckdb' as today")
        for table, columns in tables:
            if table == "extractions":
                columns[columns.index("command")] = "'agreebase add generated.conllu' as command"
            connection.execute(
                f"insert into {table} by name select {', '.join(columns)} from today.{table}"
            )
        connection.execute("delete from migrations where version > 4")
        connection.execute("delete from counters where name = 'job_id'")


@pytest.mark.thorough
def test_a_warehouse_of_format_4_opens_whole_and_its_probes_are_fitted_again(studied):
    with studied.write() as connection:
        connection.execute("update scores set n_pieces_correct = null, n_pieces_wrong = null")
        connection.execute("delete from intervention_scores where experiment = 'patch'")
    before = contents(studied, without=["files"])
    rewrite_in_format_4(studied.path)
    opened = Warehouse()
    assert opened.query("select bool_and(is_stale) from probe_scores").item()
    assert opened.query("select location = path from files").item()
    probe(opened, max_words=1200)
    intervene(opened, "erase", limit=30)
    assert contents(opened, without=["files"]) == before
