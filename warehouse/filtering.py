"""Rows that a user's SQL has chosen, in which their files' own columns stand bare and typed.

    rows = FilteredRows(warehouse, runs=["gpt2"])
    rows.keep_where("freq > 10 and distance > 1")
    warehouse.query(f"select count(*) from {rows.source}")

Here `distance` is ours: the relation has it. `freq` is the source's: it came with a user's file,
and is stored as text in the map `extra`.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from agreebase.database.sqltext import columns_in, expression, identifier, literal
from agreebase.datasets import READ_INTO_ITEMS, SourceColumn, source_columns
from agreebase.diagnostics import Diagnostic, Part
from agreebase.errors import AgreebaseError
from agreebase.warehouse import Warehouse

_DOTTED = re.compile(r"""(?i)'[^']*'|"[^"]*"|(?<![\w.])extra\.(?:(\w+)|"([^"]+)")""")
"""`extra.name` in an expression. Quoted text is matched too, so that nothing is found within it."""

_ALWAYS_OURS = ("run", "dataset", "condition", "distance", "pattern")
"""These bare names mean our column even if a source has one too, as published sets do.

A note then says so. Any other name that both have is refused, unless the user says which is meant.
"""


class FilteredRows:
    """A query under construction, whose `source` is what follows `from`.

    Args:
        warehouse: Where the rows are.
        relation: `predictions`, or a bracketed query with like columns, which then takes that name.
        runs: The runs to keep, by default all.
        datasets: The datasets to keep, by default all.

    Attributes:
        filters: SQL predicates, all of which a row must meet. Analyses add to them.
        joins: The joins that some columns need, each under a name that keeps it from repeating.
        filtered_by: Those of our columns that the user's predicate reads.
        diagnostics: What the user should know of these rows and columns, each once.
    """

    def __init__(
        self,
        warehouse: Warehouse,
        relation: str = "predictions",
        *,
        runs: Sequence[str] = (),
        datasets: Sequence[str] = (),
    ) -> None:
        self.warehouse = warehouse
        self.relation = relation
        self.datasets = warehouse.names("dataset", datasets) if datasets else []
        self.filters: list[str] = []
        self.joins: dict[str, str] = {}
        self.filtered_by: set[str] = set()
        self.diagnostics: list[Diagnostic] = []

        with warehouse.read() as connection:
            self._theirs = source_columns(connection, self.datasets)
            names = connection.sql(f"from {relation}").columns
        self._ours = [name for name in names if not name.startswith("agreebase_")]
        # The SQL of the source's columns that expressions name, which become real columns.
        self._unpacked: dict[str, str] = {}
        # By a source column's name and the datasets in which its type was found.
        self._typed_columns: dict[tuple[str, ...], SourceColumn] = {}

        if runs:
            self.filters.append(f"run in ({', '.join(map(literal, warehouse.names('run', runs)))})")
        if self.datasets:
            self.filters.append(f"dataset in ({', '.join(map(literal, self.datasets))})")

    @property
    def source(self) -> str:
        """The SQL that follows `from`. It ends in a `where` clause, which `and` can extend."""
        return self.source_where(self.filters)

    def source_where(self, filters: Sequence[str]) -> str:
        """Return the `source` with these predicates in place of the selection's."""
        relation = self.relation
        if self._unpacked:
            added = [f"{sql} as {identifier(name)}" for name, sql in self._unpacked.items()]
            relation = f"(select *, {', '.join(added)} from {relation})"
        if relation != "predictions":
            relation += " as predictions"
        where = "where " + "\n        and ".join(filters or ["true"])
        return "\n    ".join([relation, *self.joins.values(), where])

    def tell(self, diagnostic: Diagnostic) -> None:
        """Add a diagnostic, unless it has been told already."""
        if diagnostic not in self.diagnostics:
            self.diagnostics.append(diagnostic)

    @contextmanager
    def explaining_errors(self) -> Iterator[None]:
        """Add the diagnostics so far to an error from this block, since one may explain it."""
        try:
            yield
        except AgreebaseError as error:
            if not self.diagnostics:
                raise
            raise AgreebaseError.of(followed_by(error.diagnostic, self.diagnostics)) from error

    def keep_where(self, predicate: str | None) -> None:
        """Keep the rows of which a user's predicate is true. None keeps all."""
        if predicate:
            self.filtered_by |= columns_in(predicate).every.intersection(self._ours)
            self.filters.append(self._expression(predicate))

    def source_has(self, name: str) -> bool:
        """Return whether a selected dataset's files have a column of this name."""
        return source_key(name) in self._theirs

    def _check_bare_name(self, name: str) -> None:
        """Where the source too has a column of this name, say that ours is meant, or refuse it."""
        if name not in self._theirs or name in READ_INTO_ITEMS:
            return
        theirs = self._theirs[name].name
        if name not in _ALWAYS_OURS:
            raise AgreebaseError(
                f"Both agreebase and your file have a column {name}. Write extra.{theirs} for "
                f"yours, or predictions.{name} for agreebase's.",
                code="ambiguous-column",
            )
        ours = "the mask" if name == "condition" else "agreebase's own column"
        text = f"{name} is {ours}. Your file's column is extra.{theirs}."
        self.tell(Diagnostic(text, code="column-is-ours"))

    def _typed(self, name: str, dataset: str | None = None) -> SourceColumn:
        """Return a source's column with the type that it has in one dataset, or in all selected."""
        datasets = [dataset] if dataset else self.datasets
        key = (source_key(name), *datasets)
        if key not in self._typed_columns:
            untyped = self._theirs[source_key(name)]
            with self.warehouse.read() as connection:
                self._typed_columns[key] = untyped.typed(connection, datasets)
        return self._typed_columns[key]

    def _expression(self, text: str) -> str:
        """Return the SQL of a user's expression, and unpack the source's columns that it names."""
        sql = _DOTTED.sub(self._as_one_name, expression(text))
        names = columns_in(sql)
        for name in sorted(names.bare.intersection(self._ours)):
            self._check_bare_name(name)
        theirs = [name for name in sorted(names.every - set(self._ours)) if self.source_has(name)]
        if theirs:
            self._unpacked |= {name: self._typed(name).as_typed for name in theirs}
            self._require_fitting_types(sql, theirs)
        return sql

    def _as_one_name(self, match: re.Match[str]) -> str:
        """Turn `extra.freq` into the one name "extra.freq", which the unpacked column then has."""
        key = (match[1] or match[2] or "").lower()
        return identifier(f"extra.{key}") if key in self._theirs else match[0]

    def _require_fitting_types(self, sql: str, names: Sequence[str]) -> None:
        """Try an expression on every row. If it fails, say what types these source columns have."""
        trial = f"select max(hash(found)) from (select {sql} as found from {self.source})"
        try:
            self.warehouse.query(trial)
        except AgreebaseError as error:
            types = self._why_text(names)
            for column in map(self._typed, names):
                if column.kind != "varchar":
                    types += f"{column.name} holds numbers, and its text is "
                    types += f"extra[{literal(column.name)}]. "
            # DuckDB goes on to quote the trial, which the user did not write.
            cause = str(error).partition("\n\nLINE")[0]
            raise AgreebaseError(types, cause, code="failed-expression") from error

    def _why_text(self, names: Iterable[str]) -> str:
        """Return a sentence for each of these source columns that only some values keep as text."""
        sentences = ""
        for name in filter(self.source_has, names):
            value = self._typed(name).why_text
            if value:
                sentences += f"{name} is text, since it has the value {value}. "
        return sentences


def source_key(name: str) -> str:
    """Return the key of a source's column, which is in lower case and has no `extra.`."""
    return name.lower().removeprefix("extra.")


def followed_by(first: Diagnostic, others: Iterable[Diagnostic]) -> Diagnostic:
    """Return a warning with the code, the subject and the remedy of `first`, and all their text."""
    parts: list[Part] = [first.message]
    for other in others:
        parts += [" ", other]
    return Diagnostic(
        *parts, code=first.code, severity="warning", about=first.about, remedy=first.remedy
    )
