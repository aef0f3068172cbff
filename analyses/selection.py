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
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from agreebase.analyses.bins import Binning, bins_sql, parse_binning
from agreebase.analyses.user_sql import is_expression, split_alias
from agreebase.database.sqltext import columns_in, identifier, unquoted
from agreebase.errors import AgreebaseError, did_you_mean
from agreebase.filtering import FilteredRows

_WORD_FIELDS = ("form", "lemma", "upos", "number", "gender", "deprel", "feats")
_ANCHORS = ("target", "controller", "attractor", "relativizer", "auxiliary")
_WORD_COLUMN = re.compile(rf"({'|'.join(_WORD_FIELDS)})@({'|'.join(_ANCHORS)}|)([+-]?\d+)?")
_PLAIN_NAME = re.compile(r"(extra\.)?[^\W\d]\w*")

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
    "mean_effect",
    "effect_low",
    "effect_high",
    "mean_margin",
    "margin_low",
    "margin_high",
    "n_frames",
    "share",
)
"""The names that the figures have in a result, and that no column to group by may take."""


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


class Selection(FilteredRows):
    """Some rows of `predictions`, and the columns to group them by."""

    @cached_property
    def columns(self) -> dict[str, Column]:
        """The columns to group by, under their names in the result."""
        return {}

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

        if re.fullmatch(r"\w*@[\w+-]*", text):
            raise AgreebaseError(
                f"There is no column {text!r}. A word's is one of {', '.join(_WORD_FIELDS)}; then "
                f"@ and one of {', '.join(_ANCHORS)}; and then any offset, as in upos@target-1.",
                code="unknown-column",
            )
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


def _our_column(name: str) -> Column:
    return Column(name, f"predictions.{identifier(name)}", frozenset([name]))


def _name_taken(name: str, text: str) -> AgreebaseError:
    return AgreebaseError(
        f"There is a column {name} already. Give {text!r} another name.", code="column-name-taken"
    )
