"""What a query refers to is read from DuckDB's parse, and not from its text."""

import pytest

from agreebase.analyses.user_sql import split_alias, uses_of
from agreebase.database.sqltext import columns_in


@pytest.mark.parametrize(
    ("query", "relations"),
    [
        ('select 1 from main."Predictions" join items using (item_id)', {"predictions", "items"}),
        ("select 'from scores' as probes /* from items */ from runs -- from tokens", {"runs"}),
        ("with scores as (from unmasked) from scores", {"unmasked"}),
        ("with scores as (from scores) from scores", {"scores"}),
        ("select (select max(margin) from unmasked)", {"unmasked"}),
        ("summarize word_scores", {"word_scores"}),
        ("with mine as (from items) from accuracy_by_cell('mine')", {"items"}),
        ("from query_table('scores')", {"scores"}),
        ("from query('from scores')", {"scores"}),
    ],
)
def test_the_relations_of_a_query(query, relations):
    assert uses_of(query).relations == relations


def test_the_columns_and_functions_of_a_query():
    uses = uses_of(
        "select AVG(p.margin), sum(1) over (), extra.distance, extra['n_hidden'] "
        "from predictions as p join runs using (run) where condition = 'none'"
    )
    assert uses.columns == {"margin", "extra"}
    assert uses.join_columns == {"run"}
    assert uses.equalities == {("condition", "none")}
    assert uses.functions == {"avg", "sum"}


def test_each_word_counts_where_duckdb_gives_no_tree():
    uses = uses_of("""pivot /* é items */ "predictions" on value || 'tokens' using avg(margin)""")
    assert "predictions" in uses.relations
    assert "avg" in uses.functions
    assert not {"items", "tokens"} & uses.relations


def test_an_expression_shows_which_columns_it_qualifies():
    names = columns_in("predictions.Step > freq and extra.score = 'family'")
    assert names.every == {"step", "freq", "extra"}
    assert names.bare == {"freq", "extra"}


def test_a_cast_is_not_an_alias():
    assert split_alias("cast(freq as integer)") == ("cast(freq as integer)", None)
    assert split_alias("freq // 3 AS band") == ("freq // 3", "band")
