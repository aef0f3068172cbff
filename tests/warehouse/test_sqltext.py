"""A user's SQL only reads."""

from pathlib import Path

import pytest

from agreebase.database.sqltext import expression

from support.diagnostics import refused

COPY = "copy (select 1) to 'mine.csv'"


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
def test_sql_writes_nothing(scored, cli, statement):
    Path("mine.csv").write_text("mine")
    before = sorted(Path().iterdir())
    cli("sql", statement, fails=True)
    assert Path("mine.csv").read_text() == "mine"
    assert sorted(Path().iterdir()) == before
    assert scored.query("select count(*) from items").item() == 24


def test_a_statement_that_writes_is_refused_each_time(warehouse):
    for _ in range(2):
        with refused("not-read-only"):
            warehouse.query(COPY)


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
def test_what_only_reads_is_run(scored, statement):
    assert len(scored.query(statement))


@pytest.mark.parametrize("text", ["true) or (true", "1 from items", "1; select 2", ""])
def test_what_is_more_or_less_than_an_expression_is_refused(text):
    with refused("bad-expression"):
        expression(text)
