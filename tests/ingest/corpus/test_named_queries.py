"""The named queries, as views."""

import re

import duckdb

from agreebase import Warehouse
from agreebase.database import catalog, schema
from agreebase.database.sqltext import packaged


def test_each_named_query_is_a_view(studied, cli):
    with duckdb.connect(studied.path, read_only=True) as connection:
        views = {name: connection.sql(f"from {name}").fetchall() for name in packaged("queries")}
    with studied.unchanging():
        assert {name: len(rows) for name, rows in views.items()} == {
            name: len(studied.query(name)) for name in views
        }
    assert studied.notes == []
    forms = studied.query(
        "select bool_and(if(role = 'target', target_lemma = lemma, controller_form = form)), "
        "count(distinct item_id) "
        "from unmasked join item_tokens using (item_id) where role in ('controller', 'target')"
    )
    assert forms.row(0) == (True, 500)
    assert {"unmasked", "items", "table2"} <= {row["query"] for row in cli.rows("sql")}
    assert "Did you mean table2?" in cli.error("sql", "tabel2")
    assert "pools them" in cli("sql", "select avg(margin) from predictions").stderr
    assert "pools them" not in cli("sql", "select avg(margin) from unmasked").stderr


def test_views_are_ours_as_either_version_of_duckdb_saves_them(warehouse):
    sql = schema.definitions()["table2"].sql
    with duckdb.connect(warehouse.path) as connection:
        for call in ("main.list_value", "list_value"):
            saved = re.sub(r"\[('none'.*?)\]", rf"{call}(\1)", sql, flags=re.DOTALL)
            connection.execute(saved)
            assert saved != sql and catalog.inspect(connection, warehouse.path) == catalog.Catalog()
    # DuckDB 1.5 saves a list that is sorted by its own values as another call than 2.0 does.
    assert not any(
        re.search(r"list\((distinct )?(\w+) order by \2\)", own.sql)
        for own in schema.definitions().values()
    )


def test_a_users_view_keeps_a_named_querys_name_through_a_migration(warehouse, monkeypatch):
    with duckdb.connect(warehouse.path) as connection:
        connection.execute("create or replace view table2 as select 7 as mine")
    released = schema.migrations()
    monkeypatch.setattr(
        schema, "migrations", lambda: released | {max(released) + 1: ("next", "select 1;")}
    )
    migrated = Warehouse(warehouse.path)
    assert migrated.query("from table2").item() == 7
    assert "table2 is not agreebase's" in " ".join(migrated.notes)
    assert "attractors" in migrated.query("table2").columns
    assert migrated.query("from table2_across_runs").is_empty()
