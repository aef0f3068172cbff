"""The named queries, as views."""

import duckdb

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
    assert "pooled-masks" in cli("sql", "select avg(margin) from predictions").codes
    assert "pooled-masks" not in cli("sql", "select avg(margin) from unmasked").codes


def test_probes_by_region_are_split_by_the_models_outcome(studied):
    columns = "accuracy, accuracy_model_right, accuracy_model_wrong"
    [figures] = studied.query(
        f"select {columns} from probes_by_region where region = 'context' and layer = 5"
    ).rows()
    by_subset = studied.query(
        "select accuracy from probe_summaries "
        "where analysis = 'layers' and region = 'context' and layer = 5 "
        "and subset in ('all', 'model_right', 'model_wrong') order by subset"
    )
    assert list(figures) == by_subset["accuracy"].to_list()
