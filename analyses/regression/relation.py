"""The relation that a model is fitted on, and the columns that a formula may name in it.

A row of `item_words` has only a word and its surprisal. Here it also gets the columns of its item,
its sentence and its run, so that a formula can name a design's factors, whatever the relation.
"""

import re
from collections.abc import Sequence

from agreebase.analyses.bins import bins_sql, parse_binning
from agreebase.analyses.regression.variables import Columns
from agreebase.analyses.selection import Column, Selection
from agreebase.database.sqltext import identifier, literal
from agreebase.datasets import SourceColumn
from agreebase.diagnostics import Option
from agreebase.errors import AgreebaseError, did_you_mean
from agreebase.filtering import source_key
from agreebase.warehouse import Warehouse

_OF_PREDICTIONS = ("unmasked", "predictions")
_PARENTS = (("items", "item_id"), ("sentences", "sentence_id"), ("runs", "run"))
_OF_RUNS = ("run", "model", "family", "step")
_QUOTED = re.compile(r"[`\"].*", re.DOTALL)


class Relation:
    """A table or a view of the warehouse.

    Args:
        warehouse: Where it is.
        name: Its name, with its schema if that is not the main one.

    Attributes:
        name: Its name, as the warehouse spells it.
        sql: That name as SQL.
        columns: Its own columns.
    """

    def __init__(self, warehouse: Warehouse, name: str) -> None:
        self._warehouse = warehouse
        stored = warehouse.query(
            "select table_schema, table_name from information_schema.tables "
            "where table_catalog = current_database()"
        )
        known = {
            table if schema == "main" else f"{schema}.{table}": (schema, table)
            for schema, table in stored.rows()
        }
        wanted = name.replace('"', "").lower()
        matches = [candidate for candidate in known if candidate.lower() == wanted]
        if not matches:
            raise AgreebaseError(
                f"There is no relation {name!r}.{did_you_mean(name, known)} ",
                Option("relation"),
                " names a table or a view, such as item_words.",
                code="unknown-relation",
            )
        self.name = matches[0]
        schema, table = known[self.name]
        self.sql = identifier(table)
        if schema != "main":
            self.sql = f"{identifier(schema)}.{self.sql}"
        self.columns = warehouse.query(f"from {self.sql} limit 0").columns

    @property
    def is_of_predictions(self) -> bool:
        """Whether a row is a prediction, with all the columns of `predictions`."""
        return self.name in _OF_PREDICTIONS

    @property
    def is_of_dataset(self) -> bool:
        """Whether it is a view `results.DATASET`, which has its source's columns as its own."""
        return self.name.startswith("results.")

    def with_parents(self, datasets: Sequence[str]) -> str:
        """Return a bracketed query for these datasets' rows, with the columns of their parents."""
        rows = self.sql
        if datasets:
            rows += f" where dataset in ({', '.join(map(literal, datasets))})"
        sources = {name.lower(): f"own.{identifier(name)}" for name in self.columns}
        extras = [sources["extra"]] if "extra" in sources else []
        joins = []
        for parent, key in _PARENTS:
            if key not in sources or (parent == "items" and self._lacks_items(rows)):
                continue
            joins.append(f"left join {parent} on {parent}.{key} = {sources[key]}")
            names = self._warehouse.query(f"from {parent} limit 0").columns
            for name in _OF_RUNS if parent == "runs" else names:
                sources.setdefault(name, f"{parent}.{name}")
            if "extra" in names:
                extras.insert(0, f"{parent}.extra")
        if len(extras) > 1:
            maps = [f"coalesce({extra}, map {{}})" for extra in extras]
            sources["extra"] = f"map_concat({', '.join(maps)})"
        for key in ("item_id", "sentence_id", "cluster_id"):
            sources.setdefault(key, "null::bigint")
        selected = ", ".join(f"{sql} as {identifier(name)}" for name, sql in sources.items())
        return f"(select {selected} from (from {rows}) as own {' '.join(joins)})"

    def _lacks_items(self, rows: str) -> bool:
        """Whether some rows are of no item. The items' columns would then split the rest off."""
        sql = f"select exists (from (from {rows}) where item_id is null)"
        return bool(self._warehouse.query(sql).item())


class FormulaRows(Selection):
    """Some rows of a relation, in which a formula's names are looked up.

    Args:
        warehouse: Where they are.
        relation: Their relation.
        runs: The runs to keep, by default all.
        datasets: The datasets to keep, by default all.

    Attributes:
        replaced: For some of our columns, the SQL that a formula gets in their place.
        read: Those of our columns that have been looked up.
    """

    def __init__(
        self, warehouse: Warehouse, relation: Relation, runs: Sequence[str], datasets: Sequence[str]
    ) -> None:
        sql = "predictions" if relation.is_of_predictions else relation.with_parents(datasets)
        super().__init__(warehouse, sql, runs=runs, datasets=datasets)
        self._name = relation.name
        self.replaced: dict[str, str] = {}
        self.read: set[str] = set()
        if "extra" not in self._ours:
            self._theirs = {}
        elif relation.is_of_dataset:
            self._theirs = {key: one for key, one in self._theirs.items() if not self.has(key)}
        elif "extra" in relation.columns and not relation.is_of_predictions:
            self._add_keys_of_extra()

    def _add_keys_of_extra(self) -> None:
        """Take in the columns of a relation whose `extra` came from files of its own."""
        found = self.warehouse.query(
            "select key, list(distinct text) from (select unnest(map_keys(extra)) as key, "
            f"unnest(map_values(extra)) as text from {self.source}) group by key order by key"
        )
        for key, texts in found.rows():
            column = SourceColumn((key,))
            self._theirs[source_key(key)] = column
            self._typed_columns[source_key(key), *self.datasets] = column.typed_by(texts)

    def has(self, name: str) -> bool:
        """Return whether the rows have this column of ours."""
        return name in self._ours

    @property
    def lookups(self) -> Columns:
        """What a variable needs to become SQL."""
        return Columns(self._sql_of_name, self._require_number, self._sql_of_bins)

    def _sql_of_name(self, written: str) -> str:
        name = written[1:-1] if _QUOTED.fullmatch(written) else written
        ours = name.lower().removeprefix("predictions.")
        if ours != name.lower() and self.has(ours):
            column = Column(ours, f"predictions.{identifier(ours)}", frozenset([ours]))
        elif self.has(ours) or self.source_has(name) or re.fullmatch(r"\w*@[\w+-]*", name):
            column = self.resolve(name)
        else:
            # `resolve` would take any other text for SQL.
            theirs = [column.name for column in self._theirs.values()]
            names = [*theirs, *self._ours]
            raise AgreebaseError(
                f"There is no column {name!r}.{did_you_mean(name, names)} On {self._name}, a "
                f"formula may name {', '.join(names)}. A text goes in 'single quotes'.",
                code="unknown-column",
            )
        self.read |= column.reads
        return self.replaced.get(column.name, column.sql) if column.reads else column.sql

    def why_text(self, written: str) -> str:
        """Return a sentence, if this names a source's column that a few values keep as text."""
        name = written.strip('`"')
        return "" if self.has(name.lower()) else self._why_text([name])

    def _require_number(self, sql: str, written: str) -> None:
        described = self.warehouse.query(f"describe select {sql} from {self.source}")
        if described["column_type"].item() == "VARCHAR":
            raise AgreebaseError(
                self.why_text(written),
                f"The formula computes with {written}, which is text.",
                code="not-a-number",
            )

    def _sql_of_bins(self, function: str, sql: str, numbers: list[str]) -> str:
        call = f"{function}({', '.join(['x', *numbers])})"
        binning = parse_binning(call, lambda text: text.split(", "))
        assert binning is not None
        return bins_sql(self.warehouse, binning, sql, self.source)
