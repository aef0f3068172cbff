"""What is amiss with a user's own query: unlike rows that it pools, and names that are not there.

These go by the query's text. `caveats` has what a reader must know of the stored figures.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import polars as pl

from agreebase.analyses.user_sql import QueryUses, uses_of
from agreebase.database.sqltext import identifier, literal
from agreebase.datasets import READ_INTO_ITEMS
from agreebase.diagnostics import Diagnostic
from agreebase.display import some_names
from agreebase.errors import AgreebaseError, did_you_mean
from agreebase.exporting import PUBLIC_RELATIONS
from agreebase.result_views import ResultView, stored_result_views
from agreebase.warehouse import Warehouse

_MOST_LISTED = 20
_UNKNOWN_COLUMN = re.compile(r'(?:Referenced column|does not have a column named) "([^"]+)"')


class _Distinction(NamedTuple):
    """Something by which a relation's rows are unlike, so that one figure must not pool them.

    Attributes:
        code: The code of the warning.
        column: The column that tells the rows apart.
        others: Other columns by which a query shows that it minds the difference.
        text: The warning, in which `{values}` are the column's.
    """

    code: str
    column: str
    others: tuple[str, ...]
    text: str


_RUNS = _Distinction(
    "pooled-runs",
    "run",
    ("model", "family", "step"),
    "This query pools the runs {values}. Group by run, or choose one.",
)
_DATASETS = _Distinction(
    "pooled-datasets",
    "dataset",
    ("phenomenon", "text"),
    "This query pools the datasets {values}. Group by dataset, or choose one.",
)
_MASKS = _Distinction(
    "pooled-masks",
    "condition",
    ("n_hidden",),
    "predictions has a row for each mask, and this query pools them. unmasked has only none.",
)
_REPEATS = _Distinction(
    "counted-repeats",
    "is_repeat",
    ("repeat_of",),
    "Some of these items repeat others, and this query counts each. To count them once, as slice "
    "does, add: not is_repeat.",
)
_METHODS = _Distinction(
    "pooled-interventions",
    "method",
    ("intervention",),
    "This query pools the methods {values}, which are unlike, and some may be controls. Group by "
    "method; or use patches or head_masks, which hold no controls.",
)
_COMPONENTS = _Distinction(
    "pooled-components",
    "component",
    ("intervention",),
    "This query pools the components {values}. Group by component, or choose one.",
)
_MASKS_IN_BLOCKS = _Distinction(
    "pooled-masks",
    "condition",
    ("intervention",),
    "This query pools the effects of the masks {values}. Group by condition.",
)
_MASKS_IN_HEADS = _Distinction(
    "pooled-masks",
    "mask",
    (),
    "This query pools the effects of the masks {values}. Group by mask.",
)
_VERSIONS = _Distinction(
    "pooled-versions",
    "is_grammatical",
    (),
    "This query pools the correct and the wrong versions. Group by is_grammatical, or choose one.",
)
_QUERIES = _Distinction(
    "pooled-queries",
    "query",
    (),
    "This query pools the attention from {values}. Choose one, as in query = 'prediction'.",
)
_LAYERS = _Distinction(
    "pooled-layers",
    "layer",
    (),
    "This query pools the margins of the layers {values}. Group by layer, or choose one.",
)
_PROBES = _Distinction(
    "pooled-probes",
    "analysis",
    (),
    "This query pools the analyses {values}. Group by analysis, or choose one.",
)
_SUBSETS = _Distinction(
    "pooled-probes",
    "subset",
    (),
    "This query pools the subsets {values}, which overlap. Choose one, as in subset = 'all'.",
)
_DISTINCTIONS = {
    "predictions": (_MASKS, _RUNS, _DATASETS, _REPEATS),
    "unmasked": (_RUNS, _DATASETS, _REPEATS),
    "item_words": (_VERSIONS, _RUNS, _DATASETS),
    "word_scores": (_RUNS, _DATASETS),
    "interventions": (_METHODS, _COMPONENTS, _MASKS_IN_BLOCKS, _RUNS, _DATASETS),
    "patches": (_COMPONENTS, _RUNS, _DATASETS),
    "head_masks": (_MASKS_IN_HEADS, _RUNS, _DATASETS),
    "attention": (_QUERIES, _RUNS, _DATASETS),
    "head_attention": (_QUERIES, _RUNS, _DATASETS),
    "lens": (_LAYERS, _RUNS, _DATASETS),
    "probe_scores": (_PROBES, _SUBSETS, _RUNS, _DATASETS),
    "probe_summaries": (_PROBES, _SUBSETS, _RUNS, _DATASETS),
    "probe_transfers": (_RUNS, _DATASETS),
    "probe_predictions": (_PROBES, _RUNS, _DATASETS),
}


def notes_on_query(warehouse: Warehouse, query: str, result: pl.DataFrame) -> list[Diagnostic]:
    """Return warnings where a query that gave this result may not mean what its writer meant."""
    uses = uses_of(query)
    with warehouse.unchanging():
        views = _result_views_in(warehouse, uses)
        notes = [
            *unknown_names(warehouse, uses),
            *_absent_values(warehouse, uses, result),
            *_pooled(warehouse, uses, views),
            *_hidden_columns(uses, views),
            *_only_wrong_versions(uses),
        ]
    return list(dict.fromkeys(notes))


def _warning(text: str, code: str) -> Diagnostic:
    return Diagnostic(text, code=code, severity="warning")


def _listed(values: list[object]) -> str:
    return some_names([str(value) for value in values], _MOST_LISTED) or "none"


def _result_views_in(warehouse: Warehouse, uses: QueryUses) -> list[ResultView]:
    with warehouse.read() as connection:
        views = stored_result_views(connection)
    return [view for view in views if f"results.{view.name.lower()}" in uses.relations]


def unknown_names(warehouse: Warehouse, uses: QueryUses) -> Iterator[Diagnostic]:
    """Tell of each run and dataset that a query names and the warehouse lacks."""
    for kind in ("run", "dataset"):
        named = sorted(text for column, text in uses.equalities if column == kind)
        known = warehouse.names(kind) if named else []
        for name in named:
            if name not in known:
                advice = f"{did_you_mean(name, known)} There is: {_listed([*known])}."
                yield _warning(f"There is no {kind} {name!r}.{advice}", f"unknown-{kind}")


def _absent_values(
    warehouse: Warehouse, uses: QueryUses, result: pl.DataFrame
) -> Iterator[Diagnostic]:
    """Where a query found nothing, tell of a relation with no rows, or a value that it lacks."""
    if len(result) > 1 or any(cell not in (None, 0) for row in result.rows() for cell in row):
        return
    for relation in sorted(uses.relations.intersection([*PUBLIC_RELATIONS, "unmasked"])):
        first_row = warehouse.query(f"from {relation} limit 1")
        if first_row.is_empty():
            yield _warning(f"{relation} has no rows yet.", "empty-relation")
            continue
        for column, text in sorted(uses.equalities):
            if first_row.schema.get(column) != pl.String or column in ("run", "dataset"):
                continue
            values = _values(warehouse, relation, column, "true")
            if text not in values and len(values) <= _MOST_LISTED:
                yield _warning(
                    f"No row of {relation} has the {column} {text!r}. There is: {_listed(values)}.",
                    "unknown-value",
                )


def _values(warehouse: Warehouse, relation: str, column: str, predicate: str) -> list[object]:
    name = identifier(column)
    sql = f"select distinct {name} from {relation} where {predicate} order by 1"
    return warehouse.query(sql).to_series().drop_nulls().to_list()


def _pooled(warehouse: Warehouse, uses: QueryUses, views: list[ResultView]) -> Iterator[Diagnostic]:
    """Tell where a query makes one figure of rows that are unlike."""
    if not uses.pools_rows:
        return
    read = {name: _DISTINCTIONS[name] for name in sorted(uses.relations & _DISTINCTIONS.keys())}
    filters = _filters(uses)
    if views:
        read.setdefault("unmasked", (_RUNS, _REPEATS))
        filters["dataset"] = [view.dataset for view in views]
    for relation, distinctions in read.items():
        for distinction in distinctions:
            if any(map(uses.names_column, (distinction.column, *distinction.others))):
                continue
            values = _values_kept(warehouse, relation, distinction.column, filters)
            if len(values) > 1:
                yield _warning(distinction.text.format(values=_listed(values)), distinction.code)


def _filters(uses: QueryUses) -> dict[str, list[str]]:
    """Return, for each column that a query compares with strings, those strings."""
    filters = defaultdict(list)
    for column, text in sorted(uses.equalities):
        filters[column].append(text)
    return filters


def _values_kept(
    warehouse: Warehouse, relation: str, column: str, filters: dict[str, list[str]]
) -> list[object]:
    """Return a column's values in the rows that a query's tests of text seem to keep."""
    if relation in ("predictions", "unmasked"):
        # These have the same runs, items and masks, and are read in a fraction of the time.
        items = "(select item_id, dataset, is_repeat from items)"
        relation = items if column == "is_repeat" else f"(from scores join {items} using (item_id))"
    kinds = warehouse.query(f"from {relation} limit 0").schema
    tests = ["true"]
    for name, texts in filters.items():
        if kinds.get(name) == pl.String:
            tests.append(f"{identifier(name)} in ({', '.join(map(literal, texts))})")
    return _values(warehouse, relation, column, " and ".join(tests))


def _hidden_columns(uses: QueryUses, views: list[ResultView]) -> Iterator[Diagnostic]:
    """Tell where a query of a dataset's view names a column that both we and the source have."""
    for view in views:
        for name in view.columns:
            bare_name = name.lower().removeprefix("extra.")
            is_hidden = bare_name != name.lower() and bare_name not in READ_INTO_ITEMS
            if is_hidden and uses.names_column(bare_name):
                yield _warning(
                    f"{bare_name} is agreebase's own column. Your file's is {identifier(name)}.",
                    "column-is-ours",
                )


def _only_wrong_versions(uses: QueryUses) -> Iterator[Diagnostic]:
    is_joined_alone = "item_id" in uses.join_columns and not uses.names_column("item_id")
    if "word_scores" in uses.relations and is_joined_alone:
        yield _warning(
            "In word_scores only wrong versions have an item_id, so a join on it has none of the "
            "correct sentences. item_words has both versions.",
            "only-wrong-versions",
        )


def with_advice(warehouse: Warehouse, query: str, error: AgreebaseError) -> AgreebaseError:
    """Return a query's error, with where to find the column that it lacks, if that is the fault."""
    match = _UNKNOWN_COLUMN.search(str(error))
    if not match:
        return error
    column = match[1].lower()
    with warehouse.read() as connection:
        views = stored_result_views(connection)
    homes = [view.as_written for view in views if column in map(str.lower, view.columns)]
    if not homes:
        holders = warehouse.query(
            "select table_name from duckdb_columns() "
            "where schema_name = 'main' and column_name = ?",
            [column],
        )["table_name"]
        read = uses_of(query).relations
        homes = [name for name in ("unmasked", *PUBLIC_RELATIONS) if name in holders]
        homes = [name for name in homes if name not in read]
    if not homes:
        return error
    advice = f"\n{match[1]} is a column of {_listed([*homes])}."
    return AgreebaseError(error.diagnostic, advice, code=error.diagnostic.code)
