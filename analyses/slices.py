"""Accuracy by any column, with intervals and baselines."""

import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Literal

import polars as pl

from agreebase.analyses.studies import Study
from agreebase.database.sqltext import children, expression, identifier, internal_sql, literal, syntax_tree
from agreebase.errors import AgreebaseError
from agreebase.warehouse import Warehouse

Score = Literal["auto", "target", "sentence"]

_WORD_COLUMN = re.compile(r"(form|lemma|upos|number|gender|deprel)@(target|controller|relativizer|)([+-]?\d+)?")
_FIGURES = ("n", "accuracy", "ci_low", "ci_high", "balanced_accuracy", "majority_baseline", "score", "share")
_NEWER_COLUMNS = {"family", "step", "wrong_value", "needs_suffix", "n_pieces_correct", "n_pieces_wrong"}
"""The columns that `predictions` has gained since format 5. A source's own column of such a name goes first."""
_OUTCOMES = {
    "auto": ("coalesce(is_correct, is_sentence_correct)", "if(is_correct is null, 'sentence', 'target')"),
    "target": ("is_correct", "'target'"),
    "sentence": ("is_sentence_correct", "'sentence'"),
}


def slice_accuracy(
    warehouse: Warehouse,
    by: str | Sequence[str] = (),
    *,
    where: str | None = None,
    runs: Sequence[str] = (),
    datasets: Sequence[str] = (),
    score: Score = "auto",
) -> pl.DataFrame:
    """Accuracy for each combination of the `by` columns, within each run, dataset, phenomenon and feature.

    A column is one of `predictions`, one of the source's own, or a word's: `upos@target-1` is the part of
    speech of the word before the target. `where` is a predicate over the same columns, words aside.
    Only the condition `none` is used, unless `by` or `where` names `condition`; conditions are then compared
    on the items that all of them cover. The baseline and the balanced accuracy rest on the items with a value.
    `score` "auto" judges the target, or the whole sentence for a pair that has only that score; the two stay apart.
    """
    return warehouse.query(slice_sql(warehouse, by, where=where, runs=runs, datasets=datasets, score=score))


def slice_sql(
    warehouse: Warehouse,
    by: str | Sequence[str] = (),
    *,
    where: str | None = None,
    runs: Sequence[str] = (),
    datasets: Sequence[str] = (),
    score: Score = "auto",
    derived: Mapping[str, str] | None = None,
) -> str:
    """The query behind `slice_accuracy`, which any DuckDB client can run. `derived` names expressions to slice by."""
    by = [name.strip() for name in (by.split(",") if isinstance(by, str) else by) if name.strip()]
    resolver = _Columns(warehouse)
    outcome, score_name = _OUTCOMES[score]
    filters = [f"{outcome} is not null"]
    mentioned = _column_names(syntax_tree(where)) if where else set()
    if where:
        filters.append(expression(where))
    if "condition" in mentioned:
        by.insert(0, "condition")
    elif "condition" not in map(str.lower, by):
        filters.append("condition = 'none'")
    if runs:
        filters.append(f"run in ({', '.join(map(literal, warehouse.names('run', runs)))})")
    if datasets:
        filters.append(f"dataset in ({', '.join(map(literal, warehouse.names('dataset', datasets)))})")
    columns = dict(resolver.resolve(name) for name in [*Study._fields, *by]) | dict(derived or {})
    resolver.expose(mentioned)
    joins, covered = "".join(f"\n    {join}" for join in resolver.joins), ""
    if "condition" in columns:
        covered = (
            internal_sql("slice_covered", source=resolver.source, joins=joins, filters="\n        and ".join(filters))
            + "\n\n"
        )
        filters.append(
            "exists (from covered where covered.run = predictions.run and covered.item_id = predictions.item_id)"
        )
    return internal_sql(
        "slice",
        covered=covered,
        source=resolver.source,
        columns=",\n        ".join(f"{sql} as {identifier(name)}" for name, sql in columns.items()),
        names=", ".join(map(identifier, columns)),
        joins=joins,
        filters="\n        and ".join(filters),
        outcome=outcome,
        score=score_name,
    )


def _column_names(node: dict[str, object]) -> set[str]:
    own = node.get("column_names")
    if isinstance(own, list):
        return {own[own[0].lower() == "predictions" and len(own) > 1].lower()}
    return set().union(*map(_column_names, children(node)))


class _Columns:
    """Turns the names that users slice by into SQL, and collects the joins that they need."""

    def __init__(self, warehouse: Warehouse) -> None:
        self._warehouse = warehouse
        columns = warehouse.query("select * from predictions limit 0").columns
        hidden = sorted(_NEWER_COLUMNS & set(self._extras))
        self._own = [name for name in columns if name not in hidden]
        self.source = (
            f"(select * exclude ({', '.join(hidden)}) from predictions) as predictions" if hidden else "predictions"
        )
        self.joins: list[str] = []

    @cached_property
    def _extras(self) -> dict[str, tuple[str, str]]:
        """By a column's name in lower case: one of its spellings, and SQL that finds any of them."""
        keys = self._warehouse.query("select distinct unnest(map_keys(extra)) from items order by 1").to_series()
        lookups: dict[str, list[str]] = {}
        for key in keys:
            lookups.setdefault(key.lower(), []).append(f"extra[{literal(key)}]")
        return {key.lower(): (key, f"coalesce({', '.join(lookups[key.lower()])})") for key in keys}

    def resolve(self, name: str) -> tuple[str, str]:
        """A column's name in the result, and its SQL."""
        if name.lower() in self._own:
            return name.lower(), f"predictions.{identifier(name.lower())}"
        if word := _WORD_COLUMN.fullmatch(name):
            column, anchor, offset = word.groups()
            alias = f"word_{len(self.joins) + 1}"
            self.joins.append(
                f"left join (select sentence_id, position, {column} from tokens) as {alias} "
                f"({alias}_sentence, {alias}_position, {alias}_value)\n"
                f"        on {alias}_sentence = predictions.sentence_id "
                f"and {alias}_position = {anchor or 'target'}_position + {int(offset or 0)}"
            )
            return name, f"{alias}_value"
        extras = self._extras
        if found := extras.get(name.lower().removeprefix("extra.")):
            key, sql = found
            is_taken = key.lower() in (*self._own, *_FIGURES)
            return f"extra.{key}" if is_taken else key, sql
        raise AgreebaseError(
            f"Cannot slice by {name!r}. Use a column of predictions ({', '.join(self._own)}), "
            + (f"one of the source's ({', '.join(key for key, _ in extras.values())}), " if extras else "")
            + "or a word's, such as upos@target-1."
        )

    def expose(self, names: set[str]) -> None:
        """Let a predicate name the source's own columns."""
        for name in sorted((names - set(self._own)) & set(self._extras)):
            self.joins.append(f"cross join lateral (select {self._extras[name][1]} as {identifier(name)})")
