"""The rows that `slice` and `contrast` take, and the SQL of the columns that users name.

A `Selection` is a query under construction. It gathers filters, joins and columns to group by,
and its `source` is what then follows `from`:

    selection = Selection(warehouse, runs=["gpt2"])
    selection.keep_where("freq > 10")
    selection.group_by("upos@target-1")
    warehouse.query(f"select count(*) from {selection.source}")

Three kinds of column can be named: ours, which the relation has; the source's, which came with a
user's file and are stored as text in the map `extra`; and a word's, such as `upos@target-1`.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from agreebase.analyses.bins import Binning, bins_sql, parse_binning
from agreebase.analyses.user_sql import columns_in, is_expression, split_alias
from agreebase.database.sqltext import expression, identifier, literal, unquoted
from agreebase.datasets import SourceColumn, source_columns
from agreebase.diagnostics import Diagnostic, Part
from agreebase.errors import AgreebaseError, did_you_mean
from agreebase.warehouse import Warehouse

_WORD_COLUMN = re.compile(
    r"(form|lemma|upos|number|gender|deprel)@(target|controller|relativizer|)([+-]?\d+)?"
)
_PLAIN_NAME = re.compile(r"(extra\.)?[^\W\d]\w*")
_DOTTED = re.compile(r"""(?i)'[^']*'|"[^"]*"|(?<![\w.])extra\.(?:(\w+)|"([^"]+)")""")
"""`extra.name` in an expression. Quoted text is matched too, so that nothing is found within it."""

_FIGURES = (
    "score",
    "n",
    "accuracy",
    "ci_low",
    "ci_high",
    "balanced_accuracy",
    "balanced_low",
    "balanced_high",
    "majority_baseline",
    "n_with_value",
    "mean_margin",
    "margin_low",
    "margin_high",
    "n_frames",
    "share",
)
"""The names that the figures have in a result, and that no column to group by may take."""

_READ_INTO_ITEMS = ("value", "n_attractors", "phenomenon", "feature", "text", "source_id")
"""Our columns that `add` fills from the source's of the same name, so that both mean the same."""
_ALWAYS_OURS = ("run", "dataset", "condition", "distance", "pattern")
"""These bare names mean our column even if a source has one too, as published sets do.

A note then says so. Any other name that both have is refused, unless the user says which is meant.
"""


class Column(NamedTuple):
    """Something that a user has named, such as a column or an expression.

    Attributes:
        name: Its name in a result.
        sql: Its SQL, over the selection's `source`.
        reads: Those of our columns that it is made from.
    """

    name: str
    sql: str
    reads: frozenset[str] = frozenset()


class Selection:
    """Some rows of `predictions`, and the columns to group them by.

    Args:
        warehouse: Where the rows are.
        relation: `predictions`, or a bracketed query with like columns, which then takes that name.
        runs: The runs to keep, by default all.
        datasets: The datasets to keep, by default all.

    Attributes:
        filters: SQL predicates, all of which a row must meet. Analyses add to them.
        joins: The joins that some columns need, each under a name that keeps it from repeating.
        columns: The columns to group by, under their names in the result.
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
        self.columns: dict[str, Column] = {}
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

    def group_by(self, text: str) -> str:
        """Group by what a user has named, and return its name in the result."""
        column = self.resolve(text)
        if self.columns.setdefault(column.name, column).sql != column.sql:
            raise _name_taken(column.name, text)
        return column.name

    def group_by_ours(self, name: str) -> None:
        """Group by one of our columns, whatever the source has."""
        if self.columns.setdefault(name, _our_column(name)) != _our_column(name):
            raise _name_taken(name, self.columns[name].sql)

    def groups_by(self, name: str) -> bool:
        """Return whether the rows are grouped by this column of ours, or by one made from it."""
        return any(name in column.reads for column in self.columns.values())

    def uses(self, name: str) -> bool:
        """Return whether the user has grouped or filtered the rows by this column of ours."""
        return self.groups_by(name) or name in self.filtered_by

    def source_has(self, name: str) -> bool:
        """Return whether a selected dataset's files have a column of this name."""
        return source_key(name) in self._theirs

    def split(self, listed: str | Sequence[str]) -> list[str]:
        """Cut a list, or several, at each comma that is not within an expression or a name."""
        parts = []
        for text in [listed] if isinstance(listed, str) else listed:
            pieces = []
            for piece in text.split(","):
                pieces.append(piece)
                part = ",".join(pieces).strip()
                if not part or self._is_whole(part):
                    parts.append(part)
                    pieces.clear()
            parts.append(",".join(pieces).strip())
        return [part for part in parts if part]

    def _is_whole(self, text: str) -> bool:
        if self.source_has(text) or _WORD_COLUMN.fullmatch(text):
            return True
        sql, _ = split_alias(text)
        return is_expression(sql)

    def resolve(self, text: str) -> Column:
        """Return the column that a name or an expression stands for, and add the joins it needs."""
        if unquoted(text).lower() in self._ours or self.source_has(unquoted(text)):
            text = unquoted(text)
        if text.lower() in self._ours:
            self._check_bare_name(text.lower())
            return _our_column(text.lower())
        word = _WORD_COLUMN.fullmatch(text)
        if word:
            return Column(text, self._word_column(*word.groups()))
        if self.source_has(text):
            column = self._typed(text)
            is_taken = column.name.lower() in (*self._ours, *_FIGURES)
            return Column(f"extra.{column.name}" if is_taken else column.name, column.as_typed)

        sql, alias = split_alias(text)
        if not is_expression(sql) or _PLAIN_NAME.fullmatch(text):
            raise self._unknown_column(text)
        # A contrast calls its cells' rows "mean".
        if alias and alias.lower() in (*_FIGURES, "mean"):
            raise _name_taken(alias, sql)
        binning = parse_binning(sql, self.split)
        if binning:
            return self._binned(binning)._replace(name=alias or text)
        reads = frozenset(columns_in(sql).every.intersection(self._ours))
        return Column(alias or text, self._expression(sql), reads)

    def declared_column(self, name: str, dataset: str) -> str:
        """Return SQL for a column that a dataset's design names, typed as it is in that dataset.

        `add` has settled whose column it is, so a bare name that both have is ours.
        """
        if name.lower() in self._ours:
            return _our_column(name.lower()).sql
        if self.source_has(name):
            return self._typed(name, dataset).as_typed
        return self.resolve(name).sql

    def _check_bare_name(self, name: str) -> None:
        """Where the source too has a column of this name, say that ours is meant, or refuse it."""
        if name not in self._theirs or name in _READ_INTO_ITEMS:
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

    def _word_column(self, column: str, anchor: str, offset: str | None) -> str:
        """Join a column of the word at this offset from the anchor, and return its SQL."""
        anchor = anchor or "target"
        shift = int(offset or 0)
        side = "before" if shift < 0 else "after"
        alias = f"word_{column}_{anchor}_{side}_{abs(shift)}"
        self.joins[alias] = (
            f"left join (select item_id, position, {column} from item_tokens) as {alias} "
            f"({alias}_item, {alias}_position, {alias}_value)\n"
            f"        on {alias}_item = predictions.item_id "
            f"and {alias}_position = {anchor}_position + {shift}"
        )
        return f"{alias}_value"

    def _binned(self, binning: Binning) -> Column:
        column = self.resolve(binning.column)
        described = self.warehouse.query(f"describe select {column.sql} from {self.source}")
        if described["column_type"].item() == "VARCHAR":
            raise AgreebaseError(
                self._why_text([binning.column]),
                f"{binning.function} needs numbers, and {binning.column} is text.",
                code="bins-of-text",
            )
        return column._replace(sql=bins_sql(self.warehouse, binning, column.sql, self.source))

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

    def _unknown_column(self, text: str) -> AgreebaseError:
        theirs = [column.name for column in self._theirs.values()]
        for name in theirs:
            if " " in name and name.lower() in text.lower():
                return AgreebaseError(
                    f"{text!r} is not a SQL expression. Within one, write {identifier(name)}.",
                    code="unquoted-column",
                )
        nearest = did_you_mean(text.removeprefix("extra."), [*theirs, *self._ours])
        choices = [f"a column of predictions ({', '.join(self._ours)})"]
        if theirs:
            choices.append(f"one of the source's ({', '.join(theirs)})")
        choices.append("a word's, such as upos@target-1")
        return AgreebaseError(
            f"There is no column {text!r}.{nearest} Use {', '.join(choices)}, or a SQL expression.",
            code="unknown-column",
        )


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


def _our_column(name: str) -> Column:
    return Column(name, f"predictions.{identifier(name)}", frozenset([name]))


def _name_taken(name: str, text: str) -> AgreebaseError:
    return AgreebaseError(
        f"There is a column {name} already. Give {text!r} another name.", code="column-name-taken"
    )
