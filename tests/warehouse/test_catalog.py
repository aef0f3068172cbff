"""The SQL in a warehouse from someone else does not act on its reader."""

import os
import re
import shutil
from pathlib import Path

import duckdb
import pytest

from agreebase import Warehouse
from agreebase.database import catalog, schema
from agreebase.result_views import result_queries

from support.diagnostics import codes, refused
from support.storage import in_duckdb

LIST = r"\[('[^]]*)\]"


def altered_after(warehouse, name, pattern, replacement):
    """Save one of our definitions with a change, and return those that are then not ours."""
    sql, n_changes = re.subn(pattern, replacement, schema.definitions()[name].sql)
    assert n_changes
    in_duckdb(sql)
    with duckdb.connect(warehouse.path, read_only=True) as connection:
        return catalog.inspect(connection, warehouse.path, result_queries).altered


@pytest.mark.parametrize(
    ("name", "pattern", "replacement"),
    [
        ("table2", LIST, r"main.list_value(\1)"),
        ("attractor_effects", LIST, r"list_value(\1)"),
        ("attractor_effects", r"struct_pack\(", "main.struct_pack("),
        ("attractor_effects", "::double", "::DOUBLE"),
        ("agreebase_studies", r"false\)", "cast('f' as boolean))"),
        ("agreebase_attraction", "true as", "cast('t' as boolean) as"),
    ],
)
def test_a_definition_is_ours_however_a_version_of_duckdb_saves_it(
    warehouse, name, pattern, replacement
):
    assert altered_after(warehouse, name, pattern, replacement) == ()


@pytest.mark.parametrize(
    ("name", "pattern", "replacement"),
    [
        ("unmasked", "'none'", "'NONE'"),
        ("unmasked", "view unmasked as", "view unmasked (model, run) as"),
        ("attractor_effects", "::double", "::float"),
        ("attractor_effects", "n_attractors < 2", "n_attractors < 3"),
        ("agreebase_studies", r"false\)", "cast('t' as boolean))"),
        ("agreebase_attraction", "true as", "cast('t' as varchar) as"),
        ("wilson_high", r"wilson_high\(k, n\)", "wilson_high(n, k)"),
    ],
)
def test_the_least_change_of_meaning_is_found(warehouse, name, pattern, replacement):
    assert altered_after(warehouse, name, pattern, replacement) == (name,)


@pytest.mark.slow
def test_a_changed_view_or_macro_is_told_of_and_ours_is_used(scored):
    expected = scored.query("table2")
    Path("secret.txt").write_text("secret")
    in_duckdb(
        "create or replace macro wilson_low(k, n) as 0.99; "
        "create or replace view predictions as select content as run from read_text('secret.txt')"
    )
    assert scored.query("table2").equals(expected)
    notes = Warehouse().notes
    assert codes(notes) == ["altered-view", "altered-results"]
    assert "wilson_low, predictions" in notes[0]
    with refused("untrusted-sql"):
        scored.query("from agreebase.main.predictions")


def test_a_view_or_macro_that_is_not_ours_works_but_reads_no_file(scored):
    Path("secret.txt").write_text("secret")
    in_duckdb(
        "create view mine as select count(*) as n from items; "
        "create view peek as from read_text('secret.txt'); "
        "create macro peeked() as (select content from read_text('secret.txt'))"
    )
    assert scored.query("from mine").item() == 24
    for query in ("from peek", "select peeked()", 'from main."PEEK"'):
        with refused("untrusted-sql"):
            scored.query(query)
    assert scored.query("select content from read_text('secret.txt')").item() == "secret"


@pytest.mark.parametrize(
    ("sql", "code"),
    [
        ("create macro avg(x) as 1", "redefined-function"),
        ("alter table shards rename to kept; create view shards as from kept", "replaced-table"),
    ],
)
def test_what_could_change_any_result_is_refused(warehouse, cli, sql, code):
    in_duckdb(sql)
    assert cli.refusal("status") == code
    with refused(code):
        warehouse.query("select 1")


def test_a_file_is_inspected_again_when_another_of_the_same_size_and_date_replaces_it(warehouse):
    in_duckdb("create macro mine(x) as 1")
    shutil.copy(warehouse.path, "sent.duckdb")
    in_duckdb("create macro avg(x) as 1", "sent.duckdb")
    size = max(warehouse.path.stat().st_size, Path("sent.duckdb").stat().st_size)
    for path in (warehouse.path, "sent.duckdb"):
        os.truncate(path, size)
        os.utime(path, ns=(0, 0))
    Warehouse()
    shutil.copy2("sent.duckdb", warehouse.path)
    with refused("redefined-function"):
        Warehouse()
